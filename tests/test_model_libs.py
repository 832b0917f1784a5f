"""The builders of SSD's fork, judged by the published sizes of the nets that they make."""

import pytest

import caffe
from caffe import model_libs
from caffe.model_libs import ConvBNLayer, CreateAnnotatedDataLayer, CreateMultiBoxHead, L


def start(size):
    n = caffe.NetSpec()
    n.data = L.Input(shape={"dim": [1, 3, size, size]})
    return n


def learned(net):
    blobs = [blob for layer in net.layers if layer.type != "BatchNorm" for blob in layer.blobs]
    return sum(blob.count for blob in blobs)


@pytest.mark.parametrize(
    ("body", "size", "top", "shape", "parameters"),
    [
        ("VGGNetBody", 224, "fc7", (1, 4096), 138_357_544 - 4_097_000),  # all less the classifier
        ("ResNet101Body", 224, "res5c", (1, 2048, 7, 7), 44_549_160 - 2_049_000),
        ("ResNet152Body", 224, "res5c", (1, 2048, 7, 7), 60_192_808 - 2_049_000),
        ("InceptionV3Body", 299, "mixed_10/join", (1, 2048, 8, 8), 21_768_352),
    ],
)
def test_bodies_have_their_published_sizes(body, size, top, shape, parameters):
    net = caffe.Net(getattr(model_libs, body)(start(size), "data"), caffe.TEST)
    assert (net.blobs[top].shape, learned(net)) == (shape, parameters)


def test_zfnet_can_be_frozen_and_classify():
    n = model_libs.ZFNetBody(start(224), "data", need_fc8=True, freeze_layers=["conv1", "absent"])
    assert [each.lr_mult for layer in n.to_proto().layer for each in layer.param][:4] == [0, 0, 1, 2]
    assert caffe.Net(n, caffe.TEST).blobs["prob"].shape == (1, 1000)


def test_ssd300_has_8732_boxes():
    n = model_libs.VGGNetBody(start(300), "data", fully_conv=True, reduced=True, dilated=True, dropout=False)
    for stage, width, pad, stride in (6, 256, 1, 2), (7, 128, 1, 2), (8, 128, 0, 1), (9, 128, 0, 1):
        ConvBNLayer(n, n.keys()[-1], f"conv{stage}_1", False, True, width, 1, 0, 1)
        ConvBNLayer(n, f"conv{stage}_1", f"conv{stage}_2", False, True, 2 * width, 3, pad, stride)
    sizes = [30, 60, 111, 162, 213, 264, 315]
    CreateMultiBoxHead(
        n, num_classes=21, from_layers=["conv4_3", "fc7", "conv6_2", "conv7_2", "conv8_2", "conv9_2"],
        use_batchnorm=False, normalizations=[20, -1, -1, -1, -1, -1], min_sizes=sizes[:-1], max_sizes=sizes[1:],
        aspect_ratios=[[2], [2, 3], [2, 3], [2, 3], [2], [2]], kernel_size=3, pad=1,
    )  # fmt: skip
    net = caffe.Net(n, caffe.TEST)
    shapes = [net.blobs[f"mbox_{kind}"].shape for kind in ("loc", "conf", "priorbox")]
    assert (shapes, learned(net)) == ([(1, 4 * 8732), (1, 21 * 8732), (1, 2, 4 * 8732)], 26_285_486)


def test_a_head_refuses_lists_of_different_lengths():
    with pytest.raises(caffe.CaffeError, match="lists of one length"):
        CreateMultiBoxHead(start(8), num_classes=2, from_layers=["data"], min_sizes=[1, 2])


def test_the_data_layer_is_written_for_its_phase():
    data, _ = CreateAnnotatedDataLayer("db", batch_size=8, train=False)
    (layer,) = data.to_proto().layer
    assert (layer.name, layer.include[0].phase, layer.data_param.batch_size) == ("data", caffe.TEST, 8)
