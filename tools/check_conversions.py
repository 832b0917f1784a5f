"""Converts every pretrained Caffe and Darknet model under a folder to ONNX, and compares ONNX Runtime's outputs.

    python tools/check_conversions.py DIR [-k TEXT]

DIR holds caffe/cases.json, which lists models with their inputs, and darknet/pretrained/NAME.{cfg,weights,npz}.
Each model runs on its picture, alone and in a batch with its mirror image.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import pycaffe_lite as caffe
from pycaffe_lite.interchange.comparison import TOLERANCE, difference
from pycaffe_lite.onnx.writer import run_onnx


def models(root: Path) -> Iterator[tuple[Path, Path, np.ndarray]]:
    folder = root / "caffe"
    for case in json.loads((folder / "cases.json").read_text("utf-8")):
        if "weights" in case and "input" in case:
            mean = np.reshape(case.get("mean", 0), (-1, 1, 1))
            pixels = (np.load(folder / case["input"]) - mean) * case.get("scale", 1)
            yield folder / case["prototxt"], folder / case["weights"], pixels.astype(np.float32)
    for weights in sorted(root.glob("darknet/pretrained/*.weights")):
        pixels = np.load(weights.with_suffix(".npz"))["data_u8"].astype(np.float32) / 255
        yield weights.with_suffix(".cfg"), weights, pixels.reshape(-1, *pixels.shape[-3:])


def largest_difference(model: Path, weights: Path, pixels: np.ndarray, output: Path) -> float:
    caffe.convert(model, weights, output=output, input_shape=pixels.shape, overwrite=True)
    net, found = caffe.load(model, weights), []
    for batch in pixels, np.concatenate([pixels, pixels[..., ::-1]]):
        net.blobs[net.inputs[0]].reshape(*batch.shape)
        inputs = {net.inputs[0]: batch}
        wanted, got = net.forward(**inputs), run_onnx(output, inputs)
        makers = {name: layer.type for layer in net.layers for name in layer.param.top}
        found += [difference(got[name], wanted[name], makers[name] == "DetectionOutput") for name in wanted]
    return max(found)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("-k", default="", metavar="TEXT", help="only the models whose names contain this")
    args, passed, failed = parser.parse_args(), 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        for model, weights, pixels in models(args.folder):
            if args.k not in model.stem:
                continue
            try:
                worst = largest_difference(model, weights, pixels, Path(scratch, "model.onnx"))
                agrees, detail = worst <= TOLERANCE, f"{worst:.1e}"
            except caffe.CaffeError as error:
                agrees, detail = False, str(error)
            print("ok  " if agrees else "FAIL", model.stem, detail, flush=True)
            passed, failed = passed + agrees, failed + (not agrees)
    print(f"{passed} passed, {failed} failed")
    return bool(failed or not passed)


if __name__ == "__main__":
    sys.exit(main())
