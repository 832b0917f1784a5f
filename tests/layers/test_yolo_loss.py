import numpy as np
import pytest
from numpy.testing import assert_allclose

import pycaffe_lite as caffe
from pycaffe_lite.darknet.model import read_model
from pycaffe_lite.layers.detection.yolo_loss import iou_delta, overlap


def test_the_plain_delta_is_the_gradient_of_yolov3s_loss(tmp_path, rng):
    """Cross-entropies, and half the squared error of the sizes. The one truth is in cell (1, 0) and fits anchor 1."""
    text = (
        "[net] width=2 height=2 channels=14 [yolo] classes=2 num=2 anchors=.2,.2,1,1 ignore_thresh=1 iou_normalizer=1"
    )
    (tmp_path / "a.cfg").write_text(text.replace(" ", "\n"))
    param = read_model(tmp_path / "a.cfg", training=True).net
    param.force_backward = True
    net, x = caffe.Net(param, "TRAIN"), rng.normal(size=(2, 7, 2, 2))

    def loss(x):
        def entropy(logits, targets):
            return (np.logaddexp(0, logits) - logits * targets).sum()

        cell = x[1, :, 0, 1]
        box = entropy(cell[:2], [0.4, 0.6]) + np.square(cell[2:4] - np.log([0.8, 1.2])).sum() / 2
        return entropy(x[:, 4], 0) - cell[4] + entropy(cell[5:], [0, 1]) + (2 - 0.4 * 0.6) * box

    net.forward(data=x.reshape(1, 14, 2, 2), truth=np.array([[[0.7, 0.3, 0.4, 0.6, 1]]]))
    want = [(loss(x + step) - loss(x - step)) / 2e-4 for step in 1e-4 * np.eye(x.size).reshape(-1, *x.shape)]
    assert_allclose(net.backward()["data"].ravel(), want, atol=1e-5)


@pytest.mark.parametrize("truth", [[0.5, 0.42, 0.3, 0.2], [0.38, 0.52, 0.1, 0.5]])
def test_the_iou_step_is_the_gradient_with_the_sizes_doubled(truth):
    box, truth = np.array([[0.4], [0.5], [0.25], [0.3]]), np.array(truth)[:, None]
    steps = 1e-3 * np.eye(4)
    slopes = (overlap(box + steps, truth) - overlap(box - steps, truth)) / 2e-3
    assert_allclose(iou_delta("iou", box, truth)[:, 0], slopes * [1, 1, 2, 2], atol=1e-3)
