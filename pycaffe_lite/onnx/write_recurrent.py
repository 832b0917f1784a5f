"""Recurrent layers as a Scan, since ONNX's own LSTM and GRU cannot start a new sequence at a marker."""

from pycaffe_lite.blob import Blob
from pycaffe_lite.layers.recurrent import GRU, RNN, Recurrent
from pycaffe_lite.onnx.builder import Graph, Node, writes


def _product(g: Graph, x: str, weight: Blob) -> str:
    return g.MatMul(x, weight.read().T)


def _gru(g: Graph, layer: GRU, gates: str, hidden: str) -> str:
    fed, candidate = g.Split(gates, [2 * layer.width, layer.width], axis=1, outputs=2)
    reset, update = g.Split(g.Sigmoid(g.Add(fed, _product(g, hidden, layer.hidden_weight))), axis=1, outputs=2)
    if layer.candidate_bias is None:
        recalled = _product(g, g.Mul(reset, hidden), layer.candidate_weight)
    else:
        recalled = g.Mul(reset, g.Add(_product(g, hidden, layer.candidate_weight), layer.candidate_bias))
    return g.Add(g.Mul(update, hidden), g.Mul(g.Sub(1.0, update), g.Tanh(g.Add(candidate, recalled))))


def _next_states(g: Graph, layer: Recurrent, gates: str, hidden: str, cell: str = "") -> list[str]:
    if isinstance(layer, GRU):
        return [_gru(g, layer, gates, hidden)]
    gates = g.Add(gates, _product(g, hidden, layer.hidden_weight))
    if isinstance(layer, RNN):
        return [g.Tanh(gates)]
    i, f, o, candidate = g.Split(gates, axis=1, outputs=4)
    cell = g.Add(g.Mul(g.Sigmoid(f), cell), g.Mul(g.Sigmoid(i), g.Tanh(candidate)))
    return [g.Mul(g.Sigmoid(o), g.Tanh(cell)), cell]


@writes("LSTM", "GRU", "RNN")
def recurrent(g: Graph, node: Node[Recurrent], x: str, markers: str, *others: str) -> list[str]:
    """Unexposed state starts from zero."""
    layer = node.layer
    gates = g.Add(_product(g, g.Reshape(x, [0, 0, -1]), layer.input_weight), layer.bias)
    if layer.has_static:
        gates = g.Add(gates, _product(g, g.Flatten(others[0]), layer.static_weight))
    zeros = g.Expand(0.0, g.Concat(g.Shape(x, start=1, end=2), [layer.width], axis=0))
    initial = [g.Squeeze(state, [0]) for state in others[layer.has_static :]] or [zeros] * layer.states

    with g.body(layer.states + 2) as (body, (*old, step, marker), results):
        results += _next_states(g, layer, step, *(g.Mul(state, marker) for state in old))
        results.append(g.Identity(results[0]))
    *final, y = g.Scan(*initial, gates, g.Unsqueeze(markers, [2]), body=body, num_scan_inputs=2, outputs=len(results))
    if isinstance(layer, RNN):
        y = g.Tanh(g.Add(_product(g, y, layer.output_weight), layer.output_bias))
    return [y, *(g.Unsqueeze(state, [0]) for state in final[: layer.exposed])]
