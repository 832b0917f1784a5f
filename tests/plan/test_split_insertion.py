import pytest

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.prototxt import parse_net
from pycaffe_lite.plan.split_insertion import insert_splits


def wiring(net):
    return [(layer.name, " ".join(layer.bottom), " ".join(layer.top)) for layer in net.layer]


def test_the_last_writer_names_the_split():
    net = insert_splits(
        parse_net("""
        layer { name: "in" top: "y" top: "x" }
        layer { name: "relu" bottom: "x" top: "x" }
        layer { name: "a" bottom: "x" bottom: "y" top: "a" }
        layer { name: "b" bottom: "x" bottom: "x" top: "b" }""")
    )
    assert wiring(net) == [
        ("in", "", "y x"),
        ("relu", "x", "x"),
        ("x_relu_0_split", "x", "x_relu_0_split_0 x_relu_0_split_1 x_relu_0_split_2"),
        ("a", "x_relu_0_split_0 y", "a"),
        ("b", "x_relu_0_split_1 x_relu_0_split_2", "b"),
    ]
    assert (net.layer[2].type, net.layer[2].origin) == ("Split", "<text>:3")


def test_a_loss_weight_is_the_first_reader_and_counts_once():
    net = insert_splits(
        parse_net("""
        layer { name: "l" top: "p" top: "q" loss_weight: 2 loss_weight: 3 }
        layer { name: "r" bottom: "q" top: "r" }""")
    )
    assert wiring(net)[1:] == [("q_l_1_split", "q", "q_l_1_split_0 q_l_1_split_1"), ("r", "q_l_1_split_1", "r")]
    assert [list(layer.loss_weight) for layer in net.layer] == [[2, 0], [3, 0], []]


@pytest.mark.parametrize(("blob", "hint"), [("pooeld", "Did you mean 'pooled'"), ("late", "A later layer")])
def test_an_unknown_bottom_is_explained(blob, hint):
    net = parse_net(f'layer {{ top: "pooled" }}\nlayer {{ name: "fc" bottom: "{blob}" }}\nlayer {{ top: "late" }}')
    with pytest.raises(CaffeError, match=rf"(?s)<text>:2: layer 'fc'.*'{blob}'.*{hint}"):
        insert_splits(net)
