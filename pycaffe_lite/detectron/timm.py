"""A PyTorch ResNet's weights under Detectron's names, for Detectron's input."""

import re
from collections.abc import Sequence

import numpy as np

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.pretrained import read_pretrained
from pycaffe_lite.support.paths import PathLike

# ImageNet's statistics, which these weights expect to have been applied. BGR, for values from 0 to 255.
MEAN, DEVIATION = np.array([0.406, 0.456, 0.485]) * 255, np.array([0.225, 0.224, 0.229]) * 255
EPSILON = 1e-5
_BRANCHES = {"conv1": "branch2a", "conv2": "branch2b", "conv3": "branch2c", "downsample": "branch1"}


def read_backbone(name: PathLike, pixel_means: Sequence[float]) -> dict[str, np.ndarray]:
    layers, arrays = dict(read_pretrained(name)), dict[str, np.ndarray]()
    try:
        for layer in [layer for layer in layers if f"{layer}_bn" in layers]:
            (weights,), (mean, variance, _), (gain, bias) = (layers[layer + part] for part in ("", "_bn", "_scale"))
            if match := re.fullmatch(rf"layer(\d)_(\d+)_({'|'.join(_BRANCHES)})", layer):
                convolution = affine = f"res{int(match[1]) + 1}_{match[2]}_{_BRANCHES[match[3]]}"
            else:  # the stem takes on the order of the channels, their scale and the difference in their means
                convolution, affine = layer, f"res_{layer}"
                weights = weights[:, ::-1] / DEVIATION[:, None, None]
                mean = mean - weights.sum((2, 3)) @ (np.array(pixel_means) - MEAN)
            gain = gain / np.sqrt(variance + EPSILON)
            arrays |= {f"{convolution}_w": weights, f"{affine}_bn_s": gain, f"{affine}_bn_b": bias - mean * gain}
    except (KeyError, ValueError):
        raise CaffeError("these are not the weights of a plain ResNet or ResNeXt.", where=name) from None
    return {key: array.astype(np.float32) for key, array in arrays.items()}
