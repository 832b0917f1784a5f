"""Scoring a model of any format on labelled pictures."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from pycaffe_lite.darknet.scoring import SCORING_THRESHOLD
from pycaffe_lite.data.coco_scores import scoring_library
from pycaffe_lite.data.labelled import DataSet, Example
from pycaffe_lite.errors import CaffeError, did_you_mean
from pycaffe_lite.finetuning.datasets import read_data_set
from pycaffe_lite.finetuning.record import trained_pictures
from pycaffe_lite.finetuning.scores import Scores, score_boxes, score_classes
from pycaffe_lite.finetuning.splitting import default_split
from pycaffe_lite.support.log import logger
from pycaffe_lite.support.paths import PathLike
from pycaffe_lite.vision.predictor import Predictor
from pycaffe_lite.vision.sources import read_rgb
from pycaffe_lite.vision.video import is_video

_ANSWERS = {"classify": "a class for each picture", "detect": "boxes", "segment": "masks"}


def evaluate(
    data: PathLike, model: PathLike, weights: PathLike | None = None, *, split: str | None = None, **options: Any
) -> Scores:
    """Scores the `split`, which by default is val, else test, else all there is. `options` are those of `Predictor`."""
    labelled = read_data_set(data)
    split = split or default_split(labelled)
    if split not in labelled.splits:
        raise CaffeError(f"it has no {split} split.", where=data, hint=f"It has {' and '.join(labelled.splits)}.")
    examples = labelled.splits[split]
    if labelled.task == "detect":
        scoring_library()
        if all(each.difficult.all() for each in examples):
            raise CaffeError("its pictures have no boxes to find.", where=data)
    predictor = _named_predictor(functools.partial(Predictor, model, weights, **options), labelled, model)
    logger.info(f"Scoring {len(examples)} {f'{split} ' if len(labelled.splits) > 1 else ''}pictures of {data}")
    trained = trained_pictures(model)
    if trained and (seen := len(trained.intersection(each.path.resolve() for each in examples))):
        logger.warning(f"{model} was trained on {seen} of these pictures, so its scores are too high.")
    return score(predictor, examples, labelled.names)


def score(predictor: Predictor, examples: list[Example], names: list[str]) -> Scores:
    """The predictor's classes are matched to `names` by their labels."""
    threshold, predictor.threshold = predictor.threshold, min(predictor.threshold, SCORING_THRESHOLD)
    paths = [each.path for each in examples]
    stream = predictor.stream(map(_still, paths) if any(map(is_video, paths)) else paths)  # a list is read in chunks
    try:
        with tqdm(stream, "Scoring", len(examples), leave=False, unit="picture", disable=None) as results:
            if predictor.task == "classify":
                return score_classes(results, examples, names)
            return score_boxes(results, examples, names, threshold)
    finally:
        predictor.threshold = threshold


def _still(path: Path) -> Path | np.ndarray:
    """A GIF that moves would give a result for each frame."""
    return read_rgb(path) if is_video(path) else path


def _named_predictor(make: Callable[..., Predictor], data: DataSet, model: PathLike) -> Predictor:
    """One whose labels include the data's names. Only classes that lack names on one side are matched by order."""
    predictor = make()
    if predictor.task != data.task:
        message = f"this model gives {_ANSWERS[predictor.task]}, and the data has {_ANSWERS[data.task]}."
        raise CaffeError(message, where=model)
    unknown = [name for name in data.names if name not in predictor.labels]
    are_numbers = all(name.isdecimal() for name in data.names)
    if not unknown or (are_numbers and not predictor.labels and data.task == "classify"):
        return predictor
    if predictor.labels and (not are_numbers or len(unknown) < len(data.names)):
        hint = f"{did_you_mean(unknown[0], predictor.labels)} --labels gives its classes other names."
        message = f"it has no class {', '.join(map(repr, unknown[:10]))}. It has {some_names(predictor.labels)}."
        raise CaffeError(message, where=model, hint=hint.strip())
    try:
        predictor = make(labels=data.names)
    except CaffeError as error:
        error.where, error.hint = "the data's list of classes", "Give --labels, a file that names the model's classes."
        raise
    logger.warning(f"The classes cannot be matched by name, so the model's are taken to be {some_names(data.names)}.")
    return predictor


def some_names(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
