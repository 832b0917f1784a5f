"""Decides which blobs share memory."""

import itertools
from collections.abc import Callable, Iterable

from pycaffe_lite.blob import Blob
from pycaffe_lite.layers.concat import Concat
from pycaffe_lite.layers.convolution import Filtering
from pycaffe_lite.layers.split import Split
from pycaffe_lite.plan.steps import Step
from pycaffe_lite.plan.wiring import Node
from pycaffe_lite.tensor import Storage, Tensor


def alias_splits(nodes: list[Node], overwritten: set[Blob]) -> None:
    """A Split's tops are its bottom, unless a later layer works in place on them."""
    for node in nodes:
        if isinstance(node.layer, Split):
            for blob in node.top:
                if blob not in overwritten:
                    blob.data_tensor = node.bottom[0].data_tensor


def sum_gradients_in_place(steps: list[Step], is_free: Callable[[Blob], bool]) -> None:
    """Has the readers of a Split's tops put their gradients straight into its bottom's diff, where they can."""
    writers: dict[Blob, tuple[int, bool]] = {}  # when its diff is written, and whether that layer could add to it
    for step in steps:
        for _, written in step.gradient_flow():
            for blob in written:
                writers[blob] = step.nodes[0].index, step.layers[0].replaces_gradients and blob is step.inputs[0]
    for node in (step.nodes[0] for step in steps if len(step.nodes) == 1 and step.runs_backward):
        if not isinstance(node.layer, Split):
            continue
        tops = sorted((blob for blob in node.top if blob in writers and is_free(blob)), key=writers.__getitem__)
        if not tops:
            continue
        first = tops.pop()
        first.diff_tensor, first.accumulates = node.bottom[0].diff_tensor, False
        for blob in tops:
            if writers[blob][1] and writers[blob][0] < writers[first][0]:
                blob.diff_tensor, blob.accumulates = node.bottom[0].diff_tensor, True


def concatenate_in_place(steps: list[Step], overwritten: set[Blob], is_seen: Callable[[Blob], bool]) -> None:
    """Makes the bottoms of a Concat along channels parts of its top, so that it has nothing to copy."""
    nodes = [node for step in steps for node in step.nodes]
    fixed = _blobs_with_fixed_channels(nodes)
    blobs = {blob for node in nodes for blob in node.bottom + node.top}
    taken = {blob.data_tensor for blob in blobs if is_seen(blob)}
    diff_users: dict[Tensor, set[str]] = {}
    for blob in blobs:
        diff_users.setdefault(blob.diff_tensor, set()).add(blob.name)
    for node in reversed(nodes):  # an outer Concat places its bottoms before they place theirs
        if not isinstance(node.layer, Concat) or node.top[0] not in fixed or node.top[0] in overwritten:
            continue
        whole, first = node.top[0], 0
        if whole.data_tensor not in taken and _are_side_by_side([blob.data_tensor for blob in node.bottom]):
            taken.add(whole.data_tensor)  # a later Concat starts with the same bottoms, as in a DenseNet
            whole.data_tensor.place_in(node.bottom[0].data_tensor.storage, node.bottom[0].data_tensor.window)
        for blob, propagates in zip(node.bottom, node.propagate_down):
            if blob.data_tensor not in taken:
                taken.add(blob.data_tensor)
                _place_inside(blob.data_tensor, whole.data_tensor, first)
            if propagates and len(diff_users[blob.diff_tensor]) == 1 and not (is_seen(blob) or is_seen(whole)):
                _place_inside(blob.diff_tensor, whole.diff_tensor, first)
            first += blob.shape[1]


def _are_side_by_side(parts: list[Tensor]) -> bool:
    return parts[0].window is not None and all(
        a.storage is b.storage and a.window and b.window == (a.window[0] + a.shape[1], a.window[1])
        for a, b in itertools.pairwise(parts)
    )


def _place_inside(part: Tensor, whole: Tensor, first: int) -> None:
    offset, pitch = whole.window or (0, whole.shape[1])
    part.place_in(whole.storage, (offset + first, pitch))


def _blobs_with_fixed_channels(nodes: list[Node]) -> set[Blob]:
    """Those with four axes whose count of channels no reshape can change."""
    fixed: set[Blob] = set()
    for node in nodes:
        layer = node.layer
        if (
            (isinstance(layer, Filtering) and layer.axis == 1)
            or (layer.keeps_channels and node.bottom[0] in fixed)
            or (isinstance(layer, Concat) and layer.axis == 1 and fixed.issuperset(node.bottom))
        ):
            fixed.update(blob for blob in node.top if len(blob.shape) == 4)
    return fixed


def reuse_memory(steps: list[Step], blobs: Iterable[Blob], is_seen: Callable[[Blob], bool]) -> None:
    """Data shares with data and diffs with diffs, so a backward pass leaves the forward pass's values alone."""
    blobs = list(blobs)
    pinned = {b.data_tensor.storage for b in blobs if is_seen(b)} | {
        b.data_tensor.storage for s in steps for b in s.saved
    }
    uses = [[blob.data_tensor.storage for blob in step.inputs + step.outputs] for step in steps]
    _pool(uses, pinned, {blob.data_tensor for blob in blobs})

    pinned, uses = {blob.diff_tensor.storage for blob in blobs if is_seen(blob)}, []
    written: set[Tensor] = set()
    for step in reversed(steps):
        uses.append([])
        for reads, writes in step.gradient_flow():
            pinned.update(b.diff_tensor.storage for b in reads if b.diff_tensor not in written)  # it must stay zero
            written.update(blob.diff_tensor for blob in writes)
            uses[-1] += [blob.diff_tensor.storage for blob in reads + writes]
    _pool(uses, pinned, {blob.diff_tensor for blob in blobs})


def _pool(uses: list[list[Storage]], pinned: set[Storage], tensors: set[Tensor]) -> None:
    """Moves tensors whose lifetimes do not overlap into one storage. `uses` lists what each step touches."""
    last_use = {storage: time for time, used in enumerate(uses) for storage in used}
    homes: dict[Storage, Storage] = {}
    free: list[Storage] = []
    for time, used in enumerate(uses):
        pooled = [storage for storage in dict.fromkeys(used) if storage not in pinned]
        for storage in pooled:
            if storage not in homes:
                # The latest to be freed is likeliest to be in the cache, unless it would have to grow.
                home = min(reversed(free), key=lambda h: max(0, storage.size - h.size), default=None)
                if home:
                    free.remove(home)
                homes[storage] = home = home or Storage()
                home.pooled = True
                home.reserve(storage.size)
        free += [homes[storage] for storage in pooled if last_use[storage] == time]
    for tensor in tensors:
        if tensor.storage in homes:
            tensor.place_in(homes[tensor.storage], tensor.window)
