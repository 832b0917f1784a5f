"""Operators that multiply matrices."""

import math

import numpy as np

from pycaffe_lite.onnx.operators.arithmetic import combine
from pycaffe_lite.onnx.operators.builder import Builder, given, reads
from pycaffe_lite.onnx.operators.operation import Operand, Operation
from pycaffe_lite.onnx.operators.reductions import reduce_axes

_HEADS_FIRST = 0, 2, 1, 3  # from (batch, tokens, heads, width), and back


def _inner_product(
    s: Builder, x: Operand, weight: np.ndarray, scales: dict[str, list[float]] | None, bias: np.ndarray | None = None
) -> str:
    settings = {"num_output": len(weight), "bias_term": bias is not None, "axis": None if len(s.shape(x)) == 2 else -1}
    return s.add("InnerProduct", x, arrays=given(weight, bias), inner_product=settings, weight_scale=scales)


@reads("Gemm")
def gemm(s: Builder, op: Operation, a: Operand, b: Operand, addend: Operand | None = None) -> str:
    alpha, beta = op.get("alpha", 1), op.get("beta", 1)
    if addend is not None and beta != 1:
        addend = s.affine(addend, beta) if isinstance(addend, str) else np.asarray(beta * addend)
    if isinstance(b, str) or op.get("transA"):
        y = s.add(
            "MatMul", a, b, mat_mul={"transpose_a": bool(op.get("transA")), "transpose_b": bool(op.get("transB"))}
        )
        y = y if alpha == 1 else s.affine(y, alpha)
    else:
        weight = b if op.get("transB") else b.T
        weight = weight if alpha == 1 else alpha * weight
        scales = op.weight_scale(0 if op.get("transB") else 1, alpha)
        if isinstance(addend, np.ndarray) and addend.shape in ((len(weight),), (1, len(weight))):
            return _inner_product(s, a, weight, scales, addend)
        y = _inner_product(s, a, weight, scales)
    return y if addend is None else combine(s, "ADD", y, addend)


@reads("MatMul")
def mat_mul(s: Builder, op: Operation, a: Operand, b: Operand) -> str:
    if not isinstance(b, str) and b.ndim == 2:
        return _inner_product(s, a, b.T, op.weight_scale(1))
    is_row, is_column = len(s.shape(a)) == 1, len(s.shape(b)) == 1
    y = s.add(
        "MatMul", s.reshape(a, (1, *s.shape(a))) if is_row else a, s.reshape(b, (*s.shape(b), 1)) if is_column else b
    )
    if not (is_row or is_column):
        return y
    *stack, rows, columns = s.shape(y)
    return s.reshape(y, [*stack, *([] if is_row else [rows]), *([] if is_column else [columns])])


@reads("Einsum")
def einsum(s: Builder, op: Operation, *operands: Operand) -> str:
    inputs, arrow, result = op.get("equation").replace(" ", "").partition("->")
    terms = inputs.split(",")
    is_plain = len(operands) <= 2 and "." not in inputs and all(len(set(term)) == len(term) for term in terms)
    op.require(is_plain, "it takes one or two operands, with no ellipsis and no diagonal.")
    result = result if arrow else "".join(sorted(name for name in "".join(terms) if inputs.count(name) == 1))
    sizes = {name: size for term, x in zip(terms, operands) for name, size in zip(term, s.shape(x), strict=True)}

    def arranged(x: Operand, term: str, *groups: str) -> str:
        """With an axis for each group of letters, and summed over those in none."""
        if summed := [axis for axis, name in enumerate(term) if name not in "".join(groups)]:
            x, term = reduce_axes(s, x, "SUM", summed, keep=False), "".join(n for n in term if n in "".join(groups))
        x = s.permute(x, [term.index(name) for name in "".join(groups)])
        shape = [math.prod(sizes[name] for name in group) for group in groups]
        op.require(math.prod(shape) == math.prod(s.shape(x)), "axes of one letter must have one size.")
        return s.reshape(x, shape)

    if len(operands) == 1:
        return arranged(operands[0], terms[0], *result)
    left, right = terms
    stack = "".join(name for name in result if name in left and name in right)
    rows, columns = ("".join(name for name in result if name not in other) for other in (right, left))
    depth = "".join(name for name in left if name in right and name not in result)
    a, b = arranged(operands[0], left, *stack, rows, depth), arranged(operands[1], right, *stack, depth, columns)
    term = stack + rows + columns
    return arranged(s.reshape(s.add("MatMul", a, b), [sizes[name] for name in term]), term, *result)


def _by_head(s: Builder, x: Operand, heads: int) -> str:
    batch, tokens, width = s.shape(x)
    return s.permute(s.reshape(x, (batch, tokens, heads, width // heads)), _HEADS_FIRST)


def _shared(s: Builder, x: Operand, heads: int) -> Operand:
    """Keys or values, repeated for each head of the queries that shares them."""
    batch, own, *matrix = s.shape(x)
    if own in (1, heads):
        return x
    copies = s.add("Tile", s.reshape(x, (batch, own, 1, *matrix)), tile={"axis": 2, "tiles": heads // own})
    return s.reshape(copies, (batch, heads, *matrix))


def _additive_mask(s: Builder, op: Operation, mask: Operand | None, queries: int, keys: int) -> Operand | None:
    allowed, hidden = np.zeros((), np.float32), np.full((), -np.inf, np.float32)
    if mask is not None:
        op.require(s.shape(mask)[-1:] == (keys,), "its mask needs a value for each key.")
        if op.types[3].kind == "b":
            mask = s.add("Where", mask, allowed, hidden) if isinstance(mask, str) else np.where(mask, allowed, hidden)
    before, after = op.get("left_window_size", -1), 0 if op.get("is_causal") else op.get("right_window_size", -1)
    if before < 0 and after < 0:
        return mask
    lead = np.arange(keys) - np.arange(queries)[:, None]
    window = np.where(((before < 0) | (lead >= -before)) & ((after < 0) | (lead <= after)), allowed, hidden)
    if isinstance(mask, str):
        return combine(s, "ADD", mask, window, learns=False)
    return window if mask is None else mask + window


@reads("Attention")
def attention(
    s: Builder, op: Operation, q: Operand, k: Operand, v: Operand, mask: Operand | None = None, *cache: Operand | None
) -> str:
    op.require(all(each is None for each in cache), "a cache of keys and values is not supported.")
    op.require_defaults(softcap=0)
    if is_flat := len(s.shape(q)) == 3:
        q, k, v = (_by_head(s, x, op.get(f"{name}_num_heads")) for x, name in [(q, "q"), (k, "kv"), (v, "kv")])
    batch, heads, queries, _ = s.shape(q)
    bottoms = [q, _shared(s, k, heads), _shared(s, v, heads)]
    mask = _additive_mask(s, op, mask, queries, s.shape(k)[2])
    y = s.add("Attention", *bottoms, *([] if mask is None else [mask]), attention={"scale": op.get("scale")})
    if isinstance(mask, str) or (mask is not None and np.isneginf(mask).all(-1).any()):
        # A query that may see no key gives zeros, and not NaN.
        y = s.add("Where", s.compare("EQUAL", reduce_axes(s, mask, "MAX", [-1]), -math.inf), np.zeros(()), y)
    return s.reshape(s.permute(y, _HEADS_FIRST), (batch, queries, heads * s.shape(y)[3])) if is_flat else y
