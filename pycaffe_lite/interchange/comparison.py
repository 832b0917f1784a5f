"""Checking that a converted model computes what its source does."""

import numpy as np

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.interchange.format_table import Written
from pycaffe_lite.interchange.rewrites.parts import take_apart
from pycaffe_lite.interchange.rounding_noise import ROUNDERS, input_range, is_within_noise, without_rounding
from pycaffe_lite.net import Arrays, Net

TOLERANCE, HALF_TOLERANCE = 1e-3, 2e-2  # as fractions of a blob's range
OTHER_BATCH = 3  # small, and not the double of a batch of 1, from which a writer works out what follows the batch
TRIES = 3  # inputs for a net that rounds or makes choices: a near tie is rare, and a fault shows on every input
_SAME_ROW = 1e-5  # a detection that differs by more may have changed places with another
_DETECTORS = {"DetectionOutput", "GridDetection"}
CHOOSERS = {*_DETECTORS, "ArgMax", "Proposal", "Threshold"}  # a rounding error can change what these choose


def compare(net: Net, written: Written, tolerance: float) -> float:
    """The largest difference on the same noise. Raises if it is above the tolerance, plus any rounding's noise.

    What goes into a choice or a softmax is compared too: noise may yield no detection, or a flat distribution.
    """
    layers = [node.layer for node in net.plan.nodes]
    types = {layer.type for layer in layers}
    choosers = [node for node in net.plan.nodes if node.layer.type in CHOOSERS | {"Softmax"}]
    inner = [blob.name for node in choosers for blob in node.bottom if blob.readable]
    rows = {name for layer in layers if layer.type in _DETECTORS for name in layer.param.top}
    rng = np.random.default_rng(0)
    for _ in range(TRIES if types & (CHOOSERS | ROUNDERS) else 1):
        inputs = _noise(net, rng)
        wanted = net.forward(inner, None, None, **inputs)
        got = written.run(inputs, [*net.outputs, *inner])
        got |= {name: got[f"{name}_out"] for name in net.inputs if name in net.outputs and f"{name}_out" in got}
        if missing := [name for name in net.outputs if name not in got]:
            raise CaffeError(f"the converted model lacks the outputs {missing}, so nothing was written.")
        differences = {name: difference(got[name], wanted[name], name in rows) for name in wanted if name in got}
        faults = {name: value for name, value in differences.items() if not value <= tolerance}
        if faults and types & ROUNDERS:
            chosen = _after_choices(net)  # a flipped level can change these altogether
            differences = {name: value for name, value in differences.items() if name not in chosen} or differences
            unrounded = without_rounding(net).forward(list(differences), None, None, **inputs)
            faults = {
                name: value
                for name, value in differences.items()
                if value == np.inf
                or (name in chosen and value > tolerance)
                or not is_within_noise(got[name], wanted[name], unrounded[name], tolerance)
            }
        if not faults:
            return max(differences.values())
    worst, name = max((value, name) for name, value in faults.items())
    limit = "more than its rounding explains" if types & ROUNDERS else f"the limit is {tolerance:g}"
    message = f"the converted model's {name!r} differs from the source's by {worst:.3g} of its range"
    hint = "The weights may not suit float16." if tolerance == HALF_TOLERANCE else ""
    raise CaffeError(f"{message} ({limit}), so nothing was written.", hint=hint)


def _after_choices(net: Net) -> set[str]:
    names: set[str] = set()
    for layer in (node.layer for node in net.plan.nodes):
        if layer.type in CHOOSERS or not names.isdisjoint(layer.param.bottom):
            names.update(layer.param.top)
    return names


def holds_at_another_batch(net: Net, written: Written, tolerance: float) -> bool:
    """Whether the source takes another batch size, and the two agree there. The source is left at its own size."""
    shapes = {name: net.blobs[name].shape for name in written.open_inputs}
    batch = shapes[written.open_inputs[0]][0]

    def resize(size: int) -> bool:
        for name, shape in shapes.items():
            net.blobs[name].reshape(size, *shape[1:])
        try:
            net.reshape()
        except CaffeError:
            return False
        return True

    try:
        # A net that pairs its samples takes only multiples of its batch.
        if not ((batch != OTHER_BATCH and resize(OTHER_BATCH)) or resize(2 * batch)):
            return False
        compare(net, written, tolerance)
    except CaffeError:
        return False
    finally:
        resize(batch)
    return True


def _noise(net: Net, rng: np.random.Generator) -> Arrays:
    """Values from 0 to 1, except in inputs that are rounded, or are indices, markers, regions or an image's size."""
    inputs = {name: rng.random(net.blobs[name].shape, np.float32) for name in net.inputs}
    image = next((array.shape[2:] for array in inputs.values() if array.ndim == 4), (1, 1))
    for param in (part.param for _, part in take_apart(net) if part):
        for i, name in enumerate(param.bottom):
            if (array := inputs.get(name)) is None:
                continue
            if (role := (param.type, i)) in (("Embed", 0), ("BatchReindex", 1)):
                array[...] = np.floor(array * param.embed_param.input_dim)
            elif role in (("LSTM", 1), ("GRU", 1), ("RNN", 1)):
                array[:1], array[1:] = 0, 1
            elif param.type in ROUNDERS:
                array[...] = rng.uniform(*input_range(param), array.shape)
            elif role == ("Proposal", 2):
                array.flat[:] = [*image, 1]
            elif role in (("ROIPooling", 1), ("PSROIPooling", 1)):
                array.flat[:] = np.sort(array.reshape(-1, 5)) * [0, *image[::-1] * 2]
    return inputs


def difference(got: np.ndarray, wanted: np.ndarray, is_detections: bool = False) -> float:
    """The largest, as a fraction of the range of `wanted` and zero. Detections may come in any order."""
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
    for i in np.flatnonzero(gaps > _SAME_ROW):
        gaps[i] = max(np.abs(got - wanted[i]).max(axis=1).min(), np.abs(wanted - got[i]).max(axis=1).min())
    return float(gaps.max(initial=0) / np.abs(wanted[:, -5:]).max(initial=1))
