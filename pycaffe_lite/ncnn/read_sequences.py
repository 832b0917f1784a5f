"""Reading ncnn's recurrent layers and Embed."""

import numpy as np

from pycaffe_lite.ncnn.graph import END, FILLER, Graph, permuted, reads, reshaped
from pycaffe_lite.ncnn.param import Line

BACKWARDS = {"axis": [0], "start": [-1], "end": [-END], "step": [-1]}  # a Cut that reverses time


@reads("Embed", range(4))
def embed(graph: Graph, line: Line) -> None:
    """ncnn takes its indices as int32s. Ours are floats, like every blob."""
    graph.require_axes(1)
    width, words = line.positive(0), line.positive(1)
    arrays = [graph.tagged(line.whole(3))]
    if line.whole(2):
        arrays.append(graph.raw(width))
    indices = graph.step("Clip", line.inputs, clip_param={"min": 0, "max": words - 1})
    settings = {"num_output": width, "input_dim": words, "bias_term": bool(line.whole(2)), "weight_filler": FILLER}
    graph.finish("Embed", indices, *arrays, embed_param=settings)


@reads("LSTM", [0, 1, 2, 3], inputs=(1, 3), outputs=(1, 3))
def lstm(graph: Graph, line: Line) -> None:
    line.require(line.whole(3, line.whole(0)) == line.whole(0), "a projection (key 3) is not supported.")
    _recurrent(graph, line, gates=4, state_count=2)


@reads("GRU", [0, 1, 2], inputs=(1, 2), outputs=(1, 2))
def gru(graph: Graph, line: Line) -> None:
    _recurrent(graph, line, gates=3, state_count=1)


def _recurrent(graph: Graph, line: Line, gates: int, state_count: int) -> None:
    """ncnn's sequence is (time, width) and its states (directions, width). Ours have the batch as their second axis."""
    graph.require_axes(2)
    width, steps = line.positive(0), line.choice(2, [[1], [-1], [1, -1]])
    line.require(not line.whole(1) % len(steps), "its weights do not divide between its directions.")
    fits = {len(line.inputs), len(line.outputs)} <= {1, 1 + state_count}
    line.require(fits, f"it takes, and gives, either no states or {state_count}.")
    counts = line.whole(1), 4 * width * len(steps), gates * width * width * len(steps)
    arrays = [graph.tagged(count).reshape(len(steps), -1) for count in counts]

    sequence, *states = graph.with_one_batch(line.inputs)
    x = graph.step("Permute", sequence, **permuted(1, 0))
    first_column = graph.step("Cut", x, cut_param={"axis": [2], "start": [0], "end": [1]})
    markers = graph.step(
        "Power", graph.step("Flatten", first_column, flatten_param={"axis": 1}), power_param={"power": 0}
    )
    if not states:  # a marker of 0 starts from zeros
        later = graph.step("Cut", markers, cut_param={"axis": [0], "start": [1], "end": [END]})
        markers = graph.step("Pad", later, pad_param={"before": [1, 0], "after": [0, 0]})
    states = [graph.step("Reshape", state, **reshaped(len(steps), width)) for state in states]
    if not states and len(line.outputs) > 1:
        zeros = graph.with_one_batch([sequence, graph.constant(np.zeros((len(steps), width), np.float32))])[1]
        states = [zeros] * state_count
    states = [graph.step("Permute", state, **permuted(1, 0)) for state in states]

    settings = {"num_output": width, "weight_filler": FILLER, "expose_hidden": bool(states)}
    results = []
    for direction, (step, *weights) in enumerate(zip(steps, *arrays)):
        own = {"axis": [0], "start": [direction], "end": [direction + 1]}
        bottoms = [x if step > 0 else graph.step("Cut", x, cut_param=BACKWARDS), markers]
        bottoms += [graph.step("Cut", state, cut_param=own) for state in states]
        tops = [graph.fresh(line.type.lower()) for _ in range(1 + len(states))]
        y = graph.add(line.type, bottoms, tops, *_our_weights(line, weights), recurrent_param=settings)
        results.append([y if step > 0 else graph.step("Cut", y, cut_param=BACKWARDS), *tops[1:]])
        if unused := tops[len(line.outputs) :]:
            graph.add("Silence", unused, [])
    for i, (name, parts) in enumerate(zip(line.outputs, zip(*results))):
        graph.add(
            "Permute", graph.step("Concat", parts, concat_param={"axis": 0 if i else 2}), [name], **permuted(1, 0)
        )


def _our_weights(line: Line, weights: list[np.ndarray]) -> list[np.ndarray]:
    """A GRU's candidate has its state's weights and its second bias apart."""
    if line.type == "LSTM":
        return weights
    (of_input, biases, of_state), width = weights, line.whole(0)
    return [of_input, biases[:-width], of_state[: -width * width], of_state[-width * width :], biases[-width:]]
