"""Following the batch through the layers of a model whose file fixes its size.

Such a model can take another batch size if every blob keeps its samples apart, outermost along one axis.
"""

import math
from collections.abc import Collection, Iterable

from pycaffe_lite.interchange.builder import NetBuilder
from pycaffe_lite.layers.activations import Pointwise
from pycaffe_lite.layers.registry import layer_class
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.tensor import Shape

_ON_IMAGES = {
    "Convolution",
    "Deconvolution",
    "Pooling",
    "BatchNorm",
    "PReLU",
    "LRN",
    "Resample",
    "PixelShuffle",
    "GridSample",
}
_BROADCASTING = {"Binary", "Compare", "Where", "Remainder", "MatMul", "Attention"}
_ALONG_AN_AXIS = {
    "Softmax": "softmax", "Concat": "concat", "Slice": "slice", "Tile": "tile", "ArgMax": "argmax", "TopK": "top_k",
    "CumSum": "cum_sum", "Gather": "gather",
}  # fmt: skip


def _axes_worked_along(param: caffe_pb2.LayerParameter, rank: int) -> Iterable[int]:
    """Those whose cells a layer mixes or treats differently. For a type that is not listed, all."""
    kind = param.type
    if kind == "Eltwise" or issubclass(layer_class(param), Pointwise) or kind == "Function":
        return ()
    if kind in _BROADCASTING:
        return (-2, -1) if kind in ("MatMul", "Attention") else ()
    if kind in _ON_IMAGES:
        return range(1, rank)
    if kind in _ALONG_AN_AXIS:
        return [getattr(param, f"{_ALONG_AN_AXIS[kind]}_param").axis]
    if kind in ("Scale", "Bias"):
        settings = param.scale_param if kind == "Scale" else param.bias_param
        return range(settings.axis, settings.axis + settings.num_axes)
    if kind in ("InnerProduct", "Standardize"):
        return range(
            (param.inner_product_param if kind == "InnerProduct" else param.standardize_param).axis % rank, rank
        )
    if kind == "Pad":
        return [axis for axis, pads in enumerate(zip(param.pad_param.before, param.pad_param.after)) if any(pads)]
    if kind in ("LSTM", "GRU"):
        return 0, 2
    return param.cut_param.axis or param.reduce_param.axis or range(rank)


class BatchAxes:
    """`axes` gives each blob's batch axis, and `repeated` those of constants that need a copy for each sample."""

    def __init__(self, builder: NetBuilder, inputs: Collection[str], batch: int) -> None:
        self.shapes, self.batch = builder.shapes, batch
        self.axes, self.repeated = dict.fromkeys(inputs, 0), dict[str, int]()
        self._constants = {param.top[0] for param, _ in builder.layers if param.type == "Parameter"}
        self.keeps_samples_apart = all(self._follow(param) for param, _ in builder.layers)

    def shapes_at_twice_the_batch(self) -> dict[str, Shape]:
        axes = self.axes | self.repeated
        return {
            name: tuple(2 * size if axis == axes.get(name) else size for axis, size in enumerate(shape))
            for name, shape in self.shapes.items()
        }

    def _follow(self, param: caffe_pb2.LayerParameter) -> bool:
        batched = [name for name in param.bottom if name in self.axes]
        if not batched:
            return True
        axis = self._top_axis(param, batched)
        if axis is not None:
            self.axes.update(dict.fromkeys(param.top, axis))
        return axis is not None

    def _top_axis(self, param: caffe_pb2.LayerParameter, batched: list[str]) -> int | None:
        old, new, axis = self.shapes[batched[0]], self.shapes[param.top[0]], self.axes[batched[0]]
        if param.type == "Reshape":
            starts = (i for i, size in enumerate(new) if math.prod(new[:i]) == math.prod(old[:axis]))
            return next((i for i in starts if new[i] % self.batch == 0), None)
        if param.type == "Permute":
            return list(param.permute_param.order).index(axis)
        if param.type == "Gather" and param.gather_param.indexing != param.gather_param.ELEMENTS:
            return self._gathered_axis(param, batched)
        if param.type in _BROADCASTING:
            axis += len(new) - len(old)
        rank = max(len(old), len(new))
        worked = {each % rank for each in _axes_worked_along(param, rank)}
        if axis in worked:
            return None
        if param.type == "Reduce":
            return axis if param.reduce_param.keep_dims else axis - sum(each < axis for each in worked)
        return axis if all(self._lines_up(param, name, axis) for name in param.bottom) else None

    def _lines_up(self, param: caffe_pb2.LayerParameter, bottom: str, axis: int) -> bool:
        """Whether a bottom has the batch where the top has it, or is the same for every sample."""
        shape, new, broadcasts = self.shapes[bottom], self.shapes[param.top[0]], param.type in _BROADCASTING
        own = axis + len(shape) - len(new) if broadcasts else axis
        if bottom in self.axes:
            return self.axes[bottom] == own and shape[own] == new[axis]
        if broadcasts:
            return own < 0 or shape[own] == 1
        self.repeated[bottom] = own
        return self.batch == 1 and bottom in self._constants

    def _gathered_axis(self, param: caffe_pb2.LayerParameter, batched: list[str]) -> int | None:
        settings, axis = param.gather_param, self.axes[batched[0]]
        if settings.indexing != settings.SLICES or len(batched) == 2:
            return None
        if batched[0] == param.bottom[1]:
            return settings.axis + axis
        if axis == settings.axis:
            return None
        return axis if axis < settings.axis else axis + len(self.shapes[param.bottom[1]]) - 1
