"""Times one engine on a folder of ncnn graphs that have no weights, as ncnn's own benchmark does.

Both engines get weights of zero and an input of ones, so neither meets a denormal or has more boxes to sort. Ours also
gets small biases: without them every layer's input would be zeros, which our kernels skip.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tools.peers.run import median_seconds

Shapes = dict[str, list[int]]
BIAS = 1e-3


def is_float(path: Path) -> bool:
    from pycaffe_lite.ncnn.param import read_lines

    return not any(line.settings.get(8) for line in read_lines(path) if line.type.startswith(("Conv", "InnerProduct")))


def ours(path: Path) -> tuple[Callable[[], Any], dict[str, Any]]:
    import pycaffe_lite

    net = pycaffe_lite.load(path, keep=[], forward_only=True)
    for name, blobs in net.params.items():
        for blob in blobs:
            blob.write(1 if net.layer_dict[name].type == "BatchNorm" else BIAS if len(blob.shape) == 1 else 0)
    inputs = {name: np.ones(net.blobs[name].shape, np.float32) for name in net.inputs}
    flops = sum(2 * node.layer.multiplications(node.bottom, node.top) for node in net.plan.nodes)
    return lambda: net.forward(**inputs), {"shapes": {name: x.shape for name, x in inputs.items()}, "flops": flops}


def theirs(path: Path, shapes: Shapes, threads: int) -> Callable[[], Any]:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = net.opt.use_vulkan_compute = False
    if net.load_param(str(path)) or net.load_model(ncnn.DataReaderFromEmpty()):
        raise RuntimeError(f"ncnn cannot load {path}")
    inputs, names = {name: np.ones(shape[1:], np.float32) for name, shape in shapes.items()}, net.output_names()

    def forward() -> None:
        with net.create_extractor() as extractor:
            for name, array in inputs.items():
                extractor.input(name, ncnn.Mat(array).clone())  # an in-place first layer needs memory that ncnn owns
            if any(extractor.extract(name)[0] for name in names):
                raise RuntimeError(f"ncnn cannot run {path}")

    return forward


def measure(path: Path, engine: str, shapes: Shapes, threads: int, seconds: float) -> dict[str, Any]:
    run, facts = ours(path) if engine == "ours" else (theirs(path, shapes, threads), {})
    run()  # this one may compile
    median_seconds(run, seconds / 4, at_least=1)
    return {"ms": 1000 * median_seconds(run, seconds, at_least=3), **facts}


def main(folder: Path, engine: str, shapes: dict[str, Shapes], threads: int, seconds: float) -> dict[str, Any]:
    """Ours goes first, and finds the graphs and their inputs' shapes. A graph that fails has no figures."""
    results: dict[str, Any] = {}
    for path in sorted(folder.glob("*.param")):
        try:
            if is_float(path) if engine == "ours" else path.stem in shapes:
                results[path.stem] = measure(path, engine, shapes.get(path.stem, {}), threads, seconds)
                print(f"  {engine}, {path.stem}: {results[path.stem]['ms']:.3f} ms", file=sys.stderr)
        except Exception as error:
            results[path.stem] = {}
            print(f"  {engine}, {path.stem}: {error}", file=sys.stderr)
    return results


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]), **json.loads(sys.argv[2]))))
