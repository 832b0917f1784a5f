"""Update rules. Each is one formula, so a step reads and writes every weight once.

A rule takes the weight, its gradient, its histories, its settings and then the terms that `Updater` lists. It gives
the new weight, the update that was subtracted, which Caffe leaves in the diff, and the new histories.
"""

from collections.abc import Callable
from typing import NamedTuple

from pycaffe_lite.kernels.formulas import sign
from pycaffe_lite.kernels.scalar import Value, formula, sqrt

Values = tuple[Value, ...]


@formula
def prepare(w: Value, dw: Value, terms: Values) -> Values:
    """The gradient with its decay, and this weight's rate."""
    rate, scale, lr_mult, l2, l1 = terms[:5]
    return dw * scale + l2 * w + l1 * sign(w), rate * lr_mult


def sgd(w: Value, dw: Value, velocity: Value, momentum: Value, *terms: Value) -> Values:
    gradient, rate = prepare(w, dw, terms)
    velocity = momentum * velocity + rate * gradient
    return w - velocity, velocity, velocity


def darknet_sgd(w: Value, dw: Value, velocity: Value, momentum: Value, *terms: Value) -> Values:
    """The rate stays outside the velocity, so a change of rate takes effect at once."""
    gradient, rate = prepare(w, dw, terms)
    velocity = momentum * velocity + gradient
    return w - rate * velocity, rate * velocity, velocity


def nesterov(w: Value, dw: Value, old: Value, momentum: Value, *terms: Value) -> Values:
    gradient, rate = prepare(w, dw, terms)
    velocity = momentum * old + rate * gradient
    update = (1 + momentum) * velocity - momentum * old
    return w - update, update, velocity


def adagrad(w: Value, dw: Value, squares: Value, delta: Value, *terms: Value) -> Values:
    gradient, rate = prepare(w, dw, terms)
    squares = squares + gradient * gradient
    update = rate * gradient / (sqrt(squares) + delta)
    return w - update, update, squares


def rmsprop(w: Value, dw: Value, squares: Value, decay: Value, delta: Value, *terms: Value) -> Values:
    gradient, rate = prepare(w, dw, terms)
    squares = decay * squares + (1 - decay) * gradient * gradient
    update = rate * gradient / (sqrt(squares) + delta)
    return w - update, update, squares


def adadelta(w: Value, dw: Value, squares: Value, moves: Value, decay: Value, delta: Value, *terms: Value) -> Values:
    gradient, rate = prepare(w, dw, terms)
    squares = decay * squares + (1 - decay) * gradient * gradient
    move = gradient * sqrt((moves + delta) / (squares + delta))
    return w - rate * move, rate * move, squares, decay * moves + (1 - decay) * move * move


def adam(
    w: Value, dw: Value, mean: Value, squares: Value, beta1: Value, beta2: Value, delta: Value, *terms: Value
) -> Values:
    gradient, rate = prepare(w, dw, terms)
    correction, shrink = terms[5:]
    mean = beta1 * mean + (1 - beta1) * gradient
    squares = beta2 * squares + (1 - beta2) * gradient * gradient
    update = rate * (correction * mean / (sqrt(squares) + delta) + shrink * w)
    return w - update, update, mean, squares


class Rule(NamedTuple):
    formula: Callable[..., Values]
    histories: int
    settings: tuple[str, ...]  # the fields of SolverParameter that the formula takes after the histories


RULES = {
    "SGD": Rule(sgd, 1, ("momentum",)),
    "DarknetSGD": Rule(darknet_sgd, 1, ("momentum",)),
    "Nesterov": Rule(nesterov, 1, ("momentum",)),
    "AdaGrad": Rule(adagrad, 1, ("delta",)),
    "RMSProp": Rule(rmsprop, 1, ("rms_decay", "delta")),
    "AdaDelta": Rule(adadelta, 2, ("momentum", "delta")),
    "Adam": Rule(adam, 2, ("momentum", "momentum2", "delta")),
    "AdamW": Rule(adam, 2, ("momentum", "momentum2", "delta")),  # its decay shrinks the weight directly
}
