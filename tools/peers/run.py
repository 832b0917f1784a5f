"""Checks or times one engine on a prepared folder. Each imports only itself, so the process's memory is its own."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

MOMENTUM, WEIGHT_DECAY = 0.9, 0.0005
INT8_TOLERANCE = 0.5  # beside float32. It tells a broken file from a rounded one, even with untrained weights.


class Job(NamedTuple):
    folder: Path
    onnx_file: Path
    inputs: dict[str, np.ndarray]
    training: bool
    threads: int
    checking: bool  # one step, without dropout, since engines draw different masks

    def weights(self, suffix: str) -> Path:
        return self.folder / (f"checked{suffix}" if self.checking and self.training else f"timed{suffix}")

    @property
    def rate(self) -> float:
        """Large enough to measure a step against rounding, or small enough never to diverge."""
        return 1.0 if self.checking else 1e-4


class Engine(NamedTuple):
    run: Callable[[], Any]
    outputs: Callable[[Any], list[Any]] = list  # from what `run` returned
    first_weights: Callable[[], Any] | None = None


def timed_training(folder: Path) -> Job:
    """On one thread, for tools that time steps in their own way."""
    inputs = dict(np.load(folder / "inputs.npz"))
    return Job(folder, folder / "model.onnx", inputs, training=True, threads=1, checking=False)


def _outputs(job: Job) -> list[str]:
    import onnx

    return [output.name for output in onnx.load(job.onnx_file).graph.output]


def ours(job: Job, keep: list[str] | None) -> Engine:
    import pycaffe_lite
    from pycaffe_lite.formats.prototxt import read_net
    from pycaffe_lite.proto import caffe_pb2

    if not (job.folder / "net.prototxt").exists():
        net = pycaffe_lite.load(job.onnx_file, keep=keep)
        return Engine(partial(net.forward, **job.inputs), lambda results: [results[name] for name in _outputs(job)])
    model = read_net(job.folder / "net.prototxt")
    for layer in model.layer:
        if job.checking and layer.type == "Dropout":
            layer.dropout_param.dropout_ratio = 0
    if job.training:
        settings = {"base_lr": job.rate, "lr_policy": "fixed", "momentum": MOMENTUM, "weight_decay": WEIGHT_DECAY}
        solver = pycaffe_lite.SGDSolver(
            caffe_pb2.SolverParameter(net_param=model, solver_mode="CPU", **settings), keep=keep
        )
        net = solver.net
    else:
        net = pycaffe_lite.Net(model, pycaffe_lite.TEST, keep=keep)
    if job.weights(".npz").exists():
        for key, array in np.load(job.weights(".npz")).items():
            index, name = key.split(" ", 1)
            net.params[name][int(index)].write(array)
    for name, array in job.inputs.items():
        net.blobs[name].data[...] = array
    return Engine(
        partial(solver.step, 1) if job.training else partial(net.forward, **job.inputs),
        lambda _: [net.blobs[name].data for name in net.outputs],
        lambda: next(blob for blobs in net.params.values() for blob in blobs if blob.learns).data,
    )


def pytorch(job: Job, channels_last: bool = False, wrap: Callable[[Any], Any] | None = None) -> Engine:
    import torch

    torch.set_flush_denormal(True)
    torch.set_num_threads(job.threads)
    module = torch.load(job.weights(".pt"), weights_only=False).train(job.training)  # prepare.py wrote it
    inputs = [torch.from_numpy(array) for array in job.inputs.values()]
    if not job.training:
        return Engine(torch.no_grad()(lambda: module(*inputs)))
    for dropout in module.modules():
        if job.checking and isinstance(dropout, torch.nn.Dropout):
            dropout.p = 0
    if channels_last:
        module.to(memory_format=torch.channels_last)
        inputs[0] = inputs[0].contiguous(memory_format=torch.channels_last)
    forward = wrap(module) if wrap else module
    optimizer = torch.optim.SGD(module.parameters(), job.rate, MOMENTUM, weight_decay=WEIGHT_DECAY, fused=True)

    def step() -> Any:
        optimizer.zero_grad()
        losses = forward(*inputs)
        torch.autograd.backward(losses)
        optimizer.step()
        return losses

    return Engine(
        step, lambda losses: [loss.item() for loss in losses], lambda: next(module.parameters()).detach().numpy()
    )


def compiled(module: Any) -> Any:
    import torch

    return torch.compile(module)


def onnx_runtime(job: Job) -> Engine:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    session = onnxruntime.InferenceSession(job.onnx_file, options, providers=["CPUExecutionProvider"])
    return Engine(partial(session.run, None, job.inputs))


def open_vino(job: Job) -> Engine:
    sys.modules["openvino_telemetry"] = None  # or importing OpenVINO reports home
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": job.threads,
        "ENABLE_HYPER_THREADING": True,  # or it may take fewer threads than the others
    }
    request = openvino.Core().compile_model(job.onnx_file, "CPU", settings).create_infer_request()
    return Engine(
        partial(request.infer, list(job.inputs.values()), share_inputs=True, share_outputs=True),
        lambda results: list(results.to_tuple()),
    )


def tencent_ncnn(job: Job) -> Engine:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = job.threads
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = net.opt.use_vulkan_compute = False
    net.load_param(str(job.folder / "traced.ncnn.param"))
    net.load_model(str(job.folder / "traced.ncnn.bin"))
    image, names = next(iter(job.inputs.values()))[0], sorted(net.output_names())

    (source,) = net.input_names()

    def forward() -> list[Any]:
        with net.create_extractor() as extractor:
            extractor.input(source, ncnn.Mat(image).clone())  # an in-place first layer needs memory that ncnn owns
            return [np.array(extractor.extract(name)[1]) for name in names]

    return Engine(forward)


ENGINES: dict[str, Callable[[Job], Engine]] = {
    "ours": partial(ours, keep=[]),
    "ours-float32": partial(ours, keep=[]),
    "ours-no-keep": partial(ours, keep=None),
    "torch": pytorch,
    "torch-channels-last": partial(pytorch, channels_last=True),
    "torch-compile": partial(pytorch, channels_last=True, wrap=compiled),
    "onnxruntime": onnx_runtime,
    "openvino": open_vino,
    "ncnn": tencent_ncnn,
}


def results(engine: Engine, training: bool) -> dict[str, np.ndarray]:
    """The outputs, and in training the first layer's update, which depends on the whole backward pass."""
    before = np.array(engine.first_weights()) if training else None
    found = {f"output {index}": np.array(output) for index, output in enumerate(engine.outputs(engine.run()))}
    return found | {"update": engine.first_weights() - before} if training else found


def check(found: dict[str, np.ndarray], expected: Any, is_int8: bool = False) -> None:
    for name, reference in expected.items():
        error = np.linalg.norm(found[name].ravel() - reference.ravel()) / np.linalg.norm(reference.ravel())
        # Rounding flips some ReLUs and pooling winners, which moves a deep net's gradient far more than its output.
        if not error <= (INT8_TOLERANCE if is_int8 else 5e-2 if name == "update" else 1e-3):
            sys.exit(f"its {name} differs from the reference's by {error:.2g} of its length.")


def median_seconds(run: Callable[[], Any], seconds: float, at_least: int) -> float:
    times, end = [], time.perf_counter() + seconds
    while len(times) < at_least or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_megabytes() -> float | None:
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main(folder: Path, task: str, engine: str, mode: str, threads: int, seconds: float) -> dict[str, Any]:
    own_file = folder / f"{engine}.onnx"  # in int8
    onnx_file = own_file if own_file.exists() and task != "record" else folder / "model.onnx"
    job = Job(folder, onnx_file, dict(np.load(folder / "inputs.npz")), mode == "train", threads, task != "time")
    loaded = ENGINES[engine](job)
    if task == "record":
        np.savez(folder / "expected.npz", **results(loaded, job.training))
    elif task == "check":
        check(results(loaded, job.training), np.load(folder / "expected.npz"), (folder / "ours.onnx").exists())
    else:
        loaded.run()  # this one may compile
        median_seconds(loaded.run, seconds / 4, at_least=2)
        return {"ms": 1000 * median_seconds(loaded.run, seconds, at_least=5), "peak_mb": peak_megabytes()}
    return {}


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]), **json.loads(sys.argv[2]))))
