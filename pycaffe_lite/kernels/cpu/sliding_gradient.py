"""The weight gradient of a depthwise convolution with a small window, whose sums all stay in registers."""

import functools
import math

import numpy as np
from numba import types
from numba.core import cgutils

from pycaffe_lite.kernels.arrays import pitch
from pycaffe_lite.kernels.cpu import emit
from pycaffe_lite.kernels.cpu.compiler import Kernel
from pycaffe_lite.kernels.cpu.emit import I64, Builder, Code
from pycaffe_lite.kernels.cpu.program import launch
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, Vector, primitive
from pycaffe_lite.kernels.cpu.sliding import Slider, Source, rows_at_a_time, source_arguments, tap_loader
from pycaffe_lite.kernels.cpu.target import LANES
from pycaffe_lite.kernels.geometry import Window


@functools.cache
def _kernel(size: tuple[int, ...], stride: int) -> Kernel:
    Sums = types.UniTuple(Vector, math.prod(size))
    load_sums = tap_loader(len(Sums))

    @primitive(None, Sums, Floats, int)
    def store_sums(builder: Builder, sums: Code, start: Code, step: Code) -> None:
        for tap, total in enumerate(cgutils.unpack_tuple(builder, sums)):
            emit.store(builder, start, builder.mul(I64(tap), step), total)

    @primitive(Sums, Sums, Floats, int, int, Floats, Floats, Floats, int, int, Floats, int, int, int, int, int)
    def slide(
        builder: Builder, sums: Code, dy: Code, step: Code, count: Code, x_ahead: Code, dy_ahead: Code, *operands: Code
    ) -> Code:
        window = Slider(builder, x := Source(*operands), size, stride)
        totals = [emit.variable(builder, total) for total in cgutils.unpack_tuple(builder, sums)]
        gradients = [emit.variable(builder, emit.constant(0)) for _ in range(window.lag + 1)]
        with emit.loop(builder, builder.add(count, I64(window.lag))) as turn:
            newest = emit.variable(builder, emit.constant(0))
            with cgutils.if_likely(builder, builder.icmp_signed("<", turn, count)):
                builder.store(emit.load(builder, dy, builder.mul(turn, step), x.lanes), newest)
            window.shift(gradients, builder.load(newest))
            for value, taps in window.values():
                for gradient, total in zip(gradients, (totals[tap] for tap in taps)):
                    builder.store(emit.multiply_add(builder, value, builder.load(gradient), builder.load(total)), total)
            window.fetch(x_ahead, dy_ahead, turn)
        return cgutils.pack_array(builder, [builder.load(total) for total in totals])

    def sliding_gradient(
        job: int, scratch: Floats, lines: int, job_lines: int, block: int,
        tops: Ints, left: int, dilation_y: int, dilation_x: int,
        x: Floats, x_height: int, x_width: int, x_pitch: int, blank_row: Floats, all_sums: Floats, job_floats: int,
        dy: Floats, height: int, width: int, channels: int, dy_pitch: int,
    ) -> None:  # fmt: skip
        x_row, padded = x_width * x_pitch, (channels + LANES - 1) // LANES * LANES
        end = min(lines, (job + 1) * job_lines)
        for first in range(job * job_lines, end, block):
            last = min(end, first + block)
            x_ahead, dy_ahead = x + (last * x_height // height + 1) * x_row, dy + last * width * dy_pitch
            for c in range(0, channels, LANES):
                sums = load_sums(all_sums + (job * job_floats + c), padded)
                for phase in range(min(dilation_x, width)):
                    count = (width - phase + dilation_x - 1) // dilation_x
                    for line in range(first, last):
                        sums = slide(
                            sums, dy + ((line * width + phase) * dy_pitch + c), dilation_x * dy_pitch, count,
                            x_ahead, dy_ahead, x + (tops[2 * line] * x_row + c), x_height * x_row, x_row, blank_row,
                            tops[2 * line + 1] * x_row, dilation_y * x_row, (phase - left) * x_pitch,
                            dilation_x * x_pitch, channels - c,
                        )  # fmt: skip
                        x_ahead, dy_ahead = x_ahead + count * stride * stride * LANES, dy_ahead + count * LANES
                store_sums(sums, all_sums + (job * job_floats + c), padded)

    return Kernel(sliding_gradient, (size, stride))


def add_to_sums(sums: np.ndarray, job_lines: int, dy: np.ndarray, x: np.ndarray, window: Window) -> None:
    """`sums` is (job, tap, channels in whole vectors), and each job takes that many rows of dy."""
    launch(
        _kernel(window.size, window.stride[1]), len(sums), math.prod(dy.shape[:2]), job_lines, rows_at_a_time(x, dy),
        *source_arguments(x, dy, window), sums, sums[0].size, dy, *dy.shape[1:], pitch(dy),
    )  # fmt: skip
