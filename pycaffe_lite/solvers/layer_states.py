"""What layers remember between passes: the state beyond Caffe's that makes resuming exact."""

from collections.abc import Iterable, Iterator

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.blobs import array_to_blob, blob_to_array
from pycaffe_lite.layers.base import Layer
from pycaffe_lite.net import Net
from pycaffe_lite.proto.caffe_pb2 import LayerState
from pycaffe_lite.support import ranks
from pycaffe_lite.support.paths import PathLike


def _counted_layers(nets: list[Net]) -> Iterator[tuple[int, Layer]]:
    layers = ((number, node.layer) for number, net in enumerate(nets) for node in net.plan.nodes)
    return ((number, layer) for number, layer in layers if layer.is_random or layer.on_host or layer.state)


def layer_states(nets: list[Net]) -> list[LayerState]:
    return [
        LayerState(
            net=number, name=layer.name, passes=layer.passes - layer.first_pass, seed=layer.seed,
            rank=ranks.rank or None, blobs=[array_to_blob(blob.read()) for blob in layer.state],
        )
        for number, layer in _counted_layers(nets)
    ]  # fmt: skip


def layer_states_of_all_ranks(nets: list[Net]) -> list[LayerState]:
    """Only recurrent layers differ between ranks. Without them, no rank waits for another."""
    states = layer_states(nets)
    if own := [state.SerializeToString() for state in states if state.blobs and not state.net]:
        states += [LayerState.FromString(each) for theirs in ranks.gather("a snapshot", own)[1:] for each in theirs]
    return states


def restore_layer_states(nets: list[Net], states: Iterable[LayerState], where: PathLike = "") -> None:
    """A layer that was added or resized since the snapshot starts afresh. A rank that is new takes rank 0's state."""
    waiting: dict[tuple[int, str, int], list[LayerState]] = {}
    for saved in states:
        if max(saved.seed, saved.passes << 16) >> 63:
            raise CaffeError(f"the state of layer {saved.name!r} is damaged.", where=where)
        waiting.setdefault((saved.net, saved.name, saved.rank), []).append(saved)
    for number, layer in _counted_layers(nets):
        if queue := waiting.get((number, layer.name, ranks.rank)) or waiting.get((number, layer.name, 0)):
            saved = queue.pop(0)
            layer.counters[0] = saved.seed
            layer.go_to_pass(saved.passes)
            for blob, array in zip(layer.state, map(blob_to_array, saved.blobs)):
                if array.shape == blob.shape:
                    blob.write(array)
