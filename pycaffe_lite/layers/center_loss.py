"""The loss that face recognition adds to a softmax, to draw each person's features together."""

import numpy as np

from pycaffe_lite.layers.base import Blobs, Flags
from pycaffe_lite.layers.labels import as_indices
from pycaffe_lite.layers.losses import Loss
from pycaffe_lite.layers.registry import register


@register()
class CenterLoss(Loss):
    """Half the mean squared distance from each sample to the learnt centre of its class. From caffe-face.

    As there, a centre's diff is no true gradient, and ignores the loss weight: it is the sum of the centre's offsets
    from its samples, divided by one more than their number.
    """

    on_host = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.center_loss_param
        self.require(param.num_output, "num_output must be set to the number of classes.")
        self.centers = self.add_blob(
            (param.num_output, bottom[0].count_from(bottom[0].axis(param.axis))), param.center_filler
        )

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        samples, width = bottom[0].shape[0], self.centers.shape[1]
        fits = bottom[0].count == samples * width and bottom[1].count == samples
        self.require(fits, f"bottoms {bottom[0]} and {bottom[1]} must have {width} values and one label a sample.")

    def _offsets(self, bottom: Blobs) -> tuple[np.ndarray, np.ndarray]:
        """Each sample less its centre, and its label."""
        labels = as_indices(self, bottom[1], self.centers.shape[0]).ravel()
        centers = self.centers.read()[labels]
        return bottom[0].read().reshape(centers.shape) - centers, labels

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        offsets, labels = self._offsets(bottom)
        top[0].write(np.square(offsets).sum() / (2 * max(1, len(labels))))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        offsets, labels = self._offsets(bottom)
        if self.centers.learns:
            diff = self.centers.read_diff()
            np.subtract.at(diff, labels, offsets / (np.bincount(labels)[labels, None] + 1))
            self.centers.write_diff(diff)
        if propagate_down[0]:
            bottom[0].write_diff(offsets.reshape(bottom[0].shape) * top[0].read_diff() / len(labels))
