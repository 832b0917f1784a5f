"""Builds the nets that a SolverParameter names."""

from collections.abc import Iterable
from pathlib import Path

from pycaffe_lite.errors import CaffeError, did_you_mean
from pycaffe_lite.formats.prototxt import read_net
from pycaffe_lite.net import Net
from pycaffe_lite.plan.layer_filter import filter_layers
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support import paths

_TRAIN_FIELDS = "net", "net_param", "train_net", "train_net_param"


def build_nets(
    param: caffe_pb2.SolverParameter, folders: list[Path], keep: Iterable[str] | None, where: str
) -> tuple[Net, list[Net]]:
    """The training net, and the test nets, which share its parameters."""
    given = [name for name in _TRAIN_FIELDS if param.HasField(name)]
    if len(given) != 1:
        raise CaffeError(
            f"a solver needs exactly one of {', '.join(_TRAIN_FIELDS)}; this has {len(given)}.", where=where
        )
    tests: list[str | caffe_pb2.NetParameter] = [*param.test_net_param, *param.test_net]
    if given[0] in ("net", "net_param"):
        tests += [getattr(param, given[0])] * (len(param.test_iter) - len(tests))
    if len(tests) != len(param.test_iter) or len(param.test_state) not in (0, len(tests)):
        counts = f"{len(tests)} test nets, {len(param.test_iter)} test_iter and {len(param.test_state)} test_state"
        raise CaffeError(f"there are {counts}.", where=where, hint="Give a test_iter for each test net.")
    if tests and (param.test_interval <= 0 or min(param.test_iter) < 0):
        raise CaffeError("test nets need a positive test_interval, and test_iter cannot be negative.", where=where)

    kept = None if keep is None else {keep} if isinstance(keep, str) else set(keep)
    unknown = set(kept or ())

    def build(source: str | caffe_pb2.NetParameter, phase: caffe_pb2.Phase, extra_state: caffe_pb2.NetState) -> Net:
        path = paths.find(source, folders, f"{where}: the net") if isinstance(source, str) else None
        model, state = read_net(path or source), caffe_pb2.NetState(phase=phase)
        state.MergeFrom(model.state)
        state.MergeFrom(extra_state)
        model.ClearField("state")
        names = {
            top for layer in filter_layers(model, state.phase, state.level, state.stage).layer for top in layer.top
        }
        unknown.difference_update(names)
        return Net(
            model, state.phase, state.level, state.stage, keep=None if kept is None else kept & names,
            forward_only=kept is not None and phase == caffe_pb2.TEST,
            folders=folders + ([path.parent] if path else []),
        )  # fmt: skip

    net = build(getattr(param, given[0]), caffe_pb2.TRAIN, param.train_state)
    states = param.test_state or [caffe_pb2.NetState()] * len(tests)
    test_nets = [build(source, caffe_pb2.TEST, state) for source, state in zip(tests, states)]
    if unknown:
        raise CaffeError(
            f"`keep` names {min(unknown)!r}, which is not a blob.", hint=did_you_mean(min(unknown), net.blobs)
        )
    for test_net in test_nets:
        test_net.share_with(net)
    return net, test_nets
