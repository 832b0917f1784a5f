"""Caffe's three tools that rewrite an old file in today's format."""

import argparse
import os

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.atomic import write_file
from pycaffe_lite.formats.prototxt import read_net, read_solver, to_text
from pycaffe_lite.formats.upgrade_weights import upgraded_weights
from pycaffe_lite.support.log import logger


def _arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="IN", help="the old file")
    parser.add_argument("output", metavar="OUT", help="the file to write")
    parser.add_argument("--overwrite", action="store_true", help="replace OUT if it exists")


upgrade_net_proto_text_arguments = _arguments
upgrade_net_proto_binary_arguments = _arguments
upgrade_solver_proto_text_arguments = _arguments


def upgrade_net_proto_text(args: argparse.Namespace) -> None:
    """Rewrites an old net prototxt in today's format. Comments are not carried over."""
    _write(args, to_text(read_net(args.input)).encode())


def upgrade_solver_proto_text(args: argparse.Namespace) -> None:
    """Rewrites an old solver prototxt in today's format. Comments are not carried over."""
    _write(args, to_text(read_solver(args.input)).encode())


def upgrade_net_proto_binary(args: argparse.Namespace) -> None:
    """Rewrites an old .caffemodel in today's format."""
    _write(args, upgraded_weights(args.input))


def _write(args: argparse.Namespace, content: bytes) -> None:
    if os.path.lexists(args.output) and not args.overwrite:
        raise CaffeError("this file already exists.", where=args.output, hint="Add --overwrite to replace it.")
    write_file(args.output, content)
    logger.info(f"Wrote {args.output}")
