"""Folding is judged by the layers that it replaces."""

import pytest

from pycaffe_lite.interchange.rewrites.folding import fold_batchnorm
from tests.helpers import assert_close, inputs_text, layer_text
from tests.interchange.cases import (
    CHAIN,
    CONVOLUTION,
    IMAGE,
    new_inputs,
    trained,
)

PRODUCTS = [
    ("Convolution", CONVOLUTION % "group: 2"),
    ("Convolution", CONVOLUTION % "bias_term: false"),
    ("Deconvolution", CONVOLUTION % "group: 2"),
    ("InnerProduct", "inner_product_param { num_output: 3 }"),
    ("InnerProduct", "inner_product_param { num_output: 3 transpose: true }"),
]
AFFINE = [
    ("BatchNorm", "batch_norm_param { eps: 0.3 }"),
    ("BatchNorm", "batch_norm_param { scale_bias: true }"),
    ("BN", "bn_param { bn_mode: INFERENCE }"),
    ("BN", "bn_param { frozen: true eps: 9 }"),
    ("Scale", ""),
    ("Scale", "scale_param { bias_term: true }"),
    ("Bias", ""),
]


def folded_types(net):
    folded, inputs = fold_batchnorm(net), new_inputs(net, 2)
    for name, wanted in net.forward(**inputs).items():
        assert_close(folded.forward(**inputs)[name], wanted)
    return [layer.type for layer in folded.layers if layer.type not in ("Input", "Split")]


def product_then(product, affine):
    first = layer_text("h", product[0], "x", settings=product[1])
    return trained(inputs_text(x=IMAGE) + first + layer_text("y", affine[0], "h", settings=affine[1]))


@pytest.mark.parametrize("product", PRODUCTS)
@pytest.mark.parametrize("affine", AFFINE)
def test_a_folded_layer_gives_the_same_values(product, affine):
    assert folded_types(product_then(product, affine)) == [product[0]]


def test_statistics_of_no_passes_count_as_zero():
    net = product_then(PRODUCTS[0], AFFINE[0])
    net.params["y"][2].data[...] = 0
    assert folded_types(net) == ["Convolution"]


@pytest.mark.parametrize(
    "product",
    [("Convolution", CONVOLUTION % "axis: 2"), ("InnerProduct", "inner_product_param { num_output: 4 axis: 2 }")],
)
def test_outputs_on_another_axis_are_not_folded(product):
    assert folded_types(product_then(product, ("Scale", ""))) == [product[0], "Scale"]


def test_a_layer_that_also_gives_its_statistics_is_not_folded():
    text = inputs_text(x=IMAGE) + layer_text("h", "Convolution", "x", settings=CONVOLUTION % "")
    net = trained(text + layer_text("y", "BN", "h", "y mean", "bn_param { bn_mode: INFERENCE }"))
    assert folded_types(net) == ["Convolution", "BN"]


def test_folding_leaves_a_layer_that_shared_the_weights_as_it_was():
    shared = CONVOLUTION % "" + ' param { name: "w" } param { name: "b" }'
    text = inputs_text(x=IMAGE) + "".join(layer_text(name, "Convolution", "x", settings=shared) for name in "ab")
    assert folded_types(trained(text + layer_text("y", "Scale", "a"))) == ["Convolution"] * 2


def test_nothing_is_folded_across_an_activation_in_place():
    text = inputs_text(x=IMAGE) + layer_text("h", "Convolution", "x", settings=CONVOLUTION % "")
    text += layer_text("relu", "ReLU", "h", "h") + layer_text("scale", "Scale", "h", "h")
    assert folded_types(trained(text)) == ["Convolution", "ReLU", "Scale"]


def test_folding_removes_only_what_alone_reads_a_convolution():
    net = trained(CHAIN)
    folded, inputs = fold_batchnorm(net), new_inputs(net, 2)
    assert [layer.name for layer in folded.layers if layer.type in ("BatchNorm", "Scale")] == ["side_norm"]
    assert_close(folded.forward(**inputs)["y"], net.forward(**inputs)["y"])
