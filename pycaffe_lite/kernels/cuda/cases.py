"""Calls of every kernel, for comparing a GPU with the CPU."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pycaffe_lite.kernels import formulas
from pycaffe_lite.kernels.geometry import Epilogue, Finish, Rectifier, Window
from pycaffe_lite.kernels.interface import Backend
from pycaffe_lite.kernels.moments import moments
from pycaffe_lite.kernels.portable import barrier, group_max, group_sum, group_sum_before, is_leader, my_share
from pycaffe_lite.kernels.recording import Recorder
from pycaffe_lite.kernels.scalar import Value, sqrt

Maker = Callable[..., np.ndarray]  # of random arrays, from their sizes
Case = Callable[[Backend, Maker], None]


def convolution(
    k: Backend, new: Maker, x: tuple, outputs: int, window: tuple, groups: int = 1, add: bool = False
) -> None:
    """`window` is the size, stride, pad and dilation: each one number, or one for each axis."""
    w = Window(*(each if isinstance(each, tuple) else (each,) * len(x[2:]) for each in window))
    sizes = [(size + 2 * pad - extent) // step + 1 for size, pad, extent, step in zip(x[2:], w.pad, w.extent, w.stride)]
    y, weights = (x[0], outputs, *sizes), (outputs, x[1] // groups, *w.size)
    finish = Finish(new(outputs), new(outputs), new(*y), Rectifier(0.1, 6)) if add else Finish()
    result = new(x[0], outputs + 3, *sizes)[:, 2:-1] if add and groups > 1 else new(*y)
    if add:
        finish = finish._replace(
            epilogue=Epilogue(formulas.multiply, new(*y), [result, new(outputs, *[1] * len(sizes))])
        )
    k.convolve(result, new(*x), new(*weights), w, groups, finish)
    k.convolve_backward_data(new(*x), new(*y), new(*weights), w, groups, add)
    k.convolve_backward_weights(new(*weights), new(*y), new(*x), w, groups, add)


def products(k: Backend, new: Maker, rows: int, terms: int, columns: int) -> None:
    k.matrix_product(new(rows, columns), new(rows, terms), new(columns, terms).T)
    k.matrix_product(new(rows, columns), new(terms, rows).T, new(terms, columns), True)


def stacked_products(k: Backend, new: Maker, stack: tuple, rows: int, terms: int, columns: int) -> None:
    k.matrix_product(new(*stack, rows, columns), new(*stack, rows, terms), new(*stack[1:], columns, terms).mT)
    k.matrix_product(new(*stack, rows, columns), new(terms, rows).T, new(*stack, terms, columns), True)
    q, keys, v = new(*stack, rows, terms), new(*stack, columns, terms), new(*stack, columns, 3)
    k.attend(new(*stack, rows, 3), q, keys, v, new(rows, columns), 0.5)


def pooling(k: Backend, new: Maker, x: tuple, pooled: tuple, window: Window) -> None:
    y = *x[:2], *pooled
    k.max_pool(new(*y), new(*x), window)
    k.max_pool(new(*y), new(*x), window, places := new(*y))
    k.max_pool_backward(new(*x), new(*y), window, places)
    k.average_pool(new(*y), new(*x), window)
    k.average_pool_backward(new(*x), new(*y), window)


def _curves(x: Value) -> tuple[Value, ...]:
    return formulas.tanh(x), formulas.softplus(x), formulas.sign(x) * sqrt(abs(x))


def pointwise(k: Backend, new: Maker, shape: tuple) -> None:
    x, gain = new(*shape), new(shape[1], 1, 1)
    k.apply(formulas.multiply_add, x, x, gain, 0.5)
    k.apply(_curves, [new(*shape) for _ in range(3)], new(*shape))
    k.fill(new(*shape)[:, 1:, ::2], 3)
    k.copy(new(x.size).reshape(shape), x)
    k.uniform(new(*shape), np.array([2**62 + 5, 7]))


def sums(k: Backend, new: Maker, shape: tuple) -> None:
    x, per_channel = new(*shape), (shape[1], 1, 1)
    k.add_sums(formulas.multiply, new(), x, x)
    k.add_sums(formulas.identity, new(shape[0], 1, *shape[2:]), x)
    k.add_sums(moments, (new(*per_channel), new(*per_channel)), x, new(*per_channel))
    k.add_sums(moments, new(*per_channel), x, 0.5, outputs=new(*shape))


def statistics(k: Backend, new: Maker, shape: tuple) -> None:
    k.apply(formulas.add, x := new(*shape), x, 3.0)
    k.channel_statistics([new(shape[1]) for _ in range(3)], x, 1.25, 1e-3)


def updates(k: Backend, new: Maker, sizes: tuple) -> None:
    """A program whose launches are joined. Its second run is as a graph."""
    rate, program = new(), k.Program()

    def record() -> None:
        for size in sizes:
            k.apply(formulas.multiply_add, weights := new(size + 1)[size % 2 :][:size], weights, rate, size / 7)
        k.fill(total := new(), 0)
        k.add_sums(formulas.multiply, total, x := new(5), x)

    Recorder().record(program, record)
    program.run()
    program.run()


def _gather_positive(row: int, summaries: np.ndarray, kept: np.ndarray, table: np.ndarray) -> None:
    """Uses each way in which a group's threads work together, as the detectors' kernels do."""
    largest, total, count = -math.inf, 0.0, 0
    for column in my_share(table.shape[1]):
        largest, total = max(largest, table[row, column]), total + table[row, column]
        count += int(table[row, column] > 0)
    largest, total, place = group_max(largest), group_sum(total), group_sum_before(count)
    for column in my_share(table.shape[1]):
        if table[row, column] > 0:
            kept[row, place] = table[row, column]
            place += 1
    barrier()
    if is_leader():
        summaries[row, 0], summaries[row, 1], summaries[row, 2] = largest, total, kept[row, kept.shape[1] // 4]


def _sum_curves(row: int, results: np.ndarray, table: np.ndarray) -> None:
    """The functions that the detectors' losses call."""
    for value in table[row]:
        if value > 0:
            results[row] += math.log(value) + math.log1p(value) + math.sqrt(value)
        else:
            results[row] += math.exp(value) + math.atan2(value, 1.5) + math.ceil(value)


def loops(k: Backend, new: Maker, rows: int, columns: int) -> None:
    k.for_each(_sum_curves, rows, new(rows), new(rows, columns))
    k.for_each_group(_gather_positive, rows, [new(rows, 3), new(rows, columns)], new(rows, columns))


def across_channels(k: Backend, new: Maker, shape: tuple) -> None:
    for axis in 1, 2:
        y, z, x = (np.moveaxis(new(*shape), axis, -1) for _ in range(3))
        k.softmax(y, x)
        k.layer_norm(np.moveaxis(new(*shape), axis, -1), x, new(shape[axis]), new(shape[axis]), 1e-5)
        k.neighbour_sums(z, x, 5)


def convolving(*shape: Any, **options: Any) -> Case:
    return lambda k, new: convolution(k, new, *shape, **options)


# The sizes leave remainders in every tile. The small cases are quick enough for numba's simulator.
SMALL_CASES: dict[str, Case] = {
    "convolution in fours": convolving((2, 4, 5, 3), 12, (3, 1, 1, 1), add=True),
    "convolution of odd sizes": convolving((1, 3, 7, 6), 5, ((3, 2), (2, 3), (2, 0), (1, 2))),
    "convolution with gaps": convolving((1, 2, 9, 8), 3, (3, (4, 2), 2, 2), add=True),
    "convolution in groups": convolving((1, 8, 4, 3), 10, (2, 1, 1, 1), groups=2, add=True),
    "convolution of a volume": convolving((1, 2, 4, 3, 3), 3, (2, (1, 2, 1), 1, 1)),
    "depthwise convolution": convolving((2, 2, 13, 11), 2, (3, 1, 1, 1), groups=2),
    "long product": partial(products, rows=5, terms=261, columns=3),
    "wide product": partial(products, rows=20, terms=8, columns=13),
    "stacked products": partial(stacked_products, stack=(2, 3), rows=5, terms=6, columns=4),
    "pooling": partial(pooling, x=(2, 3, 6, 5), pooled=(4, 3), window=Window((3, 2), (2, 2), (1, 0), (1, 1))),
    "pooling with gaps": partial(pooling, x=(1, 2, 6, 7), pooled=(3, 3), window=Window((1, 2), (3, 3), (0, 0), (1, 1))),
    "formulas": partial(pointwise, shape=(2, 3, 3, 2)),
    "sums": partial(sums, shape=(3, 5, 7, 6)),
    "formulas in fours": partial(pointwise, shape=(2, 8, 3, 2)),
    "pooling in fours": partial(pooling, x=(1, 4, 5, 4), pooled=(2, 2), window=Window((3, 2), (2, 2), (0, 0), (1, 1))),
    "sums in fours": partial(sums, shape=(6, 4, 9, 7)),
    "statistics": partial(statistics, shape=(3, 5, 7, 6)),
    "statistics in fours": partial(statistics, shape=(3, 12, 7, 6)),
    "updates": partial(updates, sizes=(70, 1, 9, 36)),
    "loops": partial(loops, rows=3, columns=11),
    "softmax and neighbours": partial(across_channels, shape=(2, 7, 3, 2)),
}
# These fill a real GPU's blocks, so that its threads must work together, and reach its large tile and its split sums.
MEDIUM_CASES: dict[str, Case] = {
    "many tiles": partial(products, rows=2500, terms=36, columns=2052),
    "split product": partial(products, rows=65, terms=2052, columns=67),
    "many formulas": partial(pointwise, shape=(16, 40, 47, 45)),
    "many sums": partial(sums, shape=(8, 68, 29, 27)),
    "many statistics": partial(statistics, shape=(8, 68, 29, 27)),
    "many updates": partial(updates, sizes=(300_000, 1, 4099, 36)),
    "many loops": partial(loops, rows=1500, columns=700),
    "many softmaxes": partial(across_channels, shape=(4, 1001, 5, 3)),
}
