"""`pycaffe-lite summary`: each layer's shape, size and cost, worked out without running anything."""

import argparse

from pycaffe_lite.cli import options
from pycaffe_lite.cli.table import format_table
from pycaffe_lite.darknet import is_cfg

_VIEWS = "Split", "Silence"  # layers that only route blobs


def summary_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the net's prototxt")
    parser.add_argument("--phase", choices=("TRAIN", "TEST"), default="TEST", help="whose layers (default: TEST)")
    options.add_state_options(parser)


def summary(args: argparse.Namespace) -> None:
    from pycaffe_lite.interchange.loading import load

    net = load(args.model, phase=args.phase, level=args.level, stages=args.stage)
    owners = {each.blob for each in net.plan.learnables}  # a shared parameter counts once
    billions = is_cfg(args.model)  # as Darknet prints them
    rows, costs = [("Layer", "Type", "Output", "Parameters", "BFLOPs" if billions else "FLOPs", "Memory")], []
    for node in (node for node in net.plan.nodes if node.layer.type not in _VIEWS):
        layer = node.layer
        shapes = ", ".join("x".join(map(str, blob.shape)) or "scalar" for blob in node.top)
        parameters = sum(blob.count for blob in layer.blobs if blob in owners)
        values = sum(blob.count for blob in node.top if blob.name not in layer.param.bottom)
        costs.append((parameters, 2 * layer.multiplications(node.bottom, node.top), values))
        rows.append((layer.name, layer.type, shapes, *_cells(*costs[-1], billions)))
    parameters, flops, values = map(sum, zip((0, 0, 0), *costs))
    *lines, total = format_table([*rows, ("Total", "", "", *_cells(parameters, flops, values, billions))], left=3)
    rule = "-" * len(lines[0])
    print(lines[0], rule, *lines[1:], rule, total, sep="\n")
    print(f"\nParameters take {_bytes(parameters)}. FLOPs and memory are for one batch's forward pass.")


def _cells(parameters: int, flops: int, values: int, billions: bool) -> tuple[str, str, str]:
    work = f"{flops / 1e9:.3f}" if billions else f"{flops:,}"
    return f"{parameters:,}" if parameters else "", work if flops else "", _bytes(values) if values else ""


def _bytes(floats: int) -> str:
    power = min(max((4 * floats).bit_length() - 1, 0) // 10, 3)
    return f"{4 * floats / 1024**power:,.1f} {' KMG'[power]}iB" if power else f"{4 * floats} B"
