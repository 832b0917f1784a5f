"""Estimates a step's time on many cores, on a machine that has few.

The step is planned for that many threads, and each job is timed alone. A launch then lasts as long as its busiest
thread, with jobs dealt out as the pool deals them. Python's time between launches is added whole. The model knows
nothing of shared caches, of the memory's bandwidth or of clock speeds, so real machines will do worse.
"""

import collections
import ctypes
import heapq
import itertools
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import pycaffe_lite
from pycaffe_lite.kernels.arrays import ceil_div
from pycaffe_lite.kernels.cpu import program, threads
from pycaffe_lite.kernels.cpu.compiler import kernel
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, as_ints, call
from pycaffe_lite.kernels.cpu.target import THREADS
from pycaffe_lite.kernels.cpu.threads import ARGUMENTS, CODE, JOBS, LENGTH
from tools.peers import prepare

TEAMS = 8, 16, 64
REPEATS = 5
ROUNDS = 3  # the thread counts take turns, since a drift in speed between two of them would pass for efficiency
# Assumed: starting and ending a launch passes a cache line to and from each thread.
LAUNCH_SECONDS, LAUNCH_SECONDS_A_THREAD = 1e-6, 5e-8


@kernel
def _time_jobs(job: int, scratch: Floats, launches: int, count: int, clock: int, clock_id: int, stamps: Ints) -> None:
    """Each stamp is a timespec."""
    words = as_ints(launches)
    call(clock, clock_id, stamps)
    for _ in range(count):
        for inner_job in range(words[JOBS]):
            call(words[CODE], inner_job, scratch, words + ARGUMENTS)
            stamps = stamps + 2
            call(clock, clock_id, stamps)
        words = words + words[LENGTH]


class Stopwatch:
    """Stands in for the thread pool."""

    def __init__(self) -> None:
        self.launches: list[tuple[int, np.ndarray]] = []  # a kernel's address, and its jobs' seconds
        self.seconds = 0.0  # spent in here

    def run(self, launches: int, count: int, scratch_floats: int, parallel: bool) -> None:
        started, heads, at = time.thread_time(), [], launches
        for _ in range(count):
            heads.append(head := (ctypes.c_int64 * ARGUMENTS).from_address(at))
            at += 8 * head[LENGTH]
        ends = np.cumsum([head[JOBS] for head in heads])
        stamps = np.zeros((ends[-1] + 1, 2), np.int64)
        clock = ctypes.cast(ctypes.CDLL(None).clock_gettime, ctypes.c_void_p).value
        program.run_here(
            _time_jobs, 1, launches, count, clock, time.CLOCK_THREAD_CPUTIME_ID, stamps, scratch=scratch_floats
        )
        seconds = np.diff(stamps @ [10**9, 1]) / 1e9
        self.launches += zip((head[CODE] for head in heads), np.split(seconds, ends[:-1]))
        self.seconds += time.thread_time() - started


def launch_seconds(jobs: np.ndarray, team: int) -> float:
    """A thread takes jobs from the front of its own range, and then from the back of the others'."""
    if len(jobs) == 1 or team == 1:
        return float(jobs.sum())
    edges = [ceil_div(len(jobs) * thread, team) for thread in range(team + 1)]
    ranges = [collections.deque(jobs[start:end]) for start, end in itertools.pairwise(edges)]
    free = [(0.0, thread) for thread in range(team)]
    for _ in jobs:
        now, thread = free[0]
        source = next(each for each in ranges[thread:] + ranges[:thread] if each)
        heapq.heapreplace(free, (now + (source.popleft() if source is ranges[thread] else source.pop()), thread))
    return max(free)[0] + LAUNCH_SECONDS + LAUNCH_SECONDS_A_THREAD * team


def step_of(path: str, batch: int, training: bool) -> Callable[[], object]:
    model, rng = prepare.deployed_net(path, batch), np.random.default_rng(0)
    inputs = {"data": rng.standard_normal(model.layer[0].input_param.shape[0].dim, np.float32)}
    if training:
        prepare.add_loss(model, inputs, rng)
        solver = pycaffe_lite.Solver(model, keep=[], base_lr=1e-4, lr_policy="fixed", momentum=0.9, weight_decay=5e-4)
    net = solver.net if training else pycaffe_lite.Net(model, pycaffe_lite.TEST, keep=[])
    for layer in net.layers:
        for index, blob in enumerate(layer.blobs):
            if len(blob.shape) > 1:
                blob.write(rng.standard_normal(blob.shape, np.float32) / np.sqrt(blob.count_from(1)))
            elif layer.type == "BatchNorm":
                blob.write(index > 0)
    for name, array in inputs.items():
        net.blobs[name].write(array)
    return (lambda: solver.step(1)) if training else lambda: net.forward(**inputs)


def timed_launches(step: Callable[[], object]) -> tuple[list[tuple[int, np.ndarray]], float]:
    """Each job's least time in some steps, and Python's."""
    runs = []
    for _ in range(1 + REPEATS):
        threads._teams["shared"] = watch = Stopwatch()
        started = time.thread_time()
        step()
        runs.append((watch.launches, time.thread_time() - started - watch.seconds))
    threads._teams.clear()
    launches, serial = zip(*runs[1:])
    return [(same[0][0], np.min([jobs for _, jobs in same], 0)) for same in zip(*launches, strict=True)], min(serial)


def model_step(path: str, batch: int, training: bool) -> dict[str, Any]:
    """For this process's number of threads, in milliseconds."""
    launches, serial = timed_launches(step_of(path, batch, training))
    return {
        "ms": 1e3 * (serial + sum(launch_seconds(jobs, THREADS) for _, jobs in launches)),
        "work": 1e3 * sum(jobs.sum() for _, jobs in launches),
        "python": 1e3 * serial,
    }


def compare(child: Callable[..., Any], name: str, path: Path, batch: int, training: bool) -> None:
    def model(team: int) -> dict[str, Any]:
        return child("scaling", "", team, path=str(path), batch=batch, training=training)

    rounds = [[model(team) for team in (1, *TEAMS)] for _ in range(ROUNDS)]
    first, *steps = (min(turns, key=lambda step: step["ms"]) for turns in zip(*rounds))
    alone = first["ms"]
    print(f"{name}, {'training' if training else 'inference'} at batch {batch}: {alone:.2f} ms on one thread")
    for team, step in zip(TEAMS, steps):
        print(
            f"  {team} threads, estimated: {step['ms']:.2f} ms, {alone / team / step['ms']:.0%} efficient;"
            f" the jobs take {step['work']:.2f} ms in all, and Python {step['python']:.2f}"
        )


if __name__ == "__main__":
    print(json.dumps(model_step(**json.loads(sys.argv[2]))))
