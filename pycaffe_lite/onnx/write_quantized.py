"""Rounded blobs and weights in ONNX's QDQ form, which runtimes fuse into their integer kernels."""

import numpy as np

from pycaffe_lite.kernels.arrays import weight_levels
from pycaffe_lite.kernels.geometry import Grid
from pycaffe_lite.layers.quantization import FakeQuantize
from pycaffe_lite.layers.weighted import Product
from pycaffe_lite.onnx.builder import Graph, Node, writes

WEIGHT_ZERO = 128  # weights are unsigned, since ONNX Runtime's uint8 x int8 sums saturate on x86 without VNNI


def on_grid(g: Graph, x: str, grid: Grid, clips: bool = False) -> str:
    """Values that are on the grid already stay as they are. The pair then tells a runtime that they fit in bytes."""
    scale, zero = g.constant(grid.step), g.constant(grid.zero, np.uint8)
    levels = g.QuantizeLinear(x, scale, zero)
    if clips:  # on the levels, because a Clip on the floats would keep the node before it from being fused
        levels = g.Clip(levels, g.constant(grid.low, np.uint8), g.constant(grid.high, np.uint8))
    return g.DequantizeLinear(levels, scale, zero)


@writes("FakeQuantize")
def fake_quantize(g: Graph, node: Node[FakeQuantize], x: str) -> str:
    grid = node.layer.grid
    assert grid
    return on_grid(g, x, grid, clips=(grid.low, grid.high) != (0, 255))


def product_input(g: Graph, node: Node[Product], x: str) -> str:
    """ONNX Runtime rounds float weights that it finds between two pairs. A node that changes nothing prevents that."""
    return g.Max(x) if node.bottom[0] in g.grids and not node.layer.input_grid else x


def product_weights(g: Graph, layer: Product, output_axis: int = 0) -> list[str]:
    """Its weights and any bias, as integers if it multiplies those."""
    if not layer.input_grid:
        return [g.constant(blob) for blob in layer.blobs]
    weight, steps = layer.weight.read(), layer.weight_steps
    levels = weight_levels(weight.swapaxes(0, output_axis), steps).swapaxes(0, output_axis) + WEIGHT_ZERO
    zeros = g.constant(np.full(len(steps), WEIGHT_ZERO), np.uint8)
    weights = [g.DequantizeLinear(g.constant(levels, np.uint8), steps, zeros, axis=output_axis)]
    if layer.bias:
        weights.append(_bias(g, layer.bias.read().ravel(), steps * np.float32(layer.input_grid.step)))
    return weights


def _bias(g: Graph, bias: np.ndarray, steps: np.ndarray) -> str:
    """In steps of the sums, unless that would change it."""
    counts = np.rint(bias.astype(float) / np.where(steps == 0, 1, steps))
    if np.abs(counts).max() >= 2**31 or not np.allclose(counts * steps, bias, rtol=1e-6, atol=0):
        return g.constant(bias)
    zeros = g.constant(np.zeros(len(steps)), np.int32)
    return g.DequantizeLinear(g.constant(counts, np.int32), steps, zeros, axis=0)
