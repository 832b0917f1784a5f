"""The functions that a formula for `register_formula` may call, besides arithmetic and comparisons."""

from pycaffe_lite.kernels.scalar import Value, exp, formula, log, maximum, minimum, sqrt, where

__all__ = ["Value", "exp", "formula", "log", "maximum", "minimum", "sqrt", "where"]
