"""Formulas that several layers and kernels share."""

from pycaffe_lite.kernels.scalar import Value, exp, formula, log, maximum, minimum, where


@formula
def identity(x: Value) -> Value:
    return x


@formula
def add(a: Value, b: Value) -> Value:
    return a + b


@formula
def multiply(a: Value, b: Value) -> Value:
    return a * b


@formula
def multiply_add(a: Value, b: Value, c: Value) -> Value:
    return a * b + c


@formula
def sign(x: Value) -> Value:
    return where(x > 0, 1, where(x < 0, -1, 0))


@formula
def rectify(x: Value, slope: Value, ceiling: Value) -> Value:
    """ReLU, leaky or clipped. NaN stays NaN, so that a diverging run is noticed."""
    return minimum(ceiling, maximum(0, x) + slope * minimum(0, x))


@formula
def rectify_gradient(x: Value, dy: Value, slope: Value, ceiling: Value) -> Value:
    """`x` may be the output instead of the input, unless the slope is negative."""
    return where(x > 0, where(x < ceiling, dy, 0), slope * dy)


@formula
def sigmoid(x: Value) -> Value:
    return 1 / (1 + exp(-x))


@formula
def tanh(x: Value) -> Value:
    # Near zero the closed form cancels, so the series takes over.
    square = x * x
    series = x + x * square * (-1 / 3 + square * (2 / 15 + square * (-17 / 315 + square * (62 / 2835))))
    return where(square < 0.0625, series, 1 - 2 / (1 + exp(2 * x)))


@formula
def softplus(x: Value) -> Value:
    """log(1 + exp(x)), without overflow."""
    small = exp(-abs(x))
    return maximum(0, x) + where(small < 1e-3, small - 0.5 * small * small, log(1 + small))
