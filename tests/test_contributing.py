"""Follows CONTRIBUTING.md's walk-throughs, each in a process of its own."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CHECKS = [
    """
import numpy as np
from tests.layers import test_stock_layers as table
case, rng = ("Cube", "", [table.X], lambda x: x**3), np.random.default_rng(0)
table.test_forward_matches_the_definition(None, rng, case)
table.test_gradients_match_finite_differences(None, rng, case)
table.test_in_place_changes_nothing(case)
""",
    """
x, y = np.random.default_rng(0).random((2, 5, 37), np.float32)
running_sums(y, x)
assert np.allclose(y, x.cumsum(0))
""",
    """
from pycaffe_lite.interchange import format_table, loading
format_table.FORMATS.append(ROW)
open(path := __file__ + ".table", "w").write("1 2 3\\n4 5 6\\n")
assert loading.load(path).forward(x=[[1, 0, 2]])["y"].tolist() == [[7, 16]]
assert [layer.type for layer in loading.read_graph(path).layer] == ["Input", "InnerProduct"]
""",
]


@pytest.mark.parametrize("number", range(len(CHECKS)))
def test_the_walk_through_works(tmp_path, number):
    code = re.findall(r"^```python\n(.*?)^```", (ROOT / "CONTRIBUTING.md").read_text("utf-8"), re.M | re.S)[number]
    (tmp_path / "example.py").write_text(f"import sys; sys.path.append({str(ROOT)!r})\n{code}{CHECKS[number]}", "utf-8")
    subprocess.run([sys.executable, tmp_path / "example.py"], check=True)
