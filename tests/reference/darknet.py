"""Darknet's xnor convolution and recurrent sections."""

import numpy as np

from tests.reference.description import UnsuitableError
from tests.reference.moving import concat
from tests.reference.tracing import apply, gradients
from tests.reference.windows import convolution

SIGN_MARGIN = 3e-5  # of an array's typical magnitude: rounding could flip the sign of a value that is nearer to 0


def signs(x):
    if abs(x).min() <= SIGN_MARGIN * abs(x).mean():
        raise UnsuitableError
    return np.sign(x)


def xnor_convolution(x, weights, *bias, **settings):
    binary = signs(weights) * abs(weights).mean((1, 2, 3), keepdims=True)
    y, through_product = convolution(signs(x), binary, *bias, **settings)

    def backward(dy, slack):
        dx, *of_parameters = through_product(dy, slack)
        return [dx * (abs(x) < 1 + slack), *of_parameters]

    return y, backward


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


ACTIVATIONS = {"linear": lambda x: x, "logistic": sigmoid, "tanh": np.tanh}


def unrolled(x, params, states, settings, measures=False):
    """A time step at a time, on plain or traced images. `settings` has a DarknetRecurrentParameter's fields.

    Gives the outputs, the last states and, if it `measures`, each block's statistics at each step.
    """
    cell, per_block = settings["cell"], 5 if settings.get("batch_normalize") else 2
    blocks = [params[i : i + per_block] for i in range(0, len(params), per_block)]
    (h, c), outputs, measured = states, [], [[] for _ in blocks]

    def block(number, x):
        if number >= len(blocks):
            return 0
        weights, *vectors = blocks[number]
        y = apply(convolution, x, weights, pad=settings["kernel_size"] // 2)
        bias, *norm = (each[:, None, None] for each in vectors)
        if norm:
            if measures:
                norm[1:] = y.mean((0, 2, 3), keepdims=True), y.var((0, 2, 3), ddof=1, keepdims=True)
                measured[number].append(np.reshape(norm[1:], (2, -1)))
            y = (y - norm[1]) / np.sqrt(norm[2] + 1e-5) * norm[0]
        return ACTIVATIONS[settings.get("activation", "linear")](y + bias)

    streams = len(x) // settings["time_steps"]
    for first in range(0, len(x), streams):
        step = x[first : first + streams]
        if cell == "RNN":
            h = h * settings.get("shortcut", 0) + block(0, step) + block(1, h)
        elif cell == "HISTORY":
            h = apply(concat, step, h, axis=1)[:, : settings["num_output"]]
        elif cell == "GRU":
            z, r = (sigmoid(block(n, h) + block(n + 3, step)) for n in (0, 1))
            squash = np.tanh if settings.get("tanh") else sigmoid
            h = z * h + (1 - z) * squash(block(2, r * h) + block(5, step))
        else:
            f, i, g, o = (block(n, h) + block(n + 4, step) for n in range(4))
            c = sigmoid(f + block(8, c)) * c + sigmoid(i + block(9, c)) * np.tanh(g)
            h = sigmoid(o + block(10, c)) * np.tanh(c)
        outputs.append(block(2, h) if cell == "RNN" else h)
    return apply(concat, *outputs, axis=0), (h, c), measured


def recurrent(arrays, states, phase, settings):
    """The top, a backward function and the new states, from the bottom and the parameters."""
    bottom, *params = arrays
    x = bottom if bottom.ndim == 4 else bottom[..., None, None]
    shape = len(x) // settings["time_steps"], settings.get("num_hidden", settings["num_output"]), *x.shape[2:]
    if states is None or states[0].shape != shape or (settings["cell"], phase) == ("RNN", "TRAIN"):
        states = np.zeros((2, *shape))
    y, last_states, _ = unrolled(x, params, states, settings)

    def outputs(x, *params):
        return unrolled(x, params, states, settings)[0]

    def backward(dy, slack):
        dx, *of_parameters = gradients(outputs, [x, *params], dy.reshape(y.shape))
        return [dx.reshape(bottom.shape), *of_parameters]

    return y.reshape(y.shape[: bottom.ndim]), backward, last_states
