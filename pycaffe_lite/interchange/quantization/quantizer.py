"""Quantising as many of a net's products as a tolerance allows."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.interchange.conversion import deployable
from pycaffe_lite.interchange.quantization.calibration import Calibration, samples_of
from pycaffe_lite.interchange.quantization.graph import Operation, Rounding
from pycaffe_lite.interchange.rewrites.folding import fold_batchnorm
from pycaffe_lite.interchange.rewrites.parts import assemble
from pycaffe_lite.net import Net

TOLERANCE = 0.1


class Damage(NamedTuple):
    layer: str
    error: float  # of the outputs, if this layer alone is quantised
    is_quantized: bool


class Quantized(NamedTuple):
    net: Net
    error: float
    layers: list[Damage]


def quantize(
    net: Net, inputs: np.ndarray | Iterable[ArrayLike], *, tolerance: float = TOLERANCE, symmetric: bool = False
) -> Net:
    """A new net whose products take 8-bit integers, calibrated on an array of samples or an iterable of such batches.

    The most harmful layers stay in float until the outputs' error, over their standard deviation, is within
    `tolerance`. `symmetric` puts zero in the middle of every range, as ncnn's int8 needs.
    """
    return quantize_with_report(net, inputs, tolerance, symmetric).net


def quantize_with_report(
    net: Net, inputs: np.ndarray | Iterable[ArrayLike], tolerance: float, symmetric: bool
) -> Quantized:
    if not tolerance > 0:
        raise CaffeError(f"the tolerance must be above zero, not {tolerance}.")
    samples = samples_of(inputs)
    if (first := next(samples, None)) is None:
        raise CaffeError("there are no calibration inputs.", hint="About a hundred typical ones are enough.")
    calibration = Calibration(_float_net(net, first.shape), itertools.chain([first], samples), symmetric)
    damages = {operation: calibration.damage(operation) for operation in calibration.products}
    products = sorted(damages, key=damages.__getitem__)
    while products:
        parts = Rounding(calibration.operations, set(products), not symmetric).parts(
            calibration.grid_of, calibration.means
        )
        error = _error(calibration, assemble(net.name, parts, keep=[value.name for value in calibration.judged]))
        if error <= tolerance:
            names = {name for part in parts for name in part.param.top}
            keep = [name for name, blob in net.blobs.items() if blob.readable and name in names]
            result = assemble(net.name, parts, keep=keep if net.plan.reuses_memory else None)
            return Quantized(result, error, [Damage(op.layer.name, damages[op], op in products) for op in damages])
        products = _least_harmful(products, damages, (tolerance / error) ** 2)
    message = (
        f"with any layer in 8 bits, the outputs differ from the float net's by more than the tolerance, {tolerance:g}."
    )
    raise CaffeError(message, hint="Check that the inputs are prepared as the net expects, or raise the tolerance.")


def _float_net(net: Net, sample_shape: tuple[int, ...]) -> Net:
    """A folded copy that takes such samples."""
    net = deployable(net)
    if len(net.inputs) != 1:
        raise CaffeError(f"only a net with one input can be quantised, and this has {net.inputs}.")
    if rounding := [name for name, layer in net.layer_dict.items() if layer.type in ("Quantize", "FakeQuantize")]:
        raise CaffeError(f"this net is quantised already, by layer {rounding[0]!r}.", hint="Give the float model.")
    blob = net.blobs[net.inputs[0]]
    if sample_shape[:1] == blob.shape[1:2] and len(sample_shape) == len(blob.shape[1:]):
        blob.reshape(blob.shape[0], *sample_shape)
    return fold_batchnorm(net)


def _error(calibration: Calibration, net: Net) -> float:
    results = []
    for batch in calibration.batches(calibration.samples):
        net.forward(None, None, None, **{net.inputs[0]: batch})
        results.append([net.blobs[value.name].read().copy() for value in calibration.judged])
    return calibration.error(results)


def _least_harmful(products: list[Operation], damages: dict[Operation, float], fraction: float) -> list[Operation]:
    """The first of them, whose damages make up that fraction of the whole. Errors add up as their squares do."""
    totals = np.cumsum([damages[operation] ** 2 for operation in products])
    return products[: min(len(products) - 1, int(np.searchsorted(totals, fraction * totals[-1], "right")))]
