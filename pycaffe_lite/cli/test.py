"""pycaffe-lite test"""

import argparse

from pycaffe_lite.cli import options
from pycaffe_lite.data.precision import AP_VERSIONS
from pycaffe_lite.interchange.model_folder import model_files
from pycaffe_lite.support.log import logger


def test_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--model", help="the net prototxt, with a data layer for the TEST phase")
    source.add_argument("--cfg", help="a Detectron config")
    parser.add_argument("--weights", help="the trained weights")
    parser.add_argument("--iterations", type=options.positive, default=50, help="the batches to score (default: 50)")
    options.add_input_shape_option(parser)
    parser.add_argument("--ap_version", choices=AP_VERSIONS, help="of an SSD's average precision (default: Integral)")
    options.add_state_options(parser)
    options.add_gpu_option(parser)
    options.add_detectron_options(parser)


def test(args: argparse.Namespace) -> None:
    if args.cfg:
        from pycaffe_lite.cli import detectron

        options.refuse(args, "--cfg", "level", "stage", "ap_version", "input_shape")
        detectron.test(args)
        return
    options.refuse(args, "--model", "pairs", "dataset", "data_dir")
    args.model, args.weights = model_files(args.model, args.weights)
    options.require_weights(args)
    from pycaffe_lite.interchange.loading import load
    from pycaffe_lite.proto.caffe_pb2 import SolverParameter
    from pycaffe_lite.solvers.scores import Scores

    options.choose_device(args)
    net = load(
        args.model, args.weights, input_shape=args.input_shape, level=args.level, stages=args.stage, keep=[],
        forward_only=True,
    )  # fmt: skip
    net.require_trained(args.weights)
    options.require_data_layer(args, net.inputs)
    logger.info(f"Running for {args.iterations} iterations.")
    scores, loss = Scores(net, SolverParameter(ap_version=args.ap_version, show_per_class_result=True)), 0.0
    for batch in range(args.iterations):
        loss += net._forward(0, len(net.layers) - 1)
        scores.add()
        for name in scores.totals:
            for value in net.blobs[name].read().ravel():
                logger.info(f"Batch {batch}, {name} = {value:g}")
    logger.info(f"Loss: {loss / args.iterations:g}")
    scores.log("")
