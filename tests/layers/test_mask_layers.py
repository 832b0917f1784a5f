import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pycaffe_lite.data import masks
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.gradient_check import check_gradient
from tests.helpers import inputs_text, layer_text, net_of

SQUARE = np.float32([[2, 2], [10, 2], [10, 10], [2, 10]])


def net_for(kind, settings="", **inputs):
    shapes = {name: np.shape(array) for name, array in inputs.items()}
    net = net_of(
        "force_backward: true " + inputs_text(**shapes) + layer_text("y", kind, " ".join(inputs), "y", settings)
    )
    net.forward(**inputs)
    return net


def cut(outlines, regions, side=12, scale=1):
    """All objects are in image 1."""
    parts = [masks.edges(outline) for outline in outlines]
    ends = np.cumsum([len(part) for part in parts])
    objects = [[1, *part[:, :2].min(0), *part[:, 2:4].max(0), end - len(part), end] for part, end in zip(parts, ends)]
    inputs = {"info": [[9, 9, 7], [9, 9, scale]], "objects": objects, "edges": np.concatenate(parts), "rois": regions}
    return net_for("MaskTargets", f"mask_target_param {{ resolution: {side} }}", **inputs).blobs["y"].data[:, 0]


def test_a_region_gets_the_mask_of_the_object_that_it_overlaps_most(guard_bands):
    triangle = np.float32([[20, 0], [32.1, 0], [20, 12.1]])
    found = cut(
        [[SQUARE], [triangle]], [[1, 0, 0, 24, 24], [1, 40, 0, 64, 24], [1, 12, 4, 36, 16], [0, 0, 0, 9, 9]], 12, 2
    )
    y, x = np.mgrid[:12, :12]
    assert_array_equal(found[0], (x >= 2) & (x < 10) & (y >= 2) & (y < 10))
    assert_array_equal(found[1], x + y <= 11)
    assert_array_equal(found[2], x < 4)
    assert (found[3] == -1).all()


def test_the_parts_of_a_mask_are_united_and_one_that_winds_twice_has_a_hole():
    ring = np.concatenate([SQUARE, SQUARE[:1], SQUARE / 2 + 3, SQUARE[:1] / 2 + 3])
    wanted = np.zeros((2, 12, 12))
    wanted[:, 2:10, 2:10], wanted[0, 4:, 4:], wanted[1, 4:8, 4:8] = 1, 1, 0
    assert_array_equal([cut([each], [[1, 0, 0, 12, 12]])[0] for each in ([SQUARE, SQUARE + 2], [ring])], wanted)


def test_run_lengths_give_their_own_pixels_and_polygons_nearly_the_coco_librarys(rng):
    pytest.importorskip("faster_coco_eval")
    pixels = rng.random((12, 12)) < 0.5
    assert_array_equal(cut([masks.encode(pixels)], [[1, 0, 0, 12, 12]])[0], pixels)
    angles = np.linspace(0, 2 * np.pi, 15, endpoint=False)
    star = [14 + rng.uniform(9, 17, (15, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])]
    assert (cut([star], [[1, 0, 0, 28, 28]], 28)[0] == masks.decode(masks.run_lengths(star, (28, 28)))).mean() > 0.985


@pytest.mark.parametrize("span", [(0, 0), (-1, 3), (0, 5), (np.nan, 2)])
def test_an_object_whose_edges_are_not_there_has_no_mask(guard_bands, span):
    inputs = {"info": [[9, 9, 1]], "objects": [[0, 2, 2, 10, 10, *span]], "edges": masks.edges([SQUARE])}
    assert (net_for("MaskTargets", **inputs, rois=[[0, 0, 0, 12, 12]]).blobs["y"].data == -1).all()


@pytest.mark.parametrize("shape", [(), (5,), (3, 2, 2)])
def test_foreground_rows_follow_the_labels_both_ways(guard_bands, rng, shape):
    x = rng.standard_normal((20, *shape)).astype(np.float32)
    net = net_for("ForegroundRows", labels=np.ones(20), x=x)
    for count, rows in (9, 16), (0, 8), (8, 8), (20, 24):
        labels = rng.permutation([2] * count + [0] * (20 - count))
        y = net.forward(labels=labels, x=x)["y"]
        assert_array_equal(y, np.concatenate([x[labels > 0], np.zeros((rows - count, *shape))]))
        assert_array_equal(net.backward(y=y.copy())["x"].T, x.T * (labels > 0))


@pytest.mark.parametrize("channels", [1, 3])
def test_the_mask_loss_is_the_mean_over_the_foregrounds_own_channels(guard_bands, rng, channels):
    x, targets, labels = 3 * rng.standard_normal((4, channels, 3, 3)), rng.integers(2, size=(4, 1, 3, 3)), [2, 0, 1, 1]
    targets[3] = -1
    own, wanted = x[[0, 2], [2, 1] if channels > 1 else 0], targets[[0, 2], 0]
    loss = net_for("MaskLoss", x=x, masks=targets, labels=labels).blobs["y"].data
    assert_allclose(loss, (np.logaddexp(0, own) - own * wanted).mean(), 1e-5)
    check_gradient('type: "MaskLoss"', x, targets, labels)


def test_a_region_needs_a_class_that_has_a_channel():
    inputs = {"logits": np.zeros((2, 3, 2, 2)), "masks": np.ones((2, 1, 2, 2)), "labels": np.array([1, 3])}
    with pytest.raises(CaffeError, match="class 3 in bottom 'labels' is outside 0 to 2"):
        net_for("MaskLoss", **inputs)
