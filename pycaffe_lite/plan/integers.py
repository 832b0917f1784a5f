"""Decides which products multiply integers, and which blobs between them are stored as bytes."""

from collections.abc import Callable

from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.geometry import Grid
from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.concat import Concat, Slice
from pycaffe_lite.layers.cropping import Cut
from pycaffe_lite.layers.elementwise import Elementwise
from pycaffe_lite.layers.pooling import AVE, Pooling
from pycaffe_lite.layers.reshaping import Rearranging, ShuffleChannel
from pycaffe_lite.layers.split import Split
from pycaffe_lite.layers.weighted import Product
from pycaffe_lite.plan.wiring import Node


def copies_bytes(layer: Layer) -> bool:
    if isinstance(layer, Pooling):
        return layer.only_picks and layer.rank == 2  # volumes are floats between their two stages
    return isinstance(layer, Split | Concat | Slice | Cut)


def find_grids(nodes: list[Node]) -> dict[Blob, Grid]:
    """The blobs that end a pass on a grid of levels. A product with quantised weights takes note if it reads one."""
    grids: dict[Blob, Grid] = {}
    if any(node.layer.runs_backward for node in nodes):
        return grids
    for node in nodes:
        layer, found = node.layer, {grids.get(blob) for blob in node.bottom}
        shared = found.pop() if len(found) == 1 else None
        if isinstance(layer, Product) and layer.param.HasField("weight_scale_param") and layer.suits_integers:
            layer.input_grid = shared
        grid = layer.grid if isinstance(layer, Elementwise) else None
        if copies_bytes(layer) or isinstance(layer, Rearranging | ShuffleChannel):
            grid = shared
        for blob in node.top:
            grids.pop(blob, None)
            if grid:
                grids[blob] = grid
    return grids


def store_as_bytes(nodes: list[Node], grids: dict[Blob, Grid], is_free: Callable[[Blob], bool]) -> None:
    """Blobs that are copied into each other are bytes together, if all that writes and reads them can cope."""
    floats = {blob for node in nodes for blob in node.top if blob not in grids or not is_free(blob)}
    for node in nodes:
        if not (copies_bytes(node.layer) or _reads_bytes(node.layer)):
            floats.update(node.bottom)
        if not (copies_bytes(node.layer) or isinstance(node.layer, Elementwise)):
            floats.update(node.top)
    copying = [node.bottom + node.top for node in nodes if copies_bytes(node.layer)]
    while mixed := [blobs for blobs in copying if not floats.isdisjoint(blobs) and not floats.issuperset(blobs)]:
        floats.update(*mixed)
    for blob in grids.keys() - floats:
        blob.data_tensor.grid = grids[blob]


def _reads_bytes(layer: Layer) -> bool:
    return layer.input_grid is not None if isinstance(layer, Product) else can_read_bytes(layer)


def can_read_bytes(layer: Layer) -> bool:
    """It computes in floats, and turns levels into those as it reads them."""
    if isinstance(layer, Pooling):
        return layer.method == AVE
    return isinstance(layer, Elementwise) and not (layer.on_host or layer.statistics)
