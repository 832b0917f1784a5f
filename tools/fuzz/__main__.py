"""Feeds mutated files and random layers to the product. Only CaffeError may come out: no crash, hang or other error.

    python -m tools.fuzz [--seconds 600] [--jobs N] [TARGET ...]
    python -m tools.fuzz --replay SEED TARGET

Each target gets that much processor time, in a process of its own. A case depends only on its target and its seed.
"""

import argparse
import faulthandler
import logging
import multiprocessing
import multiprocessing.connection
import os
import resource
import sys
import tempfile
import time
import traceback
from collections.abc import MutableSequence

from pycaffe_lite.support.log import logger
from tools.fuzz.targets import TARGETS

HANG_SECONDS = 120
MOST_BYTES = 4 << 30  # a case that wants more fails, before the machine runs out
SEED, ACCEPTED, FINDINGS, MILLISECONDS = range(4)


def fuzz(name: str, first: int, seconds: float, folder: str, counts: MutableSequence[int]) -> None:
    """`counts` outlives a crash."""
    os.chdir(folder)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    logger.handlers.clear()
    logger.addHandler(logging.NullHandler())
    target = TARGETS[name]
    target.prepare()
    start, found = time.process_time(), set()
    for counts[SEED] in range(first, sys.maxsize):
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            counts[ACCEPTED] += target.accepts(counts[SEED])
        except Exception as error:
            place = type(error), *(frame.lineno for frame in traceback.extract_tb(error.__traceback__)[-2:])
            counts[FINDINGS] += 1
            if place not in found:
                found.add(place)
                print(f"{name}, seed {counts[SEED]}:\n{traceback.format_exc(-4)}", flush=True)
        counts[MILLISECONDS] = int(1000 * (time.process_time() - start))
        if counts[MILLISECONDS] >= 1000 * seconds:
            return


class Run:
    def __init__(self, name: str, first: int, seconds: float) -> None:
        self.name, self.first, self.folder = name, first, tempfile.TemporaryDirectory()
        self.counts = multiprocessing.Array("q", [first - 1, 0, 0, 0], lock=False)
        self.process = multiprocessing.Process(target=fuzz, args=(name, first, seconds, self.folder.name, self.counts))
        self.process.start()

    def finish(self) -> bool:
        """Prints its figures, and returns whether it found anything."""
        self.process.join()
        self.folder.cleanup()
        (seed, accepted, findings, milliseconds), status = self.counts, self.process.exitcode
        ending = f"; died with status {status} at seed {seed}" if status else ""
        cases = f"{seed + 1 - self.first} cases in {milliseconds / 1000:.0f} s"
        print(f"{self.name}: {cases}, {accepted} accepted, {findings} foreign errors{ending}", flush=True)
        return bool(status or findings)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", default=list(TARGETS), metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="targets at a time")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--replay", type=int, metavar="SEED", help="run this one case")
    args = parser.parse_args()
    first, seconds = (args.seed, args.seconds) if args.replay is None else (args.replay, 0)
    waiting, running, failed = list(args.targets), dict[object, Run](), False
    while waiting or running:
        while waiting and len(running) < args.jobs:
            run = Run(waiting.pop(0), first, seconds)
            running[run.process.sentinel] = run
        for sentinel in multiprocessing.connection.wait([run.process.sentinel for run in running.values()]):
            failed |= running.pop(sentinel).finish()
    return failed


if __name__ == "__main__":
    sys.exit(main())
