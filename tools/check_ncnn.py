"""Writes every pretrained model under some folders for ncnn, and compares the `ncnn` package's results with ours.

    python tools/check_ncnn.py [--half] DIR ...

A model is a .prototxt, .cfg or .param file with weights of the same name beside it. Needs `pip install ncnn`.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import pycaffe_lite
from pycaffe_lite.interchange.comparison import HALF_TOLERANCE, TOLERANCE, difference
from pycaffe_lite.ncnn.writer import write_ncnn

WEIGHTS = {".prototxt": [".caffemodel", ".caffemodel.h5"], ".cfg": [".weights"], ".param": [".bin"]}
DETECTORS = "DetectionOutput", "GridDetection"


def models(folder: Path) -> Iterator[tuple[Path, Path]]:
    for path in sorted(folder.rglob("*")):
        yield from ((path, each) for each in map(path.with_suffix, WEIGHTS.get(path.suffix, [])) if each.is_file())


def run_ncnn(path: Path, inputs: dict[str, np.ndarray], names: list[str]) -> dict[str, np.ndarray]:
    """The named blobs, in float32, for one sample of each input."""
    import ncnn

    net = ncnn.Net()
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = net.opt.use_vulkan_compute = net.opt.lightmode = False
    net.opt.num_threads = 1
    if net.load_param(str(path)) or net.load_model(str(path.with_suffix(".bin"))):
        raise RuntimeError(f"ncnn cannot load {path}")
    with net.create_extractor() as extractor:
        for name, array in inputs.items():
            dense = np.ascontiguousarray(array)
            extractor.input(name, ncnn.Mat(dense).clone())
        found = {name: extractor.extract(name)[1] for name in names}
        return {name: np.empty(0) if mat.empty() else np.array(mat) for name, mat in found.items()}


def compare(net: pycaffe_lite.Net, path: Path) -> float:
    """The largest difference in the outputs and in any detection layer's bottoms, as a fraction of the blob's range."""
    rng = np.random.default_rng(0)
    inputs = {name: rng.random(net.blobs[name].shape, np.float32) for name in net.inputs}
    detectors = [layer.param for layer in net.layers if layer.type in DETECTORS]
    written = set(path.read_text("utf-8").split())
    wanted = net.forward([name for param in detectors for name in param.bottom if name in written], **inputs)
    got = run_ncnn(path, {name: array[0] for name, array in inputs.items()}, list(wanted))
    wanted = {name: array[0] for name, array in wanted.items()}
    rows = [param.top[0] for param in detectors]
    for name in rows:  # as Caffe's rows, for the first image
        ours = wanted[name].reshape(-1, wanted[name].shape[-1])
        ours = ours[(ours[:, 0] == 0) & (ours[:, 1] >= 0), 1:] if ours.shape[1] == 7 else ours[ours[:, 0] >= 0]
        wanted[name], got[name] = (np.pad(each.reshape(-1, 6), [(0, 0), (1, 0)]) for each in (ours, got[name]))
    return max(difference(got[name], wanted[name], name in rows and bool(got[name].size)) for name in wanted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR")
    parser.add_argument("--half", action="store_true", help="write float16 weights")
    args, results = parser.parse_args(), []
    for model, weights in (pair for folder in args.folders for pair in models(folder)):
        with tempfile.TemporaryDirectory() as folder:
            try:
                net = pycaffe_lite.load(model, weights, forward_only=True)
                write_ncnn(net, path := Path(folder, "net.param"), half=args.half)
            except pycaffe_lite.CaffeError as error:
                print(f"refused {model.name}: {' '.join(str(error).split())[:300]}", flush=True)
                continue
            worst = compare(net, path)
        results.append(worst <= (HALF_TOLERANCE if args.half else TOLERANCE))
        print(f"{'ok' if results[-1] else 'FAIL':7} {model.name}: {worst:.2g}", flush=True)
    print(f"{sum(results)} passed, {results.count(False)} failed")
    sys.exit(not (results and all(results)))


if __name__ == "__main__":
    main()
