"""Where a run's snapshots go, and the state beyond Caffe's that makes resuming exact."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.blobs import array_to_blob, blob_to_array
from pycaffe_lite.layers.base import Layer
from pycaffe_lite.net import Net
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support import paths, ranks


def snapshot_prefix(prefix: str, solver_file: Path | None) -> str:
    """As in Caffe, a prefix that is missing or is a folder takes its name from the solver's file."""
    name = solver_file.stem if solver_file else "solver"
    if not prefix:
        return str(solver_file.with_suffix("")) if solver_file else name
    folder = os.path.dirname(prefix)
    if solver_file and folder and not os.path.isdir(folder) and os.path.isdir(solver_file.parent / folder):
        prefix = os.path.join(solver_file.parent, prefix)
    return os.path.join(prefix, name) if os.path.isdir(prefix) or prefix.endswith(("/", os.sep)) else prefix


def latest_state(prefix: str) -> Path | None:
    """The one written last: an earlier run with the same prefix may have gone on for longer."""
    names = [
        name for name in glob.glob(f"{glob.escape(prefix)}_iter_*") if re.search(r"_\d+\.solverstate(\.h5)?$", name)
    ]
    return max(map(Path, names), key=lambda path: (path.stat().st_mtime_ns, len(path.name), path.name), default=None)


def find_weights(state_file: Path, learned_net: str) -> Path:
    """Beside the state first: both may have been moved, and another run may have reused the stored name."""
    beside = state_file.parent / re.split(r"[/\\]", learned_net)[-1]
    return beside if os.path.isfile(beside) else paths.find(learned_net, (), f"{state_file}: its weights file")


def _counted_layers(nets: list[Net]) -> Iterator[tuple[int, Layer]]:
    layers = ((number, node.layer) for number, net in enumerate(nets) for node in net.plan.nodes)
    return ((number, layer) for number, layer in layers if layer.is_random or layer.on_host or layer.state)


def layer_states(nets: list[Net]) -> list[Any]:
    return [
        caffe_pb2.LayerState(
            net=number, name=layer.name, passes=layer.passes - layer.first_pass, seed=layer.seed,
            rank=ranks.rank or None, blobs=[array_to_blob(blob.read()) for blob in layer.state],
        )
        for number, layer in _counted_layers(nets)
    ]  # fmt: skip


def layer_states_of_all_ranks(nets: list[Net]) -> list[Any]:
    """Only recurrent layers differ between ranks. Without them, no rank waits for another."""
    states = layer_states(nets)
    if own := [state.SerializeToString() for state in states if state.blobs and not state.net]:
        states += [
            caffe_pb2.LayerState.FromString(each) for theirs in ranks.gather("a snapshot", own)[1:] for each in theirs
        ]
    return states


def restore_layer_states(nets: list[Net], states: Iterable[Any], where: Path) -> None:
    """A layer that was added or resized since the snapshot starts afresh. A rank that is new takes rank 0's state."""
    waiting: dict[tuple[int, str, int], list[Any]] = {}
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
