"""Draws a net with Graphviz. DOT text needs nothing; pictures need the `draw` extra."""

from collections.abc import Mapping, Sequence
from functools import partialmethod
from pathlib import Path

from google.protobuf.message import Message

from pycaffe_lite.errors import CaffeError, import_extra
from pycaffe_lite.formats.atomic import write_file
from pycaffe_lite.formats.prototxt import MessageSource, read_net
from pycaffe_lite.plan.layer_filter import filter_layers
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.paths import PathLike

LAYER_STYLE_DEFAULT = {"shape": "box", "style": "filled,rounded", "fillcolor": "#A9C7F5"}
NEURON_LAYER_STYLE = {"shape": "box", "style": "filled,rounded", "fillcolor": "#BFE8B8"}
BLOB_STYLE = {"shape": "ellipse", "style": "filled", "fillcolor": "#EEEEEE", "height": "0.3"}
DIRECTIONS = ("LR", "RL", "TB", "BT")
TEXT_FORMATS = ("dot", "gv", "raw")
PICTURE_FORMATS = ("svg", "png", "pdf", "jpg", "jpeg", "gif", "ps", "eps")
MAX_LINKS = 5_000  # in a picture: Graphviz's layout takes time out of all proportion beyond it

_CONVOLUTIONS = ("Convolution", "Deconvolution", "ConvolutionDepthwise", "DepthwiseConvolution")
_COLORS = dict.fromkeys(_CONVOLUTIONS, "#F5A9A0") | {"Pooling": "#FAD089", "InnerProduct": "#D9B8F0"}
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})  # Graphviz expands entities in labels


def _quoted(*parts: str, separator: str = "") -> str:
    """A DOT string that shows exactly these characters."""
    printable = ("".join(c if c.isprintable() else "?" for c in part) for part in parts)
    return f'"{separator.join(part.translate(_ESCAPES) for part in printable)}"'


class Graph:
    """DOT text, with the methods of a pydot graph that give it out."""

    def __init__(self, name: str, rankdir: str) -> None:
        if rankdir not in DIRECTIONS:
            raise CaffeError(f"rankdir {rankdir!r} is not one of {', '.join(DIRECTIONS)}.")
        font = 'fontname="Helvetica" fontsize=11'
        self._heading = [f"digraph {_quoted(name)} {{", f"rankdir={rankdir} ranksep=0.25 node [{font}] edge [{font}]"]
        self._nodes: list[str] = []
        self._edges: list[str] = []

    def _add_node(self, label: str, style: Mapping[str, str]) -> int:
        attributes = " ".join(f"{key}={_quoted(str(value))}" for key, value in style.items())
        self._nodes.append(f"{len(self._nodes)} [label={label} {attributes}]")
        return len(self._nodes) - 1

    def _add_edges(self, sources: Sequence[tuple[int, str]], target: int) -> None:
        self._edges += [
            f"{node} -> {target}" + (f" [label={_quoted(' ', text)}]" if text else "") for node, text in sources
        ]

    def to_string(self) -> str:
        return "\n  ".join([*self._heading, *self._nodes, *self._edges]) + "\n}\n"

    def create(self, prog: str | None = None, format: str = "ps") -> bytes:
        if format in TEXT_FORMATS:
            return self.to_string().encode()
        if format not in PICTURE_FORMATS:
            hint = f"End the file's name in one of: {', '.join(PICTURE_FORMATS + TEXT_FORMATS)}."
            raise CaffeError(f"cannot draw in the format {format!r}.", hint=hint)
        if len(self._edges) > MAX_LINKS:
            message = f"the net has {len(self._edges):,} links, and a picture's limit is {MAX_LINKS:,}."
            raise CaffeError(message, hint="Write a .dot file instead.")
        return (
            import_extra("pygraphviz", "draw").AGraph(string=self.to_string()).draw(format=format, prog=prog or "dot")
        )

    def write(self, path: PathLike, prog: str | None = None, format: str = "raw") -> None:
        content = self.create(prog, format)
        write_file(path, content)

    create_png, create_svg = partialmethod(create, format="png"), partialmethod(create, format="svg")
    write_png, write_svg = partialmethod(write, format="png"), partialmethod(write, format="svg")


def get_pooling_types_dict() -> dict[int, str]:
    return {number: name for name, number in caffe_pb2.PoolingParameter.PoolMethod.items()}


def choose_color_by_layertype(layertype: str) -> str:
    return _COLORS.get(layertype, LAYER_STYLE_DEFAULT["fillcolor"])


def get_edge_label(layer: caffe_pb2.LayerParameter) -> str:
    """The batch size or number of outputs, or an empty DOT string."""
    if layer.type == "Data":
        return f"Batch {layer.data_param.batch_size}"
    if layer.type in _CONVOLUTIONS:
        return str(layer.convolution_param.num_output)
    return str(layer.inner_product_param.num_output) if layer.type == "InnerProduct" else '""'


def get_layer_lr_mult(layer: caffe_pb2.LayerParameter) -> tuple[float, float]:
    """The learning-rate multipliers of a layer's weights and its bias."""
    weights, bias, *_ = [*(param.lr_mult for param in layer.param), 1.0, 1.0]
    return weights, bias


def _geometry(param: Message) -> list[str]:
    lines = []
    for field, default in [("kernel_size", 1), ("stride", 1), ("pad", 0)]:
        stem, value = field.removesuffix("_size"), getattr(param, field)
        if param.HasField(f"{stem}_h") or param.HasField(f"{stem}_w"):
            value = [getattr(param, f"{stem}_h"), getattr(param, f"{stem}_w")]
        sizes = [value] if isinstance(value, int) else value or [default]
        lines.append(f"{field.replace('_', ' ')}: {'x'.join(map(str, sizes))}")
    return lines


def get_layer_label(layer: caffe_pb2.LayerParameter, rankdir: str, display_lrm: bool = False) -> str:
    """A layer's name, type and geometry as a DOT string: on one line if the graph runs up or down."""
    parts = [layer.name, f"({layer.type})"]
    if layer.type == "Pooling":
        parts[1] = f"(Pooling {get_pooling_types_dict()[layer.pooling_param.pool]})"
        parts += ["global"] if layer.pooling_param.global_pooling else _geometry(layer.pooling_param)
    if layer.type in _CONVOLUTIONS:
        parts += _geometry(layer.convolution_param)
    if display_lrm and layer.type in (*_CONVOLUTIONS, "InnerProduct") and any(rates := get_layer_lr_mult(layer)):
        parts.append("lr mult: {:.1f}, {:.1f}".format(*rates))
    return _quoted(*parts, separator=" " if rankdir in ("TB", "BT") else r"\n")


def get_pydot_graph(
    caffe_net: MessageSource,
    rankdir: str,
    label_edges: bool = True,
    phase: int | None = None,
    display_lrm: bool = False,
) -> Graph:
    """The graph of a net (a message, NetSpec or path), in one phase or in all. A blob follows its in-place layers."""
    net = read_net(caffe_net)
    graph = Graph(net.name or "Net", rankdir)
    undrawn: dict[str, list[tuple[int, str]]] = {}  # the layers that wrote a blob that has no node yet
    drawn: dict[str, int] = {}

    def blob_node(name: str) -> int:
        if name not in drawn:
            drawn[name] = graph._add_node(_quoted(name), BLOB_STYLE)
        graph._add_edges(undrawn.pop(name, []), drawn[name])
        return drawn[name]

    for layer in (net if phase is None else filter_layers(net, phase)).layer:
        in_place = len(layer.top) == 1 and layer.top == layer.bottom
        color = {"fillcolor": choose_color_by_layertype(layer.type)}
        style = NEURON_LAYER_STYLE if in_place else LAYER_STYLE_DEFAULT | color
        node = graph._add_node(get_layer_label(layer, rankdir, display_lrm), style)
        tops = set(layer.top)
        for bottom in layer.bottom:
            chained = bottom in tops and bottom in undrawn and bottom not in drawn
            graph._add_edges(undrawn.pop(bottom) if chained else [(blob_node(bottom), "")], node)
        for overwritten in tops.intersection(layer.bottom):
            drawn.pop(overwritten, None)
        for top in layer.top:
            undrawn.setdefault(top, []).append((node, get_edge_label(layer).strip('"') if label_edges else ""))
    for name in list(undrawn):
        blob_node(name)
    return graph


def draw_net(
    caffe_net: MessageSource, rankdir: str, ext: str = "png", phase: int | None = None, display_lrm: bool = False
) -> bytes:
    return get_pydot_graph(caffe_net, rankdir, phase=phase, display_lrm=display_lrm).create(format=ext)


def draw_net_to_file(
    caffe_net: MessageSource,
    filename: PathLike,
    rankdir: str = "LR",
    phase: int | None = None,
    display_lrm: bool = False,
) -> None:
    """The file's suffix chooses the format."""
    graph = get_pydot_graph(caffe_net, rankdir, phase=phase, display_lrm=display_lrm)
    graph.write(filename, format=Path(filename).suffix[1:].lower())
