"""Where a run's snapshots go, and the state beyond Caffe's that makes resuming exact."""

import glob
import os
import re
from pathlib import Path
from typing import Any

from pycaffe_lite import paths
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.blobs import array_to_blob, blob_to_array
from pycaffe_lite.net import Net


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


def save_layer_states(nets: list[Net], resume: Any) -> None:
    for number, net in enumerate(nets):
        for layer in (node.layer for node in net.plan.nodes):
            if layer.is_random or layer.on_host or layer.state:
                blobs = [array_to_blob(blob.read()) for blob in layer.state]
                resume.layer.add(net=number, name=layer.name, passes=layer.passes, seed=layer.seed, blobs=blobs)


def restore_layer_states(nets: list[Net], resume: Any, where: Path) -> None:
    """A layer that was added or resized since the snapshot starts afresh."""
    waiting: dict[tuple[int, str], list[Any]] = {}
    for saved in resume.layer:
        if max(saved.seed, saved.passes << 16) >> 63:
            raise CaffeError(f"the state of layer {saved.name!r} is damaged.", where=where)
        waiting.setdefault((saved.net, saved.name), []).append(saved)
    for number, net in enumerate(nets):
        for layer in (node.layer for node in net.plan.nodes):
            if (layer.is_random or layer.on_host or layer.state) and waiting.get((number, layer.name)):
                saved = waiting[number, layer.name].pop(0)
                layer.counters[:] = saved.seed, saved.passes
                for blob, array in zip(layer.state, map(blob_to_array, saved.blobs)):
                    if array.shape == blob.shape:
                        blob.write(array)
