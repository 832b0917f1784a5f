"""Lets the top of a Reshape, Permute, Slice or Cut be a view of its bottom, where nobody can tell the difference."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.layers.concat import Slice
from pycaffe_lite.layers.convolution import Filtering
from pycaffe_lite.layers.cropping import Cut
from pycaffe_lite.layers.pooling import Pooling
from pycaffe_lite.layers.products import Attention, MatMul
from pycaffe_lite.layers.reshaping import Rearranging, reshaped
from pycaffe_lite.layers.split import Split
from pycaffe_lite.plan.layouts import ANY_LAYOUT, innermost_axis
from pycaffe_lite.plan.steps import Step
from pycaffe_lite.plan.wiring import Node
from pycaffe_lite.tensor import Shape, Tensor, arrange

VIEWING = Rearranging, Slice, Cut
Viewer = Callable[[np.ndarray, Shape], np.ndarray | None]


class View(Tensor):
    """Its source's memory, or for shapes at which no view is possible, that of `spare`."""

    def __init__(self, source: Tensor, viewer: Viewer, spare: Tensor) -> None:
        super().__init__(spare.shape)
        self.source, self.viewer, self.spare = source, viewer, spare
        self.place_in(source.storage)

    def reshape(self, shape: Shape) -> None:
        if shape != self.shape:
            self.spare.reshape(shape)
            self._set_shape(shape)

    @property
    def array(self) -> np.ndarray:
        view = self.viewer(self.source.array, self.shape)
        return self.spare.array if view is None else view


def _viewer(node: Node, index: int) -> Viewer:
    """It holds no blob, which would hold it in turn and keep the net's memory from being freed."""
    layer = node.layer
    if isinstance(layer, Rearranging):
        return lambda array, shape: reshaped(layer.view(array), shape)
    if isinstance(layer, Cut):
        return lambda array, shape: array[layer.region]
    assert isinstance(layer, Slice)
    return lambda array, shape: layer.parts(array)[index]


def use_views(steps: list[Step], is_free: Callable[[Blob], bool]) -> None:
    nodes = [node for step in steps for node in step.nodes]
    if any(node.layer.runs_backward for node in nodes):
        return
    # A program is recorded again only when its own blobs change, so a view must not outlive its program.
    programs = list(itertools.accumulate(node.layer.on_host for node in nodes))
    blobs: dict[Tensor, list[Blob]] = {}
    readers: dict[Tensor, list[Node]] = {}
    for node in nodes:
        for blob in node.top:
            blobs.setdefault(blob.data_tensor, []).append(blob)
        for blob in node.bottom:
            readers.setdefault(blob.data_tensor, []).append(node)

    for node in (node for node in nodes if isinstance(node.layer, VIEWING)):
        source = node.bottom[0].data_tensor
        for index, top in enumerate(node.top):
            tensor, viewer = top.data_tensor, _viewer(node, index)
            own_readers, view = readers.get(tensor, []), viewer(_stand_in(source), top.shape)
            if view is None or tensor.window or not all(map(is_free, blobs[tensor])):
                continue
            if all(programs[each.index] == programs[node.index] and _can_read(each, top, view) for each in own_readers):
                replacement = View(source, viewer, tensor)
                replacement.channels_last, replacement.grid = tensor.channels_last, tensor.grid
                for blob in blobs[tensor]:
                    blob.data_tensor = replacement


def _stand_in(tensor: Tensor) -> np.ndarray:
    """An array with the tensor's strides, and no memory."""
    if isinstance(tensor, View):
        view = tensor.viewer(_stand_in(tensor.source), tensor.shape)
        assert view is not None
        return view
    flat = np.lib.stride_tricks.as_strided(np.zeros(1, np.float32), (math.prod(tensor.shape),), (4,))
    return arrange(flat, tensor.shape) if tensor.channels_last else flat.reshape(tensor.shape)


def _can_read(reader: Node, top: Blob, view: np.ndarray) -> bool:
    """Most kernels are slow unless the axis that they walk is dense."""
    if isinstance(reader.layer, (*VIEWING, Split, MatMul, Attention)):
        return True
    is_dense = not view.ndim or view.strides[innermost_axis(top)] == 4 or view.shape[innermost_axis(top)] == 1
    return is_dense and isinstance(reader.layer, (*ANY_LAYOUT, Filtering, Pooling))
