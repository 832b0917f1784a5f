"""Reshape, Cut and Resample with sizes that are expressions of their bottoms' shapes."""

import copy
from collections.abc import Iterable

from pycaffe_lite.layers.base import Blobs, Layer
from pycaffe_lite.layers.cropping import Cut
from pycaffe_lite.layers.registry import register
from pycaffe_lite.layers.reshaping import Reshape
from pycaffe_lite.layers.resizing import Resample
from pycaffe_lite.layers.size_expressions import LARGEST, evaluate


class Dynamic(Layer):
    """Fills in the plain layer's settings for the present shapes. Bottoms after the first only lend their shapes."""

    bottoms = 1, 10  # an expression numbers them with one digit

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.param = copy.deepcopy(self.param)
        super().setup(bottom[:1], top)

    def has_gradient(self, bottom_index: int) -> bool:
        return bottom_index == 0

    def sizes(self, expressions: Iterable[str], bottom: Blobs) -> list[int]:
        return [evaluate(expression, [blob.shape[1:] for blob in bottom]) for expression in expressions]


@register()
class DynamicReshape(Dynamic, Reshape):
    """Gives each sample the shape that `size` works out to, in which -1 takes what is left."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.param.reshape_param.axis = 1
        self.param.reshape_param.shape.dim[:] = self.sizes(self.param.dynamic_param.size, bottom)
        super().reshape(bottom[:1], top)


@register()
class DynamicCut(Dynamic, Cut):
    """A Cut from where `start` works out to, up to where `end` does."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.param.cut_param.start[:] = self.sizes(self.param.dynamic_param.start, bottom)
        self.param.cut_param.end[:] = [end or LARGEST for end in self.sizes(self.param.dynamic_param.end, bottom)]
        super().reshape(bottom[:1], top)


@register()
class DynamicResample(Dynamic, Resample):
    """A Resample to the height and width that `size` works out to."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        sizes = self.sizes(self.param.dynamic_param.size, bottom)
        self.require(len(sizes) == 2 and min(sizes) > 0, f"it needs a positive height and width, not {sizes}.")
        self.param.resample_param.height, self.param.resample_param.width = sizes
        super().reshape(bottom[:1], top)
