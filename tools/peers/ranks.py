"""Training on two ranks of one thread each, beside one rank and beside PyTorch's DistributedDataParallel."""

import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tools.peers import run

ROUNDS = 3  # of each setting in turn, since the machine's speed drifts


def time_steps(folder: Path, engine: str, steps: int) -> None:
    job = run.timed_training(folder)
    rank, size = int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"])
    if engine == "ours":
        step = run.ours(job, keep=[]).run
    else:
        import torch

        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        torch.distributed.init_process_group("gloo", (folder / f"{os.getppid()}").as_uri(), rank=rank, world_size=size)
        step = run.pytorch(job, channels_last=True, wrap=torch.nn.parallel.DistributedDataParallel).run
    times = []
    for _ in range(2 + steps):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    if not rank:
        print(json.dumps({"images_a_second": size * len(job.inputs["data"]) / statistics.median(times[2:])}))


def compare(child: Callable[..., dict[str, Any]], name: str, path: Path, batch: int, steps: int = 8) -> None:
    rates: dict[tuple[str, int], list[float]] = {("ours", 1): [], ("ours", 2): [], ("PyTorch", 2): []}
    with tempfile.TemporaryDirectory() as folder:
        child("prepare", folder, 1, path=str(path), batch=batch, mode="train", engines=[])
        for engine, count in list(rates) * ROUNDS:
            rates[engine, count].append(child("ranks", folder, 1, count, engine=engine, steps=steps)["images_a_second"])
    one, two, peer = map(statistics.median, rates.values())
    print(f"{name}, {batch} a rank, in images a second: one rank {one:.1f}, two {two:.1f}, PyTorch's two {peer:.1f}")
    print(f"Two ranks are {two / one:.2f}x one, and {two / peer:.2f}x PyTorch's.")


if __name__ == "__main__":
    time_steps(Path(sys.argv[1]), **json.loads(sys.argv[2]))
