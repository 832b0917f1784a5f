"""What layers do along each side of an image, as numbers that another format's operators can be given."""

import numpy as np

from pycaffe_lite.kernels.geometry import Window
from pycaffe_lite.layers.elementwise import Placed
from pycaffe_lite.layers.resizing import Separable, Upsample
from pycaffe_lite.tensor import Shape


def window_areas(window: Window, image: Shape, output: Shape, pad_end: Shape, divisor: int = 0) -> np.ndarray:
    """What average pooling divides each window's sum by, for a PoolingParameter's `divisor`."""
    sides = []
    for size, count, kernel, stride, pad, end in zip(image, output, window.size, window.stride, window.pad, pad_end):
        starts = np.arange(count) * stride - pad
        ends = starts + kernel
        choices = np.minimum(ends, size + end) - starts, np.minimum(ends, size) - starts.clip(0), ends - starts
        sides.append(choices[divisor].clip(1))
    return np.outer(*sides)


def side_matrix(node: Placed, axis: int) -> np.ndarray:
    """(new, old) for the height (axis 2) or width (3) of an Interp, a Resample or an averaging AdaptivePooling."""
    layer, old, new = node.layer, node.bottom[0].shape[axis], node.top[0].shape[axis]
    matrix, rows = np.zeros((new, old), np.float32), np.arange(new)
    if not isinstance(layer, Separable):
        starts, ends = rows * old // new, -(-(rows + 1) * old // new)
        inside = (starts[:, None] <= np.arange(old)) & (np.arange(old) < ends[:, None])
        return (inside / inside.sum(axis=1, keepdims=True)).astype(np.float32)
    columns = layer.cropped(np.broadcast_to(np.arange(old), (1, 1, old, old)))[0, 0, 0]
    pixels, weights = layer.taps(len(columns), new, axis - 2)
    np.add.at(matrix, (rows, columns[pixels]), weights)
    return matrix


def repeats(node: Placed) -> tuple[int, ...] | None:
    """How often an Upsample or a Resample repeats each row and each column, if that is all it does."""
    layer, old, new = node.layer, node.bottom[0].shape[2:], node.top[0].shape[2:]
    if isinstance(layer, Upsample):
        return None if layer.unpools else layer.scales
    assert isinstance(layer, Separable)
    counts = tuple(size // before for size, before in zip(new, old))
    for axis, count in enumerate(counts):
        if not np.array_equal(layer.taps(old[axis], new[axis], axis)[0], [np.arange(old[axis]).repeat(count)]):
            return None
    return counts
