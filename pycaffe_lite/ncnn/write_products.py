"""Writing convolutions, matrix products and attention."""

import math

from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.convolution import Filtering
from pycaffe_lite.layers.products import Attention, InnerProduct, MatMul
from pycaffe_lite.ncnn.codes import SAME_PADS, pads_are_never_negative
from pycaffe_lite.ncnn.listing import ALONG_THE_BATCH, Listing, writes
from pycaffe_lite.ncnn.write_int8 import product_line, product_source
from pycaffe_lite.tensor import Shape

SAME_CODES = {mode: code for code, mode in SAME_PADS.items()}


@writes("Convolution DepthwiseConvolution ConvolutionDepthwise Deconvolution")
def convolution(out: Listing, layer: Filtering) -> list[str]:
    (weights, *bias), results = out.arrays, []
    out.require(layer.axis == 1 and layer.rank == 2, "only two spatial axes are supported")
    settings = {0: layer.outputs, 5: len(bias), 6: weights.size}
    for keys, sizes in zip([(11, 1), (13, 3), (14, 4), (12, 2), (16, 15)], [*layer.window, layer.pad_end]):
        settings.update(zip(keys, sizes))
    kind = "Deconvolution" if layer.type == "Deconvolution" else "Convolution"
    if kind == "Deconvolution":
        weights = weights.reshape(layer.groups, -1, *weights.shape[1:]).swapaxes(1, 2)
        settings.update(zip((19, 18), layer.output_pad))
    elif (same := out.param.convolution_param.same_pad) and pads_are_never_negative(layer.window):
        settings.update(dict.fromkeys((4, 14, 15, 16), SAME_CODES[same]))
    if layer.groups > 1:
        kind, settings[7] = f"{kind}DepthWise", layer.groups
    for index, blob in enumerate(out.node.bottom):
        x = out.view(product_source(out, layer, index), out.without_batch(blob.shape))
        results.append(product_line(out, layer, kind, x, settings, weights, index))
    return results


@writes("InnerProduct")
def inner_product(out: Listing, layer: InnerProduct) -> str:
    """ncnn takes a matrix row by row, and flattens anything else."""
    param, (weights, *bias), x = out.param.inner_product_param, out.arrays, product_source(out, layer)
    axis = out.node.bottom[0].axis(param.axis)
    out.require(axis, ALONG_THE_BATCH)
    rows = out.sample(out.old[:axis])
    if rows:
        rows = (math.prod(rows),)
        x = out.view(x, (*rows, layer.inputs))
    elif len(out.shapes[x]) == 2:
        x = out.add("Flatten", x)
    settings = {0: param.num_output, 1: len(bias), 2: weights.size}
    y = product_line(out, layer, "InnerProduct", x, settings, weights.T if param.transpose else weights)
    return out.shaped(y, (*rows, param.num_output))


@writes("Embed")
def embed(out: Listing, layer: Layer) -> str:
    """ncnn's indices are int32s, on which its other layers cannot work."""
    param, (weights, *bias), indices = out.param.embed_param, out.arrays, out.sources[0]
    is_given = any(line.type == "Input" and indices in line.outputs for line in out.lines)
    out.require(is_given and len(out.old) == 2, "its indices must be an input of (batch, words)")
    out.tagged(weights)
    return out.same("Embed", {0: param.num_output, 1: param.input_dim, 2: len(bias), 3: weights.size}, *bias)


def _stacks(out: Listing) -> tuple[list[str], list[Shape]]:
    """The bottoms as stacks of matrices, and their shapes, all with the top's count of axes."""
    rank = len(out.new)
    shapes = [(1,) * (rank - len(blob.shape)) + blob.shape for blob in out.node.bottom]
    return out.aligned(shapes, needed=[rank - 2, rank - 1]), shapes


@writes("MatMul")
def matmul(out: Listing, layer: MatMul) -> str:
    param, ((a, b), _) = out.param.mat_mul_param, _stacks(out)
    if param.transpose_a:
        a = out.add("Permute", a, {0: 1})
    return out.add("MatMul", [a, b], {0: param.transpose_b})


@writes("Attention")
def attention(out: Listing, layer: Attention) -> str:
    """SDPA takes one axis of heads, and broadcasts only a mask that all heads share."""
    names, shapes = _stacks(out)
    inputs, stack = [], out.visible(out.new)[:-2]
    for i, (name, shape) in enumerate(zip(names, shapes)):
        shape, is_mask = out.visible(shape), i == 3
        matrix = layer.scores_shape[-2:] if is_mask else shape[-2:]
        heads = shape[:-2] if is_mask and math.prod(shape[:-2]) == 1 else stack
        if shape != (*heads, *matrix):
            repeats = [wanted // size for wanted, size in zip((*heads, *matrix), shape)]
            name = out.shaped(out.add("Tile", name, {2: repeats}), (*heads, *matrix))
        inputs.append(out.view(name, (math.prod(heads), *matrix)))
    y = out.add("SDPA", inputs, {5: len(inputs) - 3, 6: float(layer.scale)})
    return out.shaped(y, (math.prod(stack), *out.new[-2:]))
