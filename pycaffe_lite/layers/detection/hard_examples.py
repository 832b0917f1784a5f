"""R-FCN's online mining of hard examples: losses for each region, and the choice of the regions to learn from."""

import math

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.scalar import Value, where
from pycaffe_lite.layers.base import Blobs, Layer
from pycaffe_lite.layers.detection.smooth_l1 import SmoothL1Loss, smooth_l1
from pycaffe_lite.layers.losses import NormalizedLoss
from pycaffe_lite.layers.registry import register


def _one_channel(blob: Blob) -> tuple[int, ...]:
    """The shape of a value for each region."""
    return blob.num, 1, blob.height, blob.width


@register()
class SmoothL1LossOHEM(NormalizedLoss, SmoothL1Loss):
    """SmoothL1Loss that obeys `loss_param`. A second top takes each region's loss, summed over the channels."""

    bottoms, tops = (2, 3), (1, 2)

    def sigma(self) -> float:
        return 1.0

    def sum_divisor(self, bottom: Blobs) -> float:
        return self.fixed_divisor(math.prod(_one_channel(bottom[0])), bottom[0].num)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        regions = _one_channel(bottom[0])
        for blob in top[1:]:
            blob.reshape(*regions)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        super().forward(bottom, top)
        for blob in top[1:]:
            self.kernels.fill(blob.values, 0)
            by_region = blob.values.reshape(blob.shape[: len(bottom[0].shape)])
            self.kernels.add_sums(smooth_l1, by_region, *self.terms(bottom, 0))


def one_if_harder(
    image: Value, loss: Value, index: Value, other_image: Value, other_loss: Value, other_index: Value
) -> Value:
    is_harder = (other_loss > loss) | ((other_loss == loss) & (other_index < index))
    return where((other_image == image) & is_harder, 1, 0)


def kept(value: Value, rank: Value, count: Value, otherwise: Value) -> Value:
    return where(rank < count, value, otherwise)


@register()
class BoxAnnotatorOHEM(Layer):
    """Keeps the labels and box weights of the `roi_per_img` regions of each image whose loss is largest.

    Its bottoms are the regions, their losses, their labels and their box weights. Ties go to the earlier region.
    """

    bottoms, tops = (4, 4), (2, 2)
    needs_bottom = needs_top = False

    def has_gradient(self, bottom_index: int) -> bool:
        return False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        rois, losses, labels, weights = bottom
        self.require(self.param.box_annotator_ohem_param.roi_per_img, "roi_per_img must be set, and positive.")
        self.require(rois.channels == 5, f"regions {rois} must have 5 channels: an image's number and a box.")
        shape = _one_channel(rois)
        for blob in losses, labels:
            self.require(blob.count == math.prod(shape), f"bottom {blob} needs one value for each region of {rois}.")
        self.require(_one_channel(weights) == shape, f"bottom {weights} needs weights for each region of {rois}.")
        top[0].reshape(*shape)
        top[1].reshape(shape[0], weights.channels, *shape[2:])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        k, param, (rois, losses, labels, weights) = self.kernels, self.param.box_annotator_ohem_param, bottom
        images = k.dense(rois.values[:, :1]).reshape(-1)
        keys = images, k.dense(losses.values).reshape(-1), k.constant(np.arange(len(images)))
        ranks = self.zeros(len(images), 1)
        k.add_sums(one_if_harder, ranks, *(key[:, None] for key in keys), *keys)
        for result, given, otherwise in (top[0], labels, param.ignore_label), (top[1], weights, 0):
            values = k.dense(given.values).reshape(result.shape)
            k.apply(kept, result.values, values, ranks.reshape(top[0].shape), param.roi_per_img, otherwise)
