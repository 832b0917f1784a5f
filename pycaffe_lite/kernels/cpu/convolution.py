"""Convolution and its gradients, each by the method that suits its shape.

Images are (N, C, ...) and weights (outputs, inputs / groups, ...), with any strides; channels-last ones need no copy.
"""

import numpy as np

from pycaffe_lite.kernels.arrays import ceil_div, pitch, temporary, temporary_of, to_last
from pycaffe_lite.kernels.cpu import depthwise, depthwise_gradient, direct, integers, winograd, winograd_gradient
from pycaffe_lite.kernels.cpu.elementwise import apply, fill
from pycaffe_lite.kernels.cpu.epilogue import can_attach
from pycaffe_lite.kernels.cpu.layout import as_pixels, copy, writing
from pycaffe_lite.kernels.cpu.target import LANES, WEIGHT_FETCH_COST
from pycaffe_lite.kernels.formulas import add as plus
from pycaffe_lite.kernels.geometry import PLAIN, Finish, Window

WINOGRAD_TILES = {3: (2, 4), 5: (2, 4)}  # kernel size -> sizes of the output tile


def _is_depthwise(weights: np.ndarray, groups: int) -> bool:
    """Each group has too few outputs to fill the register tile's vectors: from one input, or from as many."""
    outputs, inputs = len(weights) // groups, weights.shape[1]
    is_small = inputs == 1 or (inputs == outputs and LANES % inputs == 0)
    return weights.ndim == 4 and groups > 1 and is_small and outputs <= LANES // 2


def _repeated(x: np.ndarray, channels: int) -> np.ndarray:
    """Each channel of (N, H, W, C) pixels, once for each of its filters."""
    if x.shape[-1] == channels:
        return x
    result = temporary_of(x.dtype, (*x.shape[:-1], channels))
    for copy_number in range(times := channels // x.shape[-1]):
        copy(result[..., copy_number::times], x)
    return result


def _depthwise_backward_data(dx: np.ndarray, dy: np.ndarray, weights: np.ndarray, window: Window, add: bool) -> None:
    if (times := len(weights) // dx.shape[-1]) == 1:
        depthwise.backward_data(dx, dy, weights, window, add)
        return
    parts = temporary((*dx.shape[:-1], len(weights)))
    depthwise.backward_data(parts, dy, weights, window, False)
    for number in range(times):
        apply(plus, dx, dx if add or number else 0.0, parts[..., number::times])


def _winograd_tile(result: np.ndarray, depth: int, window: Window, groups: int) -> int:
    """The tile size that should make (N, H, W, C) results soonest from `depth` channels, or 0 for the direct method."""
    r = window.size[0] if window.size else 0
    if groups > 1 or window.size != (r, r) or window.stride != (1, 1) or window.dilation != (1, 1):
        return 0
    images, height, width, channels = result.shape
    vectors, depth_vectors = ceil_div(channels, LANES), ceil_div(depth, LANES)
    # In vector multiplications.
    fetch = WEIGHT_FETCH_COST if depth * channels > 1 << 14 else 4
    costs = {0: (images * height * width + fetch) * r * r * depth * vectors}
    for m in WINOGRAD_TILES.get(r, ()):
        n, tiles = m + r - 1, images * ceil_div(height, m) * ceil_div(width, m)
        weight_cost = (
            r * r * fetch + 3 * n * n
            if winograd.transforms_weights_on_use(tiles, n * n * depth * channels)
            else n * n * fetch
        )
        costs[m] = (n * n * tiles + weight_cost) * depth * vectors + n * n * tiles * (n + 4) * (vectors + depth_vectors)
    return min(costs, key=costs.__getitem__)


def convolve(
    y: np.ndarray, x: np.ndarray, weights: np.ndarray, window: Window, groups: int = 1, finish: Finish = PLAIN
) -> None:
    if not y.size:
        return
    x, y, finish = to_last(x), to_last(y), finish.viewed(to_last)
    x = as_pixels(integers.as_bytes(x, finish.integers.x) if finish.integers else x)
    if finish.addend is not None:
        finish = finish._replace(addend=as_pixels(finish.addend))
    afterwards = finish.epilogue
    if afterwards and pitch(y) and afterwards.output.shape == y.shape and can_attach(afterwards):
        afterwards = None
    else:
        finish = finish._replace(epilogue=None)
    with writing(y) as y:
        if finish.integers:
            by_channel = _is_depthwise(weights, groups)
            x = _repeated(x, len(weights)) if by_channel else x
            integers.convolve(y, x, to_last(weights), window, groups, finish, by_channel)
        elif _is_depthwise(weights, groups):
            depthwise.forward(y, _repeated(x, len(weights)), to_last(weights), window, finish)
        elif m := _winograd_tile(y, x.shape[-1], window, groups):
            winograd.forward(y, x, to_last(weights), window.pad, m, finish)
        else:
            direct.forward(y, x, to_last(weights), window, groups, finish)
    if afterwards:
        apply(afterwards.formula, afterwards.output, *afterwards.inputs)


def convolve_backward_data(
    dx: np.ndarray, dy: np.ndarray, weights: np.ndarray, window: Window, groups: int = 1, add: bool = False
) -> None:
    """Also the forward pass of a deconvolution."""
    if not dx.size:
        return
    dy = as_pixels(to_last(dy))
    with writing(to_last(dx), update=add) as dx:
        if _is_depthwise(weights, groups):
            _depthwise_backward_data(dx, dy, to_last(weights), window, add)
        elif m := _winograd_tile(dx, dy.shape[-1], window, groups):
            winograd.backward_data(dx, dy, to_last(weights), window.pad, m, add)
        else:
            direct.backward_data(dx, dy, to_last(weights), window, groups, add)


def convolve_backward_weights(
    dw: np.ndarray, dy: np.ndarray, x: np.ndarray, window: Window, groups: int = 1, add: bool = False
) -> None:
    if not dy.size:
        if not add:
            fill(dw, 0)
        return
    is_depthwise, x, dy = _is_depthwise(dw, groups), as_pixels(to_last(x)), as_pixels(to_last(dy))
    with writing(to_last(dw), contiguous=True, update=add) as dw:
        if is_depthwise:
            depthwise_gradient.backward_weights(dw, dy, _repeated(x, len(dw)), window, add)
        elif x.shape[-1] >= LANES and (m := _winograd_tile(dy, x.shape[-1], window, groups)):
            winograd_gradient.backward_weights(dw, dy, x, window.pad, m, add)
        else:
            direct.backward_weights(dw, dy, x, window, groups, add)
