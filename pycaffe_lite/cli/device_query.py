"""pycaffe-lite device_query"""

import argparse

from pycaffe_lite.cli import options
from pycaffe_lite.support.log import logger


def device_query_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--gpu", default="all", help="the numbers of the GPUs, separated by commas (default: all)")


def device_query(args: argparse.Namespace) -> None:
    from pycaffe_lite.kernels import devices

    for number in options.gpu_numbers(args.gpu):
        for name, value in {"Device id": number, **devices.open_gpu(number).properties}.items():
            logger.info(f"{name + ':':31}{value}")
