"""ONNX: `reader` and `writer`, each with its table of small functions. Importing either needs the `onnx` extra."""

from pycaffe_lite.errors import import_extra

import_extra("onnx", "onnx")
