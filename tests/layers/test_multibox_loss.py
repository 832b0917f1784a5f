import numpy as np
import pytest
from google.protobuf import text_format

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.proto import caffe_pb2
from tests.helpers import assert_close, inputs_text, layer_text, net_of
from tests.reference.multibox import VARIANCES, plain_loss, random_boxes


def case(rng, settings, more=""):
    """Three images, of which the second has no object. Two objects are the same, and so compete for a prior."""
    classes = 2 if "agnostic" in settings else 4
    settings = f"num_classes: {classes} {settings}"
    p = text_format.Parse(settings, caffe_pb2.MultiBoxLossParameter())
    rows = np.column_stack(
        [[2, 0, 0, 2, -1, 0, 0], [1, 2, 3, 3, -1, 1, 1], [0] * 7, random_boxes(rng, 7), [1] + [0] * 6]
    )
    rows[6] = rows[5]
    arrays = {
        "offsets": rng.normal(0, 0.1, (3, 30 * 4 * (1 if p.share_location else classes))),
        "scores": rng.normal(0, 2, (3, 30 * classes)),
        "priors": np.stack([random_boxes(rng, 30).ravel(), np.tile(VARIANCES, 30)])[None],
        "label": rows[None, None],
    }
    text = "force_backward: true " + inputs_text(**{name: array.shape for name, array in arrays.items()})
    text += layer_text("loss", "MultiBoxLoss", " ".join(arrays), None, f"{more} multibox_loss_param {{ {settings} }}")
    net = net_of(text)
    for name, array in arrays.items():
        net.blobs[name].data[...] = array

    def reference(offsets=arrays["offsets"], scores=arrays["scores"]):
        priors, kept = arrays["priors"][0, 0].reshape(-1, 4), rows[(rows[:, 7] == 0) | p.use_difficult_gt]
        by_image = zip(offsets.reshape(3, 30, -1, 4), scores.reshape(3, 30, -1))
        return np.sum([plain_loss(p, d, x, priors, kept[kept[:, 0] == i])[:2] for i, (d, x) in enumerate(by_image)], 0)

    return net, arrays, reference


SETTINGS = [
    "code_type: CENTER_SIZE loc_weight: 2",
    "match_type: BIPARTITE loc_loss_type: L2 use_difficult_gt: false neg_pos_ratio: 1.5 neg_overlap: 0.1",
    "code_type: CORNER_SIZE conf_loss_type: LOGISTIC ignore_cross_boundary_bbox: true neg_pos_ratio: 100",
    "code_type: CENTER_SIZE use_prior_for_matching: false bp_inside: true overlap_threshold: 0.3",
    "map_object_to_agnostic: true nms_param { nms_threshold: 0.2 top_k: 15 }",
    "mining_type: HARD_EXAMPLE sample_size: 9 ignore_cross_boundary_bbox: true code_type: CENTER_SIZE",
    "mining_type: HARD_EXAMPLE sample_size: 5 nms_param { top_k: 20 } use_prior_for_nms: true bp_inside: true",
    "mining_type: NONE share_location: false code_type: CORNER_SIZE",
    "mining_type: NONE share_location: false use_prior_for_matching: false conf_loss_type: LOGISTIC",
]


@pytest.mark.parametrize("settings", SETTINGS)
def test_the_loss_and_its_gradients_follow_a_plain_reference(rng, guard_bands, settings):
    net, arrays, reference = case(rng, settings, "loss_weight: 3")
    total, matches = reference()
    assert matches >= 2
    assert_close(net.forward()["loss"], total / matches)
    net.backward()
    for name in "offsets", "scores":
        step = 1e-7 * rng.standard_normal(arrays[name].shape)
        rise = reference(**{name: arrays[name] + step})[0] - total
        assert_close((net.blobs[name].diff * step).sum() / 1e-7, 3 * rise / matches / 1e-7, 1e-3)


@pytest.mark.parametrize(
    ("setting", "divisor"), [("normalization: FULL", 90), ("normalize: false", 3), ("normalization: NONE", 1)]
)
def test_normalization(rng, setting, divisor):
    net, _, reference = case(rng, "encode_variance_in_target: true", f"loss_param {{ {setting} }}")
    assert_close(net.forward()["loss"], reference()[0] / divisor)


def test_a_bottom_that_takes_no_gradient_adds_no_loss(rng):
    net, _, _ = case(np.random.default_rng(0), "", "propagate_down: [false, true, false, false]")
    total, matches = case(rng, "loc_weight: 0")[2]()
    assert_close(net.forward()["loss"], total / matches)


def test_a_batch_without_objects_has_no_loss_and_no_gradient(rng):
    net, _, _ = case(rng, "")
    net.forward()
    net.backward()
    net.blobs["label"].reshape(1, 1, 1, 8)
    net.blobs["label"].data[...] = -1
    assert net.forward()["loss"] == 0
    assert not any(net.backward()[name].any() for name in ("offsets", "scores"))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [(1, 0, "background's label"), (1, 4, "outside 0 to 3"), (0, 3, "image 3, in a batch of 3"), (4, np.nan, "finite")],
)
def test_wrong_objects_are_refused(rng, column, value, message):
    net, _, _ = case(rng, "")
    net.blobs["label"].data[0, 0, 2, column] = value
    with pytest.raises(CaffeError, match=message):
        net.forward()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("share_location: false", "mining needs share_location"),
        ("do_neg_mining: false", "disagree"),
        ("background_label_id: 4", "below num_classes"),
        ("mining_type: HARD_EXAMPLE sample_size: 0", "sample_size"),
    ],
)
def test_wrong_settings_are_refused(rng, settings, message):
    with pytest.raises(CaffeError, match=message):
        case(rng, settings)
