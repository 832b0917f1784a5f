import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pycaffe_lite.data import boxes


def plain_iou(a, b, extra=0):
    width, height = (max(0, min(a[i + 2], b[i + 2]) - max(a[i], b[i]) + extra) for i in (0, 1))
    areas = sum((box[2] - box[0] + extra) * (box[3] - box[1] + extra) for box in (a, b))
    return width * height and width * height / (areas - width * height)


def plain_suppress(rows, scores, threshold, floor=-np.inf, candidates=None, limit=None, eta=1, inclusive=False):
    kept = []
    for i in sorted(np.flatnonzero(scores > floor), key=lambda i: -scores[i])[:candidates]:
        if all(plain_iou(rows[i], rows[k], inclusive) <= threshold for k in kept):
            kept.append(i)
            threshold *= eta if threshold > 0.5 else 1
    return kept[:limit]


def random_boxes(rng, *shape):
    return boxes.from_centers(rng.uniform(0, 30, (2, *shape)), rng.uniform(4, 16, (2, *shape)))


def test_rcnn_anchors_have_the_sizes_of_faster_rcnn():
    anchors = boxes.rcnn_anchors(16, [0.5, 1, 2], [8, 16])
    assert boxes.sizes_of(anchors, True).tolist() == [[184, 368, 128, 256, 88, 176], [96, 192, 128, 256, 176, 352]]
    assert anchors[:, 0].tolist() == [-84, -40, 99, 55]


def test_halves_round_away_from_zero():
    assert boxes.round_half_away(np.float32([-2.5, -0.4, 0.49999997, 0.5, 2.5])).tolist() == [-3, 0, 0, 1, 3]


def test_iou_broadcasts(rng):
    a, b = random_boxes(rng, 9), random_boxes(rng, 7)
    a[:, 0] = b[:, 0] = 0
    assert_allclose(boxes.iou(*a[:, :, None], *b), [[plain_iou(p, q) for q in b.T] for p in a.T], atol=1e-6)


@pytest.mark.parametrize("box_sets", [1, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"floor": 0.25}, {"candidates": 40}, {"candidates": 0}, {"limit": 9}, {"eta": 0.97}, {"inclusive": True}],
    ids=str,
)
def test_suppression_matches_the_plain_algorithm(rng, box_sets, options):
    sides = random_boxes(rng, box_sets, 101)
    scores = (rng.integers(-8, 9, (101, 3)) / 8).astype(np.float32).T  # many ties, and not dense
    scores[:, 5] = np.nan
    groups, indices = boxes.suppress(sides, scores, 0.6, **options)
    for group, row in enumerate(scores):
        assert_array_equal(indices[groups == group], plain_suppress(sides[:, group % box_sets].T, row, 0.6, **options))


@pytest.mark.parametrize("shape", [(0, 5), (2, 0)])
def test_suppressing_nothing_keeps_nothing(shape):
    assert [len(part) for part in boxes.suppress(np.zeros((4, *shape)), np.zeros(shape), 0.5)] == [0, 0]
