"""Giving each reader of a blob its own copy, so that their gradients can be summed."""

from collections import Counter

from pycaffe_lite.errors import CaffeError, did_you_mean
from pycaffe_lite.plan.layer_filter import without_layers
from pycaffe_lite.proto.caffe_pb2 import LayerParameter, NetParameter

Top = tuple[int, int]  # a layer's index, and the index of one of its tops


def insert_splits(net: NetParameter) -> NetParameter:
    """The net with a Split layer after each top that has several readers. A nonzero `loss_weight` is reader 0."""
    sources = _find_sources(net)
    weights = {
        (i, j): weight
        for i, layer in enumerate(net.layer)
        for j, weight in enumerate(layer.loss_weight[: len(layer.top)])
        if weight
    }
    taken = Counter(weights.keys())
    readers = taken + Counter(top for tops in sources for top in tops)
    splits: dict[Top, LayerParameter] = {}

    result = without_layers(net)
    for i, original in enumerate(net.layer):
        layer = result.layer.add()
        layer.CopyFrom(original)
        for j, source in enumerate(sources[i]):
            if source in splits:
                layer.bottom[j] = splits[source].top[taken[source]]
                taken[source] += 1
        for j, blob in enumerate(layer.top):
            if (count := readers[i, j]) < 2:
                continue
            name = f"{blob}_{layer.name}_{j}_split"
            tops = [f"{name}_{k}" for k in range(count)]
            split = splits[i, j] = result.layer.add(name=name, type="Split", bottom=[blob], top=tops)
            if layer.origin:
                split.origin = layer.origin
            if (i, j) in weights:
                split.loss_weight.extend([weights[i, j]] + [0] * (count - 1))
                # Zeroed and not cleared: a loss layer would go back to its default of 1 and be counted twice.
                layer.loss_weight[j] = 0
    return result


def _find_sources(net: NetParameter) -> list[list[Top]]:
    """For each bottom of each layer, the top that last wrote it."""
    writers: dict[str, Top] = {}
    sources = []
    for i, layer in enumerate(net.layer):
        for blob in layer.bottom:
            if blob not in writers:
                if any(blob in later.top for later in net.layer[i + 1 :] if blob not in later.bottom):
                    hint = "A later layer writes it: layers run in the order that they are listed."
                else:
                    hint = did_you_mean(blob, writers) or "Check its name, and its writer's include and exclude rules."
                message = f"layer {layer.name!r} ({layer.type}): unknown bottom {blob!r}: no earlier layer writes it."
                raise CaffeError(message, where=layer.origin, hint=hint)
        sources.append([writers[blob] for blob in layer.bottom])
        writers.update((blob, (i, j)) for j, blob in enumerate(layer.top))
    return sources
