"""`pycaffe-lite classify`: each picture's likeliest classes."""

import argparse

import numpy as np

from pycaffe_lite.cli import options, pictures
from pycaffe_lite.cli.annotate import draw_classes
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.interchange.format_table import format_of


def classify_arguments(parser: argparse.ArgumentParser) -> None:
    pictures.add_picture_options(parser)
    parser.add_argument("--top", type=options.positive, default=5, metavar="N", help="classes to show (default: 5)")
    pictures.add_resize_option(parser)


def classify(args: argparse.Namespace) -> None:
    if format_of(args.model).name == "Darknet":
        from pycaffe_lite.cli.darknet_pictures import DarknetRun

        run: pictures.PictureRun = DarknetRun(args)
    else:
        run = pictures.PictureRun(args)
    output = run.output
    classes = output.count_from(1)
    if output.shape[:1] != run.input.shape[:1] or classes not in output.shape[1:]:
        hint = "Choose the blob of scores with --blob. For boxes, use `detect`."
        raise CaffeError(f"blob {output} is not a row of scores for each picture.", where=args.model, hint=hint)
    if run.labels and len(run.labels) != classes:
        raise CaffeError(f"it has {len(run.labels)} names, and blob {output} has {classes} classes.", where=args.labels)
    results = (
        (picture.path, [run.finding(int(i), scores[i]) for i in np.argsort(-scores, kind="stable")[: args.top]])
        for batch, rows in run.batches(run.resized())
        for picture, scores in zip(batch, rows.reshape(-1, classes))
    )
    run.report(results, "classes", draw_classes)
