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
_PERMUTES = {("+avx512f", 16): "llvm.x86.avx512.permvar.sf.512", ("+avx2", 8): "llvm.x86.avx2.permps"}
PERMUTE_INSTRUCTION = next((name for (needs, lanes), name in _PERMUTES.items() if needs in _has and lanes == LANES), "")
REGISTERS = 32 if LANES == 16 or not IS_X86 else 16

# The register tile: how many rows fit beside each number of vectors.
TILE_ROWS = {1: 8, 2: 8, 3: 6, 4: 6} if REGISTERS == 32 else {1: 8, 2: 6}
TILE_VECTORS = max(TILE_ROWS)

# The tile that pairs terms: its rows for each number of vectors. It gains where additions have units of their own.
PAIRED_ROWS = {2: 8, 3: 6, 4: 5} if REGISTERS == 32 else {2: 4}
PAIRS_TERMS = CPU_NAME == "znver5" and HAS_CHEAP_MASKS

# The tile that skips zeros: its most vectors, and the largest fraction of nonzero inputs at which it is the quickest.
# Every multiply-add needs a load there, and Arm cores have more of the first than of the second.
SPARSE_VECTORS = 8
SPARSE_DENSITY = 0.3 if not IS_X86 else 0.58 if PAIRS_TERMS else 0.66

_HAS_VNNI = "+avx512vnni" in _has or ("+avxvnni" in _has and LANES < 16)
_HAS_PAIRS = {4: "+sse2", 8: "+avx2", 16: "+avx512bw"}[LANES] in _has
_HAS_SDOT = "+dotprod" in _has and LANES == 4
# The ways to multiply bytes that this processor has, the quickest first.
INTEGER_METHODS = [
    name for name, has in [("vnni", _HAS_VNNI), ("pairs", _HAS_PAIRS), ("sdot", _HAS_SDOT), ("portable", True)] if has
]
INTEGER_METHOD = INTEGER_METHODS[0]

# In floats: what one operand of a product may take of a core's second-level cache, the Winograd weights that can stay
# there beside a short block of tiles, and the size below which images are in some cache and need no prefetching.
CACHED_OPERAND_FLOATS, CACHED_WINOGRAD_FLOATS, CACHED_IMAGE_FLOATS = 96 << 10, 160 << 10, 1 << 19
WEIGHT_FETCH_COST = 20  # how many vector multiplications take as long as fetching a vector of weights from memory

# Less work than this is not worth handing to another thread.
JOB_PRODUCTS, JOB_ELEMENTS = 1 << 17, 1 << 14

THREADS: int = settings.NUMBA_NUM_THREADS if "NUMBA_NUM_THREADS" in os.environ else ranks.cores()
