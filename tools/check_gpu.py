"""Checks a GPU: compares every kernel with the CPU's, trains LeNet on both, and times training beside PyTorch.

Run it from the repository's root as `python -m tools.check_gpu`. It needs numpy, numba, numba-cuda and protobuf, and
torch for the comparison of speed.
"""

import argparse
import gc
import importlib.util
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pycaffe_lite
from pycaffe_lite import kernels
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.kernels import devices, formulas
from pycaffe_lite.kernels.geometry import Epilogue, Finish, Rectifier, Window
from pycaffe_lite.layers.batch_norm import moments
from pycaffe_lite.solvers.rules import adam
from pycaffe_lite.tensor import arrange
from tools import benchmark
from tools.peers import prepare, run

TIMED = {"lenet": 64, "cifar10_quick": 100, "squeezenet_v1_1": 64, "mobilenet_v1": 64, "resnet18": 64, "resnet50": 64}
TIMED["vgg16"] = 32
Case = Callable[[Any, Callable[..., np.ndarray]], None]  # takes a back end, and a maker of random arrays


def convolution(k: Any, new: Any, x: tuple, outputs: int, window: tuple, groups: int = 1, add: bool = False) -> None:
    """`window` is the size, stride, pad and dilation: each one number, or one for each axis."""
    w = Window(*(each if isinstance(each, tuple) else (each,) * len(x[2:]) for each in window))
    sizes = [(size + 2 * pad - extent) // step + 1 for size, pad, extent, step in zip(x[2:], w.pad, w.extent, w.stride)]
    y, weights = (x[0], outputs, *sizes), (outputs, x[1] // groups, *w.size)
    finish = Finish(new(outputs), new(outputs), new(*y), Rectifier(0.1, 6)) if add else Finish()
    result = new(x[0], outputs + 3, *sizes)[:, 2:-1] if add and groups > 1 else new(*y)
    if add:
        finish = finish._replace(
            epilogue=Epilogue(formulas.multiply, new(*y), [result, new(outputs, *[1] * len(sizes))])
        )
    k.convolve(result, new(*x), new(*weights), w, groups, finish)
    k.convolve_backward_data(new(*x), new(*y), new(*weights), w, groups, add)
    k.convolve_backward_weights(new(*weights), new(*y), new(*x), w, groups, add)


def products(k: Any, new: Any, rows: int, terms: int, columns: int) -> None:
    k.matrix_product(new(rows, columns), new(rows, terms), new(columns, terms).T)
    k.matrix_product(new(rows, columns), new(terms, rows).T, new(terms, columns), True)


def stacked_products(k: Any, new: Any, stack: tuple, rows: int, terms: int, columns: int) -> None:
    k.matrix_product(new(*stack, rows, columns), new(*stack, rows, terms), new(*stack[1:], columns, terms).mT)
    k.matrix_product(new(*stack, rows, columns), new(terms, rows).T, new(*stack, terms, columns), True)
    q, keys, v = new(*stack, rows, terms), new(*stack, columns, terms), new(*stack, columns, 3)
    k.attend(new(*stack, rows, 3), q, keys, v, new(rows, columns), 0.5)


def pooling(k: Any, new: Any, x: tuple, pooled: tuple, window: Window) -> None:
    y = *x[:2], *pooled
    k.max_pool(new(*y), new(*x), window)
    k.max_pool(new(*y), new(*x), window, places := new(*y))
    k.max_pool_backward(new(*x), new(*y), window, places)
    k.average_pool(new(*y), new(*x), window)
    k.average_pool_backward(new(*x), new(*y), window)


def pointwise(k: Any, new: Any, shape: tuple) -> None:
    x, gain = new(*shape), new(shape[1], 1, 1)
    k.apply(formulas.multiply_add, x, x, gain, 0.5)
    for formula in formulas.tanh, formulas.softplus, formulas.sign:
        k.apply(formula, new(*shape), x)
    k.fill(new(*shape)[:, 1:, ::2], 3)
    k.copy(new(x.size).reshape(shape), x)
    state = [new(*shape) for _ in range(4)]
    k.apply(formulas.multiply, state[3], state[3], state[3])
    k.apply(adam, state, *state, 0.9, 0.999, 1e-8, new(), 1.0, 2.0, 0.01, 0.02, 0.5, 0.03)
    k.uniform(new(*shape), np.array([2**62 + 5, 7]))


def sums(k: Any, new: Any, shape: tuple) -> None:
    x, per_channel = new(*shape), (shape[1], 1, 1)
    k.add_sums(formulas.multiply, new(), x, x)
    k.add_sums(formulas.identity, new(shape[0], 1, *shape[2:]), x)
    k.add_sums(moments, (new(*per_channel), new(*per_channel)), x, new(*per_channel))
    k.add_sums(moments, new(*per_channel), x, 0.5, outputs=new(*shape))


def across_channels(k: Any, new: Any, shape: tuple) -> None:
    for axis in 1, 2:
        y, z, x = (np.moveaxis(new(*shape), axis, -1) for _ in range(3))
        k.softmax(y, x)
        k.layer_norm(np.moveaxis(new(*shape), axis, -1), x, new(shape[axis]), new(shape[axis]), 1e-5)
        k.neighbour_sums(z, x, 5)


def _convolution(*shape: Any, **options: Any) -> Case:
    return lambda k, new: convolution(k, new, *shape, **options)


# The sizes leave remainders in every tile. The small cases are quick enough for numba's simulator.
SMALL_CASES: dict[str, Case] = {
    "convolution in fours": _convolution((2, 4, 5, 3), 12, (3, 1, 1, 1), add=True),
    "convolution of odd sizes": _convolution((1, 3, 7, 6), 5, ((3, 2), (2, 3), (2, 0), (1, 2))),
    "convolution with gaps": _convolution((1, 2, 9, 8), 3, (3, (4, 2), 2, 2), add=True),
    "convolution in groups": _convolution((1, 8, 4, 3), 10, (2, 1, 1, 1), groups=2, add=True),
    "convolution of a volume": _convolution((1, 2, 4, 3, 3), 3, (2, (1, 2, 1), 1, 1)),
    "depthwise convolution": _convolution((2, 2, 13, 11), 2, (3, 1, 1, 1), groups=2),
    "long product": partial(products, rows=5, terms=261, columns=3),
    "wide product": partial(products, rows=20, terms=8, columns=13),
    "stacked products": partial(stacked_products, stack=(2, 3), rows=5, terms=6, columns=4),
    "pooling": partial(pooling, x=(2, 3, 6, 5), pooled=(4, 3), window=Window((3, 2), (2, 2), (1, 0), (1, 1))),
    "pooling with gaps": partial(pooling, x=(1, 2, 6, 7), pooled=(3, 3), window=Window((1, 2), (3, 3), (0, 0), (1, 1))),
    "formulas": partial(pointwise, shape=(2, 3, 3, 2)),
    "sums": partial(sums, shape=(3, 5, 7, 6)),
    "softmax and neighbours": partial(across_channels, shape=(2, 7, 3, 2)),
}
LARGE_CASES: dict[str, Case] = {
    "large convolution": _convolution((15, 68, 57, 55), 132, (3, 1, 1, 1), add=True),
    "first convolution": _convolution((9, 3, 227, 225), 70, (7, 2, 3, 1)),
    "large convolution in groups": _convolution((8, 96, 27, 27), 256, (5, 1, 2, 1), groups=2, add=True),
    "large depthwise convolution": _convolution((8, 67, 57, 55), 67, (3, 2, 1, 1), groups=67, add=True),
    "large product": partial(products, rows=2500, terms=1028, columns=2052),
    "large long product": partial(products, rows=65, terms=9217, columns=1001),
    "large pooling": partial(
        pooling, x=(8, 67, 57, 55), pooled=(28, 27), window=Window((3, 3), (2, 2), (0, 0), (1, 1))
    ),
    "large formulas": partial(pointwise, shape=(32, 67, 57, 55)),
    "large sums": partial(sums, shape=(8, 67, 57, 55)),
    "large softmax and neighbours": partial(across_channels, shape=(8, 1001, 9, 7)),
}


def arrays_after(case: Case, device: Any) -> list[np.ndarray]:
    """Every array that the case made, inputs included, so that a stray write shows too."""
    arrays, rng = [], np.random.default_rng(0)

    def new(*shape: int) -> np.ndarray:
        arrays.append(rng.standard_normal(int(np.prod(shape)), np.float32))
        return arrange(arrays[-1], shape)

    devices.use(device)
    try:
        case(kernels.backend(), new)
    finally:
        devices.use(None)
    return arrays


def largest_error(found: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """As a share of the largest value in its array."""
    return float(np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in zip(found, expected, strict=True)]))


def kernel_error(case: Case, device: Any) -> float:
    return largest_error(arrays_after(case, device), arrays_after(case, None))


def lenet_losses(device: Any, steps: int = 200) -> np.ndarray:
    """Learns to tell ten noisy patterns apart."""
    net, rng = prepare.deployed_net(str(benchmark.net_argument("lenet")[1]), 64), np.random.default_rng(0)
    prepare.add_loss(net, {"data": np.empty(64)}, rng)
    for settings in (each for layer in net.layer for each in (layer.convolution_param, layer.inner_product_param)):
        if settings.num_output:
            settings.weight_filler.type = "xavier"
    devices.use(device)
    solver = pycaffe_lite.Solver(net, keep=[], base_lr=0.01, lr_policy="fixed", momentum=0.9, random_seed=1)
    patterns, losses = rng.standard_normal((10, 1, 28, 28)), []
    for _ in range(steps):
        solver.net.blobs["label"].data[...] = labels = rng.integers(10, size=64)
        solver.net.blobs["data"].data[...] = (patterns[labels] + rng.standard_normal((64, 1, 28, 28))) / 2
        solver.step(1)
        losses.append(solver.smoothed_loss)
    return np.array(losses)


def checks(device: Any) -> Iterator[tuple[bool, str]]:
    for name, case in (SMALL_CASES | LARGE_CASES).items():
        error = kernel_error(case, device)
        yield error < 1e-4, f"{name}: differs from the CPU by {error:.1e}"
    found, expected = lenet_losses(device), lenet_losses(None, 10)
    yield np.allclose(found[:10], expected, 1e-3), f"LeNet's tenth loss: {found[9]:g}, and {expected[9]:g} on the CPU"
    yield found[-1] < 0.05, f"LeNet's last loss: {found[-1]:g}"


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


def pytorch_milliseconds(job: run.Job, number: int) -> float:
    """Eager, in float32, in the quicker of its two layouts."""
    import torch

    torch.cuda.set_device(number)
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    module = torch.load(job.weights(".pt"), weights_only=False).cuda().train()
    images, *others = (torch.from_numpy(array).cuda() for array in job.inputs.values())
    times = []
    for layout in torch.contiguous_format, torch.channels_last:
        module, images = module.to(memory_format=layout), images.contiguous(memory_format=layout)
        optimizer = torch.optim.SGD(module.parameters(), job.rate, run.MOMENTUM, weight_decay=run.WEIGHT_DECAY)

        def step(module: Any = module, images: Any = images, optimizer: Any = optimizer) -> None:
            optimizer.zero_grad()
            torch.autograd.backward(module(images, *others))
            optimizer.step()

        times.append(milliseconds(step, torch.cuda.synchronize))
    return min(times)


def timing(name: str, number: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        prepare.prepare(Path(folder), str(benchmark.net_argument(name)[1]), TIMED[name], "train", [])
        job = run.Job(Path(folder), dict(np.load(Path(folder, "inputs.npz"))), True, 1, checking=False)
        devices.use(devices.open_gpu(number))
        ours = milliseconds(run.ours(job, keep=[]).run, devices.synchronize)
        line = f"{name}, batch {TIMED[name]}: {ours:.3f} ms a step"
        gc.collect()
        if importlib.util.find_spec("torch") and (torch := importlib.import_module("torch")).cuda.is_available():
            theirs = pytorch_milliseconds(job, number)
            torch.cuda.empty_cache()
            line += f"; PyTorch {theirs:.3f} ms, which is {theirs / ours:.2f} times as long"
    return line


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", type=int, default=0)
    parser.add_argument("--nets", nargs="*", choices=TIMED, default=list(TIMED), help="the nets to time")
    args = parser.parse_args()
    device, failures = devices.open_gpu(args.gpu), 0
    print(device.properties["Name"])
    for passed, text in checks(device):
        failures += not passed
        print("ok    " if passed else "FAILED", text, flush=True)
    for name in () if failures else args.nets:
        print(timing(name, args.gpu), flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except CaffeError as error:
        sys.exit(f"error: {error}")
