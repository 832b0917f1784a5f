"""The lines and weights of an ncnn model that is being written."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from pycaffe_lite.interchange.rewrites.names import Names
from pycaffe_lite.ncnn.param import Line
from pycaffe_lite.ncnn.storage import FLOAT16, FLOAT32, encode
from pycaffe_lite.plan.wiring import Node
from pycaffe_lite.tensor import Shape

LONGEST_NAME = 200  # bytes: ncnn reads 255, and a suffix may be added
SIZE_KEYS = {1: [0], 2: [1, 0], 3: [2, 1, 0], 4: [2, 11, 1, 0]}  # by the count of axes, outermost first


def _word(name: str) -> str:
    return re.sub(r'[\s\0"]', "_", name).encode()[:LONGEST_NAME].decode(errors="ignore")


class Listing:
    """ncnn writes each blob once, so of the layers that write one in place, only the last keeps its name."""

    def __init__(self, nodes: list[Node], half: bool) -> None:
        self.lines: list[Line] = []
        self.chunks: list[bytes] = []
        self.tag = FLOAT16 if half else FLOAT32
        self._owners = {blob.name: node for node in nodes for blob in node.top}
        self._owners |= {blob.name: node for node in nodes if node.layer.type == "Input" for blob in node.top}
        self._kept = Names()
        self._final = {name: self._kept.fresh(_word(name)) for name in self._owners}
        self._layer_names = Names()
        self._current: dict[str, str] = {}

    def begin(self, node: Node) -> None:
        self.node, self.layer, self.param = node, node.layer, node.layer.param
        self.inputs = [self._current.get(blob.name, "") for blob in node.bottom]
        self.arrays = [blob.read() for blob in node.layer.blobs]
        self.shape: Shape = node.bottom[0].shape[1:] if node.bottom else ()

    def end(self, results: Sequence[str], is_output: Sequence[bool]) -> None:
        """Names the layer's results. One that no new line made is only another name for its blob."""
        for blob, result, wanted in zip(self.node.top, results, is_output):
            owner, name = self._owners[blob.name], self._final[blob.name]
            if owner is not self.node and wanted and owner.layer.type == "Input":
                owner, name = self.node, self._kept.fresh(f"{name}_out")
            if owner is self.node and (wanted or result not in self.inputs):
                if result in self.inputs:
                    result = self.add("Noop", result)
                line = next(line for line in reversed(self.lines) if result in line.outputs)
                line.outputs[line.outputs.index(result)] = result = name
            self._current[blob.name] = result

    def several(self, kind: str, inputs: str | Sequence[str], settings: dict[int, Any], count: int) -> list[str]:
        name = self._layer_names.fresh(_word(self.layer.name) or kind)
        outputs = [self._kept.fresh(f"{name}/{kind.lower()}") for _ in range(count)]
        self.lines.append(Line(kind, name, [inputs] if isinstance(inputs, str) else list(inputs), outputs, settings))
        return list(outputs)

    def add(
        self, kind: str, inputs: str | Sequence[str], settings: dict[int, Any] | None = None, *raw: np.ndarray
    ) -> str:
        """Whole numbers and floats in `settings` are told apart by their types."""
        self.chunks += map(encode, raw)
        return self.several(kind, inputs, settings or {}, 1)[0]

    def same(self, kind: str, settings: dict[int, Any] | None = None, *raw: np.ndarray) -> str:
        """One line for the whole layer."""
        return self.add(kind, self.inputs, settings, *raw)

    def tagged(self, array: np.ndarray) -> None:
        """Stores the first array of the line that is added next."""
        fits = self.tag != FLOAT16 or not (abs(array) > np.finfo(np.float16).max).any()
        self.require(fits, "its weights are too large for float16")
        self.chunks.append(encode(array, self.tag))

    def reshape(self, name: str, shape: Sequence[int]) -> str:
        return self.add("Reshape", name, self.sizes(shape))

    def sizes(self, shape: Sequence[int]) -> dict[int, Any]:
        self.require(len(shape) in SIZE_KEYS, "ncnn's blobs have 1 to 4 axes besides the batch")
        return dict(sorted(zip(SIZE_KEYS[len(shape)], shape)))

    def axis(self, axis: int) -> int:
        """ncnn's for one of ours."""
        self.require(axis := self.node.bottom[0].axis(axis), "it works along the batch, which ncnn lacks")
        return axis - 1

    def require(self, condition: object, reason: str) -> None:
        self.layer.require(condition, reason)

    def require_images(self) -> None:
        self.require(len(self.shape) == 3, "ncnn has it only for (channels, height, width)")

    def with_splits(self) -> list[Line]:
        """ncnn reads each blob once, too."""
        readers, copies, lines = (
            Counter(name for line in self.lines for name in line.inputs),
            dict[str, list[str]](),
            [],
        )
        for line in self.lines:
            line.inputs = [copies[name].pop() if name in copies else name for name in line.inputs]
            lines.append(line)
            for name in (name for name in line.outputs if readers[name] > 1):
                copies[name] = [self._kept.fresh(f"{name}/copy") for _ in range(readers[name])]
                lines.append(Line("Split", self._layer_names.fresh(f"{name}/split"), [name], list(copies[name]), {}))
        return lines
