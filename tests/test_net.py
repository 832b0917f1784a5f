import gc
import weakref

import numpy as np
import pytest

import pycaffe_lite as caffe
from tests.helpers import assert_close, inputs_text, layer_text, net_of, randomize

CONV = "convolution_param { num_output: 5 kernel_size: 3 pad: 1 }"
CHAIN = (
    inputs_text(x=(2, 3, 6, 7))
    + layer_text("conv", "Convolution", "x", "h", CONV)
    + layer_text("norm", "BatchNorm", "h", "h")
    + layer_text("scale", "Scale", "h", "h", "scale_param { bias_term: true }")
    + layer_text("relu", "ReLU", "h", "h")
    + layer_text("y", "Convolution", "h", settings=CONV)
)


def chain(prefix="", phase=caffe.TEST, **options):
    net, rng = net_of(prefix + CHAIN, phase, **options), np.random.default_rng(0)
    randomize(net, rng)
    net.blobs["x"].data[...] = rng.standard_normal((2, 3, 6, 7))
    return net


def test_arrays_taken_earlier_stay_live():
    net = chain()
    x, y, gain = net.blobs["x"].data[1], net.blobs["y"].data, net.params["scale"][0].data[:]
    weights = net.params["conv"][0].data.reshape(-1)
    net.forward()
    x[...], gain[0], weights[5] = 1, -2, 3
    net.forward()
    other = chain()
    other.blobs["x"].data[1], other.params["scale"][0].data[0], other.params["conv"][0].data.flat[5] = 1, -2, 3
    assert y.flags.c_contiguous
    assert_close(y, other.forward()["y"])


def test_reading_a_weight_once_does_not_burden_later_passes():
    net = chain()
    net.params["conv"][0].data.sum()
    net.forward()
    assert not any(tensor.is_parameter for tensor in net.plan.exposed)


def test_a_blob_that_was_not_kept_says_so():
    net = chain(keep=[])
    net.forward()
    with pytest.raises(caffe.CaffeError, match="Add 'h' to `keep`"):
        net.blobs["h"].data.sum()
    with pytest.raises(caffe.CaffeError, match="Add 'h' to `keep`"):
        net.forward(start="y")
    assert_close(chain(keep=["h"]).forward(["h"])["h"], chain().forward(["h"])["h"])


@pytest.mark.parametrize("phase", [caffe.TRAIN, caffe.TEST])
@pytest.mark.parametrize(("cut", "after"), [("conv", "norm"), ("norm", "scale"), ("scale", "relu"), ("relu", "y")])
def test_a_pass_may_be_cut_inside_a_fused_chain(rng, phase, cut, after):
    dy, results = rng.standard_normal((2, 5, 6, 7)), []
    for cut_forward, cut_backward in np.ndindex(2, 2):
        net = chain("force_backward: true ", phase)
        for span in [{"end": cut}, {"start": after}] if cut_forward else [{}]:
            net.forward(**span)
        net.blobs["y"].diff[...] = dy
        for span in [{"end": after}, {"start": cut}] if cut_backward else [{}]:
            net.backward(**span)
        results.append(
            [net.blobs["y"].data, net.blobs["x"].diff, net.params["scale"][0].diff, net.params["norm"][1].data]
        )
        for got, want in zip(results[-1], results[0]):
            assert_close(got, want, 1e-4)


def test_a_pass_that_starts_inside_a_fused_chain_keeps_the_earlier_gradients_right(rng):
    dy, gradients = rng.standard_normal((2, 5, 6, 7)), []
    for starts in [None], [None, "relu"]:
        net = chain("force_backward: true ", caffe.TRAIN)
        for start in starts:
            net.forward(start=start)
        net.backward(y=dy)
        gradients.append(net.params["scale"][0].diff)
    assert_close(*gradients, 1e-4)


def test_backward_after_a_reshape_stays_in_bounds(guard_bands):
    net = chain("force_backward: true ", caffe.TRAIN)
    net.forward()
    net.blobs["x"].reshape(4, 3, 20, 20)
    assert net.backward()["x"].shape == (4, 3, 20, 20)


def test_a_layer_in_place_does_not_spoil_an_earlier_gradient(rng):
    text = inputs_text(x=(4, 5)) + layer_text("a", "Sigmoid", "x", "y") + layer_text("b", "Exp", "y", "y")
    net, x = net_of("force_backward: true " + text), rng.standard_normal((4, 5))
    net.forward(x=x)
    s = 1 / (1 + np.exp(-x))
    assert_close(net.backward(y=np.ones((4, 5)))["x"], np.exp(s) * s * (1 - s))


def test_weights_survive_saving_and_a_failed_load_changes_nothing(tmp_path):
    net, fresh = chain(), net_of(CHAIN)
    net.save(tmp_path / "w.caffemodel")
    fresh.copy_from(tmp_path / "w.caffemodel")
    np.testing.assert_array_equal(fresh.forward(x=net.blobs["x"].data)["y"], net.forward()["y"])

    other = net_of(CHAIN.replace('"y" type: "Convolution" bottom: "h"', '"y" type: "Convolution" bottom: "x"'))
    with pytest.raises(caffe.CaffeError, match=r"layer 'y'.*\(5, 3, 3, 3\).*w.caffemodel is \(5, 5, 3, 3\)"):
        other.copy_from(tmp_path / "w.caffemodel")
    assert not other.params["conv"][0].data.any()
    with pytest.raises(caffe.CaffeError, match="no layer in these weights"):
        net_of(
            inputs_text(x=(1, 3, 6, 7)) + layer_text("z", "Convolution", "x", settings=CONV),
            weights=tmp_path / "w.caffemodel",
        )


def test_two_things_that_caffe_allows_in_silence_warn_once(capsys):
    net = net_of(CHAIN)
    for _ in range(2):
        net.backward(y=net.forward()["y"])
    warnings = capsys.readouterr().err
    assert (warnings.count("has no statistics"), warnings.count("force_backward")) == (1, 1)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (layer_text("y", "Convolutoin", "x"), "Did you mean 'Convolution'"),
        (layer_text("y", "ReLU", "x x"), "takes 1 bottoms, and has 2"),
        (layer_text("y", "Convolution", "x", settings=CONV.replace("3", "30")), r"spans \(30, 30\)"),
        (layer_text("y", "InnerProduct", "x", settings="inner_product_param { num_output: 4000000000 }"), "GiB"),
        (layer_text("y", "Softmax", "x", settings="softmax_param { axis: 4 }"), "no axis 4"),
        (layer_text("y", "Reshape", "x", settings="reshape_param { shape { dim: [5, -1] } }"), "does not fit"),
    ],
)
def test_a_mistake_names_its_line_and_layer(layer, message):
    with pytest.raises(caffe.CaffeError, match=f"(?s)<text>:2: layer 'y'.*{message}"):
        net_of(inputs_text(x=(2, 3, 6, 7)) + layer)


def test_a_net_is_freed_without_the_garbage_collector():
    gc.disable()
    try:
        net = chain()
        net.forward()
        memory = weakref.ref(net.params["conv"][0].data_tensor.storage)
        del net
        assert memory() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(("phase", "count"), [(caffe.TEST, 1), (caffe.TRAIN, 0)])
def test_batch_statistics_in_the_test_phase_warn_once(capsys, phase, count):
    norm = layer_text("norm", "BatchNorm", "x", settings="batch_norm_param { use_global_stats: false }")
    net = net_of(inputs_text(x=(2, 3)) + norm, phase)
    net.forward()
    net.forward()
    assert capsys.readouterr().err.count("'norm' uses each batch's statistics") == count


@pytest.mark.parametrize(("loss", "writes_diff", "warns"), [(0, True, True), (1, True, True), (1, False, False)])
def test_zero_input_gradients_are_explained_except_in_training(capsys, loss, writes_diff, warns):
    text = inputs_text(x=(2, 3)) + layer_text("y", "Bias", "x")
    net = net_of(text + layer_text("loss", "Reduction", "x", settings=f"loss_weight: {loss}"))
    net.forward()
    if writes_diff:
        net.blobs["y"].diff[...] = 1
    net.backward()
    assert ("force_backward" in capsys.readouterr().err) == warns
