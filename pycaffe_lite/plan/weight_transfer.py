"""Moving a net's parameters to and from files and other nets. Layers are matched by name."""

import copy
from collections.abc import Iterable, Iterator
from typing import TypeVar

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.weights import SavedLayer, StoredLayers
from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.batch_norm import BatchNorm
from pycaffe_lite.plan.plan import Plan
from pycaffe_lite.tensor import Shape, Storage

Item = TypeVar("Item")


def _matches(layers: list[Layer], named: Iterable[tuple[str, Item]]) -> Iterator[tuple[Layer, Item]]:
    """Layers that have the same name are paired off in order."""
    waiting: dict[str, list[Layer]] = {}
    for layer in layers:
        if layer.blobs:
            waiting.setdefault(layer.name, []).append(layer)
    return ((waiting[name].pop(0), item) for name, item in named if waiting.get(name))


def _squeezed(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


def load(plan: Plan, stored: StoredLayers, source: object) -> list[str]:
    """Checks everything before it changes anything. Returns the names of the layers that got no values."""
    layers = [node.layer for node in plan.nodes]
    sharers = {blob for each in plan.learnables for blob in each.users[1:]}
    pairs = []
    for layer, arrays in _matches(layers, stored):
        arrays = layer.arrange_loaded(list(arrays)) if isinstance(layer, BatchNorm) else arrays
        arrays = [*arrays, *[None] * (len(layer.blobs) - len(arrays))]
        given = sum(array is not None for array in arrays)
        if len(arrays) > len(layer.blobs) or any(a is None and b not in sharers for b, a in zip(layer.blobs, arrays)):
            hint = "Check its bias_term, or rename the layer to train it afresh."
            raise layer.error(f"it has {len(layer.blobs)} blobs, but {source} has {given} for it.", hint)
        for i, (blob, array) in enumerate(zip(layer.blobs, arrays)):
            if array is None:
                continue
            if _squeezed(array.shape) != _squeezed(blob.shape):
                hint = "To train this layer afresh, rename it."
                raise layer.error(
                    f"its blob {i} has shape {blob.shape}, but the one in {source} is {array.shape}.", hint
                )
            pairs.append((blob, array))
    if not pairs and any(layer.blobs for layer in layers):
        theirs, ours = (
            [repr(name) for name in names][:4] for names in (dict(stored), [x.name for x in layers if x.blobs])
        )
        hint = f"The file has {', '.join(theirs) or 'no weights'}, and the net has {', '.join(ours)}."
        raise CaffeError("no layer in these weights has the name of a layer in the net.", where=source, hint=hint)
    for blob, array in pairs:
        blob.write(array.reshape(blob.shape))
    loaded = {blob.data_tensor.storage for blob, _ in pairs}
    return [layer.name for layer in layers if any(blob.data_tensor.storage not in loaded for blob in layer.blobs)]


def saved_layers(plan: Plan, with_diffs: bool) -> Iterator[SavedLayer]:
    sharers = {blob.name for each in plan.learnables for blob in each.users[1:]}
    seen: set[Storage] = set()
    for layer in (node.layer for node in plan.nodes):
        settings = copy.copy(layer.param)
        settings.phase = layer.phase  # type: ignore[assignment]
        shared = []
        for blob in layer.blobs:  # one that a script has replaced may no longer be its owner's
            shared.append(blob.name in sharers and blob.data_tensor.storage in seen)
            seen.add(blob.data_tensor.storage)
        yield SavedLayer(
            layer.name, layer.type, layer.param.bottom, layer.param.top,
            [blob.read() for blob in layer.blobs],
            [blob.read_diff() for blob in layer.blobs] if with_diffs else None,
            shared, settings,
        )  # fmt: skip


def share(plan: Plan, other: Plan) -> None:
    """Makes `plan`'s parameters the very memory of `other`'s."""
    theirs = [(node.layer.name, node.layer.blobs) for node in other.nodes if node.layer.blobs]
    replacements = {}
    for layer, blobs in _matches([node.layer for node in plan.nodes], theirs):
        shapes, their_shapes = ([blob.shape for blob in each] for each in (layer.blobs, blobs))
        layer.require(shapes == their_shapes, f"its blobs are {shapes}, but in the other net they are {their_shapes}.")
        replacements.update({ours.data_tensor: blob.data_tensor for ours, blob in zip(layer.blobs, blobs)})
    for blobs in (node.layer.blobs for node in plan.nodes):
        for index, blob in enumerate(blobs):
            if replacements.get(blob.data_tensor, blob.data_tensor) is not blob.data_tensor:
                blobs.set_tensors(index, replacements[blob.data_tensor], blob.diff_tensor)
