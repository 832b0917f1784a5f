import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.gradient_check import check_gradient
from tests.helpers import inputs_text, layer_text, net_of
from tests.layers.test_fpn_layers import iou, moved


def run(kind, tops, settings, **inputs):
    shapes = {name: np.shape(array) for name, array in inputs.items()}
    return net_of(inputs_text(**shapes) + layer_text("layer", kind, " ".join(inputs), tops, settings)).forward(**inputs)


def test_every_anchor_gets_its_class_and_the_foreground_its_offsets(guard_bands):
    """Image 1 has no box, and the last box is too thin for even its best anchor to be foreground."""
    settings = """pyramid_anchor_param { stride: [4, 8] size: [8, 12, 16, 24] ratio: [1, 4] }
        box_sampling_param { fg_thresh: 0.6 bg_thresh_hi: 0.35 }"""
    truths = np.array([[0, 1.1, 0.7, 6.3, 7.2, 2], [2, 3.2, 2.4, 9.5, 19.1, 1], [2, 11.3, 9.2, 23.9, 9.8, 3]])
    inputs = {"info": [[24, 28, 2], [24, 28, 1], [24, 28, 1]], "truths": truths, "data": np.zeros((3, 1, 24, 28))}
    found, counted = run("RetinaNetTargets", "count labels4 offsets4 labels8 offsets8", settings, **inputs), 0
    anchors = {}
    for stride, (i, size), (j, shape) in itertools.product([4, 8], enumerate([2, 3]), enumerate([(1, 1), (0.5, 2)])):
        for y, x in np.ndindex(found[f"labels{stride}"].shape[2:]):
            centre, half = stride * (np.array([x, y]) + 0.5), stride * size * np.array(shape) / 2
            anchors[stride, 2 * i + j, y, x] = np.concatenate([centre - half, centre + half - 1])
    for image, own in (0, truths[:1] * [1, 2, 2, 2, 2, 1]), (2, truths[1:]):
        table = np.array([[iou(anchor, truth[1:5]) for truth in own] for anchor in anchors.values()])
        for ((stride, kind, y, x), anchor), overlaps in zip(anchors.items(), table):
            is_close, truth = overlaps.max() >= 0.6 or np.isclose(overlaps, table.max(0)).any(), own[overlaps.argmax()]
            label, counted = 0 if overlaps.max() < 0.35 else truth[5] if is_close else -1, counted + is_close
            assert found[f"labels{stride}"][image, kind, y, x] == label
            offsets = found[f"offsets{stride}"][image, 4 * kind : 4 * kind + 4, y, x]
            assert_allclose(moved(anchor, offsets), truth[1:5] if label > 0 else anchor, atol=1e-4)
    assert found["count"] == counted + 3 and not found["labels4"][1].any()
    assert {*found["labels4"].flat, *found["labels8"].flat} == {-1, 0, 1, 2}


@pytest.mark.parametrize(("alpha", "gamma"), [(0.25, 2), (0.6, 0), (0.5, 0.7)])
def test_the_focal_loss(guard_bands, rng, alpha, gamma):
    x, labels = 2 * rng.standard_normal((2, 6, 2, 3)), rng.integers(-1, 4, (2, 2, 2, 3))
    settings = f"sigmoid_focal_loss_param {{ alpha: {alpha} gamma: {gamma} }}"
    is_own, p = labels.repeat(3, 1) == np.tile([1, 2, 3], 2)[:, None, None], 1 / (1 + np.exp(-x))
    terms = np.where(is_own, -alpha * (1 - p) ** gamma * np.log(p), (alpha - 1) * p**gamma * np.log(1 - p))
    loss = run("SigmoidFocalLoss", "loss", settings, x=x, labels=labels, count=[7])["loss"]
    assert_allclose(loss, terms[labels.repeat(3, 1) >= 0].sum() / 7, 1e-5)
    check_gradient(f'type: "SigmoidFocalLoss" {settings}', x, labels, [7])


@pytest.mark.parametrize(("label", "message"), [(4, "class 4 in bottom 'labels' is outside 0 to 3"), (0, "at least 1")])
def test_a_true_box_needs_a_class_that_has_a_logit(label, message):
    text = inputs_text(info=(1, 3), truths=(1, 6), data=(1, 1, 4, 4), logits=(1, 3, 1, 1))
    anchors = "pyramid_anchor_param { stride: 4 size: 4 ratio: 1 }"
    text += layer_text("targets", "RetinaNetTargets", "info truths data", "count labels offsets", anchors)
    net = net_of(text + layer_text("loss", "SigmoidFocalLoss", "logits labels count"))
    net.blobs["info"].data[...], net.blobs["truths"].data[...] = [4, 4, 1], [0, 0, 0, 3, 3, 3]
    assert net.forward()["loss"] > 0
    net.blobs["truths"].data[0, 5] = label
    with pytest.raises(CaffeError, match=message):
        net.forward()


def test_the_focal_loss_of_huge_logits_is_finite():
    inputs = {"x": np.reshape([500, -500, 500, -500], (1, 4, 1, 1)), "labels": np.reshape([1, 1, 0, 0], (1, 4, 1, 1))}
    assert run("SigmoidFocalLoss", "loss", "", **inputs, count=[0])["loss"] == pytest.approx(500)


def test_only_the_foregrounds_offsets_count(guard_bands, rng):
    (x, targets), labels = rng.standard_normal((2, 2, 8, 2, 3)), rng.integers(-1, 3, (2, 2, 2, 3))
    settings, errors = "smooth_l1_loss_param { sigma: 2 }", abs(x - targets)[labels.repeat(4, 1) > 0]
    loss = run("SelectSmoothL1Loss", "loss", settings, x=x, targets=targets, labels=labels, count=[5])["loss"]
    assert_allclose(loss, np.where(errors < 0.25, 2 * errors**2, errors - 0.125).sum() / 5, 1e-5)
    check_gradient(f'type: "SelectSmoothL1Loss" {settings}', x, targets, labels, [5])
