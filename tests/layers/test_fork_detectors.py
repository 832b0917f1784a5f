import itertools
import math

import numpy as np
import pytest

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.gradient_check import check_gradient
from tests.data.test_boxes import plain_suppress, random_boxes
from tests.helpers import assert_close, inputs_text, layer_text, net_of
from tests.layers.test_fork_backbones import build, check, run
from tests.reference.multibox import plain_decode

ROI = "roi_pooling_param { pooled_h: 3 pooled_w: 2 spatial_scale: 0.5 }"
PSROI = "psroi_pooling_param { output_dim: 11 group_size: 3 spatial_scale: 0.5 }"
# Ordinary, on halves, partly outside, wholly outside and inside out.
REGIONS = np.float32([[1, 2, 0, 15, 11], [0, 1, 5, 8.5, 9], [1, -7, -3, 30, 6], [0, 40, 40, 50, 50], [0, 9, 8, 2, 3]])


def c_round(x):
    return math.copysign(math.floor(abs(x) + 0.5), x)


def test_prior_boxes_follow_the_shapes():
    settings = "min_size: [8, 12] max_size: [18, 27] aspect_ratio: [1, 2, 0.5] clip: true variance: [1, 2, 3, 4]"
    net = build("PriorBox", f"prior_box_param {{ {settings} }}", np.zeros((2, 1, 1, 1, 1)))
    for rows, columns, height, width in (2, 3, 40, 30), (2, 3, 50, 90), (4, 1, 50, 90):
        net.blobs["x0"].reshape(2, 5, rows, columns)
        net.blobs["x1"].reshape(2, 3, height, width)
        want = []
        for i, j, (side, mean) in itertools.product(range(rows), range(columns), [(8, 12), (12, 18)]):
            x, y, root = (j + 0.5) / columns, (i + 0.5) / rows, math.sqrt(2)
            for w, h in (side, side), (mean, mean), (side * root, side / root), (side / root, side * root):
                want += x - w / 2 / width, y - h / 2 / height, x + w / 2 / width, y + h / 2 / height
        assert_close(net.forward()["y"], [[np.clip(want, 0, 1), [1, 2, 3, 4] * (len(want) // 4)]])


def test_prior_boxes_obey_a_given_image_size_and_steps():
    settings = "prior_box_param { min_size: 4 img_h: 10 img_w: 20 step_h: 3 step_w: 6 offset: 1 }"
    got = build("PriorBox", settings, np.zeros((2, 1, 1, 1, 2))).forward()["y"]
    assert_close(got, [[[0.2, 0.1, 0.4, 0.5, 0.5, 0.1, 0.7, 0.5], [0.1] * 8]])


@pytest.mark.parametrize(
    ("code", "shared", "background", "encoded", "keep"),
    [("CENTER_SIZE", True, 0, False, 12), ("CORNER", False, 1, False, -1), ("CORNER_SIZE", True, -1, True, 20)],
)
def test_detection_output(rng, guard_bands, code, shared, background, encoded, keep):
    priors, variances = random_boxes(rng, 50).T / 30, rng.uniform(0.1, 0.3, (50, 4))
    offsets, scores = rng.normal(0, 0.2, (2, 50, 1 if shared else 3, 4)), rng.random((2, 50, 3), np.float32)
    want = []
    for image in range(2):
        rows = []
        for label in (label for label in range(3) if label != background):
            moves = offsets[image, :, 0 if shared else label] * (1 if encoded else variances)
            decoded, row = [plain_decode(*pair, code) for pair in zip(priors, moves)], scores[image, :, label]
            rows += [[image, label, row[i], *decoded[i]] for i in plain_suppress(decoded, row, 0.3, 0.5, 22)]
        best = sorted(rows, key=lambda row: -row[2])[: None if keep < 0 else keep]
        want += [row for row in rows if row in best]
    settings = f"""detection_output_param {{
        num_classes: 3 code_type: {code} share_location: {shared} background_label_id: {background} keep_top_k: {keep}
        variance_encoded_in_target: {encoded} confidence_threshold: 0.5 nms_param {{ top_k: 22 }} }}"""
    arrays = [offsets.reshape(2, -1), scores.reshape(2, -1), np.reshape([priors, variances], (1, 2, -1))]
    net = build("DetectionOutput", settings, arrays)
    assert_close(run(net, arrays), [[want]])
    arrays[1] = np.zeros((2, 150))
    assert run(net, arrays).tolist() == [[[[0] + [-1] * 6, [1] + [-1] * 6]]]


def test_proposals(rng, guard_bands):
    scores, offsets = rng.random((2, 8, 4, 5), np.float32), rng.normal(0, 0.3, (2, 16, 4, 5))
    info, want = np.array([[30, 40, 1], [32, 36, 1.5]]), []
    for n, (height, width, scale) in enumerate(info):
        regions, foreground = [], []
        for i, j, (a, size) in itertools.product(range(4), range(5), enumerate([(11, 6), (22, 12), (6, 12), (12, 24)])):
            d = offsets[n, 4 * a : 4 * a + 4, i, j]
            center, half = np.array([j, i]) * 8 + 4 + d[:2] * size, np.exp(d[2:]) * size / 2
            box = np.clip([*center - half, *center + half], 0, [width - 1, height - 1] * 2)
            if min(box[2:] - box[:2] + 1) >= 6 * scale:
                regions.append(box)
                foreground.append(scores[n, 4 + a, i, j])
        kept = plain_suppress(regions, np.array(foreground), 0.3, candidates=40, limit=15, inclusive=True)
        want += [[n, *regions[k], foreground[k]] for k in kept]
    settings = """proposal_param { feat_stride: 8 base_size: 8 min_size: 6 ratio: [0.5, 2] scale: [1, 2]
        pre_nms_topn: 40 post_nms_topn: 15 nms_thresh: 0.3 }"""
    net = net_of(
        inputs_text(scores=scores.shape, offsets=offsets.shape, info=info.shape)
        + layer_text("proposal", "Proposal", "scores offsets info", "rois best", settings)
        + layer_text("pooled", "ROIPooling", "scores rois", settings=ROI)
        + layer_text("y", "InnerProduct", "pooled", settings="inner_product_param { num_output: 2 }")
    )
    got = net.forward(["rois"], scores=scores, offsets=offsets, info=info)
    assert_close(np.column_stack([got["rois"], got["best"]]), want)
    assert got["y"].shape == (len(want), 2)
    assert net.forward(scores=scores, offsets=offsets, info=info * [1, 1, 100])["y"].shape == (0, 2)
    with pytest.raises(CaffeError, match="height, width and scale"):
        net.forward(scores=scores, offsets=offsets, info=info * np.nan)


def test_roi_pooling(rng, guard_bands):
    x, want = rng.permutation(2 * 19 * 7 * 9).reshape(2, 19, 7, 9) / 16 - 100, np.zeros((5, 19, 3, 2))

    def span(first, last, i, bins):
        start, size = int(c_round(first / 2)), max(c_round(last / 2) - c_round(first / 2) + 1, 1)
        return slice(max(0, start + math.floor(i * size / bins)), max(0, start + math.ceil((i + 1) * size / bins)))

    for (r, (n, x1, y1, x2, y2)), i, j in itertools.product(enumerate(REGIONS), range(3), range(2)):
        part = x[int(n), :, span(y1, y2, i, 3), span(x1, x2, j, 2)]
        want[r, :, i, j] = part.max((1, 2)) if part.size else 0
    assert_close(run(build("ROIPooling", ROI, [x, REGIONS]), [x, REGIONS]), want)
    check_gradient(f'type: "ROIPooling" {ROI}', x, REGIONS, samples=300)


def test_position_sensitive_roi_pooling(rng, guard_bands):
    x, want = rng.normal(size=(2, 99, 7, 9)), np.zeros((5, 11, 3, 3))

    def span(first, last, i):
        start = c_round(first) / 2
        size = max((c_round(last) + 1) / 2 - start, 0.1)
        return slice(max(0, math.floor(start + i * size / 3)), max(0, math.ceil(start + (i + 1) * size / 3)))

    for (r, (n, x1, y1, x2, y2)), c, i, j in itertools.product(enumerate(REGIONS), range(11), range(3), range(3)):
        part = x[int(n), (c * 3 + i) * 3 + j, span(y1, y2, i), span(x1, x2, j)]
        want[r, c, i, j] = part.mean() if part.size else 0
    check("PSROIPooling", PSROI, [x, REGIONS], want, samples=300)


@pytest.mark.parametrize(("kind", "settings"), [("ROIPooling", ROI), ("PSROIPooling", PSROI)])
@pytest.mark.parametrize(("column", "value"), [(0, -1), (0, 2), (0, np.nan), (1, np.nan), (2, -np.inf), (4, 1e30)])
def test_a_bad_region_is_refused(kind, settings, column, value):
    arrays = np.zeros((2, 99, 2, 2)), REGIONS.copy()
    arrays[1][3, column] = value
    with pytest.raises(CaffeError, match="region 3 of bottom 'x1'"):
        run(build(kind, settings, arrays), arrays)


@pytest.mark.parametrize(
    ("kind", "settings", "shapes", "message"),
    [
        ("PriorBox", "", [(1, 1, 2, 2)] * 2, "at least one min_size"),
        ("PriorBox", "prior_box_param { min_size: 1 aspect_ratio: 0 }", [(1, 1, 2, 2)] * 2, "positive"),
        ("PriorBox", "prior_box_param { min_size: 1 max_size: [2, 3] }", [(1, 1, 2, 2)] * 2, "for each min_size"),
        ("DetectionOutput", "", [(1, 8), (1, 4), (1, 2, 8)], "num_classes"),
        ("DetectionOutput", "detection_output_param { num_classes: 2 }", [(1, 12), (1, 6), (1, 2, 8)], "2 priors"),
        ("Proposal", "proposal_param { ratio: 1 scale: 1 }", [(1, 2, 3, 3), (1, 8, 3, 3), (1, 3)], "1 anchors"),
        ("ROIPooling", "", [(1, 1, 2, 2), (1, 5)], "pooled_h"),
        ("ROIPooling", ROI, [(1, 1, 2, 2), (1, 4)], "rows of image"),
        ("PSROIPooling", PSROI, [(1, 98, 2, 2), (1, 5)], "99 channels"),
    ],
)
def test_bad_settings_are_refused(kind, settings, shapes, message):
    with pytest.raises(CaffeError, match=message):
        build(kind, settings, [np.zeros(shape) for shape in shapes])
