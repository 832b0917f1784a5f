import subprocess
import sys

import pytest

SCRIPT = """
import os
from pycaffe_lite.support import seeds
%s
for _ in range(3):
    if not os.fork():
        print(seeds.next_seed(), flush=True)
        os._exit(0)
    os.wait()
"""


@pytest.mark.parametrize(("setup", "distinct"), [("seeds.next_seed()", 3), ("seeds.set_random_seed(1)", 1)])
def test_forked_workers_draw_their_own_numbers_unless_seeded(setup, distinct):
    result = subprocess.run([sys.executable, "-c", SCRIPT % setup], capture_output=True, text=True, check=True)
    assert len(set(result.stdout.split())) == distinct
