"""The processor that kernels are compiled for, as a few numbers."""

import os

import llvmlite.binding as llvm

from pycaffe_lite.kernels.numba_internals import host_features, settings
from pycaffe_lite.support import ranks

TRIPLE = llvm.get_process_triple()
CPU_NAME = settings.CPU_NAME or llvm.get_host_cpu_name()
FEATURES = host_features() if settings.CPU_FEATURES is None else settings.CPU_FEATURES
IS_X86 = TRIPLE.startswith("x86_64")

_has = set(FEATURES.split(","))
_NATIVE_LANES = 16 if "+avx512f" in _has else 8 if "+avx" in _has else 4
# Any width runs correctly anywhere, so the override lets one machine test the shapes of all.
LANES = int(os.environ.get("PYCAFFE_LITE_LANES", _NATIVE_LANES))
HAS_CHEAP_MASKS = "+avx512f" in _has and LANES == 16
REGISTERS = 32 if LANES == 16 or not IS_X86 else 16

# The register tile: how many rows fit beside each number of vectors.
TILE_ROWS = {1: 8, 2: 8, 3: 6, 4: 6} if REGISTERS == 32 else {1: 8, 2: 6}
TILE_VECTORS = max(TILE_ROWS)

THREADS: int = settings.NUMBA_NUM_THREADS if "NUMBA_NUM_THREADS" in os.environ else ranks.cores()
