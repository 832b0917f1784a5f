"""pycaffe's compiled module, whose types scripts name."""

# ruff: noqa: F401
import pycaffe_lite
from pycaffe_lite import __version__
from pycaffe_lite.blob import BlobVec
from pycaffe_lite.layers.base import Phase
from pycaffe_lite.proto.caffe_pb2 import LayerParameter, SolverParameter

# What pycaffe gives as C++ vectors are lists here.
BoolVec = DtypeVec = IntVec = LayerVec = NetVec = RawBlobVec = StringVec = list


def __getattr__(name: str) -> object:
    return getattr(pycaffe_lite, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *pycaffe_lite.__all__})


__all__ = [name for name in __dir__() if not name.startswith("_")]
