"""Keeps what backward needs from being overwritten by layers that work in place.

A blob that several layers write in turn holds a series of values. One that backward will read gets memory of its own,
which its writer fills directly, so no copy is made. All of them share the blob's diff.
"""

import dataclasses
import itertools

from pycaffe_lite.blob import Blob
from pycaffe_lite.plan.wiring import Node


@dataclasses.dataclass
class SavedValue:
    """A value that one layer hands to the next outside the blob that users see."""

    visible: Blob
    private: Blob
    writer: Node
    reader: Node


def writers_of(nodes: list[Node]) -> dict[Blob, list[Node]]:
    writers: dict[Blob, list[Node]] = {}
    for node in nodes:
        for blob in node.top:
            writers.setdefault(blob, []).append(node)
    return writers


def save_overwritten_values(nodes: list[Node]) -> list[SavedValue]:
    """Rewires the nodes."""
    saved = []
    for visible, writers in writers_of(nodes).items():
        holder = visible
        for writer, reader in reversed(list(itertools.pairwise(writers))):
            before, after = writer.layer, reader.layer
            if (after.runs_backward and after.needs_bottom) or (before.runs_backward and before.needs_top):
                holder = Blob(visible.name, visible.shape)
                holder.diff_tensor = visible.diff_tensor
            if holder is not visible:
                saved.append(SavedValue(visible, holder, writer, reader))
                reader.bottom = [holder if blob is visible else blob for blob in reader.bottom]
                if not before.leaves_tops:
                    writer.top = [holder if blob is visible else blob for blob in writer.top]
    return saved
