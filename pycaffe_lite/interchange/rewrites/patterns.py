"""Single layers for what exporters spell out: activations, LayerNorm, a product's bias, attention, channel shuffles."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from pycaffe_lite.interchange.builder import LayerAndWeights, NetBuilder
from pycaffe_lite.interchange.rewrites.curves import AT_ONE, AT_ZERO, POINTS, Curves, activation, matches
from pycaffe_lite.proto import caffe_pb2

Param = caffe_pb2.LayerParameter


def drop_unused(builder: NetBuilder, kept: Iterable[str]) -> None:
    """Removes the layers that no kept blob depends on. Inputs stay, and so do layers without tops."""
    wanted, layers = set(kept), []
    for layer in reversed(builder.layers):
        if layer.param.type == "Input" or not layer.param.top or not wanted.isdisjoint(layer.param.top):
            wanted.update(layer.param.bottom)
            layers.append(layer)
    builder.layers = layers[::-1]


def recognise(builder: NetBuilder, kept: Iterable[str]) -> None:
    """Rewrites the builder's layers, of which none may work in place. The `kept` blobs stay, under their names."""
    kept = set(kept)
    graph = _Graph(builder, kept)
    layers, builder.layers = builder.layers, []
    for layer in layers:
        graph.take(layer)
    drop_unused(builder, kept)


class _Graph:
    """The layers so far. A rule looks back from a new one, and returns the blob that can stand for its top."""

    def __init__(self, builder: NetBuilder, kept: Collection[str]) -> None:
        self.builder, self.shapes, self.curves, self._kept = builder, builder.shapes, Curves(), kept
        self._readers = Counter([*kept, *(name for param, _ in builder.layers for name in param.bottom)])
        self._makers: dict[str, LayerAndWeights] = {}
        self._aliases: dict[str, str] = {}

    def take(self, layer: LayerAndWeights) -> None:
        param, layers, count = layer.param, self.builder.layers, len(self.builder.layers)
        param.bottom[:] = [self._aliases.get(name, name) for name in param.bottom]
        self.builder.scope, self.builder.origin = param.name, param.origin
        self.curves.add(param)
        result = next(filter(None, (rule(self, layer) for rule in _RULES.get(param.type, ()))), None)
        if result is None:
            layers.append(layer)
        elif layers[count:] and result in layers[-1].param.top:
            layers[-1].param.name, layers[-1].param.top[0] = param.name, param.top[0]
        elif result in param.bottom and layer.arrays:  # its maker has taken this layer's weights over
            self._makers[param.top[0]] = self._makers[result]
            self._makers[result].param.top[0] = param.top[0]
        elif param.top[0] in self._kept:
            layers.append(layer)
        else:
            self._aliases[param.top[0]] = result
            self._readers[result] += self._readers[param.top[0]]
        self._makers.update((name, each) for each in layers[count:] for name in each.param.top)

    def maker(self, blob: str, *types: str, alone: bool = False) -> LayerAndWeights | None:
        """The blob's layer, if it is of one of the types. With `alone`, only if the blob has just one reader."""
        layer = self._makers.get(blob)
        return layer if layer and layer.param.type in types and (not alone or self._readers[blob] == 1) else None

    def operands(self, blob: str, operation: str) -> list[str]:
        """The two blobs that a Binary operation or its like in Eltwise made this one from, or none."""
        layer = self.maker(blob, "Binary", "Eltwise")
        return list(layer.param.bottom) if layer and _operation(layer.param) == operation else []

    def rank(self, blob: str) -> int:
        return len(self.shapes[blob])

    def unpermuted(self, blob: str) -> tuple[str, list[int]]:
        """The blob that this one is a permutation of, and the order."""
        axes, permute = range(self.rank(blob)), self.maker(blob, "Permute")
        return (permute.param.bottom[0], _order(permute.param, len(axes))) if permute else (blob, list(axes))

    def permuted(self, blob: str, order: Sequence[int]) -> str:
        source, first = self.unpermuted(blob)
        order = [first[axis] for axis in order]
        return source if order == sorted(order) else self.builder.add("Permute", source, permute={"order": order})

    def transposed(self, blob: str) -> str:
        return self.permuted(blob, _last_two_swapped(self.rank(blob)))


Rule = Callable[[_Graph, LayerAndWeights], str | None]


def _operation(param: Param) -> str:
    """Of a Binary or an Eltwise layer that plainly combines two blobs."""
    if len(param.bottom) != 2 or param.binary_param.reverse or param.binary_param.align_first:
        return ""
    if param.type == "Binary":
        return param.binary_param.Operation.Name(param.binary_param.operation)
    settings = param.eltwise_param
    return "" if settings.coeff else {settings.SUM: "ADD", settings.PROD: "MUL"}.get(settings.operation, "")


def _order(param: Param, rank: int) -> list[int]:
    order = list(param.permute_param.order)
    return order + [axis for axis in range(rank) if axis not in order]


def _last_two_swapped(rank: int) -> list[int]:
    return [*range(rank - 2), rank - 1, rank - 2]


def _activation(graph: _Graph, layer: LayerAndWeights) -> str | None:
    for source, curve in graph.curves.of(layer.param.top[0]).items():
        if curve.length > 1 and (param := activation(curve.values)):
            param.bottom.append(source)
            param.top.append(graph.builder.blob_names.fresh(layer.param.name))
            param.origin = layer.param.origin
            graph.builder.append(param)
            return param.top[0]
    return None


def _permutations(graph: _Graph, layer: LayerAndWeights) -> str | None:
    (x,) = layer.param.bottom
    order = _order(layer.param, graph.rank(x))
    return graph.permuted(x, order) if order == sorted(order) or graph.maker(x, "Permute") else None


def _cuts(graph: _Graph, layer: LayerAndWeights) -> str | None:
    """Two along different axes."""
    (x,) = layer.param.bottom
    if not (first := graph.maker(x, "Cut")):
        return None
    cuts = first.param.cut_param, layer.param.cut_param
    axes = [axis % graph.rank(x) for cut in cuts for axis in cut.axis]
    if len(set(axes)) < len(axes):
        return None
    settings = {name: [value for cut in cuts for value in getattr(cut, name)] for name in ("start", "end")}
    steps = [step for cut in cuts for step in cut.step or [1] * len(cut.axis)]
    return graph.builder.add("Cut", first.param.bottom[0], cut=settings | {"axis": axes, "step": steps})


def _channel_shuffle(graph: _Graph, layer: LayerAndWeights) -> str | None:
    grouped, order = graph.unpermuted(layer.param.bottom[0])
    if not (reshape := graph.maker(grouped, "Reshape")) or order != [0, 2, 1, *range(3, len(order))]:
        return None
    x = reshape.param.bottom[0]
    shape, split = graph.shapes[x], graph.shapes[grouped]
    if shape != graph.shapes[layer.param.top[0]] or shape[:2] != (split[0], split[1] * split[2]):
        return None
    return graph.builder.add("ShuffleChannel", x, shuffle_channel={"group": split[1]})


def _group_norm(graph: _Graph, layer: LayerAndWeights) -> str | None:
    """As PyTorch exports it: an instance normalisation of the groups, with gains of 1, between two Reshapes."""
    scale = graph.maker(layer.param.bottom[0], "Scale", alone=True)
    if not scale or len(scale.arrays) != 2 or (scale.arrays[0] != 1).any() or scale.arrays[1].any():
        return None
    norm = graph.maker(scale.param.bottom[0], "Standardize", "LayerNorm")
    if not norm or norm.arrays or not (reshape := graph.maker(norm.param.bottom[0], "Reshape")):
        return None
    x, (batch, groups, *_) = reshape.param.bottom[0], (*graph.shapes[reshape.param.top[0]], 0, 0)
    settings = norm.param.standardize_param if norm.param.type == "Standardize" else norm.param.layer_norm_param
    is_by_group = (settings.axis, norm.param.standardize_param.group, norm.param.layer_norm_param.num_axes) == (
        1,
        groups,
        -1,
    )
    shape = graph.shapes[x]
    if (
        not is_by_group
        or shape != graph.shapes[layer.param.top[0]]
        or len(shape) < 2
        or shape[0] != batch
        or shape[1] % groups
    ):
        return None
    return graph.builder.add("Standardize", x, standardize={"axis": 1, "group": groups, "eps": settings.eps})


def _mean_of(graph: _Graph, blob: str) -> tuple[str, list[int]] | None:
    """What the blob is the mean of, and over which axes, which it keeps."""
    if not (reduce := graph.maker(blob, "Reduce")):
        return None
    settings, rank = reduce.param.reduce_param, graph.rank(blob)
    if settings.operation != settings.MEAN or not settings.keep_dims or settings.coeff != 1 or not settings.axis:
        return None
    return reduce.param.bottom[0], sorted({axis % rank for axis in settings.axis})


def _centred(graph: _Graph, blob: str) -> tuple[str, list[int]] | None:
    """What the blob is, less its mean over some axes."""
    operands = graph.operands(blob, "SUB")
    mean = _mean_of(graph, operands[1]) if operands else None
    return mean if mean and mean[0] == operands[0] else None


def _is_variance(graph: _Graph, blob: str, centred: tuple[str, list[int]]) -> bool:
    mean = _mean_of(graph, blob)
    squares = graph.curves.of(mean[0]).items() if mean and mean[1] == centred[1] else ()
    return any(_centred(graph, source) == centred and matches(curve.values, POINTS**2) for source, curve in squares)


@np.errstate(all="ignore")
def _spelled_out_layer_norm(graph: _Graph, layer: LayerAndWeights) -> str | None:
    """(x - mean) / sqrt(variance + eps), or times that root's inverse."""
    if not (power := {"DIV": 0.5, "MUL": -0.5}.get(_operation(layer.param))):
        return None
    first, second = layer.param.bottom
    for difference, root in [(first, second)] if power > 0 else [(first, second), (second, first)]:
        if not (centred := _centred(graph, difference)):
            continue
        x, axes = centred
        for variance, curve in graph.curves.of(root).items():
            eps = curve.values[AT_ZERO] ** (1 / power)
            is_root = eps > 0 and matches(curve.values, (POINTS + eps) ** power, POINTS >= 0)
            if is_root and _is_variance(graph, variance, centred) and axes[-1] - axes[0] + 1 == len(axes):
                settings = {"axis": axes[0], "num_axes": len(axes), "eps": eps, "affine": False}
                return graph.builder.add("LayerNorm", x, layer_norm=settings)
    return None


def _standardized_whole(graph: _Graph, layer: LayerAndWeights) -> str | None:
    settings, (x,) = layer.param.standardize_param, layer.param.bottom
    if settings.group != 1:
        return None
    return graph.builder.add("LayerNorm", x, layer_norm={"axis": settings.axis, "eps": settings.eps, "affine": False})


def _operand_axes(graph: _Graph, layer: LayerAndWeights) -> range:
    """Those that the weights of a Scale or a Bias run along."""
    param = layer.param
    if len(param.bottom) > 1 or not layer.arrays or param.param or not layer.arrays[0].ndim:
        return range(0)
    first = (param.scale_param if param.type == "Scale" else param.bias_param).axis % graph.rank(param.top[0])
    return range(first, first + layer.arrays[0].ndim)


def _layer_norms_weights(graph: _Graph, layer: LayerAndWeights) -> str | None:
    x = layer.param.bottom[0]
    if not (norm := graph.maker(x, "LayerNorm", alone=True)):
        return None
    settings, rank = norm.param.layer_norm_param, graph.rank(x)
    first = settings.axis % rank
    if _operand_axes(graph, layer) != range(first, rank if settings.num_axes < 0 else first + settings.num_axes):
        return None
    if layer.param.type == "Scale" and not settings.affine:
        settings.ClearField("affine")
        norm.arrays[:] = [*layer.arrays, np.zeros_like(layer.arrays[0])][:2]
        norm.param.name = layer.param.name  # weights go by their layer's name
        if len(layer.arrays) == 1:  # the model has no bias to learn, unless one follows
            norm.param.param.extend([caffe_pb2.ParamSpec(), caffe_pb2.ParamSpec(lr_mult=0, decay_mult=0)])
        return x
    if layer.param.type == "Bias" and norm.param.param and not norm.arrays[1].any():
        norm.arrays[1] = layer.arrays[0]
        norm.param.ClearField("param")
        return x
    return None


def _products_bias(graph: _Graph, layer: LayerAndWeights) -> str | None:
    x = layer.param.bottom[0]
    product = graph.maker(x, "InnerProduct", alone=True)
    if not product or len(product.arrays) != 1 or _operand_axes(graph, layer) != range(graph.rank(x))[-1:]:
        return None
    product.param.inner_product_param.bias_term = True
    product.arrays.append(layer.arrays[0])
    return x


def _unscaled(graph: _Graph, blob: str) -> tuple[str, float]:
    """The earliest blob of which this one is a multiple, and the factor."""
    curves = graph.curves.of(blob).items()
    return next((name, c.values[AT_ONE]) for name, c in curves if matches(c.values, c.values[AT_ONE] * POINTS))


def _factor(graph: _Graph, blob: str, is_transposed: bool) -> tuple[str, float]:
    """A product's operand, transposed if asked, less the factors on either side of a permutation."""
    blob, outer = _unscaled(graph, blob)
    source, order = graph.unpermuted(blob)
    source, inner = _unscaled(graph, source)
    return graph.permuted(source, [*order[:-2], order[-1], order[-2]] if is_transposed else order), outer * inner


class _Scores:
    """What goes into a softmax, as scale * q kᵀ + masks. `product` is the MatMul, if the scores have that form.

    Swin adds a mask between two Reshapes, which split the batch into images and windows and join it again.
    """

    def __init__(self, graph: _Graph, blob: str) -> None:
        self.scale, self.product = 1.0, None
        self.constants: list[np.ndarray] = []
        self.masks: list[str] = []
        self.head_scale: LayerAndWeights | None = None  # a factor for each head, which can go on the queries
        self.reshapes: list[Param] = []  # the later one first
        self.inner_constants: list[np.ndarray] = []  # those added between the two
        while blob and not self.product:
            blob, factor = _unscaled(graph, blob)
            self.scale *= factor
            self.product = graph.maker(blob, "MatMul", alone=True)
            blob = self._step_back(graph, blob)

    def _step_back(self, graph: _Graph, blob: str) -> str:
        shape = graph.shapes[blob]
        if (bias := graph.maker(blob, "Bias", alone=True)) and (axes := _operand_axes(graph, bias)):
            constant = self.scale * bias.arrays[0][..., *[None] * (len(shape) - axes.stop)]
            (self.inner_constants if len(self.reshapes) == 1 else self.constants).append(constant)
            return bias.param.bottom[0]
        if (scale := graph.maker(blob, "Scale", alone=True)) and len(scale.arrays) == 1:
            product, axes = graph.maker(scale.param.bottom[0], "MatMul"), _operand_axes(graph, scale)
            if (
                product
                and axes
                and axes.stop <= len(shape) - 2
                and graph.shapes[product.param.bottom[0]][:-2] == shape[:-2]
            ):
                self.head_scale = scale
                return scale.param.bottom[0]
        if (reshape := graph.maker(blob, "Reshape", alone=True)) and len(self.reshapes) < 2:
            self.reshapes.append(reshape.param)
            return reshape.param.bottom[0] if graph.shapes[reshape.param.bottom[0]][-2:] == shape[-2:] else ""
        terms = graph.operands(blob, "ADD")
        for scores, mask in zip(terms, terms[::-1]):
            is_product = graph.maker(_unscaled(graph, scores)[0], "MatMul", "Bias")
            if is_product and graph.shapes[scores] == shape and self.scale == 1 and not self.masks:
                self.masks.append(mask)
                return scores
        return ""

    def fits(self, graph: _Graph, softmax: str, values: str) -> bool:
        """Whether one Attention layer can take the masks."""
        if not self.product or not self.reshapes:
            return bool(self.product) and not (self.masks and self.constants)
        shape = graph.shapes[softmax]
        stacks = {graph.shapes[name][:-2] for name in (*self.product.param.bottom, values, softmax)}
        if self.masks or len(self.reshapes) != 2 or len(stacks) > 1:
            return False
        split = graph.shapes[self.reshapes[1].top[0]]
        is_plain = all(not each.reshape_param.axis and each.reshape_param.num_axes == -1 for each in self.reshapes)
        is_plain = is_plain and min(self.reshapes[1].reshape_param.shape.dim[-2:]) > 0  # the tokens do not vary
        return is_plain and all(
            each.ndim < len(shape) and split[-each.ndim :] == shape[-each.ndim :] for each in self.constants
        )


def _restacked(graph: _Graph, blob: str, reshape: Param) -> str:
    """With the leading axes that a Reshape of the scores gives."""
    dims = [*reshape.reshape_param.shape.dim[:-2], *graph.shapes[blob][-2:]]
    return graph.builder.add("Reshape", blob, reshape={"shape": {"dim": dims}})


def _attend(graph: _Graph, weights: str, values: str, transposes_values: bool) -> str | None:
    softmax = graph.maker(weights, "Softmax", alone=True)
    if not softmax or softmax.param.softmax_param.axis not in (-1, graph.rank(weights) - 1):
        return None
    scores = _Scores(graph, softmax.param.bottom[0])
    if not scores.product or not scores.fits(graph, weights, values):
        return None
    builder, product = graph.builder, scores.product.param
    q, q_scale = _factor(graph, product.bottom[0], product.mat_mul_param.transpose_a)
    k, k_scale = _factor(graph, product.bottom[1], not product.mat_mul_param.transpose_b)
    if scores.head_scale:
        q = builder.add("Scale", q, arrays=scores.head_scale.arrays, scale=scores.head_scale.param.scale_param)
    bottoms = [q, k, graph.transposed(values) if transposes_values else values]
    if scores.reshapes:
        bottoms = [_restacked(graph, blob, scores.reshapes[1]) for blob in bottoms]
    if constants := scores.constants + scores.inner_constants:
        mask = np.asarray(sum(constants))
        bottoms.append(builder.add("Parameter", arrays=[mask], parameter={"shape": {"dim": mask.shape}}))
    y = builder.add("Attention", *bottoms, *scores.masks, attention={"scale": scores.scale * q_scale * k_scale})
    return _restacked(graph, y, scores.reshapes[0]) if scores.reshapes else y


def _attention(graph: _Graph, layer: LayerAndWeights) -> str | None:
    """softmax(...) v, or its transpose vᵀ softmax(...)ᵀ."""
    (a, b), settings = layer.param.bottom, layer.param.mat_mul_param
    if not settings.transpose_a and (y := _attend(graph, a, b, settings.transpose_b)):
        return y
    weights, order = graph.unpermuted(b)
    if order != (list(range(len(order))) if settings.transpose_b else _last_two_swapped(len(order))):
        return None
    y = _attend(graph, weights, a, not settings.transpose_a)
    return y and graph.transposed(y)


_RULES: dict[str, list[Rule]] = {
    "Bias": [_products_bias, _layer_norms_weights],
    "Binary": [_activation, _spelled_out_layer_norm],
    "Clip": [_activation],
    "Cut": [_cuts],
    "Eltwise": [_activation, _spelled_out_layer_norm],
    "MatMul": [_attention],
    "Permute": [_permutations],
    "Power": [_activation],
    "Reshape": [_channel_shuffle, _group_norm],
    "Scale": [_layer_norms_weights],
    "Standardize": [_standardized_whole],
}
