"""Runs seeded random ONNX graphs through pycaffe-lite and through ONNX Runtime, at two batch sizes.

    python tools/check_onnx.py [FIRST_SEED] [COUNT]

Each graph is loaded with an open batch and with a fixed one, and is also written as ONNX again. A refusal is counted,
with its reason, and a result that differs is a failure.
"""

import contextlib
import math
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

import pycaffe_lite as caffe
from pycaffe_lite.interchange.rewrites.names import Names
from pycaffe_lite.onnx.builder import Graph
from pycaffe_lite.onnx.writer import write_onnx
from pycaffe_lite.support.log import logger

BATCHES = 1, 3  # a model is loaded at the first
STEPS, TRIES = 6, 40
MOST_VALUES, LARGEST_VALUE = 4000, 1e3
TOLERANCE = 2e-4  # of the largest magnitude
DRAWS = 3  # rounding can tip a comparison or an index, so a difference counts only if every input shows it

Choice = TypeVar("Choice")


class Maker:
    """A graph that grows by one recipe at a time. `x` is its latest value, of `shape` at the first batch."""

    def __init__(self, seed: int) -> None:
        self.rng, self.g = np.random.default_rng(seed), Graph(Names(["x", "y"]), 0, {})
        self.opset = self.pick(13, 17, 17, 17)
        self.sample = tuple(self.between(1, 7) for _ in range(self.pick(1, 2, 2, 3, 3, 3, 3, 4)))
        self.x, self.shape, self.earlier = "x", (BATCHES[0], *self.sample), ["x"]

    def pick(self, *choices: Choice) -> Choice:
        return choices[self.rng.integers(len(choices))]

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def sides(self, low: int, high: int) -> list[int]:
        return [self.between(low, high) for _ in self.shape[2:]]

    def axis(self) -> int:
        return self.between(-len(self.shape), len(self.shape) - 1)

    def noise(self, *shape: int) -> np.ndarray:
        return self.rng.standard_normal(shape, np.float32)

    def operand(self) -> str | np.ndarray:
        """A value or a constant that may broadcast with x."""
        shape = [self.pick(1, size) for size in self.shape[self.between(0, len(self.shape)) :]]
        return self.pick(self.noise(*shape), self.pick(*self.earlier))

    def size(self, axis: int) -> str:
        return self.g.Gather(self.g.Shape(self.x), [axis])

    def model(self, batch: int | str) -> bytes:
        inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch, *self.sample])]
        nodes = [*self.g.nodes, helper.make_node("Identity", [self.x], ["y"])]
        graph = helper.make_graph(nodes, "random", inputs, [helper.make_empty_tensor_value_info("y")], self.g.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()

    def try_recipe(self) -> bool:
        """Keeps what a recipe adds only if ONNX Runtime gives a few moderate values for it at both batches."""
        before, count = self.x, len(self.g.nodes)
        with contextlib.suppress(Exception):  # most recipes suit only some shapes
            self.x = self.pick(*RECIPES)(self, self.g, self.x)
            run = on_runtime(self.model("batch"))
            results = [run(self.noise(batch, *self.sample)) for batch in BATCHES]
            assert len({y.ndim for y in results}) == 1  # later recipes count on the rank
            if all(
                0 < y.size <= MOST_VALUES and y.dtype == np.float32 and abs(y).max() < LARGEST_VALUE for y in results
            ):
                self.shape = results[0].shape
                self.earlier.append(self.x)
                return True
        self.x = before
        del self.g.nodes[count:]
        return False


def activation(m: Maker, g: Graph, x: str) -> str:
    names = "Relu Sigmoid Tanh Elu Selu Softplus Softsign HardSigmoid HardSwish LeakyRelu Erf Abs Neg Sin Floor Sign"
    return getattr(g, m.pick(*names.split()))(x)


def spelled_out_activation(m: Maker, g: Graph, x: str) -> str:
    cubic = g.Mul(g.Add(x, g.Mul(g.Pow(x, 3.0), m.pick(0.044715, 0.05))), 0.7978845608)
    gate = m.pick(
        g.Sigmoid(g.Mul(x, m.pick(1.0, 1.702, -1.0))),
        g.Mul(g.Add(g.Erf(g.Div(x, m.pick(2**0.5, 1.41))), 1.0), 0.5),
        g.Mul(0.5, g.Add(1.0, g.Tanh(cubic))),
        g.Div(g.Clip(g.Add(x, 3.0), 0.0, m.pick(6.0, 5.0)), 6.0),
        g.Tanh(g.Softplus(x)),
    )
    return m.pick(gate, g.Mul(gate, x), g.Mul(m.pick(*m.earlier), gate))


def arithmetic(m: Maker, g: Graph, x: str) -> str:
    if m.pick(True, False, False, False):
        return g.Div(x, g.Add(g.Abs(m.operand()), 0.5))
    return getattr(g, m.pick("Add", "Sub", "Mul", "Max", "Min", "PRelu"))(*[x, m.operand()][:: m.pick(1, -1)])


def logic(m: Maker, g: Graph, x: str) -> str:
    a, b = (
        getattr(g, m.pick("Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Equal"))(x, m.operand()) for _ in "ab"
    )
    condition = m.pick(a, g.Not(a), g.And(a, b), g.Or(a, b), g.Xor(a, b))
    return m.pick(g.floats(condition), g.Where(condition, x, m.operand()), g.Where(condition, m.operand(), x))


def integers(m: Maker, g: Graph, x: str) -> str:
    x = g.Add(x, m.noise(*m.shape[1:]) / 10)  # else rounding decides ties, and values that are nearly whole
    whole = m.pick(g.integers(g.Mul(x, 9.0)), g.ArgMax(x, axis=m.axis()), g.ArgMin(x, axis=m.axis(), keepdims=0))
    divisor = m.pick(2, 3, -3, 7, m.rng.integers(1, 9, m.shape[-1]))
    narrow = g.Cast(g.Mul(whole, 40), to=m.pick(TensorProto.UINT8, TensorProto.INT8, TensorProto.BOOL))
    mean = g.ReduceMean(g.Cast(whole, to=TensorProto.INT32), axes=[-1])
    return g.floats(
        m.pick(g.Div(whole, divisor), g.Mod(whole, divisor, fmod=m.pick(0, 1)), g.Pow(whole, 2), narrow, mean)
    )


def _padding(m: Maker, kernel: list[int]) -> dict[str, Any]:
    explicit = {"pads": [m.between(0, size - 1) for size in kernel * 2]}
    return m.pick(explicit, explicit, {}, {"auto_pad": m.pick("SAME_UPPER", "SAME_LOWER")})


def convolution(m: Maker, g: Graph, x: str) -> str:
    kernel, channels = m.sides(1, 3), m.shape[1]
    group, outputs = m.pick(1, channels), m.between(1, 2)
    settings = {"strides": m.sides(1, 2), "group": group, **_padding(m, kernel)}
    if "auto_pad" not in settings:
        settings["dilations"] = m.sides(1, 2)
    if m.pick(True, False):
        weights = m.noise(channels, outputs, *kernel)
        return g.ConvTranspose(
            x, weights, output_padding=[m.between(0, s - 1) for s in settings["strides"]], **settings
        )
    weights = m.noise(outputs * group, channels // group, *kernel)
    return g.Conv(x, m.pick(weights, g.Tanh(weights), g.Softmax(weights)), m.noise(outputs * group), **settings)


def pooling(m: Maker, g: Graph, x: str) -> str:
    kernel = [m.between(1, min(3, size)) for size in m.shape[2:]]
    settings = {"kernel_shape": kernel, "strides": m.sides(1, 3), **_padding(m, kernel)}
    if "auto_pad" in settings:  # ONNX Runtime pads by a negative amount where windows leave gaps
        settings["strides"] = list(map(min, kernel, settings["strides"]))
    else:
        settings["ceil_mode"] = m.pick(0, 1)
    counts_pad = 0 if settings.get("ceil_mode") else m.pick(0, 1)  # together, ONNX Runtime departs from the standard
    return m.pick(g.MaxPool(x, **settings), g.AveragePool(x, count_include_pad=counts_pad, **settings))


def resize(m: Maker, g: Graph, x: str) -> str:
    assert len(m.shape) > 2  # ONNX Runtime ends the process on scales of the wrong length
    settings = {
        "mode": m.pick("nearest", "nearest", "linear", "cubic"),
        "coordinate_transformation_mode": m.pick("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"),
        "nearest_mode": m.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
    }
    if m.pick(True, False):
        return g.Resize(x, "", "", g.Concat(m.size(0), m.size(1), m.sides(1, 14), axis=0), **settings)
    return g.Resize(
        x, "", [1.0, 1.0, *(m.pick(1 / 3, 0.5, 0.6, 0.8, 1, 1.2, 1.5, 2, 7 / 3) for _ in m.shape[2:])], **settings
    )


def reduction(m: Maker, g: Graph, x: str) -> str:
    axes, keep = sorted({m.axis() % len(m.shape) for _ in range(m.between(1, 2))}), m.pick(0, 1)
    reduce = getattr(g, "Reduce" + m.pick("Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp"))
    running = g.CumSum(x, m.axis(), exclusive=m.pick(0, 1), reverse=m.pick(0, 1))
    softmax = m.pick(g.Softmax, g.LogSoftmax)(x, axis=m.axis())
    return m.pick(reduce(x, axes=axes, keepdims=keep), g.ReduceSum(x, axes, keepdims=keep), running, softmax)


def layer_norm(m: Maker, g: Graph, x: str) -> str:
    axis = m.axis()
    if m.pick(True, False):
        return g.LayerNormalization(x, m.noise(*m.shape[axis:]), m.noise(*m.shape[axis:]), axis=axis, epsilon=0.1)
    centred = g.Sub(x, g.ReduceMean(x, axes=[axis]))
    squares = m.pick(g.Pow(centred, 2.0), g.Mul(centred, centred), g.Mul(centred, x))
    root = g.Sqrt(g.Add(g.ReduceMean(squares, axes=[m.pick(axis, axis, -1)]), 0.1))
    y = m.pick(g.Div(centred, root), g.Mul(g.Reciprocal(root), centred))
    shape = m.shape[axis], *[1] * len(m.shape[axis:][1:])
    return g.Add(g.Mul(y, m.pick(m.noise(*shape), m.operand())), m.noise(*shape))


def _transposed(m: Maker, x: str) -> str:
    rank = len(m.shape)
    return m.g.Transpose(x, perm=[*range(rank - 2), rank - 1, rank - 2])


def product(m: Maker, g: Graph, x: str) -> str:
    width = m.shape[-1]
    linear = g.Add(g.MatMul(x, m.noise(width, 3)), m.noise(*m.pick([3], [1, 3], [1])))
    gemm = g.Gemm(x, m.noise(width, width), m.operand(), alpha=0.5, beta=2.0, transB=m.pick(0, 1))
    return m.pick(linear, gemm, g.MatMul(x, m.noise(width)), g.MatMul(m.noise(2, *m.shape[-2:-1]), x))


def attention(m: Maker, g: Graph, x: str) -> str:
    tokens, width = m.shape[-2:]
    q, k, v = (g.Tanh(g.MatMul(x, m.noise(width, 4))) for _ in "qkv")
    scores = g.MatMul(m.pick(q, g.Mul(q, 0.7)), m.pick(_transposed(m, k), g.Div(_transposed(m, k), 2.0)))
    for _ in range(m.between(0, 3)):
        mask = m.pick(m.noise(tokens, tokens), m.noise(tokens), g.ReduceMean(x, axes=[-1]))
        split = g.Reshape(scores, [-1, *m.shape[1:-2], 1, tokens, tokens])
        between = g.Reshape(g.Add(split, m.noise(tokens, tokens)), g.Shape(scores))
        scores = m.pick(g.Mul(scores, 0.5), g.Add(scores, mask), between)
    weights = g.Softmax(scores, axis=m.pick(-1, -1, -1, -2))
    return m.pick(g.MatMul(weights, v), g.MatMul(_transposed(m, v), _transposed(m, weights)))


def reshape(m: Maker, g: Graph, x: str) -> str:
    axis = m.between(0, len(m.shape))
    later = math.prod(m.shape[axis:])
    return m.pick(
        g.Reshape(x, [-1, later]),
        g.Reshape(x, [later, -1]),
        g.Reshape(x, [*[0] * axis, -1]),
        g.Reshape(x, g.Concat(m.size(m.axis()), [-1], m.pick([1], [2], m.size(-1)), axis=0)),
        g.Reshape(x, g.Shape(m.pick(*m.earlier))),
        g.Flatten(x, axis=axis),
        g.Unsqueeze(x, [axis]),
        m.pick(g.Squeeze(x), g.Squeeze(x, [m.axis()])),
    )


def transpose(m: Maker, g: Graph, x: str) -> str:
    groups = m.pick(2, 3)
    grouped = g.Transpose(g.Reshape(x, [0, groups, -1, *m.shape[2:]]), perm=[0, 2, 1, *range(3, len(m.shape) + 1)])
    permuted = g.Transpose(x, perm=m.rng.permutation(len(m.shape)).tolist())
    return m.pick(permuted, permuted, g.Reshape(grouped, g.Shape(x)))


def join(m: Maker, g: Graph, x: str) -> str:
    axis = m.axis()
    stacked = g.Concat(g.Unsqueeze(x, [axis]), g.Unsqueeze(g.Tanh(x), [axis]), axis=axis)
    token = g.Expand(m.noise(1, 1, *m.shape[2:]), g.Concat(m.size(0), [1, *m.shape[2:]], axis=0))
    return m.pick(
        stacked,
        g.Concat(token, x, axis=1),
        g.Concat(x, m.pick(*m.earlier), axis=axis),
        g.Tile(x, [m.pick(1, 1, 2) for _ in m.shape]),
        g.Expand(x, g.Shape(m.pick(*m.earlier))),
    )


def cut(m: Maker, g: Graph, x: str) -> str:
    pads = [m.pick(0, 0, 0, 1, 2, -1) for _ in m.shape * 2]
    return m.pick(
        g.Slice(x, [m.between(-9, 4)], [m.between(-9, 9)], [m.axis()], [m.pick(1, 1, 2, -1, -2)]),
        g.Pad(x, pads, m.noise(), mode=m.pick("constant", "edge", "reflect")),
        g.Split(x, axis=m.axis(), outputs=2)[m.pick(0, 1)],
    )


def with_sizes(m: Maker, g: Graph, x: str) -> str:
    """The batch size, or another, gets into the values or into where they are cut."""
    size = m.size(m.pick(0, m.axis()))
    numbers = g.Reshape(g.floats(g.Range(0, g.Squeeze(m.size(0)), 1)), [-1, *[1] * len(m.shape[1:])])
    return m.pick(
        g.Div(x, g.floats(size)),
        g.Add(x, numbers),
        g.Add(x, g.ConstantOfShape(g.Shape(x), value=helper.make_tensor("", TensorProto.FLOAT, [1], [2]))),
        g.Slice(x, g.Div(size, 2), size, [m.axis()]),
    )


def indexing(m: Maker, g: Graph, x: str) -> str:
    axis = m.axis()
    size = m.shape[axis]
    values, places = g.TopK(x, [m.between(1, size)], axis=axis, largest=m.pick(0, 1), outputs=2)
    rows = m.rng.permutation(m.shape[0])[:1, None]
    return m.pick(
        g.Gather(x, m.rng.integers(-size, size, m.pick((), (3,), (2, 2))), axis=axis),
        g.Gather(m.noise(size, 2), g.ArgMax(x, axis=axis, keepdims=0)),
        m.pick(values, g.floats(places)),
        g.GatherElements(g.Tanh(x), places, axis=axis),
        g.ScatterElements(x, places, g.Neg(values), axis=axis),
        g.ScatterND(x, rows, m.noise(1, *m.shape[1:])),
        g.GatherND(x, [[0, -1], [-1, 0]]),
    )


def grid_sample(m: Maker, g: Graph, x: str) -> str:
    grid = g.Expand(m.noise(1, 3, 4, 2), g.Concat(m.size(0), [3, 4, 2], axis=0))
    mode, padding = m.pick("bilinear", "nearest", "bicubic"), m.pick("zeros", "border", "reflection")
    return g.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=m.pick(0, 1))


def recurrent(m: Maker, g: Graph, x: str) -> str:
    assert len(m.shape) == 3
    kind, gates, outputs = m.pick(("LSTM", 4, 3), ("GRU", 3, 2))
    direction, count = m.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    weights = m.noise(count, 2 * gates, m.shape[2]), m.noise(count, 2 * gates, 2), m.noise(count, 4 * gates)
    settings = {"linear_before_reset": m.pick(0, 1)} if kind == "GRU" else {}
    x = m.pick(x, g.Transpose(x, perm=[1, 0, 2]))
    return m.pick(*getattr(g, kind)(x, *weights, direction=direction, hidden_size=2, outputs=outputs, **settings))


RECIPES: Sequence[Callable[[Maker, Graph, str], str]] = [
    activation, spelled_out_activation, arithmetic, logic, integers, convolution, pooling, resize, reduction,
    layer_norm, product, attention, reshape, transpose, join, cut, with_sizes, indexing, grid_sample, recurrent,
]  # fmt: skip

Run = Callable[[np.ndarray], np.ndarray]


def on_runtime(content: bytes) -> Run:
    model = onnx.ModelProto.FromString(content)
    wanted = {model.graph.output[0].name}
    for i in reversed(range(len(model.graph.node))):  # recipes leave the choices that they did not take
        if wanted.isdisjoint(model.graph.node[i].output) and model.graph.name == "random":
            del model.graph.node[i]
        else:
            wanted.update(model.graph.node[i].input)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda x: session.run(None, {"x": x})[0]


def on_ours(net: caffe.Net) -> Run:
    def run(x: np.ndarray) -> np.ndarray:
        net.blobs["x"].reshape(*x.shape)
        return net.forward(x=x)["y"].copy()

    return run


def is_close(got: np.ndarray, wanted: np.ndarray) -> bool:
    limit = TOLERANCE * max(1, np.nan_to_num(abs(wanted), posinf=0).max())
    return got.shape == wanted.shape and np.allclose(got, wanted, 0, limit, equal_nan=True)


def agrees(ours: Run, theirs: Run, x: np.ndarray, one_at_a_time: bool) -> bool:
    """A model of a fixed batch must give each sample's own result, one after another along some axis."""
    got = ours(x)
    if not one_at_a_time:
        return is_close(got, theirs(x))
    parts = [theirs(sample[None]) for sample in x]
    joined = (np.concatenate(parts, axis) for axis in range(parts[0].ndim))
    return any(is_close(got, each) for each in joined) or all(is_close(got, part) for part in parts)


def outcomes(seed: int, folder: Path) -> Iterator[tuple[str, str]]:
    """For each way to run the seed's graph: "right", "refused" or "wrong", and what it was."""
    maker, path = Maker(seed), folder / "random.onnx"
    for _ in range(TRIES):
        if len(maker.earlier) <= STEPS:
            maker.try_recipe()
    theirs = on_runtime(maker.model("batch"))
    for declared in "batch", BATCHES[0]:
        path.write_bytes(maker.model(declared))
        what = "a fixed batch" if declared == BATCHES[0] else "an open batch"
        try:
            net = caffe.load(path)
            write_onnx(net, folder / "again.onnx")
            runs = {"loaded": on_ours(net), "written again": on_runtime((folder / "again.onnx").read_bytes())}
            (written,) = onnx.load(folder / "again.onnx").graph.input
            for batch in BATCHES:
                for name, ours in runs.items():
                    if name != "loaded" and written.type.tensor_type.shape.dim[0].dim_value not in (0, batch):
                        yield "refused", "another batch, once written again"
                        continue
                    inputs = (maker.noise(batch, *maker.sample) for _ in range(DRAWS))
                    is_right = any(agrees(ours, theirs, x, batch > 1 and declared != "batch") for x in inputs)
                    yield "right" if is_right else "wrong", f"{name} with {what}, and run at {batch}"
        except caffe.CaffeError as error:
            is_batch = "was read for a batch" in error.where
            yield "refused", f"another batch, with {what}" if is_batch else re.sub(r"'.*?'|[-\d]+", "_", error.message)


def main(first: int = 0, count: int = 300) -> None:
    logger.setLevel("ERROR")
    totals, refusals = Counter[str](), Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            try:
                results = list(outcomes(seed, Path(folder)))
            except Exception as error:
                results = [("wrong", f"{type(error).__name__}: {error}")]
            totals.update(outcome for outcome, _ in results)
            refusals.update(what for outcome, what in results if outcome == "refused")
            if wrong := [what for outcome, what in results if outcome == "wrong"]:
                print(f"FAIL seed {seed}: {wrong[0]}", flush=True)
    for reason, times in refusals.most_common():
        print(f"refused {times} times: {reason}")
    print(f"{totals['right']} right, {totals['refused']} refused, {totals['wrong']} wrong")
    sys.exit(bool(totals["wrong"]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
