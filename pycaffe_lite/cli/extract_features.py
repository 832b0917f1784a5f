"""`pycaffe-lite extract_features`: blobs of a trained net, as databases with a record for each sample."""

import argparse
import os
from collections.abc import Iterator

from pycaffe_lite.blob import Blob
from pycaffe_lite.cli import options
from pycaffe_lite.data.databases import BACKENDS
from pycaffe_lite.data.features import write_features
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.support.log import logger


def extract_features_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("weights", metavar="WEIGHTS", help="the trained weights")
    parser.add_argument("model", metavar="MODEL", help="the net prototxt, with a data layer for the TEST phase")
    parser.add_argument("blobs", metavar="BLOBS", type=options.comma_list, help="blob names, separated by commas")
    parser.add_argument("databases", metavar="DATABASES", type=options.comma_list, help="a folder to create for each")
    parser.add_argument("batches", metavar="BATCHES", type=options.positive, help="how many batches to run")
    parser.add_argument("backend", nargs="?", choices=BACKENDS, default="lmdb", help="default: lmdb")
    parser.add_argument("mode", nargs="?", choices=("CPU", "GPU"), default="CPU", help="default: CPU")
    parser.add_argument("device", nargs="?", metavar="DEVICE_ID", default="0", help="the GPU's number (default: 0)")
    options.add_input_shape_option(parser)
    options.add_switch(parser, "--overwrite", help="replace existing databases")


def extract_features(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from pycaffe_lite.interchange.loading import load

    if not 0 < len(args.blobs) == len(args.databases) == len(set(map(os.path.realpath, args.databases))):
        message = f"the blobs are {args.blobs}, and the databases are {args.databases}."
        raise CaffeError(message, hint="Give each blob a database of its own.")
    args.gpu = args.device if args.mode == "GPU" else ""
    options.choose_device(args)
    net = load(args.model, args.weights, input_shape=args.input_shape, keep=args.blobs, forward_only=True)
    net.require_trained(args.weights)
    options.require_data_layer(args, net.inputs)

    def batches() -> Iterator[list[Blob]]:
        for _ in tqdm(range(args.batches), unit=" batches", leave=False, disable=None):
            net.forward()
            yield [net.blobs[name] for name in args.blobs]

    counts = write_features(batches(), args.databases, args.backend, args.overwrite)
    for name, path, count in zip(args.blobs, args.databases, counts):
        logger.info(f"Extracted features of {count} query images for feature blob {name} into {path}")
