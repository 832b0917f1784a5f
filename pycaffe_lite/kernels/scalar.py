"""Arithmetic for formulas: branch-free functions of single numbers, which every back end compiles.

A formula uses `+ - * /`, comparisons, `&`, `|`, `abs` and the functions below. Called from Python it runs on
numpy values; compiled, it computes in float32 whatever literals it holds.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

Value = Any  # a number, an array, or a register of them
Arrays = np.ndarray | Sequence[np.ndarray]
Formula = Callable[..., Value]
Function = TypeVar("Function", bound=Formula)

FORMULAS: list[Formula] = []


def formula(function: Function) -> Function:
    """Lets kernels that numba compiles call `function` too. It stays an ordinary Python function."""
    FORMULAS.append(function)
    return function


def where(condition: Value, chosen: Value, otherwise: Value) -> Value:
    return np.where(condition, chosen, otherwise)


def maximum(a: Value, b: Value) -> Value:
    """Gives `b` where either is NaN."""
    return np.where(a > b, a, b)


def minimum(a: Value, b: Value) -> Value:
    """Gives `b` where either is NaN."""
    return np.where(a < b, a, b)


def exp(x: Value) -> Value:
    return np.exp(x)


def log(x: Value) -> Value:
    return np.log(x)


def sqrt(x: Value) -> Value:
    return np.sqrt(x)
