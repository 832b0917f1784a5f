"""Attaches a formula to a convolution, which runs it on each block of results while that is in the cache."""

import numpy as np

from pycaffe_lite.kernels.arrays import merged_axes, steps
from pycaffe_lite.kernels.cpu.formula_loop import Operand, loop_table
from pycaffe_lite.kernels.expression import trace
from pycaffe_lite.kernels.geometry import Epilogue, Finish


def _pixel_axes(array: np.ndarray) -> list[tuple[int, list[int]]]:
    """The axes of an (..., C) array's pixels, merged where they lie evenly spaced in the order of their numbers."""
    pixels = array[..., 0]
    return merged_axes([np.empty(pixels.shape, np.float32), pixels])


def can_attach(epilogue: Epilogue) -> bool:
    """Whether each of its (..., C) arrays is a matrix with a row for each pixel."""
    arrays = [epilogue.output, *(x for x in epilogue.inputs if isinstance(x, np.ndarray))]
    return all(len(_pixel_axes(array)) < 2 for array in arrays)


def _operand(value: np.ndarray | float) -> Operand:
    if not isinstance(value, np.ndarray):
        return Operand(np.array(value, np.float32), 0, 0)
    row_step = next((step for _, (_, step) in _pixel_axes(value)), 0)
    return Operand(value, steps(value)[-1] if value.shape[-1] > 1 else 1, row_step)


def epilogue_loop(finish: Finish) -> tuple[np.ndarray | None, list[Operand]]:
    """The table for `run_loop`, if there is an epilogue, and the arrays that the launch must keep alive for it."""
    if not finish.epilogue:
        return None, []
    formula, output, inputs = finish.epilogue
    operands = [_operand(value) for value in (output, *inputs)]
    return loop_table(trace(formula, len(inputs)), operands, 1), operands
