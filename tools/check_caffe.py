"""Runs random nets of stock layers on Caffe 1.0 and on this package, and holds both to the tests' float64 reference.

    python -m tools.check_caffe PYTHON [--nets 3000] [--first 0] [--show]

PYTHON is an interpreter that has the real pycaffe, such as that of conda-forge's `caffe`. Each net is run forward,
backward or by a solver, with reshapes, edits and partial passes in between. The nets keep clear of the cases that
docs/from-caffe.md lists, so any difference is a fault.
"""

import argparse
import os
import subprocess
import sys

import numpy as np

import pycaffe_lite
from tests.reference import worker
from tests.reference.cases import draw_case
from tests.reference.player import Player

FAULTS_SHOWN = 3  # for each net, without --show


class RealCaffe:
    """One process for all the nets, since importing Caffe takes longer than running one."""

    def __init__(self, python: str) -> None:
        # With this checkout on its path, it would import our `caffe`.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        self.process = subprocess.Popen(
            [python, worker.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment | {"GLOG_minloglevel": "2"},
        )

    def play(self, script: list[tuple]) -> list[np.ndarray]:
        worker.send(script, self.process.stdin)
        return worker.receive(self.process.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", metavar="PYTHON")
    parser.add_argument("--nets", type=int, default=3000)
    parser.add_argument("--first", type=int, default=0, help="the first net's seed")
    parser.add_argument("--show", action="store_true", help="print each failing net, its script and all its faults")
    args, failed = parser.parse_args(), 0
    pycaffe_lite.init_log(2)
    real = RealCaffe(args.python)
    for seed in range(args.first, args.first + args.nets):
        case = draw_case(seed, stock=True)
        faults = [f"ours: {line}" for line in case.faults(Player(pycaffe_lite).play(case.script))]
        try:
            faults += [f"Caffe: {line}" for line in case.faults(real.play(case.script))]
        except (EOFError, BrokenPipeError):
            faults.append(f"Caffe ended with status {real.process.wait()}")
            real = RealCaffe(args.python)
        if faults:
            failed += 1
            print(f"FAIL seed {seed}", *([case, *faults] if args.show else faults[:FAULTS_SHOWN]), sep="\n", flush=True)
    real.process.communicate()
    print(f"{args.nets - failed} passed, {failed} failed")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
