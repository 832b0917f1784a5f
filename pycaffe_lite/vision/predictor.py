"""From a picture to answers, with a model of any format."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

import numpy as np

from pycaffe_lite.data.prefetch import parallel_map
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.interchange.format_table import format_of
from pycaffe_lite.interchange.model_folder import model_files
from pycaffe_lite.interchange.usage import Usage, rows_usage
from pycaffe_lite.support.paths import PathLike
from pycaffe_lite.vision.heads import Found, best_classes
from pycaffe_lite.vision.labels import Labels, matched_labels, read_labels
from pycaffe_lite.vision.picture_net import PictureNet
from pycaffe_lite.vision.preparation import Numbers, Preparation, read_mean
from pycaffe_lite.vision.result import Result
from pycaffe_lite.vision.runners import DetectronRunner, NetRunner, Picture
from pycaffe_lite.vision.sources import Source, each_picture, one_picture, returning_errors

Size = int | Sequence[int]
TASKS = "classify", "detect", "segment"
CHUNKS_IN_BATCH = 4  # a batch is decoded in this many parts, so that several cores share it
LEAST_CHUNK = 8  # pictures for a thread at a time, since each hand-over disturbs the net


def given_usage(
    mean: Numbers | PathLike | None, scale: Numbers | None, rgb: bool | None, size: Size | None, resize: Size | None
) -> Usage:
    """Those of the options that were given."""
    usage: Usage = {}
    if mean is not None:
        image = read_mean(mean)
        usage["mean"] = (image.ravel() if image.shape[1:] == (1, 1) else image).tolist()
    if scale is not None:
        usage["scale"] = np.ravel(scale).tolist()
    if rgb is not None:
        usage["rgb"] = bool(rgb)
    if size is not None:
        usage["size"] = _sides(size)
    if resize is not None:
        usage["resize"] = _sides(resize)
    return usage


def _sides(size: Size) -> list[int]:
    sides = np.ravel(size)
    if len(sides) not in (1, 2) or sides.dtype.kind not in "iu" or (sides < 1).any():
        raise CaffeError(f"{size!r} is not a size.", hint="Give a height and a width, or one number for a square.")
    return np.broadcast_to(sides, 2).tolist()


class Predictor:
    """Called with a path, a PIL image or an RGB array, it gives a `Result`. Options override what the model says."""

    def __init__(
        self, model: PathLike, weights: PathLike | None = None, *, labels: Labels | None = None,
        mean: Numbers | PathLike | None = None, scale: Numbers | None = None, rgb: bool | None = None,
        size: Size | None = None, resize: Size | None = None, fit: str | None = None, head: str | None = None,
        task: str | None = None, threshold: float | None = None, top: int = 5, blob: str | None = None,
        batch_size: int | None = None, pjreddie: bool = False, settings: Sequence[str] = (),
        input_shape: Sequence[int] | None = None,
    ) -> None:  # fmt: skip
        if task not in (None, *TASKS):
            raise CaffeError(f"task is {task!r}.", hint=f"It is one of {', '.join(TASKS)}.")
        if top < 1 or (batch_size is not None and batch_size < 1):
            raise CaffeError("top and batch_size must be positive.")
        model, weights = model_files(model, weights)
        names = [] if labels is None else read_labels(labels)
        given = given_usage(mean, scale, rgb, size, resize)
        self._runner: NetRunner | DetectronRunner
        if format_of(model).name == "Detectron":
            if given or fit or head or blob or batch_size or input_shape or task not in (None, "detect"):
                raise CaffeError("a Detectron config finds boxes, and prepares pictures by its own keys.", where=model)
            self._runner = DetectronRunner(model, weights, settings)
        elif settings:
            raise CaffeError("settings are for Detectron's configs.", where=model)
        else:
            if head:
                given["head"] = head
            net = PictureNet(model, weights, given, blob, pjreddie, input_shape)
            _adjust_preparation(net, fit, task)
            self._runner = NetRunner(net, task, batch_size)
        runner = self._runner
        self.net, self.task, self.top = runner.net, runner.task, top
        self.threshold = runner.threshold if threshold is None else threshold
        self._labels_source = labels if isinstance(labels, str | os.PathLike) else "labels" if names else model
        self.labels = matched_labels(names or runner.labels, runner.classes, runner.background, self._labels_source)

    def __call__(self, picture: Source) -> Result:
        return self._results([self._runner.prepare(one_picture(picture))])[0]

    def stream(
        self, source: Source | Iterable[Source], on_error: Callable[[CaffeError], None] | None = None
    ) -> Iterator[Result]:
        """A result for each picture or frame of a folder, a video or an iterable. They are decoded while the net runs.

        With `on_error`, a file that cannot be read is skipped, and the function gets its error.
        """
        batch_size, batch = self._runner.batch_size, []
        is_stored = isinstance(source, str | os.PathLike | Collection)  # else it may be a camera, which must not lag
        chunk_size = max(batch_size // CHUNKS_IN_BATCH, LEAST_CHUNK if is_stored else 1)
        for picture in parallel_map(returning_errors(self._runner.prepare), each_picture(source), chunk_size):
            if isinstance(picture, Picture):
                batch.append(picture)
            elif on_error:
                on_error(picture)
            else:
                yield from self._results(batch)
                raise picture
            if len(batch) == batch_size:
                yield from self._results(batch)
                batch = []
        yield from self._results(batch)

    def _results(self, batch: list[Picture]) -> list[Result]:
        return list(map(self._result, batch, self._runner.run(batch, self.threshold))) if batch else []

    def _result(self, picture: Picture, found: Found) -> Result:
        classes, scores, boxes, masks = best_classes(found, self.top) if self.task == "classify" else found
        if self.labels and (last := classes.max(initial=0)) >= len(self.labels):
            message = f"it has {len(self.labels)} names, and the model found class {last}."
            raise CaffeError(message, where=self._labels_source)
        labels = [self.labels[index] if self.labels else str(index) for index in classes.tolist()]
        return Result(picture.source, picture.size, classes, scores, labels, boxes, masks)


def _adjust_preparation(net: PictureNet, fit: str | None, task: str | None) -> None:
    """A Darknet model keeps Darknet's own resizing, and a detector sees the whole picture."""
    usage = net.usage.copy()
    if fit:
        is_darknet = net.prepare.fit.startswith("darknet") and not fit.startswith("darknet")
        usage["fit"] = f"darknet {fit}" if is_darknet else fit
    if task == "detect" or usage.get("head") == "darknet" or rows_usage(net.net):
        usage["resize"] = list(net.prepare.size)
    net.prepare = Preparation(usage, net.input.shape)
