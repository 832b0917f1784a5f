"""Decides which layers run as one step: any run of elementwise layers, with the product before it if there is one."""

from collections.abc import Callable
from typing import cast

from pycaffe_lite.blob import Blob
from pycaffe_lite.layers.elementwise import Elementwise
from pycaffe_lite.layers.weighted import Product
from pycaffe_lite.plan.chains import Chain, ProductChain
from pycaffe_lite.plan.steps import Step
from pycaffe_lite.plan.wiring import Node

MOST_OPERANDS = 48  # of a chain, which bounds its formula's compile time and the work of finding it


def fuse(nodes: list[Node], is_seen: Callable[[Blob], bool]) -> list[Step]:
    """A value between two fused layers is never stored. Nobody can see one that the next layer overwrites."""
    steps: list[Step] = []
    start = 0
    while start < len(nodes):
        steps.append(_longest_step(_runs_from(nodes, start, is_seen)))
        start += len(steps[-1].nodes)
    return _join_normalized_addends(steps, nodes, is_seen)


def _longest_step(runs: list[list[Node]]) -> Step:
    for run in reversed(runs[1:]):
        chain = ProductChain(run) if isinstance(run[0].layer, Product) else Chain(run)
        if not chain.overwrites_what_it_needs:
            return chain
    return Step(runs[0])


def _runs_from(nodes: list[Node], start: int, is_seen: Callable[[Blob], bool]) -> list[list[Node]]:
    """The runs from `start` that leave one result for the rest of the net, shortest first."""
    head = nodes[start]
    run, runs = [head], [[head]]
    if not (_is_elementwise(head) or (isinstance(head.layer, Product) and head.layer.can_fuse)):
        return runs
    if isinstance(head.layer, Elementwise) and head.layer.statistics and len(head.top) > 1:
        return runs  # its other tops show the statistics, and are not the formula's value
    unread, operands = dict.fromkeys(head.top, head), len(head.bottom)  # each value has one reader, thanks to Split
    for node in nodes[start + 1 : start + MOST_OPERANDS]:
        inner = [(i, blob) for i, blob in enumerate(node.bottom) if blob in unread]
        operands += _operands(node)
        if not (inner and _can_follow(node, head) and operands <= MOST_OPERANDS):
            break
        if any(is_seen(blob) and blob.name != node.top[0].name for _, blob in inner):
            break
        if any(unread[blob].layer.runs_backward and not _passes_gradient(node, i) for i, blob in inner):
            break
        for _, blob in inner:
            del unread[blob]
        unread.update(dict.fromkeys(node.top, node))
        run = [*run, node]
        if len(unread) == 1:
            runs.append(run)
    return runs


def _operands(node: Node) -> int:
    return len(node.bottom) + len(node.layer.blobs)


def _is_elementwise(node: Node) -> bool:
    return isinstance(node.layer, Elementwise) and not node.layer.on_host


def _can_follow(node: Node, head: Node) -> bool:
    """Statistics need their bottom in memory, and a larger top would repeat the work of the layers before."""
    layer = node.layer
    is_plain = isinstance(layer, Elementwise) and not layer.on_host and not layer.statistics
    return is_plain and node.top[0].shape == head.top[0].shape


def _passes_gradient(node: Node, bottom_index: int) -> bool:
    return node.layer.runs_backward and node.propagate_down[bottom_index]


def _join_normalized_addends(steps: list[Step], nodes: list[Node], is_seen: Callable[[Blob], bool]) -> list[Step]:
    """Where a sum adds two BatchNorms, as in a projection shortcut, the first waits and runs in the second's chain."""
    waiting: dict[Blob, Step] = {}  # by top, until that is read
    joined = {step: step for step in steps}  # what takes each one's place
    for step in steps:
        read = [(waiting.pop(blob), node) for node in step.nodes for blob in node.bottom if blob in waiting]
        if not _starts_with_statistics(step):
            continue
        for first, reader in read:
            if _can_wait(first, reader, nodes, is_seen) and (chain := _with_addend(step, first, reader)):
                joined[step] = chain
                del joined[first]
                break
        else:
            waiting[step.outputs[0]] = step
    return list(joined.values())


def _starts_with_statistics(step: Step) -> bool:
    head = step.layers[0]
    return isinstance(head, Elementwise) and bool(head.statistics) and len(step.outputs) == 1


def _can_wait(step: Step, reader: Node, nodes: list[Node], is_seen: Callable[[Blob], bool]) -> bool:
    """Nobody may see its values, end a pass before its reader, or use its parameters in the meantime."""
    last, top = step.nodes[-1], step.outputs[0]
    if not (cast(Elementwise, reader.layer).is_sum and top.shape == reader.top[0].shape):
        return False
    if last.layer.runs_backward and not _passes_gradient(reader, reader.bottom.index(top)):
        return False
    passed = nodes[last.index + 1 : reader.index]
    if any(is_seen(blob) for node in step.nodes + passed for blob in node.top):
        return False
    own = {blob.data_tensor.storage for blob in step.parameters}
    return own.isdisjoint(blob.data_tensor.storage for node in passed for blob in node.layer.blobs)


def _with_addend(step: Step, addend: Step, reader: Node) -> Chain | None:
    """The first and the last node stay, since the plan places a step by those."""
    position = step.nodes.index(reader)
    run = [*step.nodes[:position], *addend.nodes, *step.nodes[position:]]
    if sum(map(_operands, run)) > MOST_OPERANDS:
        return None
    chain = Chain(run)
    return None if chain.overwrites_what_it_needs else chain
