"""The weight gradient of a depthwise convolution, or of one with a few channels in each group."""

import functools
import math

import numpy as np
from numba import types
from numba.core import cgutils

from pycaffe_lite.kernels.arrays import ceil_div, pitch, temporary
from pycaffe_lite.kernels.cpu import emit, sliding_gradient
from pycaffe_lite.kernels.cpu.compiler import Kernel
from pycaffe_lite.kernels.cpu.depthwise import BLOCK, BLOCK_WORDS, each_input, fetch, member_lanes, row_table, walk_of
from pycaffe_lite.kernels.cpu.elementwise import add_sums, fill
from pycaffe_lite.kernels.cpu.emit import I64, Builder, Code
from pycaffe_lite.kernels.cpu.program import launch
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, Vector, primitive
from pycaffe_lite.kernels.cpu.sliding import can_slide
from pycaffe_lite.kernels.cpu.target import CACHED_IMAGE_FLOATS, LANES, THREADS
from pycaffe_lite.kernels.formulas import identity
from pycaffe_lite.kernels.geometry import Window


@functools.cache
def _kernel(span: int, stride: int, is_grouped: bool) -> Kernel:
    """A block of dy stays in registers, and each input is loaded once for all of the `span` taps that use it."""
    Gradients = types.UniTuple(Vector, BLOCK)

    @primitive(Gradients, Floats, int, int, int)
    def load_block(builder: Builder, dy: Code, step: Code, count: Code, lanes: Code) -> Code:
        return cgutils.pack_array(builder, emit.load_some(builder, dy, step, BLOCK, count, lanes))

    @primitive(None, Gradients, Floats, int, int, int, Floats, Floats, int, int, int)
    def add_row(
        builder: Builder, block: Code, row: Code, at: Code, step: Code, end: Code, picks: Code,
        sums: Code, sum_step: Code, taps: Code, lanes: Code,
    ) -> None:  # fmt: skip
        gradients = cgutils.unpack_tuple(builder, block)
        totals = [emit.variable(builder, emit.constant(0)) for _ in range(span)]
        for x, uses in each_input(builder, span, stride, row, at, step, end, lanes, picks if is_grouped else None):
            for output, t in uses:
                builder.store(emit.multiply_add(builder, x, gradients[output], builder.load(totals[t])), totals[t])
        for t, total in enumerate(totals):
            with cgutils.if_likely(builder, builder.icmp_signed("<", I64(t), taps)):
                place = builder.mul(I64(t), sum_step)
                emit.store(builder, sums, place, builder.fadd(emit.load(builder, sums, place), builder.load(total)))

    def correlate(
        job: int, scratch: Floats, lines: int, job_lines: int, rows: Ints, blocks: Ints, block_count: int,
        spacing: int, gap: int, size_y: int, size_x: int, members: int, picks: Floats,
        x: Floats, x_height: int, x_width: int, x_pitch: int, sums: Floats, channels: int,
        dy: Floats, height: int, width: int, dy_pitch: int, x_ahead: int, dy_ahead: int,
    ) -> None:  # fmt: skip
        padded, x_row = (channels + LANES - 1) // LANES * LANES, x_width * x_pitch
        totals = sums + job * size_y * members * size_x * padded
        for line in range(job * job_lines, min(lines, (job + 1) * job_lines)):
            row, image = rows + line % height * (1 + 2 * size_y), x + line // height * x_height * x_row
            x_next = x + (line + 2) * x_height * x_width // height * x_pitch
            dy_next = dy + (line + 1) * width * dy_pitch
            for b in range(block_count):
                block = blocks + BLOCK_WORDS * b
                pixel, count, column = line * width + block[0], block[1], block[2]
                for c in range(0, channels, LANES):
                    lanes = channels - c
                    x_next, dy_next = fetch(x_next, x_ahead), fetch(dy_next, dy_ahead)
                    gradients = load_block(dy + (pixel * dy_pitch + c), spacing * dy_pitch, count, lanes)
                    for t in range(0, size_x, span):
                        for i in range(row[0]):
                            for j in range(members if is_grouped else 1):
                                add_row(
                                    gradients, image + (row[1 + 2 * i] * x_row + c),
                                    (column + t * gap) * x_pitch, gap * x_pitch, x_row, picks + j * LANES,
                                    totals + (((row[2 + 2 * i] * size_x + t) * members + j) * padded + c),
                                    members * padded, size_x - t, lanes,
                                )  # fmt: skip

    return Kernel(correlate, (span, stride, is_grouped))


def _add_to_sums(sums: np.ndarray, job_lines: int, dy: np.ndarray, x: np.ndarray, window: Window, members: int) -> None:
    (images, height, width, channels), walk = dy.shape, walk_of(dy.shape[2], window, False)
    ahead = width * LANES // len(walk.blocks) if x.size + dy.size > CACHED_IMAGE_FLOATS else 0
    launch(
        _kernel(walk.span, walk.stride, members > 1), len(sums), images * height, job_lines,
        row_table(height, x.shape[1], window, False), walk.blocks, len(walk.blocks), walk.spacing, walk.gap,
        *window.size, members, member_lanes(members), x, *x.shape[1:3], pitch(x), sums, channels,
        dy, height, width, pitch(dy), ahead * x.size // dy.size, ahead,
    )  # fmt: skip


def backward_weights(dw: np.ndarray, dy: np.ndarray, x: np.ndarray, window: Window, add: bool) -> None:
    (images, height, _, channels), members = dy.shape, dw.shape[-1]
    job_lines = ceil_div(images * height, 4 * THREADS)
    jobs = ceil_div(images * height, job_lines)
    fill(sums := temporary((jobs, math.prod(dw.shape[1:]), ceil_div(channels, LANES) * LANES)), 0)
    if members == 1 and can_slide(window):
        sliding_gradient.add_to_sums(sums, job_lines, dy, x, window)
    else:
        _add_to_sums(sums, job_lines, dy, x, window, members)
    if not add:
        fill(dw, 0)
    add_sums(identity, dw.reshape(channels, -1).T, sums[..., :channels])
