"""`pycaffe-lite detect`: the boxes that an SSD, a YOLO cfg or a Detectron config finds in each picture."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pycaffe_lite.cli import pictures
from pycaffe_lite.cli.annotate import draw_boxes
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.interchange.format_table import format_of

COLUMNS = 7  # picture, class, score, and left, top, right and bottom as fractions of the picture


def detect_arguments(parser: argparse.ArgumentParser) -> None:
    pictures.add_picture_options(parser, "--cfg")
    parser.add_argument("--threshold", type=float, help="the least score to show (default: 0.5, and 0.25 for a cfg)")
    parser.add_argument("--letter_box", action="store_true", help="for a cfg: keep pictures' proportions")


def detect(args: argparse.Namespace) -> None:
    run: pictures.PictureJob
    model_format = format_of(args.model)
    threshold = model_format.detection_threshold if args.threshold is None else args.threshold
    if model_format.name == "Darknet":
        from pycaffe_lite.cli.darknet_pictures import DarknetDetection

        run = DarknetDetection(args)
        found = run.found(threshold)
    elif args.letter_box:
        raise CaffeError("--letter_box is for Darknet's .cfg files.", where=args.model)
    elif model_format.name == "Detectron":
        from pycaffe_lite.cli.detectron import Detection

        run = Detection(args)
        found = run.found(threshold)
    else:
        run = pictures.PictureRun(args)
        found = _found(run, threshold)

    def boxes(rows: np.ndarray, size: pictures.Size) -> list[pictures.Finding]:
        corners = np.sort(rows[:, 2:].reshape(-1, 2, 2).clip(0, 1), axis=1) * size[::-1]
        return [
            run.finding(int(row[0]), row[1]) | {"box": box.round(1).ravel().tolist()} for row, box in zip(rows, corners)
        ]

    run.report(((path, boxes(rows, size)) for path, size, rows in found), "boxes", draw_boxes)


def _found(run: pictures.PictureRun, threshold: float) -> Iterator[tuple[Path, pictures.Size, np.ndarray]]:
    """Each picture's rows, best first, without their first column."""
    if len(run.output.shape) != 4 or run.output.shape[:2] != (1, 1) or run.output.shape[3] != COLUMNS:
        hint = "The net must end in a DetectionOutput layer, or --blob must name one's top."
        raise CaffeError(f"blob {run.output} does not hold boxes.", where=run.args.model, hint=hint)
    for batch, output in run.batches(run.size):
        for number, picture in enumerate(batch):
            rows = output.reshape(-1, COLUMNS)
            rows = rows[(rows[:, 0] == number) & (rows[:, 1] >= 0) & (rows[:, 2] >= threshold)]
            yield picture.path, picture.size, rows[np.argsort(-rows[:, 2], kind="stable"), 1:]
