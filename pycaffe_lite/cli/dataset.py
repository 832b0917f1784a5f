"""`pycaffe-lite dataset`: a well-known data set, as train and test LMDBs."""

import argparse
from pathlib import Path

from pycaffe_lite.cli.options import add_switch
from pycaffe_lite.data.datasets import DATASETS, build_dataset
from pycaffe_lite.support.log import logger


def dataset_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=list(DATASETS), help="which data set")
    parser.add_argument("folder", metavar="DIR", type=Path, help="takes the downloads and the two databases")
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument("--source", type=Path, metavar="FOLDER", help="take the published files from this folder")
    origin.add_argument("--url", default="", help="download them from this mirror's folder")
    add_switch(parser, "--overwrite", help="replace existing databases")


def dataset(args: argparse.Namespace) -> None:
    counts = build_dataset(args.name, args.folder, source=args.source, url=args.url, overwrite=args.overwrite)
    for path, count in counts.items():
        logger.info(f"Wrote {count} images to {path}.")
