"""Reading ncnn's layers that supply, move or cut values."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from pycaffe_lite.layers.base import MANY
from pycaffe_lite.layers.size_expressions import AXIS_LETTERS, blobs_needed, evaluate
from pycaffe_lite.ncnn.codes import MOST_AXES, SIZE_KEYS, permute_orders
from pycaffe_lite.ncnn.graph import END, SEVERAL, Graph, permuted, reads, reshaped
from pycaffe_lite.ncnn.param import UNSET, Line

CROP_KEYS = {"w": (0, 3, 6), "h": (1, 4, 7), "d": (13, 14, 15), "c": (2, 5, 8)}  # the offset, size and margin
NO_BATCH = 233
MOST_MIXED_SIZES = 12  # in a Slice, where a part without a size doubles the length of the next edge's expression


@reads("Input", [0, 1, 2, 11], inputs=(0, 0))
def source(graph: Graph, line: Line) -> None:
    graph.same("Input", input_param={"shape": [{"dim": graph.input_shapes[line.outputs[0]]}]})


@reads("MemoryData", [0, 1, 2, 11, 21], inputs=(0, 0))
def memory_data(graph: Graph, line: Line) -> None:
    shape = [line.positive(key) for key in SIZE_KEYS[MOST_AXES] if line.whole(key)] or [1]
    array = (graph.raw if line.whole(21, 1) else graph.tagged)(math.prod(shape))
    if graph.arrays.path and array.dtype == np.float32 and line.outputs[0] in graph.indices:
        array = array.view("<i4")
    graph.constant(array.reshape(shape), is_result=True)


@reads("Split", outputs=SEVERAL)
def split(graph: Graph, line: Line) -> None:
    graph.same("Split")


@reads("Noop", inputs=SEVERAL, outputs=(0, MANY))
def noop(graph: Graph, line: Line) -> None:
    line.require(len(line.outputs) <= len(line.inputs), "it has more outputs than inputs.")
    for bottom, top in zip(line.inputs, line.outputs):
        graph.add("Split", [bottom], [top])
    if unused := line.inputs[len(line.outputs) :]:  # some graphs gather their results so
        graph.add("Silence", unused, [])


@reads("Concat", [0], inputs=SEVERAL)
def concat(graph: Graph, line: Line) -> None:
    graph.finish("Concat", graph.with_one_batch(line.inputs), concat_param={"axis": graph.axis(line.whole(0))})


@reads("Tile", [0, 1, 2])
def tile(graph: Graph, line: Line) -> None:
    y, rank, repeats = line.inputs[0], len(graph.shape()), line.wholes(2)
    line.require(len(repeats) <= rank, "more repeats than axes are not supported.")
    counts = dict(enumerate(repeats, rank + 1 - len(repeats))) or {graph.axis(line.whole(0)): line.whole(1, 1)}
    for axis, count in counts.items():
        if count != 1:
            y = graph.step("Tile", y, tile_param={"axis": axis, "tiles": count})
    graph.finish("Split", y)


def _cut(graph: Graph, top: str, axes: Sequence[int], starts: Sequence[str], ends: Sequence[str]) -> None:
    """The starts and ends are expressions. An end of 0 is the axis's own."""
    inputs = graph.line.inputs
    if not blobs_needed([*starts, *ends]):
        region = {"start": map(evaluate, starts), "end": [evaluate(end) or END for end in ends]}
        graph.add("Cut", inputs[:1], [top], cut_param={"axis": axes, **region})
    else:
        graph.add("DynamicCut", inputs, [top], cut_param={"axis": axes}, dynamic_param={"start": starts, "end": ends})
    graph.require_fit(all(graph.shape(top)), f"it leaves nothing of its input {graph.shape()}.")


def _slice_edges(line: Line, sizes: list[int], total: str) -> list[str]:
    """As expressions. A part without a size takes an equal fraction of what is left, rounded down."""
    count, edges = len(sizes), ["0"]
    if set(sizes) == {UNSET}:  # the last parts are longer by one
        least = f"//({total},{count})"
        return [f"max(*({least},{i}),-({total},*(+({least},1),{count - i})))" for i in range(count + 1)]
    line.require(count <= MOST_MIXED_SIZES, f"only {MOST_MIXED_SIZES} parts of such sizes are supported.")
    for i, size in enumerate(sizes):
        length = f"//(-({total},{edges[-1]}),{count - i})" if size == UNSET else size
        edges.append(f"+({edges[-1]},{length})")
    return edges


@reads("Slice", [0, 1, 2], outputs=SEVERAL)
def slice_up(graph: Graph, line: Line) -> None:
    axis, sizes, points, count = graph.axis(line.whole(1)), line.wholes(0), line.wholes(2), len(line.outputs)
    line.require(len(points) == count - 1 if points else len(sizes) == count, f"its sizes do not make {count} parts.")
    length = graph.shape()[axis - 1]
    if not points and sizes == [UNSET] * count and not length % count:
        graph.same("Slice", slice_param={"axis": axis})
        return
    if not points and UNSET not in sizes[:-1] and (sizes[-1] == UNSET or sum(sizes) == length):
        points = list(itertools.accumulate(sizes[:-1]))
    if points and min(points) > 0:
        graph.same("Slice", slice_param={"axis": axis, "slice_point": points})
        return
    # The other ways to say it depend on the axis's length, which may change.
    total = "0" + AXIS_LETTERS[len(graph.shape())][axis - 1]
    edges = ["0", *map(str, points), total] if points else _slice_edges(line, sizes, total)
    graph.require_fit(evaluate(edges[-1], [graph.shape()]) <= length, f"sizes {sizes} exceed its input's {length}.")
    for top, (start, end) in zip(line.outputs, itertools.pairwise(edges)):
        _cut(graph, top, [axis], [start], [end])


@reads("Crop", [*range(12), 13, 14, 15, 19, 20, 21], inputs=SEVERAL)
def crop(graph: Graph, line: Line) -> None:
    rank = len(graph.shape())
    axes = list(range(1, rank + 1))
    as_expressions = [line.expressions(key) for key in (19, 20, 21)]
    as_arrays = [[str(number) for number in line.wholes(key)] for key in (9, 10, 11)]
    for starts, ends, named in as_expressions, as_arrays:
        if starts and ends:
            axes = [graph.axis(evaluate(axis, [graph.shape()])) for axis in named] or axes
            starts, ends = (["0" if each == str(UNSET) else each for each in edges] for edges in (starts, ends))
            _cut(graph, line.outputs[0], axes, starts, ends)
            return
    keys = [CROP_KEYS[letter] for letter in AXIS_LETTERS[rank]]
    offsets, sizes, margins = ([line.whole(key) for key in column] for column in zip(*keys))
    if len(line.inputs) > 1:
        graph.finish("Crop", line.inputs[:2], crop_param={"axis": 1, "offset": offsets})
        return
    ends = []
    for letter, offset, size, margin in zip(AXIS_LETTERS[rank], offsets, sizes, margins):
        if size > 0 and margin:
            ends.append(f"min({offset + size},-(0{letter},{margin}))")
        else:
            ends.append(str(offset + size if size > 0 else -margin))
    _cut(graph, line.outputs[0], axes, [str(offset) for offset in offsets], ends)


@reads("Padding", [0, 1, 2, 3, 4, 5, 7, 8])
def padding(graph: Graph, line: Line) -> None:
    count = min(len(graph.shape()), 3 if line.whole(7) or line.whole(8) else 2)
    before, after = ([line.whole(key) for key in keys[-count:]] for keys in ((7, 0, 2), (8, 1, 3)))
    mode = line.choice(4, ["CONSTANT", "REPLICATE", "REFLECT"])
    graph.same("Pad", pad_param={"before": before, "after": after, "mode": mode, "value": line.real(5)})


@reads("Flatten")
def flatten(graph: Graph, line: Line) -> None:
    graph.same("Flatten")


def _without_batch(graph: Graph, line: Line, sizes: list[str]) -> list[str]:
    """Keys 12 and 13 place a batch among the old and the new axes. A size of 0 then copies by position."""
    before, after = line.whole(12, NO_BATCH), line.whole(13, NO_BATCH)
    if before == after == NO_BATCH:
        return sizes
    old = [f"0{letter}" for letter in AXIS_LETTERS[len(graph.shape())]]
    if before != NO_BATCH:
        old.insert(graph.axis(before, len(old) + 1) - 1, "1")
    sizes = [old[i] if size == "0" and i < len(old) else size for i, size in enumerate(sizes)]
    if after != NO_BATCH:
        batch = sizes.pop(graph.axis(after, len(sizes)) - 1)
        line.require(batch in ("1", "-1", "0n"), "making one image into a batch of several is not supported.")
    return sizes


@reads("Reshape", [0, 1, 2, 6, 11, 12, 13], inputs=SEVERAL)
def reshape(graph: Graph, line: Line) -> None:
    sizes = line.expressions(6)[::-1]
    sizes = sizes or [str(size) for key in SIZE_KEYS[MOST_AXES] if (size := line.whole(key, UNSET)) != UNSET]
    sizes = _without_batch(graph, line, sizes)
    line.require(len(sizes) in AXIS_LETTERS, f"it has {len(sizes)} sizes, and needs 1 to {MOST_AXES}.")
    for i, letter in enumerate(AXIS_LETTERS[len(sizes)]):  # a 0 of ours copies by position, and one of ncnn's by name
        if sizes[i] == "0" and AXIS_LETTERS[len(graph.shape())][i : i + 1] != letter:
            sizes[i] = f"0{letter}"
    if not blobs_needed(sizes):
        graph.finish("Reshape", line.inputs[0], **reshaped(*map(evaluate, sizes)))
    else:
        graph.same("DynamicReshape", dynamic_param={"size": sizes})


@reads("Squeeze", [0, 1, 2, 3, 11])
def squeeze(graph: Graph, line: Line) -> None:
    shape, y = graph.shape(), line.inputs[0]
    keys = SIZE_KEYS[len(shape)]
    axes = {graph.axis(axis) for axis in line.wholes(3)} or {i for i, key in enumerate(keys, 1) if line.whole(key)}
    for axis in sorted((axis for axis in axes if shape[axis - 1] == 1), reverse=True)[: len(shape) - 1]:
        y = graph.step("Reshape", y, **reshaped(axis=axis, count=1))
    graph.finish("Split", y)


@reads("ExpandDims", [0, 1, 2, 3, 11])
def expand(graph: Graph, line: Line) -> None:
    named = [key for key in SIZE_KEYS[MOST_AXES] if line.whole(key)]
    rank, y = len(graph.shape()) + len(line.wholes(3) or named), line.inputs[0]
    line.require(rank <= MOST_AXES, f"its result would have {rank} axes.")
    keys = SIZE_KEYS[rank]
    axes = sorted(graph.axis(axis, rank) for axis in line.wholes(3))
    for axis in axes or [i for i, key in enumerate(keys, 1) if key in named]:
        y = graph.step("Reshape", y, **reshaped(1, axis=axis, count=0))
    graph.finish("Split", y)


@reads("ShuffleChannel", [0, 1])
def shuffle(graph: Graph, line: Line) -> None:
    graph.require_axes(3, 4)
    groups = graph.shape()[0] // line.positive(0, 1) if line.whole(1) else line.whole(0, 1)
    graph.same("ShuffleChannel", shuffle_channel_param={"group": groups})


@reads("PixelShuffle Reorg", [0, 1])
def pixel_shuffle(graph: Graph, line: Line) -> None:
    settings = {
        "factor": line.whole(0, 1),
        "blocks_first": line.choice(1, [False, True]),
        "inverse": line.type == "Reorg",
    }
    graph.same("PixelShuffle", pixel_shuffle_param=settings)


@reads("YoloV5Focus")
def focus(graph: Graph, line: Line) -> None:
    """Not ncnn's own, but its YOLOv5 and YOLOX examples define it."""
    cut = {"axis": [2, 3], "end": [END, END], "step": [2, 2]}
    corners = [0, 0], [1, 0], [0, 1], [1, 1]
    graph.finish("Concat", [graph.step("Cut", line.inputs, cut_param={"start": corner, **cut}) for corner in corners])


@reads("Permute", [0])
def permute(graph: Graph, line: Line) -> None:
    rank = len(graph.shape())
    order = line.choice(0, permute_orders(rank)) if rank > 1 else [0]
    graph.same("Permute", **permuted(0, *(axis + 1 for axis in order)))
