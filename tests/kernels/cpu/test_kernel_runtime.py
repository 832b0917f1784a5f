"""The compiler's cache and the thread pool, in fresh processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
DOUBLE = """
import numpy as np
from pycaffe_lite.kernels import cpu, formulas
x = np.arange(100000, dtype=np.float32)
cpu.apply(formulas.add, x, x, x)
print(int(x[-1]))
"""


def run(*arguments, cwd=ROOT, **environment):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_the_cache_is_used_and_a_stale_or_damaged_entry_is_rebuilt(tmp_path):
    shutil.copytree(ROOT / "pycaffe_lite", tmp_path / "pycaffe_lite", ignore=shutil.ignore_patterns("__pycache__"))

    def double():
        done = run("-c", DOUBLE, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"), GLOG_minloglevel="0")
        return int(done.stdout), "Compiling" in done.stderr

    assert [double(), double()] == [(199998, True), (199998, False)]
    (entry,) = (tmp_path / "cache").rglob("formula_*.o")
    content = bytearray(entry.read_bytes())
    content[200] ^= 1
    entry.write_bytes(content)
    assert double() == (199998, True)
    source = tmp_path / "pycaffe_lite/kernels/expression.py"
    source.write_text(source.read_text().replace('"add": "add"', '"add": "sub"'))
    assert double() == (0, True)
    assert len(list((tmp_path / "cache").rglob("formula_*.o"))) == 1


def test_kernels_run_with_nowhere_to_cache_them(tmp_path):
    (tmp_path / "file").touch()
    assert run("-c", DOUBLE, NUMBA_CACHE_DIR=str(tmp_path / "file")).stdout == "199998\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_run_kernels():
    fork = "import os\nif not (child := os.fork()):\n cpu.apply(formulas.add, x, x, x); os._exit(int(x[1]))\n"
    assert (
        run("-c", DOUBLE + fork + "print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))").stdout.split()[1] == "4"
    )


@pytest.mark.parametrize(("lanes", "layer", "threads"), [(4, "workqueue", 1), (8, "omp", 5), (16, "tbb", 16)])
def test_kernels_pass_at_every_width_thread_count_and_threading_layer(lanes, layer, threads):
    files = [
        f"tests/kernels/cpu/test_{name}_kernels.py" for name in ("convolution", "elementwise", "integer", "pooling")
    ]
    settings = {"PYCAFFE_LITE_LANES": str(lanes), "NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": str(threads)}
    run("-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *files, **settings)
