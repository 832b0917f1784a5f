"""Formulas that several layers and kernels share."""

from pycaffe_lite.kernels.scalar import Value, exp, log, maximum, minimum, where


def identity(x: Value) -> Value:
    return x


def add(a: Value, b: Value) -> Value:
    return a + b


def multiply(a: Value, b: Value) -> Value:
    return a * b


def multiply_add(a: Value, b: Value, c: Value) -> Value:
    return a * b + c


def weighted_square(x: Value, mean: Value, weight: Value) -> Value:
    return (x - mean) * (x - mean) * weight


def sign(x: Value) -> Value:
    return where(x > 0, 1, where(x < 0, -1, 0))


def rectify(x: Value, slope: Value, ceiling: Value) -> Value:
    """ReLU, leaky or clipped. NaN stays NaN, so that a diverging run is noticed."""
    return minimum(ceiling, where(slope == 0, maximum(0, x), where(x < 0, slope * x, x)))


def rectify_gradient(x: Value, dy: Value, slope: Value, ceiling: Value) -> Value:
    """`x` may be the output instead of the input, unless the slope is negative."""
    return where(x > 0, where(x < ceiling, dy, 0), slope * dy)


def sigmoid(x: Value) -> Value:
    return 1 / (1 + exp(-x))


def tanh(x: Value) -> Value:
    # Near zero the closed form cancels, so the series takes over.
    square = x * x
    series = x + x * square * (-1 / 3 + square * (2 / 15 + square * (-17 / 315 + square * (62 / 2835))))
    return where(square < 0.0625, series, 1 - 2 / (1 + exp(2 * x)))


def softplus(x: Value) -> Value:
    """log(1 + exp(x)), without overflow."""
    small = exp(-abs(x))
    return maximum(0, x) + where(small < 1e-3, small - 0.5 * small * small, log(1 + small))


WHOLE = 1.5 * 2**23  # floats this large are whole, so adding it rounds, halves to even


def nearest(x: Value) -> Value:
    """For values within 2²². The maximum keeps a compiler from cancelling the two terms."""
    return maximum(0, x + WHOLE) - WHOLE


def from_level(level: Value, zero: Value, step: Value) -> Value:
    return (level - zero) * step
