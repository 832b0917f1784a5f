"""Layers that work element by element. Only their values are written out: derivatives come from a complex step.

A formula with kinks takes `slack`, which moves each kink so that a gradient passes more readily, or less if negative.
"""

import math

import numpy as np

STEP = 1e-30  # f(x + ih) = f(x) + ih f'(x), with no cancellation


def sum_to(array, shape):
    """Undoes broadcasting."""
    array = array.sum(tuple(range(array.ndim - len(shape))))
    return array.sum(tuple(axis for axis, size in enumerate(shape) if size == 1), keepdims=True)


def elementwise(formula, operands, shapes=None):
    """`formula(slack, *operands)` and its backward function. `shapes` line the operands up for broadcasting."""
    aligned = operands if shapes is None else [a.reshape(shape) for a, shape in zip(operands, shapes, strict=True)]

    def backward(dy, slack):
        gradients = []
        for i, operand in enumerate(aligned):
            moved = formula(slack, *aligned[:i], operand + STEP * 1j, *aligned[i + 1 :])
            gradients.append(sum_to(dy * np.imag(moved) / STEP, operand.shape).reshape(operands[i].shape))
        return gradients

    return formula(0, *aligned), backward


def from_axis(axis, operand, x):
    """The shape that lines `operand` up with the axes of `x` from `axis` on."""
    return operand.shape + (1,) * (x.ndim - axis % x.ndim - operand.ndim)


def leak(slack, x, slope):
    return np.where(x.real > -slack, x, slope * x)


def clip(slack, x, low, high):
    return np.where(x.real <= low - slack, low, np.where(x.real >= high + slack, high, x))


def largest(slack, *operands):
    """With slack, the operands that nearly tie share the gradient."""
    stack = np.stack(np.broadcast_arrays(*operands))
    if slack <= 0:
        return np.take_along_axis(stack, stack.real.argmax(0)[None], 0)[0]
    near = stack.real >= stack.real.max(0) - slack
    return (stack * near).sum(0) / near.sum(0)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softplus(x):
    return np.log(1 + np.exp(x))


def gelu(x, approximate=False):
    if approximate:
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    below = (1 + np.vectorize(math.erf)(x.real / math.sqrt(2))) / 2
    density = np.exp(-(x.real**2) / 2) / math.sqrt(2 * math.pi)
    return x * (below + (x - x.real) * density)  # math.erf takes no complex numbers


def hard_sigmoid(slack, x, alpha=0.2, beta=0.5):
    return clip(slack * alpha, alpha * x + beta, 0, 1)


SMOOTH = {
    "Sigmoid": sigmoid,
    "TanH": np.tanh,
    "BNLL": softplus,
    "GELU": gelu,
    "Swish": lambda x, beta=1: x * sigmoid(beta * x),
    "Mish": lambda x: x * np.tanh(softplus(x)),
    "Power": lambda x, power=1, scale=1, shift=0: (shift + scale * x) ** power,
    "Exp": lambda x, base=math.e, scale=1, shift=0: base ** (shift + scale * x),
    "Log": lambda x, base=math.e, scale=1, shift=0: np.log(shift + scale * x) / math.log(base),
    "Dropout": lambda x: x,  # in the TEST phase
}
KINKED = {
    "ReLU": lambda slack, x, negative_slope=0: leak(slack, x, negative_slope),
    "ReLU6": lambda slack, x: clip(slack, x, 0, 6),
    "AbsVal": lambda slack, x: leak(slack, x, -1),
    "ELU": lambda slack, x, alpha=1: np.where(x.real > -slack, x, alpha * (np.exp(x) - 1)),
    "Clip": lambda slack, x, min, max: clip(slack, x, min, max),
    "HardSigmoid": hard_sigmoid,
    "HardSwish": lambda slack, x, **settings: x * hard_sigmoid(slack, x, **settings),
}
OPERATIONS = {
    "ADD": lambda slack, a, b: a + b,
    "SUB": lambda slack, a, b: a - b,
    "MUL": lambda slack, a, b: a * b,
    "DIV": lambda slack, a, b: a / b,
    "POW": lambda slack, a, b: a**b,
    "MAX": largest,
    "MIN": lambda slack, a, b: -largest(slack, -a, -b),
}


def smooth(formula):
    return lambda x, **settings: elementwise(lambda slack, x: formula(x, **settings), [x])


def kinked(formula):
    return lambda x, **settings: elementwise(lambda slack, x: formula(slack, x, **settings), [x])


def prelu(x, slopes, channel_shared=False):
    return elementwise(leak, [x, slopes], [x.shape, from_axis(1, slopes, x)])


def scale(x, *operands, axis=1, num_axes=1, bias_term=False):
    shapes = [x.shape, *(from_axis(axis, operand, x) for operand in operands)]
    return elementwise(lambda slack, x, gain, bias=0: x * gain + bias, [x, *operands], shapes)


def bias(x, shift, axis=1, num_axes=1):
    return elementwise(OPERATIONS["ADD"], [x, shift], [x.shape, from_axis(axis, shift, x)])


def axpy(a, x, y):
    return elementwise(lambda slack, a, x, y: a * x + y, [a, x, y], [from_axis(0, a, x), x.shape, y.shape])


def eltwise(*bottoms, operation="SUM", coeff=None):
    formulas = {
        "SUM": lambda slack, *terms: sum(c * term for c, term in zip(coeff or [1] * len(terms), terms, strict=True)),
        "PROD": lambda slack, *factors: math.prod(factors),
        "MAX": largest,
    }
    return elementwise(formulas[operation], bottoms)


def binary(*bottoms, operation="ADD", scalar=0, reverse=False):
    def formula(slack, a, b=scalar):
        return OPERATIONS[operation](slack, b, a) if reverse else OPERATIONS[operation](slack, a, b)

    return elementwise(formula, bottoms)


LAYERS = {
    **{name: smooth(formula) for name, formula in SMOOTH.items()},
    **{name: kinked(formula) for name, formula in KINKED.items()},
    "PReLU": prelu,
    "Scale": scale,
    "Bias": bias,
    "Axpy": axpy,
    "Eltwise": eltwise,
    "Binary": binary,
}
