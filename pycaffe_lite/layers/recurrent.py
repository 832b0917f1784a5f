"""Recurrent layers. Sequences are (time, stream, ...), and a marker of 0 starts a new one in its stream."""

from typing import Any

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.formulas import add, identity, multiply, multiply_add, sigmoid, tanh
from pycaffe_lite.kernels.scalar import Value
from pycaffe_lite.layers.activations import tanh_gradient
from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.registry import register

Values = tuple[Value, ...]


def lstm(cell: Value, marker: Value, i: Value, f: Value, o: Value, g: Value) -> Values:
    cell = marker * sigmoid(f) * cell + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(cell), cell


def lstm_gradient(
    dh: Value, dc: Value, cell: Value, earlier: Value, marker: Value, i: Value, f: Value, o: Value, g: Value
) -> Values:
    """The gradients of the earlier cell and of the four gates."""
    i, f, o, g, squashed = sigmoid(i), sigmoid(f), sigmoid(o), tanh(g), tanh(cell)
    dc = dc + dh * o * (1 - squashed * squashed)
    forget = dc * marker * f
    return forget, dc * g * i * (1 - i), forget * earlier * (1 - f), dh * squashed * o * (1 - o), dc * i * (1 - g * g)


def _gates(joined: np.ndarray) -> list[np.ndarray]:
    width = joined.shape[-1] // 4
    return [joined[..., i * width : (i + 1) * width] for i in range(4)]


def _rows(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1, array.shape[-1])


class Recurrent(Layer):
    """Bottoms: x, the markers, perhaps an input that is the same at every time, and with `expose_hidden` the state.

    Each time step has `gates` pre-activations for each output, which `advance` turns into the next state.
    """

    gates: int
    states: int
    bottoms, tops = (2, 5), (1, 3)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.recurrent_param
        self.width, self.exposed = param.num_output, self.states * param.expose_hidden
        self.has_static = len(bottom) == 3 + self.exposed
        self.require(self.width, "num_output must be set, and positive.")
        counts_fit = len(bottom) - self.has_static == 2 + self.exposed and len(top) == 1 + self.exposed
        self.require(
            counts_fit, f"it takes {2 + self.exposed} or {3 + self.exposed} bottoms, and {1 + self.exposed} tops."
        )
        size = self.gates * self.width
        self.input_weight = self.add_blob((size, bottom[0].count_from(2)), param.weight_filler)
        self.bias = self.add_blob([size], param.bias_filler)
        if self.has_static:
            self.static_weight = self.add_blob((size, bottom[2].count_from(1)), param.weight_filler)
        self.hidden_weight = self.add_blob((size, self.width), param.weight_filler)
        self.state = [] if self.exposed else [Blob("state") for _ in range(self.states)]

    def has_gradient(self, bottom_index: int) -> bool:
        return bottom_index != 1

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        x, markers, inputs = bottom[0], bottom[1], self.input_weight.shape[1]
        fits = len(x.shape) >= 2 and x.count and x.count_from(2) == inputs
        self.require(fits, f"bottom {x} must be (time, stream, ...), with {inputs or 'some'} values a step.")
        self.require(markers.shape == x.shape[:2], f"markers {markers} must be {x.shape[:2]}.")
        self.times, self.streams = x.shape[:2]
        if self.has_static:
            flat = self.streams, self.static_weight.shape[1]
            fits = (*bottom[2].shape[:1], bottom[2].count_from(1)) == flat and all(flat)
            self.require(fits, f"the static bottom {bottom[2]} must flatten to {flat}.")
        shape = 1, self.streams, self.width
        for blob in self._initial(bottom) if self.exposed else ():
            self.require(blob.shape == shape, f"the initial state {blob} must be {shape}.")
        for blob in *top[1:], *self.state:
            blob.reshape(*shape)
        top[0].reshape(self.times, self.streams, self.width)

    def multiplications(self, bottom: Blobs, top: Blobs) -> int:
        return self.times * self.streams * sum(blob.count for blob in self.blobs if len(blob.shape) == 2)

    def advance(self, new: list[np.ndarray], old: list[np.ndarray], marker: np.ndarray, gates: np.ndarray) -> None:
        raise NotImplementedError

    def retreat(self, d_gates: np.ndarray, d_state: list[np.ndarray], *arguments: Any) -> None:
        """From the new state's gradients and the arguments of `advance`: the gates', and the old cell's in place."""
        raise NotImplementedError

    def emit(self, y: np.ndarray, hidden: np.ndarray) -> None:
        self.kernels.copy(y, hidden)

    def emit_gradient(self, top: Blob, hidden: np.ndarray) -> np.ndarray:
        return top.grads

    def _initial(self, bottom: Blobs) -> Blobs:
        return bottom[-self.exposed :] if self.exposed else self.state

    def _tape(self) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """Each step's gates, the hidden state that it was given, and the states before and after every step."""
        shape = self.streams, self.width
        gates = self.saved("gates", (self.times, self.streams, self.gates * self.width))
        states = [self.saved(f"state {i}", (self.times + 1, *shape)) for i in range(self.states)]
        return gates, self.saved("carried", (self.times, *shape)), states

    def _flat(self, blob: Blob, weight: Blob) -> np.ndarray:
        return self.kernels.dense(blob.values).reshape(-1, weight.shape[1])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        k, markers, (gates, carried, states) = self.kernels, bottom[1].values[..., None], self._tape()
        k.matrix_product(_rows(gates), self._flat(bottom[0], self.input_weight), self.input_weight.values.T)
        k.apply(add, gates, gates, self.bias.values)
        if self.has_static:
            static = self.temporary(*gates.shape[1:])
            k.matrix_product(static, self._flat(bottom[2], self.static_weight), self.static_weight.values.T)
            k.apply(add, gates, gates, static)
        for state, blob in zip(states, self._initial(bottom)):
            k.copy(state[:1], blob.values)
        for t in range(self.times):
            k.apply(multiply, carried[t], states[0][t], markers[t])
            k.matrix_product(gates[t], carried[t], self.hidden_weight.values.T, add=True)
            self.advance([state[t + 1] for state in states], [state[t] for state in states], markers[t], gates[t])
        for state, blob in zip(states, top[1:] or self.state):
            k.copy(blob.values, state[-1:])
        self.emit(top[0].values, states[0][1:])

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        k, markers, (gates, carried, states) = self.kernels, bottom[1].values[..., None], self._tape()
        d_hidden, d_gates = self.emit_gradient(top[0], states[0][1:]), self.temporary(*gates.shape)
        d_state = [self.zeros(self.streams, self.width) for _ in states]
        for gradient, blob in zip(d_state, top[1:]):
            k.copy(gradient, blob.grads[0])
        for t in reversed(range(self.times)):
            k.apply(multiply_add, d_state[0], d_state[0], markers[t + 1] if t + 1 < self.times else 1.0, d_hidden[t])
            new, old = [state[t + 1] for state in states], [state[t] for state in states]
            self.retreat(d_gates[t], d_state, new, old, markers[t], gates[t])
            k.matrix_product(d_state[0], d_gates[t], self.hidden_weight.values)
        for i in range(-self.exposed, 0):
            if propagate_down[i]:
                k.apply(multiply, bottom[i].grads[0], d_state[i], markers[0] if i == -self.exposed else 1.0)

        self.learn(self.hidden_weight, self.bias, _rows(d_gates), _rows(carried))
        sources = [(0, self.input_weight, _rows(d_gates))]
        if self.has_static:
            sources.append((2, self.static_weight, self.zeros(*gates.shape[1:])))
            k.add_sums(identity, sources[-1][2], d_gates)
        for i, weight, gradient in sources:
            self.learn(weight, None, gradient, self._flat(bottom[i], weight))
            if propagate_down[i]:
                with k.writing(bottom[i].grads, contiguous=True) as dx:
                    k.matrix_product(dx.reshape(len(gradient), -1), gradient, weight.values)

    def learn(self, weight: Blob, bias: Blob | None, dy: np.ndarray, x: np.ndarray) -> None:
        if weight.learns:
            self.kernels.matrix_product(weight.grads, dy.T, x, add=True)
        if bias and bias.learns:
            self.kernels.add_sums(identity, bias.grads, dy)


@register()
class LSTM(Recurrent):
    """Long short-term memory, with gates in the order input, forget, output, candidate."""

    gates, states = 4, 2

    def advance(self, new: list[np.ndarray], old: list[np.ndarray], marker: np.ndarray, gates: np.ndarray) -> None:
        self.kernels.apply(lstm, new, old[1], marker, *_gates(gates))

    def retreat(self, d_gates: np.ndarray, d_state: list[np.ndarray], *arguments: Any) -> None:
        new, old, marker, gates = arguments
        self.kernels.apply(
            lstm_gradient, (d_state[1], *_gates(d_gates)), *d_state, new[1], old[1], marker, *_gates(gates)
        )


def shifted_tanh(x: Value, bias: Value) -> Value:
    return tanh(x + bias)


@register()
class RNN(Recurrent):
    """h = tanh(W x + U h + b), and then y = tanh(V h + c)."""

    gates, states = 1, 1

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        self.output_weight = self.add_blob((self.width, self.width), self.param.recurrent_param.weight_filler)
        self.output_bias = self.add_blob([self.width], self.param.recurrent_param.bias_filler)

    def advance(self, new: list[np.ndarray], old: list[np.ndarray], marker: np.ndarray, gates: np.ndarray) -> None:
        self.kernels.apply(tanh, new, gates)

    def retreat(self, d_gates: np.ndarray, d_state: list[np.ndarray], *arguments: Any) -> None:
        self.kernels.apply(tanh_gradient, d_gates, arguments[0][0], d_state[0])

    def emit(self, y: np.ndarray, hidden: np.ndarray) -> None:
        self.kernels.matrix_product(_rows(y), _rows(hidden), self.output_weight.values.T)
        self.kernels.apply(shifted_tanh, y, y, self.output_bias.values)

    def emit_gradient(self, top: Blob, hidden: np.ndarray) -> np.ndarray:
        inner, d_hidden = self.temporary(*top.shape), self.temporary(*top.shape)
        self.kernels.apply(tanh_gradient, inner, top.values, top.grads)
        self.learn(self.output_weight, self.output_bias, _rows(inner), _rows(hidden))
        self.kernels.matrix_product(_rows(d_hidden), _rows(inner), self.output_weight.values)
        return d_hidden


@register()
class LSTMUnit(Layer):
    """One LSTM step. From the earlier cell, the gates' inputs and the markers, it gives the cell and the output."""

    bottoms, tops = (3, 3), (2, 2)

    def has_gradient(self, bottom_index: int) -> bool:
        return bottom_index != 2

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        cell, gates, markers = bottom
        self.require_axes(cell, 3)
        fits = gates.shape == (*cell.shape[:2], 4 * cell.shape[2]) and markers.shape == cell.shape[:2]
        self.require(fits, f"bottoms {cell}, {gates} and {markers} must be (1, N, D), (1, N, 4 D) and (1, N).")
        for blob in top:
            blob.reshape(*cell.shape)

    def _inputs(self, bottom: Blobs) -> list[np.ndarray]:
        return [bottom[0].values, bottom[2].values[..., None], *_gates(bottom[1].values)]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.kernels.apply(lstm, (top[1].values, top[0].values), *self._inputs(bottom))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        d_cell, d_gates = (b.grads if flag else self.temporary(*b.shape) for b, flag in zip(bottom[:2], propagate_down))
        inputs = top[1].grads, top[0].grads, top[0].values, *self._inputs(bottom)
        self.kernels.apply(lstm_gradient, (d_cell, *_gates(d_gates)), *inputs)
