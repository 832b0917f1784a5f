"""ONNX's operators as layers, one module a family. Importing this package fills `builder.READERS`."""

from pycaffe_lite.onnx.operators import (  # noqa: F401
    activations,
    arithmetic,
    indexing,
    moving,
    normalization,
    products,
    quantized,
    recurrent,
    reductions,
    resizing,
    windows,
)
