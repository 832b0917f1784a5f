"""`pycaffe-lite classify`: each picture's likeliest classes."""

import argparse

from pycaffe_lite.cli import options, pictures


def classify_arguments(parser: argparse.ArgumentParser) -> None:
    pictures.add_picture_options(parser)
    parser.add_argument("--top", type=options.positive, default=5, metavar="N", help="classes to show (default: 5)")
    pictures.add_resize_option(parser)


def classify(args: argparse.Namespace) -> None:
    pictures.report(args, "classify")
