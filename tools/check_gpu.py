"""Checks a GPU, and prints one report that can be sent to us. It goes on after any failure.

It compares every kernel with the CPU's, with and without NVIDIA's libraries, trains LeNet at each precision, and times
training beside eager PyTorch at the same precision and at PyTorch's defaults. Run it from the repository's root as
`python -m tools.check_gpu`. It needs a CUDA extra, and torch for the comparison of speed.

Each part runs in a process of its own, since a fault on a GPU fails every later call in its process.
"""

import argparse
import contextlib
import importlib.metadata
import json
import platform
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pycaffe_lite
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.kernels import devices
from pycaffe_lite.kernels.cuda import cases, self_check
from pycaffe_lite.kernels.cuda.cases import Case
from pycaffe_lite.kernels.cuda.device import Device
from pycaffe_lite.kernels.cuda.nvidia import driver_release
from pycaffe_lite.kernels.geometry import Window
from pycaffe_lite.kernels.precision import PRECISIONS, own_kernels
from tools import benchmark, count_gpu
from tools.peers import prepare, run

TIMED = {"lenet": 64, "cifar10_quick": 100, "squeezenet_v1_1": 64, "mobilenet_v1": 64, "resnet18": 64, "resnet50": 64}
TIMED["vgg16"] = 32
TOLERANCES = {"float32": 1e-4, "tf32": 5e-3, "bfloat16": 3e-2}  # shares of an array's largest value, or of a loss
PACKAGES = "numba", "numpy", "cuda", "nvidia", "torch"  # the starts of the names that the report lists
RESULT = "result: "  # starts the lines that a part sends back
LONGEST_PART = 1800  # seconds

LARGE_CASES: dict[str, Case] = {
    "large convolution": cases.convolving((15, 68, 57, 55), 132, (3, 1, 1, 1), add=True),
    "first convolution": cases.convolving((9, 3, 227, 225), 70, (7, 2, 3, 1)),
    "large convolution in groups": cases.convolving((8, 96, 27, 27), 256, (5, 1, 2, 1), groups=2, add=True),
    "large depthwise convolution": cases.convolving((8, 67, 57, 55), 67, (3, 2, 1, 1), groups=67, add=True),
    "large product": partial(cases.products, rows=2500, terms=1028, columns=2052),
    "large long product": partial(cases.products, rows=65, terms=9217, columns=1001),
    "large stacked products": partial(cases.stacked_products, stack=(12,), rows=197, terms=64, columns=197),
    "large pooling": partial(
        cases.pooling, x=(8, 68, 57, 55), pooled=(28, 27), window=Window((3, 3), (2, 2), (0, 0), (1, 1))
    ),
    "large formulas": partial(cases.pointwise, shape=(32, 67, 57, 55)),
    "large sums": partial(cases.sums, shape=(8, 67, 57, 55)),
    "large statistics": partial(cases.statistics, shape=(32, 64, 57, 55)),
}
ALL_CASES = self_check.CASES | LARGE_CASES
Check = Callable[[], tuple[bool, str]]  # whether it passed, and what was found


@contextlib.contextmanager
def running_on(device: Device | None, precision: str = "float32") -> Iterator[None]:
    devices.set_precision(precision)
    devices.use(device)
    try:
        yield
    finally:
        devices.set_precision("float32")
        devices.use(None)


def kernel_error(case: Case, device: Device, precision: str = "float32") -> float:
    with running_on(device, precision):
        return self_check.case_error(case)[0]


def check_kernels(case: Case, device: Device, precision: str, libraries: bool) -> tuple[bool, str]:
    with running_on(device, precision), own_kernels(not libraries):
        fault = self_check.fault_in(case, TOLERANCES[precision])
    return not fault, fault


def lenet_losses(device: Device | None, precision: str = "float32", steps: int = 200) -> np.ndarray:
    """Learns to tell ten noisy patterns apart."""
    net, rng = prepare.deployed_net(str(benchmark.net_argument("lenet")[1]), 64), np.random.default_rng(0)
    prepare.add_loss(net, {"data": np.empty(64)}, rng)
    for settings in (each for layer in net.layer for each in (layer.convolution_param, layer.inner_product_param)):
        if settings.num_output:
            settings.weight_filler.type = "xavier"
    patterns, losses = rng.standard_normal((10, 1, 28, 28)), []
    with running_on(device, precision):
        solver = pycaffe_lite.Solver(net, keep=[], base_lr=0.01, lr_policy="fixed", momentum=0.9, random_seed=1)
        for _ in range(steps):
            solver.net.blobs["label"].data[...] = labels = rng.integers(10, size=64)
            solver.net.blobs["data"].data[...] = (patterns[labels] + rng.standard_normal((64, 1, 28, 28))) / 2
            solver.step(1)
            losses.append(solver.smoothed_loss)
    return np.array(losses)


def check_lenet(device: Device, precision: str) -> tuple[bool, str]:
    found, again, expected = (
        lenet_losses(device, precision),
        lenet_losses(device, precision),
        lenet_losses(None, steps=10),
    )
    repeats = np.array_equal(found, again)
    passed = np.allclose(found[:10], expected, min(0.1, 10 * TOLERANCES[precision])) and found[-1] < 0.05 and repeats
    text = f"tenth loss {found[9]:g}, and {expected[9]:g} on the CPU; last loss {found[-1]:g}"
    return passed, text + ("" if repeats else "; a second run differs")


def check_plans(device: Device) -> tuple[bool, str]:
    used = sum(plan is not None for plan in device.trusted_plans.values())
    return used > 0, f"NVIDIA's libraries took {used} of {len(device.trusted_plans)} products"


def checks(device: Device, precision: str, libraries: bool) -> dict[str, Check]:
    """Only products differ between precisions."""
    chosen = {name: case for name, case in ALL_CASES.items() if not libraries or "product" in name or "conv" in name}
    found: dict[str, Check] = {
        name: partial(check_kernels, case, device, precision, libraries) for name, case in chosen.items()
    }
    if libraries:
        found |= {"LeNet": partial(check_lenet, device, precision), "plans": partial(check_plans, device)}
    return found


def milliseconds(step: Callable[[], object], synchronize: Callable[[], None], seconds: float = 2) -> float:
    for _ in range(3):
        step()
    synchronize()
    start, steps = time.perf_counter(), 0
    while time.perf_counter() < start + seconds:
        step()
        steps += 1
    synchronize()
    return 1000 * (time.perf_counter() - start) / steps


def time_ours(device: Device, precision: str, folder: str, cfg: str) -> tuple[bool, str]:
    with running_on(device, precision):
        if cfg:
            step = partial(count_gpu.darknet_solver(cfg, Path(folder)).step, 1)
        else:
            step = run.ours(run.timed_training(Path(folder)), []).run
        return True, f"{milliseconds(step, devices.synchronize):.3f} ms a step"


def time_pytorch(where: str, precision: str, folder: str) -> tuple[bool, str]:
    """Eager, in both layouts. Its defaults are TF32 for convolutions, float32 for matrices, and no search for plans."""
    import torch

    if precision != "defaults":
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision != "float32"
    job, target, times = run.timed_training(Path(folder)), torch.device(where), []
    if target.type == "cuda":
        torch.cuda.set_device(target)
    module = torch.load(job.weights(".pt"), weights_only=False).to(target).train()  # prepare.py wrote it
    images, *others = (torch.from_numpy(array).to(target) for array in job.inputs.values())
    for layout in torch.contiguous_format, torch.channels_last:
        module, images = module.to(memory_format=layout), images.contiguous(memory_format=layout)
        optimizer = torch.optim.SGD(module.parameters(), job.rate, run.MOMENTUM, weight_decay=run.WEIGHT_DECAY)

        def step(module: Any = module, images: Any = images, optimizer: Any = optimizer) -> None:
            optimizer.zero_grad()
            with torch.autocast(target.type, torch.bfloat16, enabled=precision == "bfloat16"):
                losses = module(images, *others)
            torch.autograd.backward(losses)
            optimizer.step()

        times.append(milliseconds(step, getattr(torch, target.type).synchronize))
    return True, "{:.3f} ms a step, and {:.3f} channels-last".format(*times)


def run_part(gpu: int, kind: str, precision: str, start: int = 0, folder: str = "", cfg: str = "") -> None:
    """In a process of its own. It ends at the first exception, and its parent starts another for what is left."""
    if kind == "pytorch":
        found: dict[str, Check] = {"PyTorch": partial(time_pytorch, f"cuda:{gpu}", precision, folder)}
    else:
        device = devices.open_gpu(gpu)
        device.check = None  # the same cases are among ours, and we go on after a failure
        timing: dict[str, Check] = {"ours": partial(time_ours, device, precision, folder, cfg)}
        found = timing if kind == "time" else checks(device, precision, libraries=kind == "libraries")
    for number, name in list(enumerate(found))[start:]:
        left = len(found) - number - 1
        print(RESULT + json.dumps([number, left, name, False, "its process ended"]), flush=True)
        try:
            passed, text = found[name]()
        except Exception:
            print(RESULT + json.dumps([number, left, name, False, traceback.format_exc(limit=-4)]), flush=True)
            return
        print(RESULT + json.dumps([number, left, name, bool(passed), text]), flush=True)


def _output_of(part: dict[str, Any]) -> list[str]:
    command = [sys.executable, "-m", "tools.check_gpu", "--part", json.dumps(part)]
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output:
        with contextlib.suppress(subprocess.TimeoutExpired):
            subprocess.run(command, cwd=benchmark.ROOT, stdout=output, stderr=output, timeout=LONGEST_PART, check=False)
        output.seek(0)
        return output.read().splitlines()


def report_part(title: str, **part: Any) -> int:
    """Returns the number of failures. Warnings are shown too, since they tell of plans that were refused."""
    print(f"\n{title}\n" if title else "", end="", flush=True)
    failures, start, left = 0, 0, 1
    while left:
        lines = _output_of(part | {"start": start})
        results = (json.loads(line.removeprefix(RESULT)) for line in lines if line.startswith(RESULT))
        latest = {number: rest for number, *rest in results} or {start: [0, "starting", False, "its process ended"]}
        for _, name, passed, text in latest.values():
            failures += not passed
            print(f"  {'ok    ' if passed else 'FAILED'} {name}{': ' * bool(text)}{text}", flush=True)
        for line in [line for line in lines if not line.startswith((RESULT, "I"))][-40:]:
            print(f"         {line}")
        start, left = max(latest) + 1, latest[max(latest)][0]
    return failures


def report_timings(gpu: int, name: str, precisions: list[str]) -> int:
    """A Darknet cfg has no translation to PyTorch, so it is timed alone."""
    cfg, failures = str(Path(name).resolve()) if name.endswith(".cfg") else "", 0
    with tempfile.TemporaryDirectory() as folder:
        if not cfg:
            _, path, batch = benchmark.net_argument(f"{name}:{TIMED[name]}" if name in TIMED else name)
            prepare.prepare(Path(folder), str(path), batch, "train", [])
            name = f"{name}, batch {batch}"
        has_peer = Path(folder, "timed.pt").exists()
        for precision in precisions:
            failures += report_part(
                f"{name}, {precision}", gpu=gpu, kind="time", precision=precision, folder=folder, cfg=cfg
            )
            failures += has_peer and report_part("", gpu=gpu, kind="pytorch", precision=precision, folder=folder)
        if has_peer:
            title = f"{name}, PyTorch's defaults"
            failures += report_part(title, gpu=gpu, kind="pytorch", precision="defaults", folder=folder)
    return failures


def describe(device: Device) -> None:
    print(f"pycaffe-lite {pycaffe_lite.__version__}, Python {platform.python_version()}, {platform.platform()}")
    packages = (each for each in importlib.metadata.distributions() if each.name.lower().startswith(PACKAGES))
    print(", ".join(sorted({f"{each.name} {each.version}" for each in packages})))
    print(*(f"{name}: {value}" for name, value in device.properties.items()), sep="\n")
    print(f"Driver: {driver_release()}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gpu", type=int, default=0)
    parser.add_argument("--nets", nargs="*", default=list(TIMED), help="to time: names, deploy nets or Darknet cfgs")
    parser.add_argument("--precisions", nargs="*", choices=PRECISIONS, default=list(PRECISIONS))
    parser.add_argument("--part", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.part:
        run_part(**args.part)
        return 0
    describe(device := devices.open_gpu(args.gpu))
    precisions = [each for each in args.precisions if device.has_tensor_cores or each == "float32"]
    failures = report_part("Our own kernels", gpu=args.gpu, kind="own", precision="float32")
    for precision in precisions:
        failures += report_part(f"cuDNN and cuBLASLt, {precision}", gpu=args.gpu, kind="libraries", precision=precision)
    for name in args.nets:
        try:
            failures += report_timings(args.gpu, name, precisions)
        except Exception:
            failures += 1
            print(f"\n  FAILED preparing {name}: {traceback.format_exc(limit=-2)}")
    print(f"\n{failures} failed" if failures else "\nAll passed")
    return int(failures > 0)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except CaffeError as error:
        sys.exit(f"error: {error}")
