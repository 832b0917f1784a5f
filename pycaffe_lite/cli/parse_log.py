"""Turns a training log into the tables LOG.train and LOG.test."""

import argparse
from pathlib import Path

from pycaffe_lite.formats.atomic import check_writable
from pycaffe_lite.solvers.training_log import read_log, write_csv


def parse_log_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("logfile_path", type=Path, metavar="LOG", help="a training log, ours or Caffe's")
    parser.add_argument("output_dir", type=Path, metavar="DIR", help="the folder for LOG.train and LOG.test")
    parser.add_argument("--delimiter", default=",", help="the character between columns (default ,)")
    parser.add_argument("--verbose", action="store_true", help="name the files that are written")


def parse_log(args: argparse.Namespace) -> None:
    log = read_log(args.logfile_path)
    check_writable(args.output_dir)
    for suffix, rows in [("train", log.train), ("test", log.test)]:
        path = args.output_dir / f"{args.logfile_path.name}.{suffix}"
        if rows:
            write_csv(path, rows, args.delimiter)
        if args.verbose:
            print(f"Wrote {path}" if rows else f"Not writing {path}: the log has no {suffix} outputs")
