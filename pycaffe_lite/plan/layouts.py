"""Chooses the blobs that lie in memory in another order than the usual one."""

from pycaffe_lite.blob import Blob
from pycaffe_lite.layers.activations import ReLU
from pycaffe_lite.layers.concat import Concat, Slice
from pycaffe_lite.layers.cropping import Cut, Pad
from pycaffe_lite.layers.dropout import Dropout
from pycaffe_lite.layers.elementwise import Elementwise
from pycaffe_lite.layers.normalization import LayerNorm
from pycaffe_lite.layers.pooling import Pooling
from pycaffe_lite.layers.products import Attention, InnerProduct, MatMul
from pycaffe_lite.layers.reshaping import Permute, Rearranging
from pycaffe_lite.layers.softmax import Softmax
from pycaffe_lite.layers.split import Split
from pycaffe_lite.plan.wiring import Node

MATRIX_LAYERS = InnerProduct, MatMul, Attention
KEEPING_LAYOUT = Elementwise, LayerNorm, Softmax, Concat, Slice, Cut, Pad
ANY_LAYOUT = *MATRIX_LAYERS, *KEEPING_LAYOUT, Rearranging
LARGE_WEIGHTS = 1 << 21  # floats


def innermost_axis(blob: Blob) -> int:
    return 1 if len(blob.shape) == 4 and blob.data_tensor.channels_last else len(blob.shape) - 1


def choose_layouts(nodes: list[Node]) -> None:
    """Blobs with four axes that are no images lie in C order, so that tokens stay whole and NHWC moves nothing."""
    images = _read_as_images(nodes)
    for node in nodes:
        for blob in node.top:
            if len(blob.shape) == 4 and blob not in images and _is_in_c_order(node):
                blob.data_tensor.channels_last = blob.diff_tensor.channels_last = False


def store_weights_by_input(nodes: list[Node]) -> None:
    """Large inner products of a few samples only wait for their weights, and can then skip those of a ReLU's zeros."""
    rectified: set[Blob] = set()
    for node in nodes:
        layer = node.layer
        passes_zeros = isinstance(layer, Rearranging | Dropout | Split) or (
            isinstance(layer, Pooling) and node.top[0].count_from(2) > 1
        )
        if isinstance(layer, ReLU) or (passes_zeros and node.bottom[0] in rectified):
            rectified.update(node.top)
        if isinstance(layer, InnerProduct) and node.bottom[0] in rectified and not layer.runs_backward:
            tensor, is_large = layer.weight.data_tensor, layer.weight.count >= LARGE_WEIGHTS
            is_by_output = not layer.param.inner_product_param.transpose
            if is_large and is_by_output and layer.samples == 1 and not tensor.storage.in_use:
                tensor.column_major = True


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
