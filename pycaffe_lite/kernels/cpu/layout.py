"""Copies between layouts, and views in the layout that kernels work on."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from numba.core import cgutils
from numpy.lib.stride_tricks import as_strided

from pycaffe_lite.kernels.arrays import address, ceil_div, dense_by, merged_axes, pitch, temporary_of, writing_by
from pycaffe_lite.kernels.cpu import emit
from pycaffe_lite.kernels.cpu.compiler import Kernel
from pycaffe_lite.kernels.cpu.elementwise import apply, fill
from pycaffe_lite.kernels.cpu.emit import I64, Builder, Code
from pycaffe_lite.kernels.cpu.program import Program, launch, table
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, as_floats, primitive
from pycaffe_lite.kernels.cpu.target import LANES
from pycaffe_lite.kernels.formulas import identity
from pycaffe_lite.kernels.recording import Recorder

FEW_ROWS, JOB_FLOATS = 4, 8192


@primitive(None, Floats, int, Floats, int, int, int)
def transpose_block(
    builder: Builder, target: Code, target_step: Code, source: Code, source_step: Code, rows: Code, columns: Code
) -> None:
    """target[column][row] = source[row][column], for at most LANES of each."""
    last = builder.sub(rows, I64(1))
    starts = (builder.mul(emit.call(builder, "llvm.smin.i64", I64, I64(r), last), source_step) for r in range(LANES))
    vectors = [emit.load(builder, source, start, columns) for start in starts]
    half = LANES // 2
    for _ in range(half.bit_length()):  # each round interleaves the first half of the vectors with the second
        orders = [[start + lane // 2 + lane % 2 * LANES for lane in range(LANES)] for start in (0, half)]
        vectors = [emit.shuffle(builder, a, b, order) for a, b in zip(vectors, vectors[half:]) for order in orders]
    for column, vector in enumerate(vectors):
        with cgutils.if_likely(builder, builder.icmp_signed("<", I64(column), columns)):
            emit.store(builder, target, builder.mul(I64(column), target_step), vector, rows)


def _interleave(builder: Builder, target: Code, source: Code, source_step: Code, rows: int, columns: Code) -> None:
    vectors = [emit.load(builder, source, builder.mul(I64(row), source_step), columns) for row in range(rows)]
    for start in range(0, rows * LANES, LANES):
        places, result = [divmod(start + lane, rows) for lane in range(LANES)], vectors[0]
        order = [column for column, _ in places]
        for row in range(1, rows):
            order = [column + LANES if its_row == row else old for old, (column, its_row) in zip(order, places)]
            result, order = emit.shuffle(builder, result, vectors[row], order), list(range(LANES))
        count = builder.mul(emit.call(builder, "llvm.smin.i64", I64, columns, I64(LANES)), I64(rows))
        emit.store(builder, target, start, result, builder.sub(count, I64(start)))


@functools.cache
def _transposer(few_rows: int) -> Kernel:
    """`few_rows`, unless 0, is the count of a colour image's planes or a shuffle's groups, for a dense target."""

    @primitive(None, Floats, Floats, int, int)
    def interleave(builder: Builder, target: Code, source: Code, source_step: Code, columns: Code) -> None:
        _interleave(builder, target, source, source_step, few_rows, columns)

    def transpose(
        job: int, scratch: Floats, target: Floats, target_step: int, source_at: Ints, source_step: int,
        rows: int, columns: int, job_rows: int, job_columns: int, job_planes: int, outer: Ints, outer_rank: int,
    ) -> None:  # fmt: skip
        # A job takes a block of one plane or, where planes are small, several along the first of the outer axes.
        across, down = (columns + job_columns - 1) // job_columns, (rows + job_rows - 1) // job_rows
        left, top, rest = job % across * job_columns, job // across % down * job_rows, job // (across * down)
        source, runs = as_floats(source_at[0]), (outer[0] + job_planes - 1) // job_planes
        first, rest = rest % runs * job_planes, rest // runs
        for i in range(1, outer_rank):
            axis = outer + 3 * i
            target, source = target + rest % axis[0] * axis[1], source + rest % axis[0] * axis[2]
            rest //= axis[0]
        for plane in range(first, min(outer[0], first + job_planes)):
            to, start = target + plane * outer[1], source + plane * outer[2]
            for column in range(left, min(columns, left + job_columns), LANES):
                if few_rows:
                    interleave(to + column * few_rows, start + column, source_step, columns - column)
                    continue
                for row in range(top, min(rows, top + job_rows), LANES):
                    transpose_block(
                        to + (column * target_step + row), target_step, start + (row * source_step + column),
                        source_step, rows - row, columns - column,
                    )  # fmt: skip

    return Kernel(transpose, few_rows)


def _launch_transpose(target: np.ndarray, source: np.ndarray, source_at: np.ndarray) -> bool:
    """Returns whether the copy is a transposition. The kernel looks the source's address up when it runs."""
    axes = merged_axes([target, source])
    dense = next((i for i, (_, (_, source_step)) in enumerate(axes) if source_step == 1), 0)
    if not dense or axes[0][1][0] != 1 or not target.size:
        return False
    (columns, (target_step, _)), (rows, (_, source_step)) = axes.pop(dense), axes.pop(0)
    job_rows = min(rows, 64 if columns > 64 else 1024)
    job_columns, job_planes = ceil_div(JOB_FLOATS // job_rows, LANES) * LANES, ceil_div(JOB_FLOATS, rows * columns)
    outer = table([(size, *steps) for size, steps in axes] or [(1, 0, 0)])
    planes = ceil_div(int(outer[0, 0]), job_planes) * math.prod(size for size, _ in axes[1:])
    launch(
        _transposer(rows if rows == target_step <= FEW_ROWS else 0),
        ceil_div(rows, job_rows) * ceil_div(columns, job_columns) * planes, target, target_step,
        source_at, source_step, rows, columns, job_rows, job_columns, job_planes, outer, len(outer), holding=source,
    )  # fmt: skip
    return True


def _as_words(*arrays: np.ndarray) -> Sequence[np.ndarray]:
    """Views that move four bytes as one float, or else the arrays themselves."""
    axes = merged_axes(arrays)
    if not axes or arrays[0].dtype != arrays[1].dtype or axes[0][0] % 4 or axes[0][1] != [1, 1]:
        return arrays
    if any(step % 4 for _, steps in axes[1:] for step in steps):
        return arrays
    shape, strides = [size for size, _ in reversed(axes)], zip(*(steps for _, steps in reversed(axes)))
    return [as_strided(array, shape, steps).view(np.float32) for array, steps in zip(arrays, strides)]


def copy(target: np.ndarray, source: np.ndarray) -> None:
    """target[...] = source. Costs nothing if they are the same view."""
    if (start := address(source)) == address(target) and all(a == b for _, (a, b) in merged_axes([target, source])):
        return
    if np.uint8 in (target.dtype, source.dtype):
        apply(identity, *_as_words(target, source))
    elif source.strides == target.strides or not _launch_transpose(target, source, table([start])):
        apply(identity, target, source)


def feeder(target: np.ndarray) -> Callable[[np.ndarray], None]:
    """Copies any C-ordered float32 array of its shape into `target`, at once. Planning takes longer than copying."""
    program, source_at = Program(), table([0])
    like = np.lib.stride_tricks.as_strided(
        target, strides=[4 * math.prod(target.shape[i + 1 :]) for i in range(target.ndim)]
    )
    if not Recorder().record(program, lambda: _launch_transpose(target, like, source_at)):
        return functools.partial(np.copyto, target)

    def feed(source: np.ndarray) -> None:
        source_at[0] = address(source)
        program.run()

    return feed


dense, writing = functools.partial(dense_by, copy), functools.partial(writing_by, copy)


def as_pixels(pixels: np.ndarray) -> np.ndarray:
    """The (..., C) array itself if it has a pitch, and otherwise a copy that has."""
    if pitch(pixels):
        return pixels
    result = temporary_of(pixels.dtype, pixels.shape)
    copy(result, pixels)
    return result


def padded(pixels: np.ndarray, before: tuple[int, ...], size: tuple[int, ...], value: float = 0) -> np.ndarray:
    """A copy of (N, ..., C) pixels, placed at `before` in images of `size` that are otherwise `value`."""
    result = inside = temporary_of(pixels.dtype, (len(pixels), *size, pixels.shape[-1]))
    for axis, (start, length) in enumerate(zip(before, pixels.shape[1:-1]), 1):
        leading = (slice(None),) * axis
        fill(inside[(*leading, slice(start))], value)
        fill(inside[(*leading, slice(start + length, None))], value)
        inside = inside[(*leading, slice(start, start + length))]
    copy(inside, pixels)
    return result
