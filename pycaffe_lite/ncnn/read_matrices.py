"""Reading ncnn's matrix products and attention."""

import math
import re
from collections.abc import Sequence

import numpy as np

from pycaffe_lite.ncnn.graph import Graph, linear, permuted, reads, reshaped
from pycaffe_lite.ncnn.param import Line

ONE_A_COLUMN = 4  # among the ways that Gemm spreads C


@reads("Gemm", [*range(11), 12, 13, 14, 20, 21, 22], inputs=(0, 3))
def gemm(graph: Graph, line: Line) -> None:
    """alpha * (A B + beta * C), in which each may be a constant."""
    for name in line.inputs[: 2 - bool(line.whole(4)) - bool(line.whole(5))]:
        graph.require_axes(2, name=name)
    (a, b, *c), alpha, beta = _gemm_operands(graph, line), line.real(0, 1), line.real(1, 1)
    transpose_a, transpose_b, transpose_result = (bool(line.whole(key)) for key in (2, 3, 14))
    bias = [each for each in c if isinstance(each, np.ndarray) and line.whole(10) == ONE_A_COLUMN]
    is_plain = alpha == beta == 1 and not (transpose_a or transpose_result) and len(bias) == len(c)
    if is_plain and isinstance(a, str) and isinstance(b, np.ndarray):
        graph.finish("InnerProduct", a, b if transpose_b else b.T, *bias, **linear(line.whole(8), bool(bias)))
        return
    names = [each if isinstance(each, str) else graph.constant(each) for each in (a, b, *c)]
    y = graph.step("MatMul", names[:2], mat_mul_param={"transpose_a": transpose_a, "transpose_b": transpose_b})
    if c:
        addend = graph.step("Power", names[2], power_param={"scale": beta})
        if graph.shape(addend) == graph.shape(y)[1:]:
            addend = graph.step("Reshape", addend, **reshaped(1, -1))
        y = graph.step("Binary", [y, addend], binary_param={"align_first": True})
    if transpose_result:
        y = graph.step("Permute", y, **permuted(0, 2, 1))
    graph.finish("Power", y, power_param={"scale": alpha})


def _gemm_operands(graph: Graph, line: Line) -> list[str | np.ndarray]:
    rows, columns, depth = line.whole(7), line.whole(8), line.whole(9)
    shapes = [
        (depth, rows) if line.whole(2) else (rows, depth),
        (columns, depth) if line.whole(3) else (depth, columns),
    ]
    if line.whole(10) != -1:
        shapes.append(line.choice(10, [(1, 1), (rows, 1), (rows, 1), (rows, columns), (1, columns)]))
    operands: list[str | np.ndarray] = []
    given = list(line.inputs)
    for key, shape in zip((4, 5, 6), shapes):
        if line.whole(key):
            line.require(min(shape) > 0, f"its constant has the shape {shape}.")
            operands.append(graph.tagged(math.prod(shape)).reshape(shape))
        elif given:
            operands.append(given.pop(0))
    operands += given
    line.require(len(operands) in (2, 3), f"it has {len(operands)} operands, and needs two or three.")
    return operands


def _with_axes(graph: Graph, name: str, rank: int) -> str:
    """The blob, with axes of size 1 in front of its own."""
    missing = rank - len(graph.shape(name))
    return graph.step("Reshape", name, **reshaped(*[1] * missing, count=0)) if missing > 0 else name


@reads("MatMul", [0], inputs=(2, 2))
def matmul(graph: Graph, line: Line) -> None:
    """As in numpy, a vector is a row on the left and a column on the right, and its axis is then dropped."""
    left, right = (len(graph.shape(name)) for name in line.inputs)
    factors = [_with_axes(graph, name, max(left, right, 2)) for name in line.inputs]
    settings = {"transpose_b": bool(line.whole(0)) or right == 1}
    if min(left, right) > 1:
        graph.finish("MatMul", factors, mat_mul_param=settings)
    else:
        product = graph.step("MatMul", factors, mat_mul_param=settings)
        graph.finish("Flatten", product, flatten_param={"axis": -2})


@reads("Einsum", [0], inputs=(1, 2))
def einsum(graph: Graph, line: Line) -> None:
    text = line.settings.get(0)
    text = text if isinstance(text, str) else "".join(chr(code % 128) for code in line.wholes(0))
    line.require(
        re.fullmatch(r"[a-z]{1,4}(,[a-z]{1,4})?->[a-z]{1,4}", text), f"equation {text[:40]!r} is not supported."
    )
    *terms, result = re.split(",|->", text)
    fits = [len(term) for term in terms] == [len(graph.shape(name)) for name in line.inputs]
    distinct = all(len(set(term)) == len(term) for term in (*terms, result)) and set(result) <= set("".join(terms))
    line.require(fits and distinct, f"equation {text!r} repeats a letter, or does not fit the inputs.")
    letters, factors = list(dict.fromkeys(result + "".join(terms))), []
    for name, term in zip(line.inputs, terms):
        name = graph.step("Permute", name, **permuted(0, *(term.index(each) + 1 for each in letters if each in term)))
        for axis in (axis for axis, each in enumerate(letters, 1) if each not in term):
            name = graph.step("Reshape", name, **reshaped(1, axis=axis, count=0))
        factors.append(name)
    product = graph.step("Binary", factors, binary_param={"operation": "MUL", "scalar": 1})
    summed = range(len(result) + 1, len(letters) + 1)
    graph.finish("Reduce" if summed else "Split", product, **{"reduce_param": {"axis": summed}} if summed else {})


def _attend(graph: Graph, parts: Sequence[str], masks: Sequence[str], scale: float, is_result: bool = False) -> str:
    """The queries, keys and values are (heads, tokens, width)."""
    for mask in masks:
        graph.require_axes(2, 3, name=mask)
    bottoms = [*parts, *(_with_axes(graph, mask, 3) for mask in masks)]
    add = graph.finish if is_result else graph.step
    return add("Attention", bottoms, attention_param={"scale": scale})


@reads("MultiHeadAttention", range(7), inputs=(1, 4))
def multi_head_attention(graph: Graph, line: Line) -> None:
    width, heads, parts = line.positive(0), line.positive(1, 1), []
    line.require(not width % heads, f"{heads} heads do not divide the width {width}.")
    sources, masks = (line.inputs[:-1], line.inputs[-1:]) if line.whole(5) else (line.inputs, [])
    line.require(1 <= len(sources) <= 3, "it needs one to three inputs, besides any mask.")
    counts = line.whole(2), width * line.whole(3, width), width * line.whole(4, width)
    for source, count in zip([*sources, sources[-1], sources[-1]], counts):
        graph.require_axes(2, name=source)
        projected = graph.step("InnerProduct", source, graph.tagged(count), graph.raw(width), **linear(width))
        by_head = graph.step("Reshape", projected, **reshaped(0, heads, -1))
        parts.append(graph.step("Permute", by_head, **permuted(0, 2, 1)))
    mixed = _attend(graph, parts, masks, line.real(6, (width // heads) ** -0.5))
    joined = graph.step("Reshape", graph.step("Permute", mixed, **permuted(0, 2, 1)), **reshaped(0, -1))
    outputs = counts[0] // width
    graph.finish("InnerProduct", joined, graph.tagged(counts[0]), graph.raw(outputs), **linear(outputs))


@reads("SDPA", [5, 6], inputs=(3, 4))
def scaled_dot_product_attention(graph: Graph, line: Line) -> None:
    line.require(len(line.inputs) == (4 if line.whole(5) else 3), "it needs a fourth input with 5=1, and only then.")
    for name in line.inputs[:3]:
        graph.require_axes(3, name=name)
    queries, *others = line.inputs[:3]
    heads, _, width = graph.shape()
    for i, name in enumerate(others):
        if (repeats := heads // graph.shape(name)[0]) > 1:  # neighbouring heads share their keys and values
            tiled = graph.step("Tile", name, tile_param={"axis": 2, "tiles": repeats})
            others[i] = graph.step("Reshape", tiled, **reshaped(heads, -1, 0))
    _attend(graph, [queries, *others], line.inputs[3:], line.real(6) or width**-0.5, is_result=True)
