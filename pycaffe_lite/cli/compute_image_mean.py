"""`pycaffe-lite compute_image_mean`: a database's mean image, for `mean_file`."""

import argparse
import os
from pathlib import Path

from pycaffe_lite.cli.options import add_switch
from pycaffe_lite.data.databases import BACKENDS
from pycaffe_lite.data.imageset import mean_image
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.blobs import write_blob_file
from pycaffe_lite.support.log import logger
from pycaffe_lite.support.paths import find


def compute_image_mean_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("database", metavar="INPUT_DB", help="an LMDB or LevelDB folder, or an IDX file")
    parser.add_argument("output", metavar="OUTPUT_FILE", nargs="?", type=Path, help="such as mean.binaryproto")
    parser.add_argument("--backend", choices=BACKENDS, help="not needed: the folder shows which it is")
    add_switch(parser, "--overwrite", help="replace an existing OUTPUT_FILE")


def compute_image_mean(args: argparse.Namespace) -> None:
    if args.output and os.path.lexists(args.output) and not args.overwrite:
        raise CaffeError("this file already exists.", where=args.output, hint="Pass --overwrite to replace it.")
    mean, count = mean_image(find(args.database, what="database"))
    logger.info(f"Processed {count} files.")
    logger.info(f"Number of channels: {len(mean)}")
    for channel, plane in enumerate(mean):
        logger.info(f"mean_value channel [{channel}]: {plane.mean(dtype=float):g}")
    if args.output:
        write_blob_file(args.output, mean[None])
        logger.info(f"Write to {args.output}")
