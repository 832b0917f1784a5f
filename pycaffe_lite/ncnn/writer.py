"""Writing a net as a .param and a .bin."""

from collections import Counter
from pathlib import Path

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.atomic import atomic_write
from pycaffe_lite.interchange.rewrites.folding import fold_batchnorm
from pycaffe_lite.interchange.rewrites.parts import is_quantized
from pycaffe_lite.layers.weighted import Product
from pycaffe_lite.ncnn import (  # noqa: F401 (they fill WRITERS)
    write_detection,
    write_normalizing,
    write_pointwise,
    write_products,
    write_resizing,
    write_shapes,
)
from pycaffe_lite.ncnn.listing import WRITERS, Listing
from pycaffe_lite.ncnn.param import Line, to_text
from pycaffe_lite.ncnn.write_int8 import drop_unused_rounding, fits_int8, requantize
from pycaffe_lite.net import Net
from pycaffe_lite.support.log import logger
from pycaffe_lite.support.paths import PathLike

_FUSED = {"ReLU": 2, "Clip": 3, "Sigmoid": 4, "Mish": 5, "HardSwish": 6}  # the values of key 9
_FUSING = "Convolution", "ConvolutionDepthWise", "Deconvolution", "DeconvolutionDepthWise", "InnerProduct"


def write_ncnn(net: Net, param_path: PathLike, *, half: bool = False) -> None:
    """Writes a TEST net, with its .bin beside `param_path`. With `half`, the large arrays are float16."""
    path = Path(param_path)
    if path.suffix.lower() != ".param":
        raise CaffeError("the name of an ncnn graph must end in .param.", where=path)
    if is_quantized(net):
        net = fold_batchnorm(net, only_quantized=True)  # an int8 line has its own gains and biases
    net.reshape()
    listing = _translate(net, half)
    drop_unused_rounding(listing)
    listing.lines = _fuse_activations(listing.lines)
    requantize(listing)
    _warn_of_zero_points(net)
    with atomic_write(path) as graph, atomic_write(path.with_suffix(".bin")) as weights, open(weights, "wb") as file:
        graph.write_bytes(to_text(listing.with_splits()).encode())
        file.writelines(listing.chunks)


def _warn_of_zero_points(net: Net) -> None:
    quantized = [layer for layer in net.layers if isinstance(layer, Product) and layer.input_grid]
    if count := sum(not fits_int8(layer) for layer in quantized):
        logger.warning(
            f"ncnn's int8 has no zero points, so {count} of the {len(quantized)} quantised layers are written in float,"
            " with the same rounding. For int8 lines, quantise the float net with symmetric=True."
        )


def _translate(net: Net, half: bool) -> Listing:
    listing, refused = Listing(net.plan.nodes, half), dict[str, list[str]]()
    last_writers = {blob.name: node for node in net.plan.nodes for blob in node.top}
    for node in net.plan.nodes:
        layer = node.layer
        listing.begin(node)
        try:
            layer.require(layer.type in WRITERS, "ncnn has no such layer")
            layer.require(all(blob.count for blob in node.bottom), "it reads an empty blob")
            results = WRITERS[layer.type](listing, layer)
            is_output = [blob.name in net.outputs and last_writers[blob.name] is node for blob in node.top]
            listing.end([results] if isinstance(results, str) else results, is_output)
        except CaffeError as error:
            refused.setdefault(f"{layer.type} ({error.message})", []).append(repr(layer.name))
            listing.skip()
    if refused:
        listed = "".join(f"\n  {what}: {', '.join(names)}" for what, names in refused.items())
        raise CaffeError(f"these layers cannot be written for ncnn:{listed}")
    return listing


def _fuse_activations(lines: list[Line]) -> list[Line]:
    readers, kept = Counter(name for line in lines for name in line.inputs), lines[:1]
    for line in lines[1:]:
        last, values = kept[-1], [value for value in line.settings.values() if isinstance(value, int | float)]
        follows = last.outputs == line.inputs and readers[line.inputs[0]] == 1
        fits = line.type in _FUSED and (line.type != "Clip" or len(values) == 2)
        if not (fits and follows and last.type in _FUSING and 9 not in last.settings):
            kept.append(line)
            continue
        last.outputs = line.outputs
        is_plain = line.type == "ReLU" and not values[0]
        last.settings |= {9: 1} if is_plain else {9: _FUSED[line.type]} | ({10: values} if values else {})
    return kept
