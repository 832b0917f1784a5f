"""The heads' deltas, against Darknet's rules stated one cell and one truth at a time."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pycaffe_lite as caffe
from pycaffe_lite.darknet.model import read_model
from pycaffe_lite.darknet.solver import DarknetSolver
from pycaffe_lite.layers.detection.yolo_loss import iou_delta

ROWS, COLUMNS, CLASSES = 3, 4, 3  # the input is twice the grid's size
ANCHORS = np.array([[1, 1], [2, 3], [4, 2.5]])
# The first two share a cell and an anchor, the fourth suits the first anchor, and a row of zeros is padding.
TRUTHS = np.array([
    [[0.3, 0.45, 0.3, 0.55, 0], [0.4, 0.55, 0.25, 0.45, 2], [0.7, 0.8, 0.45, 0.35, 1]],
    [[0.1, 0.15, 0.12, 0.2, 1], [0.6, 0.3, 0.4, 0.5, 0], [0, 0, 0, 0, 0]],
])  # fmt: skip
YOLO = {
    "ignore_thresh": 0.5, "iou_thresh": 1, "iou_normalizer": 0.75, "obj_normalizer": 1, "iou_loss": "mse",
    "max_delta": math.inf, "label_smooth_eps": 0, "objectness_smooth": 0, "scale_x_y": 1, "new_coords": 0,
    "focal_loss": 0, "truth_thresh": 1, "counters_per_class": "", "cls_normalizer": 1,
}  # fmt: skip
REGION = {
    "thresh": 0.5, "object_scale": 1, "noobject_scale": 1, "class_scale": 1, "coord_scale": 1, "bias_match": 0,
    "rescore": 0, "softmax": 0, "focal_loss": 0,
}  # fmt: skip


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def edges(box):
    return np.concatenate([box[:2] - box[2:] / 2, box[:2] + box[2:] / 2])


def measure(a, b):
    """From edges. As in Darknet's derivatives, the intersection's sides may be negative."""
    common = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    hull = np.maximum(a[2:], b[2:]) - np.minimum(a[:2], b[:2])
    union = np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - common.prod()
    return SimpleNamespace(
        apart=min(common) <= 0, iou=common.prod() / union, waste=1 - union / hull.prod(), diagonal=hull @ hull
    )


def iou(a, b):
    found = measure(edges(a), edges(b))
    return 0 if found.apart else found.iou


def size_iou(a, b):
    return iou(np.array([0, 0, *a]), np.array([0, 0, *b]))


def slope(function, x):
    return np.array([(function(x + step) - function(x - step)) / 2e-7 for step in 1e-7 * np.eye(4)])


def iou_step(kind, box, truth):
    now = measure(edges(box), edges(truth))
    by_edge = np.zeros(4)
    if kind == "iou" or not now.apart:
        by_edge += slope(lambda moved: measure(moved, edges(truth)).iou, edges(box))
    if kind == "giou":
        by_edge -= slope(lambda moved: measure(moved, edges(truth)).waste, edges(box))
    step = np.concatenate([by_edge[2:] + by_edge[:2], by_edge[2:] - by_edge[:2]])
    if kind in ("diou", "ciou"):
        distance = math.dist(box[:2], truth[:2]) ** 2
        step -= slope(lambda moved: math.dist(moved[:2], truth[:2]) ** 2, box) / now.diagonal
        # Darknet gives the diagonal's term the wrong sign for the centre.
        growth = slope(lambda moved: measure(edges(moved), edges(truth)).diagonal, box)
        step += distance * growth / now.diagonal**2 * [-1, -1, 1, 1]
    if kind == "ciou":
        angle = math.atan(truth[2] / truth[3]) - math.atan(box[2] / box[3])
        v = 4 * angle**2 / math.pi**2
        step += 8 * angle / math.pi**2 * v / (1 - now.iou + v + 1e-6) * np.array([0, 0, box[3], -box[2]])
    return step


@pytest.mark.parametrize("kind", ["iou", "giou", "diou", "ciou"])
def test_iou_steps_follow_finite_differences(rng, kind):
    boxes, truths = rng.uniform(0.1, 0.7, (2, 60, 4))
    assert 0 < sum(iou(*pair) == 0 for pair in zip(boxes, truths)) < 60
    wanted = [iou_step(kind, *pair) for pair in zip(boxes, truths)]
    assert_allclose(iou_delta(kind, boxes.T, truths.T).T, wanted, rtol=1e-4, atol=1e-6)


def focus(p):
    """The focal loss's slope, over the plain loss's."""
    return p * slope(lambda moved: 0.5 * (1 - moved[0]) ** 2 * np.log(moved[0]), np.full(4, p))[0]


def yolo_delta(x, truths, mask, pjreddie, p):
    """For one image, whose `x` is (anchors, rows, columns, entries)."""
    anchors, out = ANCHORS / (2 * COLUMNS, 2 * ROWS), x.copy() if p.new_coords else sigmoid(x)
    out[..., :2], out[..., 2:4] = out[..., :2] * p.scale_x_y - (p.scale_x_y - 1) / 2, x[..., 2:4]
    delta = np.zeros_like(x)

    def box(slot, row, column):
        dx, dy, *size = out[slot, row, column, :4]
        factors = 4 * np.square(size) if p.new_coords else np.exp(size)
        return np.array([(column + dx) / COLUMNS, (row + dy) / ROWS, *factors * anchors[mask[slot]]])

    counts = np.array((p.counters_per_class or "1,1,1").split(","), float).clip(1)
    weights = np.minimum(counts.max() / counts, p.max_delta) if p.counters_per_class else counts

    def train(at, truth, label):
        cell, ratios, weight = delta[at], truth[2:] / anchors[mask[at[0]]], weights[label]
        if p.iou_loss == "mse":
            target = [
                *truth[:2] * (COLUMNS, ROWS) - at[:0:-1],
                *(np.sqrt(ratios) / 2 if p.new_coords else np.log(ratios)),
            ]
            step = weight * p.iou_normalizer * (2 - truth[2] * truth[3]) * (target - out[at][:4])
        else:
            step = weight * p.iou_normalizer * iou_step(p.iou_loss, box(*at), truth)
            step[2:] *= 1 if p.new_coords else np.exp(out[at][2:4])
            step = step.clip(-p.max_delta, p.max_delta)
        cell[:4] = step if pjreddie else cell[:4] + step
        own = weight * (1 - p.label_smooth_eps / 2 - out[at][5 + label])
        if cell[5 + label]:
            cell[5 + label] = own
        elif p.focal_loss:
            cell[5:] = focus(out[at][5 + label]) * (np.eye(CLASSES)[label] - out[at][5:])
        else:
            cell[5:] = p.label_smooth_eps / 2 - out[at][5:]
            cell[5 + label] = own * (p.cls_normalizer if p.counters_per_class else 1)

    for at in np.ndindex(x.shape[:3]):
        best, target = max(iou(box(*at), truth[:4]) for truth in truths), 0
        if best > p.ignore_thresh and (pjreddie or out[at][5:].max() > 0.25):
            target = best if p.objectness_smooth else out[at][4]
        delta[at][4] = p.obj_normalizer * (target - out[at][4])
        if best > p.truth_thresh:
            *truth, label = max(truths, key=lambda truth: iou(box(*at), truth[:4]))
            train(at, np.array(truth), label := int(label))
            delta[at][4] = p.obj_normalizer * ((best**2 if p.objectness_smooth else 1) - out[at][4])
            if p.objectness_smooth:
                delta[at][5 + label] = weights[label] * (best**2 - out[at][5 + label])

    for *truth, label in truths:
        truth, fits = np.array(truth), [size_iou(truth[2:], anchor) for anchor in anchors]
        for slot, number in enumerate(mask):
            if number != np.argmax(fits) and fits[number] <= p.iou_thresh:
                continue
            at = slot, int(truth[1] * ROWS), int(truth[0] * COLUMNS)
            train(at, truth, int(label))
            if not p.objectness_smooth or delta[at][4] == 0:
                delta[at][4] = weights[int(label)] * p.obj_normalizer * (1 - out[at][4])
    if p.iou_thresh < 1:
        delta[..., :4] /= np.maximum(1, (delta[..., 5:] > 0).sum(-1, keepdims=True))
    return delta


def region_delta(x, truths, is_warming_up, p):
    anchors, out, delta = ANCHORS / (COLUMNS, ROWS), sigmoid(x), np.zeros_like(x)
    out[..., 2:4] = x[..., 2:4]
    if p.softmax:
        out[..., 5:] = np.exp(x[..., 5:]) / np.exp(x[..., 5:]).sum(-1, keepdims=True)

    def box(slot, row, column):
        dx, dy, *size = out[slot, row, column, :4]
        return np.array([(column + dx) / COLUMNS, (row + dy) / ROWS, *np.exp(size) * anchors[slot]])

    for at in np.ndindex(x.shape[:3]):
        if max(iou(box(*at), truth[:4]) for truth in truths) <= p.thresh:
            delta[at][4] = -p.noobject_scale * out[at][4]
        if is_warming_up:
            delta[at][:4] = 0.01 * ([0.5, 0.5, 0, 0] - out[at][:4])
    for *truth, label in truths:
        truth, place = np.array(truth), (int(truth[1] * ROWS), int(truth[0] * COLUMNS))
        sizes = anchors if p.bias_match else [box(slot, *place)[2:] for slot in range(len(anchors))]
        at = np.argmax([size_iou(truth[2:], size) for size in sizes]), *place
        target = [*truth[:2] * (COLUMNS, ROWS) % 1, *np.log(truth[2:] / anchors[at[0]])]
        delta[at][:4] = p.coord_scale * (2 - truth[2] * truth[3]) * (target - out[at][:4])
        delta[at][4] = p.object_scale * ((iou(box(*at), truth) if p.rescore else 1) - out[at][4])
        delta[at][5:] = p.class_scale * (np.eye(CLASSES)[int(label)] - out[at][5:])
        delta[at][5:] *= focus(out[at][5 + int(label)]) if p.focal_loss else 1
    return delta


def read_head(tmp_path, kind, slots, settings, pjreddie=False):
    lines = f"[net] width={2 * COLUMNS} height={2 * ROWS} channels={slots * (5 + CLASSES)} batch=2 max_batches=9999"
    lines += f" [maxpool] stride=2 [{kind}] classes={CLASSES} num=3 anchors={','.join(map(str, ANCHORS.flat))}"
    (tmp_path / "a.cfg").write_text("\n".join([*lines.split(), *(f"{key}={value}" for key, value in settings.items())]))
    model = read_model(tmp_path / "a.cfg", training=True, pjreddie=pjreddie)
    model.net.force_backward = True
    return model


def as_channels(x):
    return np.moveaxis(x, -1, 2).reshape(2, -1, ROWS, COLUMNS)


def as_input(x):
    return as_channels(x).repeat(2, 2).repeat(2, 3)


def assert_delta(net, wanted):
    assert_allclose(-2 * net.blobs["layer0"].diff, as_channels(np.array(wanted)), rtol=1e-3, atol=1e-5)
    assert_allclose(net.blobs["loss1"].data, np.square(wanted).sum() / 2, rtol=1e-4)


@pytest.mark.parametrize(
    ("pjreddie", "settings"),
    [
        (False, {}),
        (True, {"ignore_thresh": 0.2}),
        (False, {"ignore_thresh": 0.2, "obj_normalizer": 0.4, "iou_normalizer": 2, "scale_x_y": 1.2}),
        (False, {"ignore_thresh": 0.2, "objectness_smooth": 1, "obj_normalizer": 2}),
        (False, {"iou_thresh": 0.3, "label_smooth_eps": 0.2}),
        (False, {"new_coords": 1, "scale_x_y": 2}),
        (False, {"iou_loss": "iou"}),
        (False, {"iou_loss": "giou", "max_delta": 0.5}),
        (False, {"iou_loss": "diou", "new_coords": 1}),
        (False, {"iou_loss": "ciou", "iou_thresh": 0.3, "iou_normalizer": 0.07}),
        (False, {"focal_loss": 1, "iou_thresh": 0.3}),
        (False, {"counters_per_class": "6,0,3", "cls_normalizer": 0.5, "max_delta": 4, "iou_loss": "ciou"}),
        (False, {"truth_thresh": 0.2, "iou_thresh": 0.3, "counters_per_class": "6,2,3"}),
        (False, {"truth_thresh": 0.2, "objectness_smooth": 1, "iou_loss": "giou", "focal_loss": 1}),
        (True, {"truth_thresh": 0.2}),
    ],
    ids=str,
)
def test_yolo_deltas(tmp_path, rng, pjreddie, settings):
    x = rng.normal(size=(2, 2, ROWS, COLUMNS, 5 + CLASSES)) * np.repeat([0.5, 1], 4) - np.repeat([0, 1.2], 4)
    x = sigmoid(x) if "new_coords" in settings else x
    net = caffe.Net(read_head(tmp_path, "yolo", 2, settings | {"mask": "1,2"}, pjreddie).net, caffe.TRAIN)
    net.blobs["truth"].reshape(*TRUTHS.shape)
    net.forward(data=as_input(x), truth=TRUTHS)
    net.backward()
    p = SimpleNamespace(**YOLO | ({"iou_normalizer": 1} if pjreddie else {}) | settings)
    assert_delta(net, [yolo_delta(one, rows[rows[:, 2] > 0], [1, 2], pjreddie, p) for one, rows in zip(x, TRUTHS)])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"thresh": 0.2, "object_scale": 5, "noobject_scale": 0.5, "class_scale": 2, "coord_scale": 3},
        {"bias_match": 1, "rescore": 1, "softmax": 1},
        {"focal_loss": 1, "softmax": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("seen", [12798, 12800])
def test_region_deltas(tmp_path, rng, settings, seen):
    x = rng.normal(size=(2, 3, ROWS, COLUMNS, 5 + CLASSES))
    model = read_head(tmp_path, "region", 3, settings)
    source = SimpleNamespace(shapes=[], is_slow=False, batch=lambda seed, index: (as_input(x), TRUTHS))
    net = caffe.Net(model.net, caffe.TRAIN)
    DarknetSolver(model, source, tmp_path).feed.fill(net, seen // 2 - 1)
    net.forward()
    net.backward()
    p = SimpleNamespace(**REGION | settings)
    assert_delta(net, [region_delta(one, rows[rows[:, 2] > 0], seen < 12800, p) for one, rows in zip(x, TRUTHS)])
