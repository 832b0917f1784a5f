"""Decides which blobs with four axes are no images, and so lie in C order and not channels-last."""

from pycaffe_lite.blob import Blob
from pycaffe_lite.layers.concat import Concat, Slice
from pycaffe_lite.layers.cropping import Cut, Pad
from pycaffe_lite.layers.elementwise import Elementwise
from pycaffe_lite.layers.normalization import LayerNorm
from pycaffe_lite.layers.products import Attention, InnerProduct, MatMul
from pycaffe_lite.layers.reshaping import Permute, Rearranging
from pycaffe_lite.layers.softmax import Softmax
from pycaffe_lite.plan.wiring import Node

MATRIX_LAYERS = InnerProduct, MatMul, Attention
KEEPING_LAYOUT = Elementwise, LayerNorm, Softmax, Concat, Slice, Cut, Pad
ANY_LAYOUT = *MATRIX_LAYERS, *KEEPING_LAYOUT, Rearranging


def innermost_axis(blob: Blob) -> int:
    return 1 if len(blob.shape) == 4 and blob.data_tensor.channels_last else len(blob.shape) - 1


def choose_layouts(nodes: list[Node]) -> None:
    """A blob keeps its bottom's innermost axis, so that tokens stay whole and a move to channels-last moves nothing."""
    images = _read_as_images(nodes)
    for node in nodes:
        for blob in node.top:
            if len(blob.shape) == 4 and blob not in images and _is_in_c_order(node):
                blob.data_tensor.channels_last = blob.diff_tensor.channels_last = False


def _read_as_images(nodes: list[Node]) -> set[Blob]:
    """Those that a layer for images reads, and those from which such a blob would inherit its layout."""
    images: set[Blob] = set()
    for node in reversed(nodes):
        passes_on = isinstance(node.layer, KEEPING_LAYOUT) and not images.isdisjoint(node.top)
        if passes_on or node.layer.on_host or not isinstance(node.layer, ANY_LAYOUT):
            images.update(node.bottom)
        if passes_on:
            images.update(node.top)
    return images


def _is_in_c_order(node: Node) -> bool:
    layer = node.layer
    if isinstance(layer, Permute):
        return layer.order[1] != innermost_axis(node.bottom[0])
    if isinstance(layer, Rearranging):
        return innermost_axis(node.bottom[0]) == len(node.bottom[0].shape) - 1
    if isinstance(layer, KEEPING_LAYOUT):
        return innermost_axis(max(node.bottom, key=lambda blob: (len(blob.shape), blob.count))) == 3
    return isinstance(layer, MATRIX_LAYERS)
