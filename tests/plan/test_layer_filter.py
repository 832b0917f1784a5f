import pytest

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.prototxt import parse_net
from pycaffe_lite.plan.layer_filter import filter_layers
from pycaffe_lite.proto.caffe_pb2 import TEST, TRAIN

NET = """
name: "n" force_backward: true state { phase: TEST level: 9 stage: "file" }
layer { name: "always" }
layer { name: "train" include { phase: TRAIN } }
layer { name: "not_train" exclude { phase: TRAIN } }
layer { name: "levels" include { min_level: 1 max_level: 2 } }
layer { name: "both" include { stage: "file" stage: "a" } }
layer { name: "either" include { stage: "a" } include { stage: "b" } }
layer { name: "not_a" include { not_stage: "a" } }
"""


@pytest.mark.parametrize(
    ("phase", "level", "stages", "kept"),
    [
        (TRAIN, 0, [], "always train not_a"),
        (TEST, 1, ["a"], "always not_train levels both either"),
        (TEST, 2, ["b"], "always not_train levels either not_a"),
        (TRAIN, 3, ["a", "b"], "always train both either"),
    ],
)
def test_rules_choose_layers(phase, level, stages, kept):
    net = parse_net(NET)
    result = filter_layers(net, phase, level, stages)
    assert [layer.name for layer in result.layer] == kept.split()
    assert (result.state.phase, result.state.level, list(result.state.stage)) == (phase, level, ["file", *stages])
    assert (result.name, result.force_backward) == ("n", True)
    assert net == parse_net(NET)


def test_include_with_exclude_is_refused():
    with pytest.raises(CaffeError, match=r"<text>:2: layer 'x'.*both include and exclude"):
        filter_layers(parse_net('\nlayer { name: "x" include {} exclude {} }'), TEST)


@pytest.mark.parametrize(("phase", "level", "stages"), [(7, 0, []), (TEST, "high", []), (TEST, 0, [1])])
def test_a_bad_state_is_refused(phase, level, stages):
    with pytest.raises(CaffeError, match="not a net's state"):
        filter_layers(parse_net(NET), phase, level, stages)
