"""Caffe's three tools that rewrite an old file in today's format."""

import argparse
import os

from google.protobuf.message import DecodeError

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.atomic import write_file
from pycaffe_lite.formats.hdf5 import is_hdf5
from pycaffe_lite.formats.prototxt import read_net, read_solver, to_text
from pycaffe_lite.formats.upgrade import upgrade_net
from pycaffe_lite.formats.wrong_file import WEIGHTS, damaged, map_snapshot
from pycaffe_lite.proto import caffe_pb2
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
    content = map_snapshot(args.input, WEIGHTS)
    if is_hdf5(content):
        raise CaffeError("these weights are HDF5, which has only one format and needs no upgrade.", where=args.input)
    try:
        net = caffe_pb2.NetParameter.FromString(bytes(content))
        content.release()  # Windows cannot replace a mapped file, and OUT may be IN
        if not (net.layer or net.layers):
            raise DecodeError("it holds no layers")
        if not (net.input_dim or net.input_shape):
            net.ClearField("input")  # old snapshots name their inputs but give no shapes
        upgrade_net(net, args.input)
    except (DecodeError, ValueError) as error:  # a ValueError is a name that is not UTF-8
        raise damaged(args.input, WEIGHTS, error) from None
    _write(args, net.SerializePartialToString())


def _write(args: argparse.Namespace, content: bytes) -> None:
    if os.path.lexists(args.output) and not args.overwrite:
        raise CaffeError("this file already exists.", where=args.output, hint="Add --overwrite to replace it.")
    write_file(args.output, content)
    logger.info(f"Wrote {args.output}")
