"""Writing a net as an ONNX model, and running one on ONNX Runtime."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from pycaffe_lite import __version__
from pycaffe_lite.blob import Blob
from pycaffe_lite.errors import CaffeError, import_extra
from pycaffe_lite.formats.atomic import write_file
from pycaffe_lite.interchange.rewrites.names import Names
from pycaffe_lite.net import Net
from pycaffe_lite.onnx import (  # noqa: F401  (they fill WRITERS)
    write_detection,
    write_indexing,
    write_normalizing,
    write_pointwise,
    write_products,
    write_recurrent,
    write_resizing,
    write_shapes,
)
from pycaffe_lite.onnx.builder import IR_VERSION, OPSET, WRITERS, Graph
from pycaffe_lite.onnx.write_quantized import on_grid
from pycaffe_lite.plan.integers import find_grids
from pycaffe_lite.support.log import logger
from pycaffe_lite.support.paths import PathLike
from pycaffe_lite.tensor import Shape

_LISTS = "DetectionOutput", "GridDetection", "Proposal", "NonMaxSuppression"
_FOR_ONE_IMAGE_SIZE = "Pooling", "AdaptivePooling", "SPP", "Resample", "Interp", "PixelShuffle", "ShuffleChannel"
MAX_WEIGHT_BYTES = 2_000_000_000  # a protobuf message holds 2 GiB


def write_onnx(
    net: Net, path: PathLike, open_batch: bool = True, metadata: dict[str, str] | None = None, order: Sequence[str] = ()
) -> onnx.ModelProto:
    """The batch is open if that is asked and the net takes another. Other sizes are fixed. Blobs keep their names."""
    model = _to_onnx(net, open_batch, order or net.outputs)
    onnx.helper.set_model_props(model, metadata or {})
    write_file(path, model.SerializeToString())
    return model


def _to_onnx(net: Net, open_batch: bool, order: Sequence[str]) -> onnx.ModelProto:
    nodes = net.plan.nodes
    if (size := 4 * sum(blob.count for node in nodes for blob in node.layer.blobs)) > MAX_WEIGHT_BYTES:
        raise CaffeError(f"the weights take {size:,} bytes, and the limit for ONNX is {MAX_WEIGHT_BYTES:,}.")
    batch = next((size for name in net.inputs for size in net.blobs[name].shape), 0)
    graph = Graph(Names(net.blobs), batch, _other_shapes(net, open_batch))
    graph.grids = find_grids(nodes)
    last_writers = {blob.name: node for node in nodes for blob in node.top}
    values: dict[Blob, str] = {}
    inputs, refusals = [], []
    for node in nodes:
        graph.scope, first = node.layer.name, len(graph.nodes)
        if node.layer.type == "Input":
            inputs += [_describe(graph, blob.name, blob) for blob in node.top]
            values.update((blob, blob.name) for blob in node.top)
            continue
        try:
            with node.layer:
                node.layer.require(node.layer.type in WRITERS, "this type has no ONNX form.")
                results = WRITERS[node.layer.type](graph, node, *(values[blob] for blob in node.bottom))
                results = [results] if isinstance(results, str) else results
                node.layer.require(len(results) >= len(node.top), "only its first top has an ONNX form.")
        except CaffeError as error:
            refusals.append(f"{error.where}: {error.message}")
            results = [""] * len(node.top)
        for blob, value in zip(node.top, results):
            takes_name = last_writers[blob.name] is node and blob.name not in net.inputs
            if takes_name and blob in graph.grids and node.layer.type not in ("FakeQuantize", "Split"):
                value = on_grid(graph, value, graph.grids[blob])
            values[blob] = blob.name if takes_name and _rename(graph.nodes[first:], value, blob.name) else value
    if refusals:
        raise CaffeError("\n  ".join(["these layers cannot be written as ONNX:", *refusals]))

    outputs = []
    for name in order:
        blob = net.blobs[name]
        if values[blob] != name:
            name = graph.names.fresh(f"{name}_out") if name in net.inputs else name
            graph.nodes.append(helper.make_node("Identity", [values[blob]], [name]))
        outputs.append(_describe(graph, name, blob, last_writers[blob.name].layer.type))
    body = helper.make_graph(graph.nodes, net.name or "net", inputs, outputs, graph.constants)
    return helper.make_model(
        body, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION,
        producer_name="pycaffe-lite", producer_version=__version__,
    )  # fmt: skip


def _rename(nodes: list[onnx.NodeProto], old: str, new: str) -> bool:
    """Renames a value, if one of these nodes makes it."""
    if not any(old in node.output for node in nodes):
        return False
    for node in nodes:
        for names in node.input, node.output:
            names[:] = [new if name == old else name for name in names]
    return True


def _describe(graph: Graph, name: str, blob: Blob, writer: str = "Input") -> onnx.ValueInfoProto:
    dims: list[int | str | None] = [
        size if size == other else "batch" if (size, other) == (graph.batch, 2 * graph.batch) else None
        for size, other in zip(blob.shape, graph.doubled[blob])
    ]
    if writer == "Filter":
        dims[0] = None
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, dims)


def _other_shapes(net: Net, open_batch: bool) -> dict[Blob, Shape]:
    """The shapes at twice the batch and with longer lists. Where they differ from the present ones, an axis is open."""

    def shapes() -> dict[Blob, Shape]:
        net.reshape()
        return {blob: blob.shape for node in net.plan.nodes for blob in node.top}

    present, inputs = shapes(), [net.blobs[name] for name in net.inputs]
    batched = [blob for blob in inputs if open_batch and blob.shape and blob.shape[:1] == inputs[0].shape[:1]]
    lists = [node for node in net.plan.nodes if node.layer.type in _LISTS]
    try:
        for blob in batched:
            blob.reshape(2 * blob.shape[0], *blob.shape[1:])
        for node in lists:  # their lengths follow the data
            axes = (0, 1) if len(node.top[0].shape) == 3 else (2,) if len(node.top[0].shape) == 4 else (0,)
            for blob in node.top:
                blob.reshape(*(2 * size + 1 if axis in axes else size for axis, size in enumerate(blob.shape)))
        other = shapes()
        _require_writable(net, present, other)
        return other
    except CaffeError as error:
        if not open_batch:
            return present
        logger.warning(f"The ONNX model's batch is fixed, since the net takes no other: {error.where}: {error.message}")
    finally:
        for blob in *batched, *(blob for node in lists for blob in node.top):
            blob.reshape(*present[blob])
        net.reshape()
    return _other_shapes(net, open_batch=False)


def _require_writable(net: Net, present: dict[Blob, Shape], other: dict[Blob, Shape]) -> None:
    """Refuses a batch that lands on a size which a layer's ONNX form holds as a constant."""
    for node in net.plan.nodes:
        layer = node.layer
        varying = [
            axis for blob in node.top[:1] for axis, size in enumerate(present[blob]) if size != other[blob][axis]
        ]
        is_reshape = layer.type in ("Reshape", "Flatten")
        layer.require(not is_reshape or len(varying) < 2, "two of its sizes follow the batch.")
        if layer.type in _FOR_ONE_IMAGE_SIZE or layer.param.convolution_param.same_pad:
            x = node.bottom[0]
            layer.require(present[x][1:] == other[x][1:], "the batch is not on its bottom's first axis.")


def run_onnx(path: PathLike, inputs: dict[str, np.ndarray], inner: Sequence[str] = ()) -> dict[str, np.ndarray]:
    """The model's outputs on ONNX Runtime, in order, and then those of the `inner` values that it has."""
    runtime = import_extra("onnxruntime", "onnx")
    model = onnx.load(path, format="protobuf", load_external_data=False)
    hidden = {name for node in model.graph.node for name in node.output} - {each.name for each in model.graph.output}
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in inner if name in hidden)
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # failures come as exceptions
    try:
        session = runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return dict(zip((each.name for each in model.graph.output), session.run(None, inputs)))
    except Exception as error:  # ONNX Runtime's have no base class of their own
        raise CaffeError(f"ONNX Runtime cannot run the model: {error}") from None
