"""Reshape, Flatten and their like, whose top is their bottom's memory in Caffe.

Here the two differ in layout, so kernels have an array for each. Users see only the bottom's under both names, and
a pass that leaves out one side of such a layer copies between them.
"""

from collections.abc import Collection

from pycaffe_lite import kernels
from pycaffe_lite.blob import Blob
from pycaffe_lite.layers.python import Python
from pycaffe_lite.plan.steps import Call, Step
from pycaffe_lite.plan.wiring import Node
from pycaffe_lite.tensor import Tensor

ALIASING_TYPES = {"Reshape", "Flatten", "Concat", "Slice"}  # with one bottom and one top


class Aliases:
    def __init__(self, nodes: list[Node], overwritten: Collection[Blob], kept: Collection[Blob] | None) -> None:
        self._nodes = nodes
        self._data: list[Node] = []
        self._diffs: list[Node] = []
        readable = {blob.data_tensor for blob in kept or ()}
        # A Python layer writes its bottom's diff through the user's array, in the middle of a pass.
        read_by_python = {blob for node in nodes if isinstance(node.layer, Python) for blob in node.bottom}
        for node in nodes:
            if node.layer.type not in ALIASING_TYPES or not len(node.bottom) == len(node.top) == 1:
                continue
            x, y = node.bottom[0], node.top[0]
            if y in overwritten or x.data_tensor.storage is y.data_tensor.storage:
                continue
            if kept is None or readable >= {x.data_tensor, y.data_tensor}:
                y.data_tensor.alias_of = x.data_tensor.alias_of or x.data_tensor
                self._data.append(node)
            if kept is None and node.propagate_down[0] and not node.loss_weights[0] and y not in read_by_python:
                y.diff_tensor.alias_of = x.diff_tensor.alias_of or x.diff_tensor
                self._diffs.append(node)

    def before_forward(self, first: int, last: int) -> list[Step]:
        earlier = [node for node in self._data if node.index < first]
        return self._refresh_data(earlier, self._nodes[first : last + 1])

    def before_backward(self, first: int, last: int, follows_forward: bool) -> list[Step]:
        written = self._written_diffs(first, last)
        starts = [node for node in self._diffs if first <= node.index <= last and node.top[0] not in written]
        steps = [_copy_step(node.top[0].diff_tensor, to_alias=True) for node in starts]
        if not follows_forward:
            running = [node for node in self._nodes[first : last + 1] if node.layer.runs_backward]
            steps += self._refresh_data(self._data, [node for node in running if node.layer.needs_bottom])
        return steps

    def after_backward(self, first: int, last: int) -> list[Step]:
        written = self._written_diffs(first, last)
        ends = [node for node in self._diffs if node.index < first and node.top[0] in written]
        return [_copy_step(node.top[0].diff_tensor, to_alias=False) for node in ends]

    def _refresh_data(self, nodes: list[Node], readers: list[Node]) -> list[Step]:
        read = {blob.data_tensor for reader in readers for blob in reader.bottom}
        return [_copy_step(n.top[0].data_tensor, to_alias=True) for n in nodes if n.top[0].data_tensor in read]

    def _written_diffs(self, first: int, last: int) -> set[Blob]:
        nodes = self._nodes[first : last + 1]
        return {blob for node in nodes for blob, flag in zip(node.bottom, node.propagate_down) if flag}


def _copy_step(alias: Tensor, to_alias: bool) -> Step:
    original = alias.alias_of
    assert original
    target, source = (alias, original) if to_alias else (original, alias)

    def copy() -> None:
        if alias.is_alias:
            backend = kernels.backend()
            backend.copy(target.array, backend.dense(source.array).reshape(target.shape))

    watched = Blob()  # so that the copy is recorded again when either tensor moves or changes shape
    watched.data_tensor, watched.diff_tensor = original, alias
    return Call(copy, [watched])
