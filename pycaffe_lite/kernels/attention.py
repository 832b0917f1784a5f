"""Attention's weights from any back end's other functions."""

import numpy as np

from pycaffe_lite.kernels import backend
from pycaffe_lite.kernels.formulas import multiply_add


def attention_weights(weights: np.ndarray, q: np.ndarray, k: np.ndarray, mask: np.ndarray | None, scale: float) -> None:
    """softmax(scale * q kᵀ + mask)"""
    backend().matrix_product(weights, q, k.mT)
    backend().apply(multiply_add, weights, weights, scale, 0.0 if mask is None else mask)
    backend().softmax(weights, weights)
