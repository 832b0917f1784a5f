"""Choosing a net's layers by phase, level and stage."""

from collections.abc import Iterable

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.proto.caffe_pb2 import LayerParameter, NetParameter, NetState, NetStateRule


def filter_layers(net: NetParameter, phase: int | str, level: int = 0, stages: Iterable[str] = ()) -> NetParameter:
    """The net with only the layers that its state lets in. `phase` and `level` replace the net's; `stages` add."""
    result = without_layers(net)
    stages = [stages] if isinstance(stages, str) else stages
    try:
        result.state.MergeFrom(NetState(phase=phase, level=level, stage=stages))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise CaffeError(
            f"phase {phase!r}, level {level!r} and stages {stages!r} are not a net's state.",
            hint="The phase is TRAIN or TEST, the level an integer, and the stages a list of names.",
        ) from None
    result.layer.extend(layer for layer in net.layer if _is_kept(layer, result.state))
    return result


def _is_kept(layer: LayerParameter, state: NetState) -> bool:
    if layer.include and layer.exclude:
        message = f"layer {layer.name!r} ({layer.type}) has both include and exclude rules."
        raise CaffeError(message, where=layer.origin, hint="Keep one kind.")
    if layer.include:
        return any(_meets(state, rule) for rule in layer.include)
    return not any(_meets(state, rule) for rule in layer.exclude)


def _meets(state: NetState, rule: NetStateRule) -> bool:
    return (
        (not rule.HasField("phase") or rule.phase == state.phase)
        and (not rule.HasField("min_level") or rule.min_level <= state.level)
        and (not rule.HasField("max_level") or rule.max_level >= state.level)
        and all(stage in state.stage for stage in rule.stage)
        and not any(stage in state.stage for stage in rule.not_stage)
    )


def without_layers(net: NetParameter) -> NetParameter:
    """A copy of everything in the net but its layers, for a pass to fill."""
    return type(net)(**{field.name: value for field, value in net.ListFields() if field.name != "layer"})
