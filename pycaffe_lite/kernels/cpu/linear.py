"""Products of plain matrices, for inner products and recurrent layers. The weights are never packed or transposed."""

import numpy as np

from pycaffe_lite.kernels.arrays import Allocator, ceil_div, derive, pitch, steps, temporary
from pycaffe_lite.kernels.cpu import matmul
from pycaffe_lite.kernels.cpu.compiler import kernel
from pycaffe_lite.kernels.cpu.elementwise import add_sums, apply, fill
from pycaffe_lite.kernels.cpu.layout import as_pixels, copy, dense, writing
from pycaffe_lite.kernels.cpu.matmul import Rows, counting, pack, panel_columns, rows_of, split
from pycaffe_lite.kernels.cpu.outer_products import outer_products
from pycaffe_lite.kernels.cpu.program import launch
from pycaffe_lite.kernels.cpu.simd import Floats, as_ints, load, splat, store, sum_of_lanes
from pycaffe_lite.kernels.cpu.target import LANES, THREADS
from pycaffe_lite.kernels.formulas import add as plus
from pycaffe_lite.kernels.geometry import Finish
from pycaffe_lite.kernels.recording import weights_change
from pycaffe_lite.kernels.scalar import Value

FEW_ROWS = LANES // 2  # with no more, a product only waits for B to come from memory


@kernel
def _dot_products(
    job: int, scratch: Floats, c: Floats, c_pitch: int, a: Floats, a_pitch: int, rows: int,
    b: Floats, b_pitch: int, columns: int, job_columns: int, depth: int, add: int,
) -> None:  # fmt: skip
    # Four rows of b at a time keep four streams from memory going. Spare ones repeat the last.
    for j in range(job * job_columns, min(columns, (job + 1) * job_columns), 4):
        j1, j2, j3 = min(j + 1, columns - 1), min(j + 2, columns - 1), min(j + 3, columns - 1)
        for i in range(rows):
            s0 = s1 = s2 = s3 = splat(0)
            for k in range(0, depth, LANES):
                x, lanes = load(a, i * a_pitch + k, depth - k), depth - k
                s0 += x * load(b, j * b_pitch + k, lanes)
                s1 += x * load(b, j1 * b_pitch + k, lanes)
                s2 += x * load(b, j2 * b_pitch + k, lanes)
                s3 += x * load(b, j3 * b_pitch + k, lanes)
            to = c + i * c_pitch
            if add:
                s0, s1, s2, s3 = s0 + load(to, j, 1), s1 + load(to, j1, 1), s2 + load(to, j2, 1), s3 + load(to, j3, 1)
            store(to, j, sum_of_lanes(s0), 1)
            store(to, j1, sum_of_lanes(s1), 1)
            store(to, j2, sum_of_lanes(s2), 1)
            store(to, j3, sum_of_lanes(s3), 1)


@kernel
def _add_rows(
    job: int, scratch: Floats, c: Floats, c_pitch: int, a: Floats, a_pitch: int, rows: int,
    b: Floats, b_pitch: int, columns: int, job_columns: int, depth: int, non_finite: Floats,
) -> None:  # fmt: skip
    """Rows of B that only zeros would multiply are never fetched. The others come in four streams."""
    first, used, count = job * job_columns, as_ints(scratch), 0
    width = min(job_columns, columns - first)
    for k in range(depth):
        is_used = non_finite[0] != 0
        for i in range(rows):
            is_used |= a[i * a_pitch + k] != 0
        used[count], count = k, count + is_used
    for i in range(rows):
        for j in range(0, width, LANES):
            store(c, i * c_pitch + first + j, splat(0), width - j)
    for n in range(0, count, 4):
        k0, k1, k2, k3 = used[n], used[min(n + 1, count - 1)], used[min(n + 2, count - 1)], used[min(n + 3, count - 1)]
        b0, b1, b2, b3 = b + k0 * b_pitch, b + k1 * b_pitch, b + k2 * b_pitch, b + k3 * b_pitch
        for i in range(rows):
            x, total = a + i * a_pitch, c + i * c_pitch
            x0, x1, x2, x3 = splat(x[k0]), splat(x[k1]), splat(x[k2]), splat(x[k3])
            for j in range(first, first + width, LANES):
                lanes = first + width - j
                value = load(total, j, lanes) + x0 * load(b0, j, lanes)
                if n + 1 < count:
                    value += x1 * load(b1, j, lanes)
                if n + 2 < count:
                    value += x2 * load(b2, j, lanes)
                if n + 3 < count:
                    value += x3 * load(b3, j, lanes)
                store(total, j, value, lanes)


def nan_unless_finite(x: Value) -> Value:
    return x - x


def _non_finite_sum(allocator: Allocator, weights: np.ndarray) -> np.ndarray:
    fill(total := allocator((1,)), 0)
    add_sums(nan_unless_finite, total, weights)
    return total


def _skipping_zeros(c: np.ndarray, a: np.ndarray, weights: np.ndarray) -> None:
    a, (depth, columns) = as_pixels(a), weights.shape
    job_columns = ceil_div(columns, THREADS * LANES) * LANES
    with writing(c) as c:
        launch(
            _add_rows, ceil_div(columns, job_columns), c, pitch(c), a, pitch(a), len(a), weights, pitch(weights),
            columns, job_columns, depth, derive(_non_finite_sum, weights), scratch=2 * depth + 2,
        )  # fmt: skip


def times_weights(y: np.ndarray, x: np.ndarray, weights: np.ndarray) -> None:
    """`matrix_product` for a matrix of parameters, of which facts can be kept."""
    if y.size and len(x) <= FEW_ROWS and pitch(weights) and not weights_change():
        _skipping_zeros(y, x, weights)
    else:
        matrix_product(y, x, weights)


def _times_rows(c: np.ndarray, a: np.ndarray, b: np.ndarray, add: bool) -> None:
    """C = A Bᵀ, where B has a pitch."""
    (rows, depth), columns = a.shape, len(b)
    if rows <= FEW_ROWS:
        a, job_columns = as_pixels(a), 4 * ceil_div(8192, depth * rows)
        with writing(c, update=add) as c:
            jobs = ceil_div(columns, job_columns)
            launch(_dot_products, jobs, c, pitch(c), a, pitch(a), rows, b, pitch(b), columns, job_columns, depth, add)
        return
    # The tile takes B where it lies, and A transposed: Cᵀ = B Aᵀ.
    result = temporary((columns, rows))
    for first, last in split(depth, ceil_div(depth, 2048), 16):
        finish = Finish(addend=result if first else None)
        panels = pack(a[:, first:last].T, temporary)
        matmul.multiply(rows_of(result), rows_of(b[:, first:last]), panels, panel_columns(rows), finish)
    if add:
        apply(plus, c, c, result.T)
    else:
        copy(c, result.T)


def _stacked_products(c: np.ndarray, a: np.ndarray, b: np.ndarray, add: bool) -> None:
    """One launch, in which each matrix of B is some more panels that read and write further along."""
    if not a.size:
        if not add:
            fill(c, 0)
        return
    stack, (depth, columns) = c.shape[:-2], b.shape[-2:]
    a, b = np.broadcast_to(with_dense_rows(a), (*stack, *a.shape[-2:])), np.broadcast_to(b, (*stack, depth, columns))
    with writing(c, contiguous=True, update=add) as c:
        starts = tuple(zip(matrix_starts(a), matrix_starts(c)))
        results, factors = (Rows(m, steps(m)[-2], counting(m.shape[-2]), m.shape[-1]) for m in (c, a))
        finish = Finish(addend=c if add else None)
        matmul.multiply(results, factors, pack(b, temporary), panel_columns(columns, starts), finish)


def with_dense_rows(matrices: np.ndarray) -> np.ndarray:
    return matrices if steps(matrices)[-1] == 1 else dense(matrices)


def matrix_starts(matrices: np.ndarray) -> list[int]:
    starts = [0]
    for size, step in zip(matrices.shape[:-2], steps(matrices)):
        starts = [start + i * step for start in starts for i in range(size)]
    return starts


def matrix_product(c: np.ndarray, a: np.ndarray, b: np.ndarray, add: bool = False) -> None:
    """C = A B, or with `add` C += A B, over the last two axes of arrays with any strides. A and B broadcast to C.

    A single B, which may be huge, is read where it lies.
    """
    if not c.size:
        return
    if c.ndim > 2:
        _stacked_products(c, a, b, add)
        return
    if b.size and pitch(b.T) and (not pitch(b) or b.shape[1] == 1):
        _times_rows(c, a, b.T, add)
        return
    with writing(c, contiguous=True, update=add) as c:
        outer_products(c, as_pixels(a.T), rows_of(as_pixels(b)), add)
