"""Runs a depthwise convolution together with the convolutions round it, a band of rows at a time.

Such layers do little arithmetic for their size, so they would mostly wait for memory and for the other cores. Each
thread takes its own bands through all of them.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from pycaffe_lite import kernels
from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.arrays import address, ceil_div
from pycaffe_lite.kernels.geometry import Finish
from pycaffe_lite.layers.base import Blobs
from pycaffe_lite.layers.convolution import Convolution
from pycaffe_lite.plan.chains import ProductChain
from pycaffe_lite.plan.steps import Step
from pycaffe_lite.tensor import arrange

RUNS = ["1x1", "depthwise"], ["depthwise", "1x1"], ["1x1", "depthwise", "1x1"]
FEWEST_ROWS = 6  # of a band, in its first layer. Rows that two bands read are computed twice
BAND_FLOATS = 160 << 10  # what can pass from one layer to the next through a core's own cache
MOST_BANDS = 16  # for each thread, since every band is planned on its own


def join_bands(steps: list[Step], is_seen: Callable[[Blob], bool]) -> list[Step]:
    joined: list[Step] = []
    index = 0
    while index < len(steps):
        run = steps[index : index + 1]
        for following in steps[index + 1 : index + 3]:
            is_passed_on = run[-1].outputs[:1] == following.inputs[:1] and not any(map(is_seen, run[-1].outputs))
            kinds = [_kind(step) for step in (*run, following)]
            if not is_passed_on or kinds not in RUNS:
                break
            run.append(following)
        joined.append(Bands(run) if len(run) > 1 else run[0])
        index += len(run)
    return joined


def _kind(step: Step) -> str:
    layer = step.layers[0]
    if step.runs_backward or not (isinstance(layer, Convolution) and layer.can_fuse and layer.rank == 2):
        return ""
    if layer.groups == layer.channels > 1:
        return "depthwise"
    return "1x1" if layer.window.size == layer.window.stride == (1, 1) and not any(layer.window.pad) else ""


class _Stage(NamedTuple):
    layer: Convolution
    result: np.ndarray
    finish: Finish

    def source_rows(self, rows: range) -> range:
        """Those that these rows of the result read, the padding included."""
        window = self.layer.window
        first = rows.start * window.stride[0] - window.pad[0]
        return range(first, first + (len(rows) - 1) * window.stride[0] + window.extent[0])

    def finish_of(self, part: tuple[slice, ...], band: np.ndarray) -> Finish:
        """For that part of the result, which goes to `band`."""
        return self.finish.viewed(lambda array: band if address(array) == address(self.result) else array[part])


class Bands(Step):
    def __init__(self, parts: list[Step]) -> None:
        super().__init__([node for part in parts for node in part.nodes])
        self.parts = parts

    @property
    def outputs(self) -> Blobs:
        """Those in between too, which small images pass through whole."""
        return [blob for part in self.parts for blob in part.outputs]

    def reshape(self) -> None:
        for part in self.parts:
            part.reshape()

    def forward(self) -> None:
        largest = max(blob.count_from(1) for blob in self.outputs[:-1])
        cpu, (images, _, height, _) = kernels.on_cpu(), self.outputs[-1].shape
        threads, bands = cpu.target.THREADS, ceil_div(largest, BAND_FLOATS)
        bands += -bands % (threads // math.gcd(images, threads))
        has_rows = height >= bands and self.outputs[0].shape[2] >= bands * FEWEST_ROWS
        is_worthwhile = not kernels.gpu and 0 < images * bands <= MOST_BANDS * threads and has_rows
        stages = [self._stage(part) for part in self.parts] if is_worthwhile else []
        if not stages or not all(map(self._can_divide, stages, self.outputs)):
            for part in self.parts:
                part.forward()
            return
        edges, x = [height * band // bands for band in range(bands + 1)], self.inputs[0].values
        pieces = list(itertools.product(range(images), itertools.pairwise(edges)))
        rooms, count = cpu.temporary((threads, len(stages) - 1, largest + -largest % 16)), len(pieces) // threads

        def run_bands(thread: int) -> None:
            for image, (first, end) in pieces[thread * count : (thread + 1) * count]:
                _run_band(stages, x, image, range(first, end), rooms[thread])

        cpu.program.on_each_thread(run_bands)

    def _stage(self, part: Step) -> _Stage:
        layer = cast(Convolution, part.layers[0])
        if isinstance(part, ProductChain):
            return _Stage(layer, *part.finish())
        return _Stage(layer, part.outputs[0].values, layer.own_finish())

    def _can_divide(self, stage: _Stage, top: Blob) -> bool:
        """Its result must go straight to its top, and overwrite nothing that another band reads."""
        is_in_place = any(blob.data_tensor is top.data_tensor for blob in self.inputs)
        reads_only_padding = max(stage.layer.window.pad[0], stage.layer.pad_end[0]) >= stage.layer.window.extent[0]
        return address(stage.result) == address(top.values) and not (is_in_place or reads_only_padding)


def _run_band(stages: list[_Stage], x: np.ndarray, image: int, last_rows: range, room: np.ndarray) -> None:
    wanted = [last_rows]
    for stage, source in zip(reversed(stages), reversed([x, *(stage.result for stage in stages[:-1])])):
        rows = stage.source_rows(wanted[0])
        wanted.insert(0, range(max(0, rows.start), min(source.shape[2], rows.stop)))
    source = x[image : image + 1, :, wanted[0].start : wanted[0].stop]
    for number, (stage, source_rows, rows) in enumerate(zip(stages, wanted, wanted[1:])):
        part = np.s_[image : image + 1, :, rows.start : rows.stop]
        result = stage.result[part]
        if number < len(room):
            result = arrange(room[number].view(result.dtype)[: result.size], result.shape)
        layer, top_pad = stage.layer, source_rows.start - stage.source_rows(rows).start
        window = layer.window._replace(pad=(top_pad, layer.window.pad[1]))
        layer.kernels.convolve(result, source, layer.weight.values, window, layer.groups, stage.finish_of(part, result))
        source = result
