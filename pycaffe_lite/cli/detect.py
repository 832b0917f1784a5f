"""`pycaffe-lite detect`: the boxes that a net with a DetectionOutput layer finds in each picture."""

import argparse

import numpy as np

from pycaffe_lite.cli import pictures
from pycaffe_lite.cli.annotate import draw_boxes
from pycaffe_lite.errors import CaffeError

COLUMNS = 7  # picture, class, score, and left, top, right and bottom as shares of the picture


def detect_arguments(parser: argparse.ArgumentParser) -> None:
    pictures.add_picture_options(parser)
    parser.add_argument("--threshold", type=float, default=0.5, help="the least score to show (default: 0.5)")


def detect(args: argparse.Namespace) -> None:
    run = pictures.PictureRun(args)
    if len(run.output.shape) != 4 or run.output.shape[:2] != (1, 1) or run.output.shape[3] != COLUMNS:
        hint = "The net must end in a DetectionOutput layer, or --blob must name one's top."
        raise CaffeError(f"blob {run.output} does not hold boxes.", where=args.model, hint=hint)

    def boxes(rows: np.ndarray, number: int, size: pictures.Size) -> list[pictures.Finding]:
        rows = rows[(rows[:, 0] == number) & (rows[:, 1] >= 0) & (rows[:, 2] >= args.threshold)]
        rows = rows[np.argsort(-rows[:, 2], kind="stable")]
        corners = np.sort(rows[:, 3:].reshape(-1, 2, 2).clip(0, 1), axis=1) * size[::-1]
        return [
            run.finding(int(row[1]), row[2]) | {"box": box.round(1).ravel().tolist()} for row, box in zip(rows, corners)
        ]

    results = (
        (picture.path, boxes(rows.reshape(-1, COLUMNS), number, picture.size))
        for batch, rows in run.batches(run.size)
        for number, picture in enumerate(batch)
    )
    run.report(results, "boxes", draw_boxes)
