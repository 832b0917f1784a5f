"""The lines and weights of an ncnn model that is being written, and the table of the functions that write them."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pycaffe_lite.interchange.rewrites.names import Names
from pycaffe_lite.layers.size_expressions import blobs_needed
from pycaffe_lite.ncnn.codes import MOST_AXES, SIZE_KEYS, permute_orders
from pycaffe_lite.ncnn.param import LONGEST_STRING, Line, Settings
from pycaffe_lite.ncnn.storage import FLOAT16, FLOAT32, encode
from pycaffe_lite.plan.wiring import Node
from pycaffe_lite.tensor import Shape

LONGEST_NAME = 200  # bytes: ncnn reads 255, and a suffix may be added
ALL = (1 << 31) - 1  # as an end or a limit
ALONG_THE_BATCH = "it works along the batch, which ncnn lacks"

# Each takes the listing and a layer of its own class, adds lines, and returns the names of the layer's results.
Writer = Callable[["Listing", Any], str | list[str]]
SomeWriter = TypeVar("SomeWriter", bound=Writer)
WRITERS: dict[str, Writer] = {}


def writes(types: str) -> Callable[[SomeWriter], SomeWriter]:
    def enter(write: SomeWriter) -> SomeWriter:
        WRITERS.update(dict.fromkeys(types.split(), write))
        return write

    return enter


def _word(name: str) -> str:
    return re.sub(r'[\s\0"]', "_", name).encode()[:LONGEST_NAME].decode(errors="ignore")


class Int8Input(NamedTuple):
    blob: str
    scale: float  # an int8 line multiplies the blob by this, and rounds


class Listing:
    """ncnn writes each blob once, so of the layers that write one in place, only the last keeps its name.

    A blob of ours is usually held without its first axis, the batch. But transformers move the batch about, and have
    more axes than ncnn's four. So each of ncnn's blobs has its own shape here, and is reshaped for a layer that needs
    another. The batch may leave the first axis only where it is 1.
    """

    def __init__(self, nodes: list[Node], half: bool) -> None:
        self.lines: list[Line] = []
        self.chunks: list[bytes] = []
        self.tag = FLOAT16 if half else FLOAT32
        self.shapes: dict[str, Shape] = {}  # of ncnn's blobs
        self.outputs: set[str] = set()
        self.rounding_lines: set[str] = set()
        self.unrounded: dict[str, Int8Input] = {}  # what an int8 line can read in place of a rounded blob
        self.input_scale_chunks: dict[str, int] = {}  # for each int8 line, an index into `chunks`
        inputs = {blob.name: node for node in nodes if node.layer.type == "Input" for blob in node.top}
        self.batches = {1, *(size for node in inputs.values() for blob in node.top for size in blob.shape[:1])}
        self._owners = {blob.name: node for node in nodes for blob in node.top} | inputs
        self._blob_names, self._layer_names = Names(), Names()
        self._final = {name: self._blob_names.fresh(_word(name)) for name in self._owners}
        self._current: dict[str, str] = {}

    # One layer

    def begin(self, node: Node) -> None:
        self.node, self.param = node, node.layer.param
        self.sources = [self._current[blob.name] for blob in node.bottom]  # in whatever shape they have
        self.arrays = [blob.read() for blob in node.layer.blobs]
        self.old: Shape = node.bottom[0].shape if node.bottom else ()
        self.new: Shape = node.top[0].shape if node.top else ()
        self.groups: list[list[int]] = []  # once `aligned` has chosen them, our axes in each of ncnn's

    def end(self, results: Sequence[str], is_output: Sequence[bool]) -> None:
        """Names the layer's results. One that no new line made is only another name for its blob."""
        self.require(len(results) >= len(self.node.top), "ncnn has only its first top")
        for blob, result, wanted in zip(self.node.top, results, is_output):
            if result not in self.shapes:
                self.shapes[result] = self.visible(blob.shape)
            if wanted:
                result = self.view(result, self.without_batch(blob.shape))
            owner, name = self._owners[blob.name], self._final[blob.name]
            if owner is not self.node and wanted and owner.layer.type == "Input":
                owner, name = self.node, self._blob_names.fresh(f"{name}_out")
            if owner is self.node and (wanted or result not in self.sources):
                if result in self.sources:
                    result = self.like(result, self.add("Noop", result))
                line = next(line for line in reversed(self.lines) if result in line.outputs)
                if result in self.unrounded:
                    self.unrounded[name] = self.unrounded[result]
                line.outputs[line.outputs.index(result)] = result = self.like(result, name)
            if wanted:
                self.outputs.add(result)
            self._current[blob.name] = result

    def skip(self) -> None:
        """Goes on after a layer that cannot be written, so that all such layers are found."""
        for blob in self.node.top:
            self._current[blob.name] = self.shaped(self._blob_names.fresh("refused"), blob.shape[1:])

    def require(self, condition: object, reason: str) -> None:
        self.node.layer.require(condition, reason)

    # Lines

    def several(self, kind: str, inputs: str | Sequence[str], settings: Settings, count: int) -> list[str]:
        name = self._layer_names.fresh(_word(self.param.name) or kind)
        outputs = [self._blob_names.fresh(f"{name}/{kind.lower()}") for _ in range(count)]
        names = [inputs] if isinstance(inputs, str) else list(inputs)
        self.lines.append(Line(kind, name, names, outputs, dict(sorted(settings.items()))))
        return list(outputs)

    def add(self, kind: str, inputs: str | Sequence[str], settings: Settings | None = None, *raw: np.ndarray) -> str:
        """Whole numbers and floats in `settings` are told apart by their types."""
        self.chunks += map(encode, raw)
        return self.several(kind, inputs, settings or {}, 1)[0]

    def same(self, kind: str, settings: Settings | None = None, *raw: np.ndarray) -> str:
        """One line for the whole layer."""
        return self.add(kind, self.inputs(), settings, *raw)

    def tagged(self, array: np.ndarray) -> None:
        """Stores the first array of the line that is added next."""
        fits = self.tag != FLOAT16 or not (abs(array) > np.finfo(np.float16).max).any()
        self.require(fits, "its weights are too large for float16")
        self.chunks.append(encode(array, self.tag))

    def dynamic(self, kind: str, expressions: Mapping[int, Sequence[str]], settings: Settings | None = None) -> str:
        """One line with lists of shape expressions. ncnn refuses an input that none of them needs."""
        texts = {key: ",".join(parts) for key, parts in expressions.items()}
        self.require(max(map(len, texts.values())) <= LONGEST_STRING, "its expression is too long")
        inputs = self.inputs()[: max(1, blobs_needed(list(texts.values())))]
        return self.add(kind, inputs, {**texts, **(settings or {})})

    def with_splits(self) -> list[Line]:
        """ncnn reads each blob once, too."""
        readers = Counter(name for line in self.lines for name in line.inputs)
        copies: dict[str, list[str]] = {}
        lines = []
        for line in self.lines:
            line.inputs = [copies[name].pop() if name in copies else name for name in line.inputs]
            lines.append(line)
            for name in (name for name in line.outputs if readers[name] > 1):
                copies[name] = [self._blob_names.fresh(f"{name}/copy") for _ in range(readers[name])]
                lines.append(Line("Split", self._layer_names.fresh(f"{name}/split"), [name], list(copies[name]), {}))
        return lines

    # Shapes

    def has_batch(self, shape: Shape) -> bool:
        return not shape or shape[0] in self.batches

    def without_batch(self, shape: Shape) -> Shape:
        self.require(self.has_batch(shape), ALONG_THE_BATCH)
        return shape[1:] or (1,)

    def sample(self, shape: Shape, needs_first_axis: bool = False) -> Shape:
        """What one sample has of the shape: all of it, if its first axis is not the batch."""
        if self.has_batch(shape) and not needs_first_axis:
            return shape[1:]
        self.require(self.batches == {1}, ALONG_THE_BATCH)
        return shape

    def inputs(self) -> list[str]:
        """The bottoms, without their batch."""
        return [self.view(name, self.without_batch(blob.shape)) for name, blob in zip(self.sources, self.node.bottom)]

    def aligned(self, shapes: Sequence[Shape] = (), needed: Sequence[int] = ()) -> list[str]:
        """The bottoms without their batch, and with the same axes dropped or merged in each until four are left.

        `shapes` gives them all one count of axes, if they differ. The `needed` axes stay as they are.
        """
        shapes = shapes or [blob.shape for blob in self.node.bottom]
        rank = len(shapes[0])
        every = [*shapes, *(blob.shape for blob in self.node.top if len(blob.shape) == rank)]
        keeps_first = 0 in needed or not all(map(self.has_batch, every))
        groups = [[axis] for axis in range(rank - len(self.sample(every[0], keeps_first)), rank)]
        is_free = [axis not in needed and len({shape[axis] for shape in every}) == 1 for axis in range(rank)]
        for group in groups.copy():
            if len(groups) > MOST_AXES and is_free[group[0]] and every[0][group[0]] == 1:
                groups.remove(group)
        for i in reversed(range(1, len(groups))):
            if len(groups) > MOST_AXES and is_free[groups[i - 1][0]] and is_free[groups[i][0]]:
                groups[i - 1] += groups.pop(i)
        self.groups = groups
        return [self.view(name, self.visible(shape)) for name, shape in zip(self.sources, shapes)]

    def visible(self, shape: Shape) -> Shape:
        """What ncnn sees of one of this layer's shapes."""
        sizes = [math.prod(shape[axis] for axis in group) for group in self.groups] if self.groups else shape[1:]
        return tuple(sizes) or (1,)

    def axis(self, axis: int) -> int:
        """ncnn's for one of ours."""
        axis, groups = self.node.bottom[0].axis(axis), self.groups or [[each] for each in range(1, len(self.old))]
        self.require([axis] in groups, ALONG_THE_BATCH)
        return groups.index([axis])

    def shaped(self, name: str, shape: Sequence[int]) -> str:
        """Notes the shape of a blob that a line has just made."""
        self.shapes[name] = tuple(shape)
        return name

    def like(self, model: str, name: str) -> str:
        return self.shaped(name, self.shapes[model])

    def sizes(self, shape: Sequence[int]) -> Settings:
        self.require(len(shape) in SIZE_KEYS, f"ncnn's blobs have 1 to {MOST_AXES} axes besides the batch")
        return dict(zip(SIZE_KEYS[len(shape)], shape))

    def view(self, name: str, shape: Sequence[int]) -> str:
        if self.shapes[name] == tuple(shape):
            return name
        self.require(math.prod(self.shapes[name]) == math.prod(shape), ALONG_THE_BATCH)
        return self.shaped(self.add("Reshape", name, self.sizes(shape)), shape)

    def permute(self, name: str, shape: Shape, order: Sequence[int]) -> str:
        """The blob, taken to have this shape, with its axes in another order."""
        if len(shape) > MOST_AXES:
            shape, order = _fewest_axes(shape, order)
        if list(order) == sorted(order):
            return name
        if len(shape) > MOST_AXES:  # one axis is brought to its place, and the others then have fewer
            place = next(i for i, axis in enumerate(order) if axis != i)
            first = [*order[: place + 1], *(axis for axis in range(place, len(shape)) if axis != order[place])]
            moved = tuple(shape[axis] for axis in first)
            return self.permute(self.permute(name, shape, first), moved, [first.index(axis) for axis in order])
        name = self.view(name, shape)
        number = permute_orders(len(shape)).index(tuple(order))
        return self.shaped(self.add("Permute", name, {0: number}), [shape[axis] for axis in order])


def _fewest_axes(shape: Shape, order: Sequence[int]) -> tuple[Shape, list[int]]:
    """The same permutation without the axes of size 1, and with neighbours that stay together merged."""
    long = [axis for axis, size in enumerate(shape) if size > 1]
    runs: list[list[int]] = []
    for place in (long.index(axis) for axis in order if axis in long):
        if runs and runs[-1][-1] == place - 1:
            runs[-1].append(place)
        else:
            runs.append([place])
    before = sorted(runs)
    return tuple(math.prod(shape[long[place]] for place in run) for run in before), [before.index(run) for run in runs]
