"""Converting a model to another format, and proving that the result computes what the source does."""

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.atomic import check_writable
from pycaffe_lite.interchange.loading import load
from pycaffe_lite.interchange.rewrites import folding
from pycaffe_lite.interchange.rewrites.caffe_writer import write_caffe
from pycaffe_lite.interchange.rewrites.parts import copy_of, take_apart
from pycaffe_lite.layers.input import Input, Parameter
from pycaffe_lite.net import Arrays, Net
from pycaffe_lite.support.paths import PathLike

TOLERANCE, HALF_TOLERANCE = 1e-3, 2e-2  # as shares of a blob's range
WEIGHTS_SUFFIXES = {".onnx": [], ".prototxt": [".caffemodel"], ".param": [".bin"]}
_DETECTORS = {"DetectionOutput", "GridDetection"}
_CHOOSERS = {*_DETECTORS, "ArgMax", "Proposal", "Threshold"}  # a rounding error can change what these choose


class Conversion(NamedTuple):
    files: list[Path]
    difference: float  # the largest between the source's values and the result's, as a share of their blob's range


def convert(
    model: Any, weights: PathLike | None = None, *, output: PathLike, fold_batchnorm: bool = False, half: bool = False,
    input_shape: Sequence[int] | None = None, overwrite: bool = False,
) -> Conversion:  # fmt: skip
    """Writes a Net, or anything that `load` takes, as `output`: a .onnx, .prototxt or .param file, weights beside it.

    The source and the result are run on the same input, and no file is left unless they agree.
    """
    files = _files_of(Path(output), overwrite)
    suffix = files[0].suffix.lower()
    if half and suffix != ".param":
        raise CaffeError("only ncnn's .param and .bin files can be written in float16.", hint="Leave --half out.")
    net = _source(model, weights, input_shape)
    deployed = folding.fold_batchnorm(net) if fold_batchnorm else net
    check_writable(files[0].parent)
    try:
        with tempfile.TemporaryDirectory(".partial", ".", files[0].parent, ignore_cleanup_errors=True) as folder:
            drafts = [Path(folder, file.name) for file in files]
            difference = _check(net, _write(deployed, drafts, half), HALF_TOLERANCE if half else TOLERANCE)
            _files_of(files[0], overwrite)  # one may have appeared meanwhile
            for draft, file in zip(reversed(drafts), reversed(files)):
                os.replace(draft, file)
    except OSError as error:
        raise CaffeError(f"cannot write this file: {error.strerror or error}.", where=output) from None
    return Conversion(files, difference)


def _files_of(output: Path, overwrite: bool) -> list[Path]:
    if output.suffix.lower() not in WEIGHTS_SUFFIXES:
        hint = "End it with .onnx, .prototxt (Caffe) or .param (ncnn)."
        raise CaffeError("the output's name does not say which format to write.", where=output, hint=hint)
    files = [output, *map(output.with_suffix, WEIGHTS_SUFFIXES[output.suffix.lower()])]
    for file in files:
        if os.path.isdir(file):
            raise CaffeError("this is a folder, where a file is to be written.", where=file)
        if os.path.lexists(file) and not overwrite:
            raise CaffeError("this file already exists.", where=file, hint="Add --overwrite to replace it.")
    return files


def _source(model: Any, weights: PathLike | None, input_shape: Sequence[int] | None) -> Net:
    if isinstance(model, Net):
        if weights is not None or input_shape:
            raise CaffeError("a Net is converted as it is.", hint="Load its weights, and reshape its input, first.")
        net = model
    else:
        net = load(model, weights, input_shape=input_shape, forward_only=True)
        if net.unloaded and weights is None:
            raise CaffeError("this model needs its weights.", hint="Give the weights file after the model.")
        net.require_trained(weights)
    for node in net.plan.nodes:
        layer = node.layer
        reads_data = not node.bottom and not isinstance(layer, Input | Parameter)
        if reads_data or layer.is_loss or layer.is_random or layer.changes_blobs:
            raise layer.error("this layer is for training.", "Convert the deploy net, in the TEST phase.")
    if not net.inputs or not net.outputs or not all(net.blobs[name].count for name in net.inputs):
        raise CaffeError("the net needs an output, and an input that has a shape.", hint="--input-shape gives one.")
    return copy_of(net) if net is model else net  # the check must not change the user's blobs


def _write(net: Net, files: list[Path], half: bool) -> Callable[[Arrays, list[str]], Arrays]:
    """Returns a function that runs what was written, and gives its outputs and those named blobs that it has."""
    suffix = files[0].suffix.lower()
    if suffix == ".onnx":
        from pycaffe_lite.onnx.writer import run_onnx, write_onnx

        write_onnx(net, files[0])
        return lambda inputs, names: run_onnx(files[0], inputs, names)
    if suffix == ".param":
        from pycaffe_lite.ncnn.writer import write_ncnn

        write_ncnn(net, files[0], half=half)
    else:
        write_caffe(net, *files)
    written = load(*files, forward_only=True)

    def run(inputs: Arrays, names: list[str]) -> Arrays:
        for name, array in zip(written.inputs, inputs.values()):
            written.blobs[name].reshape(*array.shape)
        present = [name for name in names if name in written.blobs]
        return written.forward(present, None, None, **dict(zip(written.inputs, inputs.values())))

    return run


def _noise(net: Net, rng: np.random.Generator) -> Arrays:
    """Values from 0 to 1, except in inputs that are indices, sequence markers, regions or an image's size."""
    inputs = {name: rng.random(net.blobs[name].shape, np.float32) for name in net.inputs}
    image = next((array.shape[2:] for array in inputs.values() if array.ndim == 4), (1, 1))
    for param in (draft.param for _, draft in take_apart(net) if draft):
        for i, name in enumerate(param.bottom):
            if (array := inputs.get(name)) is None:
                continue
            if (role := (param.type, i)) in (("Embed", 0), ("BatchReindex", 1)):
                array[...] = np.floor(array * param.embed_param.input_dim)
            elif role in (("LSTM", 1), ("RNN", 1)):
                array[:1], array[1:] = 0, 1
            elif role == ("Proposal", 2):
                array.flat[:] = [*image, 1]
            elif role in (("ROIPooling", 1), ("PSROIPooling", 1)):
                array.flat[:] = np.sort(array.reshape(-1, 5)) * [0, *image[::-1] * 2]
    return inputs


def _check(net: Net, run: Callable[[Arrays, list[str]], Arrays], tolerance: float) -> float:
    """What goes into a choice or a softmax is compared too: noise may yield no detection, or a flat distribution."""
    layers = [node.layer for node in net.plan.nodes]
    types = {layer.type for layer in layers}
    judges = [node for node in net.plan.nodes if node.layer.type in _CHOOSERS | {"Softmax"}]
    inner = [blob.name for node in judges for blob in node.bottom if blob.readable]
    rows = {name for layer in layers if layer.type in _DETECTORS for name in layer.param.top}
    rng = np.random.default_rng(0)
    for _ in range(3 if types & _CHOOSERS else 1):  # a near tie is rare, and a fault shows on every input
        inputs = _noise(net, rng)
        wanted = net.forward(inner, None, None, **inputs)
        got = run(inputs, [*net.outputs, *inner])
        got |= {name: got[f"{name}_out"] for name in net.inputs if name in net.outputs and f"{name}_out" in got}
        if missing := [name for name in net.outputs if name not in got]:
            raise CaffeError(f"the converted model lacks the outputs {missing}, so nothing was written.")
        worst, name = max((difference(got[name], wanted[name], name in rows), name) for name in wanted if name in got)
        if worst <= tolerance:
            return worst
    message = f"the converted model's {name!r} differs from the source's by {worst:.3g} of its range"
    hint = "The weights may not suit float16." if tolerance == HALF_TOLERANCE else ""
    raise CaffeError(f"{message} (the limit is {tolerance:g}), so nothing was written.", hint=hint)


def difference(got: np.ndarray, wanted: np.ndarray, is_detections: bool = False) -> float:
    """The largest, as a share of the range of `wanted` and zero. Detections may come in any order."""
    if is_detections and (got.shape[-1], wanted.shape[-1]) == (6, 7):  # ncnn's rows have no image's index
        got, wanted = got[got[..., 0] >= 0], wanted[wanted[..., 1] >= 0][:, 1:]
    if got.size != wanted.size or np.squeeze(got).shape != np.squeeze(wanted).shape:
        return np.inf
    width = wanted.shape[-1] if is_detections else 1
    got, wanted = (np.asarray(each, np.float64).reshape(-1, width) for each in (got, wanted))
    finite = np.isfinite(wanted)
    if not np.array_equal(got[~finite], wanted[~finite], equal_nan=True) or not np.isfinite(got[finite]).all():
        return np.inf
    got, wanted = np.where(finite, got, 0), np.where(finite, wanted, 0)
    gaps = np.abs(got - wanted)
    if not is_detections:
        return float(gaps.max(initial=0) / ((wanted.max(initial=0) - wanted.min(initial=0)) or 1))
    gaps = gaps.max(axis=1)
    for i in np.flatnonzero(gaps > 1e-5):  # rows of nearly equal scores may have changed places
        gaps[i] = max(np.abs(got - wanted[i]).max(axis=1).min(), np.abs(wanted - got[i]).max(axis=1).min())
    return float(gaps.max(initial=0) / np.abs(wanted[:, -5:]).max(initial=1))
