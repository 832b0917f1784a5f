"""LSTM and GRU. Each direction is a layer."""

import numpy as np

from pycaffe_lite.onnx.operators.builder import Builder, reads
from pycaffe_lite.onnx.operators.operation import Operand, Operation

# Where ONNX keeps each of the layer's gates.
_GATE_ORDER = {"LSTM": [0, 2, 1, 3], "GRU": [1, 0, 2]}
_ACTIVATIONS = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"]}
_SWAPPED = 1, 0, 2  # between (time, stream, ...) and (stream, time, ...)


def _weights(op: Operation, w: np.ndarray, r: np.ndarray, biases: np.ndarray) -> list[np.ndarray]:
    """One direction's, as the layer takes them."""
    order = _GATE_ORDER[op.type]
    w, r, input_bias, hidden_bias = (
        np.stack(np.split(each, len(order)))[order] for each in (w, r, *np.split(biases, 2))
    )
    if op.type == "LSTM":
        return [w, input_bias + hidden_bias, r]
    if not op.get("linear_before_reset"):
        return [w, input_bias + hidden_bias, r[:2], r[2]]
    input_bias[:2] += hidden_bias[:2]
    return [w, input_bias, r[:2], r[2], hidden_bias[2]]


@reads("LSTM", "GRU")
def recurrent(s: Builder, op: Operation, x: Operand, w: Operand, r: Operand, *operands: Operand | None) -> list[str]:
    biases, lengths, hidden, cell, peepholes = (*operands, None, None, None, None, None)[:5]
    w, r = op.known(w, "weights"), op.known(r, "weights")
    directions, gates, width = r.shape
    biases = np.zeros((directions, 2 * gates)) if biases is None else op.known(biases, "weights")
    op.require_defaults(clip=None, input_forget=0)
    op.require(peepholes is None or not op.known(peepholes, "weights").any(), "peepholes are not supported.")
    activations = [name.decode().lower() for name in op.get("activations", [])]
    op.require(activations in ([], _ACTIVATIONS[op.type] * directions), f"activations {activations} are not supported.")

    def time_first(value: Operand) -> Operand:
        return s.permute(value, _SWAPPED) if op.get("layout") else value

    x = time_first(x)
    times, streams, _ = s.shape(x)
    op.require(lengths is None or (op.known(lengths, "sequence_lens") == times).all(), "sequences must be whole.")
    zeros = np.zeros((directions, streams, width))
    initial = [
        zeros if state is None else time_first(state) for state in ([hidden, cell] if op.type == "LSTM" else [hidden])
    ]
    settings = {"num_output": width, "expose_hidden": True}
    if op.type == "GRU" and not op.get("linear_before_reset"):
        settings["reset_before_product"] = True
    results = []
    for i in range(directions):
        is_backward = i == 1 or op.get("direction") == "reverse"
        states = [s.cut(state, 0, i, i + 1) if isinstance(state, str) else state[i : i + 1] for state in initial]
        bottoms = s.reverse(x, 0) if is_backward else s.blob(x), np.ones((times, streams)), *states
        arrays = _weights(op, w[i], r[i], biases[i])
        y, *final = s.add(op.type, *bottoms, arrays=arrays, tops=1 + len(states), recurrent=settings)
        results.append([s.reshape(s.reverse(y, 0) if is_backward else y, (times, 1, streams, width)), *final])
    ys, *finals = zip(*results)
    y, states = s.concat(ys, 1), [s.concat(each, 0) for each in finals]
    return [s.permute(y, (2, 0, 1, 3)) if op.get("layout") else y, *(s.blob(time_first(state)) for state in states)]
