"""The memory behind a blob's data or its diff."""

from pycaffe_lite.tensor.shapes import MAX_AXES, Shape, arrange, check_fits
from pycaffe_lite.tensor.storage import Storage
from pycaffe_lite.tensor.tensor import ExposedTensors, Tensor, reshaping_by_layers

__all__ = ["MAX_AXES", "ExposedTensors", "Shape", "Storage", "Tensor", "arrange", "check_fits", "reshaping_by_layers"]
