"""Darknet's recurrent sections. Each is a few blocks: a product, perhaps a normalisation, a bias and an activation."""

import math

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.arrays import Allocator
from pycaffe_lite.kernels.formulas import add, rectify, sigmoid, tanh
from pycaffe_lite.kernels.geometry import Finish, Window
from pycaffe_lite.kernels.scalar import Value, sqrt, where
from pycaffe_lite.layers.base import Blobs, Layer
from pycaffe_lite.layers.registry import register

SLOPES = {"linear": 1.0, "relu": 0.0, "leaky": 0.1, "relie": 0.01}
CURVES = {"logistic": sigmoid, "tanh": tanh}


def fold(bias: Value, gain: Value, mean: Value, variance: Value) -> tuple[Value, Value]:
    scale = gain / sqrt(variance + 1e-5)
    return bias - mean * scale, scale


def advance_rnn(old: Value, kept: Value, fresh: Value, recalled: Value) -> Value:
    return old * kept + fresh + recalled


def reset_gru(hidden: Value, gate: Value) -> Value:
    return hidden * sigmoid(gate)


def advance_gru(hidden: Value, gate: Value, candidate: Value, uses_tanh: Value) -> Value:
    return sigmoid(gate) * hidden + sigmoid(-gate) * where(uses_tanh > 0, tanh(candidate), sigmoid(candidate))


def advance_cell(cell: Value, forget: Value, admit: Value, candidate: Value) -> Value:
    return sigmoid(forget) * cell + sigmoid(admit) * tanh(candidate)


def reveal_cell(cell: Value, gate: Value) -> Value:
    return sigmoid(gate) * tanh(cell)


@register()
class DarknetRecurrent(Layer):
    """Darknet's rnn, crnn, gru, lstm, conv_lstm and history, forward only. The state lasts from one pass to the next.

    Rows are time-major. Each block's blobs are its weights and bias, and with `batch_normalize` a gain, mean and
    variance. The blocks of an RNN are input, self and output. A GRU has z, r and h, and an LSTM f, i, g and o, first on
    the state and then on the input. Peepholes f, i and o come last.
    """

    needs_bottom = needs_top = False

    def has_gradient(self, bottom_index: int) -> bool:
        return False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = p = self.param.darknet_recurrent_param
        self.require(p.activation in SLOPES | CURVES, f"activation must be one of {', '.join(SLOPES | CURVES)}.")
        self.require(p.time_steps and p.num_output, "time_steps and num_output must be positive.")
        self.require(p.kernel_size % 2, "kernel_size must be odd, to keep the image's size.")
        self.inputs = inputs = self._sample(bottom[0])[0]
        self.width = width = (p.cell == p.RNN and p.num_hidden) or p.num_output
        size = p.kernel_size
        self.window = Window((size, size), (1, 1), (size // 2, size // 2), (1, 1))
        gates = 3 if p.cell == p.GRU else 4
        shapes = [(width, width)] * gates + [(width, inputs)] * gates + [(width, width)] * 3 * p.peephole
        if p.cell == p.RNN:
            shapes = [(width, inputs), (width, width), (p.num_output, width)]
        elif p.cell == p.HISTORY:
            shapes = []
            self.require(inputs and not width % inputs, f"num_output must be a multiple of the {inputs} channels.")
        self.blocks = [self._add_block((*shape, size, size)) for shape in shapes]
        for blob in self.blobs:
            blob.learns = False
        self.state = [Blob("state") for _ in range(1 + (p.cell == p.LSTM))]

    def _add_block(self, shape: tuple[int, ...]) -> Blobs:
        values = (0, 1, 0, 1) if self.settings.batch_normalize else (0,)
        return [self.add_blob(shape), *(self.add_blob(shape[:1], value=value) for value in values)]

    def _sample(self, x: Blob) -> tuple[int, ...]:
        self.require(len(x.shape) in (2, 4) and x.count, f"bottom {x} must have 2 or 4 axes, and not be empty.")
        return (*x.shape, 1, 1)[1:4]

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        x, steps, (channels, *size) = bottom[0], self.settings.time_steps, self._sample(bottom[0])
        fits = channels == self.inputs and not x.num % steps
        self.require(fits, f"bottom {x} must have {self.inputs} channels, and a multiple of {steps} time steps' rows.")
        top[0].reshape(x.num, self.settings.num_output, *x.shape[2:])
        for blob in self.state:
            if blob.shape != (shape := (x.num // steps, self.width, *size)):
                blob.reshape(*shape)
                blob.data_tensor.fill_with(np.zeros)

    def multiplications(self, bottom: Blobs, top: Blobs) -> int:
        return bottom[0].count // self.inputs * sum(block[0].count for block in self.blocks)

    def _folded(self, allocate: Allocator, *vectors: np.ndarray) -> np.ndarray:
        self.kernels.apply(fold, tuple(terms := allocate((2, vectors[0].size))), *vectors)
        return terms

    def _block(self, number: int, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        k, (weight, *blobs), name = self.kernels, self.blocks[number], self.settings.activation
        vectors = [blob.values for blob in blobs]
        terms = k.derive(self._folded, *vectors) if self.settings.batch_normalize else vectors[:1]
        k.convolve(y, x, weight.values, self.window, 1, Finish(*terms))
        if name in CURVES:
            k.apply(CURVES[name], y, y)
        elif name != "linear":
            k.apply(rectify, y, y, SLOPES[name], math.inf)
        return y

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        k, p, (hidden, *cells) = self.kernels, self.settings, [blob.values for blob in self.state]
        xs, ys = (v if v.ndim == 4 else v[..., None, None] for v in (bottom[0].values, top[0].values))
        spare, *gates = (self.temporary(*hidden.shape) for _ in range(5))

        # What the inputs contribute waits for no state, so all time steps share one pass over those weights.
        numbers = {p.RNN: range(1), p.GRU: range(3, 6), p.LSTM: range(4, 8)}.get(p.cell, range(0))
        fed = [self._block(number, xs, self.temporary(len(xs), *hidden.shape[1:])) for number in numbers]

        def gate(number: int, state: np.ndarray, inputs: list[np.ndarray]) -> np.ndarray:
            k.apply(add, gates[number], self._block(number, state, gates[number]), inputs[number])
            return gates[number]

        for x, y, *inputs in zip(*(np.split(array, p.time_steps) for array in (xs, ys, *fed))):
            if p.cell == p.RNN:
                k.apply(advance_rnn, hidden, hidden, float(p.shortcut), inputs[0], self._block(1, hidden, gates[0]))
                self._block(2, hidden, y)
                continue
            if p.cell == p.GRU:
                k.apply(reset_gru, gates[3], hidden, gate(1, hidden, inputs))
                k.apply(advance_gru, hidden, hidden, gate(0, hidden, inputs), gate(2, gates[3], inputs), float(p.tanh))
            elif p.cell == p.LSTM:
                f, i, g, o = (gate(number, hidden, inputs) for number in range(4))
                for number, total in ((8, f), (9, i)) if p.peephole else ():
                    k.apply(add, total, total, self._block(number, cells[0], spare))
                k.apply(advance_cell, cells[0], cells[0], f, i, g)
                if p.peephole:
                    k.apply(add, o, o, self._block(10, cells[0], spare))
                k.apply(reveal_cell, hidden, cells[0], o)
            else:
                k.copy(spare, hidden)
                k.copy(hidden[:, : self.inputs], x)
                k.copy(hidden[:, self.inputs :], spare[:, : -self.inputs])
            k.copy(y, hidden)
