"""Dropout."""

import numpy as np

from pycaffe_lite.kernels.formulas import multiply
from pycaffe_lite.kernels.scalar import Value, where
from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.registry import register
from pycaffe_lite.proto import caffe_pb2


def drop(x: Value, noise: Value, ratio: Value, scale: Value) -> Value:
    return where(noise >= ratio, x * scale, 0)


@register()
class Dropout(Layer):
    """In training, zeroes a random fraction of the values and scales up the rest."""

    in_place = keeps_channels = True
    needs_bottom = needs_top = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.dropout_param
        self.ratio = param.dropout_ratio
        self.require(0 <= self.ratio < 1, f"dropout_ratio {self.ratio:g} must be at least 0 and below 1.")
        self.is_random = self.phase == caffe_pb2.TRAIN
        if param.scale_train:
            self.scale = 1 / (1 - self.ratio) if self.is_random else 1
        else:
            self.scale = 1 if self.is_random else 1 - self.ratio

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        noise = self.saved("noise", top[0].shape) if self.is_random else None
        if noise is not None:
            self.kernels.uniform(noise, self.counters)
        self._apply(top[0].values, bottom[0].values, noise)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._apply(bottom[0].grads, top[0].grads, self.saved("noise", top[0].shape) if self.is_random else None)

    def _apply(self, target: np.ndarray, source: np.ndarray, noise: np.ndarray | None) -> None:
        if noise is not None:
            self.kernels.apply(drop, target, source, noise, self.ratio, self.scale)
        elif self.scale == 1:
            self.kernels.copy(target, source)
        else:
            self.kernels.apply(multiply, target, source, self.scale)
