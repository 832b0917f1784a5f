"""What can be checked with a CUDA extra and no GPU."""

import ast
import collections
import importlib
import os
import re
import threading
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytest.importorskip("numba_cuda")

import pycaffe_lite
from pycaffe_lite import CaffeError, kernels
from pycaffe_lite.kernels import devices
from pycaffe_lite.kernels.cuda import compiler, driver, self_check
from pycaffe_lite.kernels.cuda.cases import SMALL_CASES, products
from pycaffe_lite.kernels.cuda.device import Device
from pycaffe_lite.kernels.cuda.simulator import Simulator
from tests.helpers import assert_close, inputs_text, layer_text, net_of, randomize
from tests.kernels import portable_cases
from tests.kernels.cuda.small_solver import residual_losses, residual_solver, small_solver, trained, weights_of
from tests.kernels.cuda.stand_in_library import StandInPlan
from tests.plan.test_residual_blocks import projection_block
from tools.check_gpu import TOLERANCES, kernel_error, running_on


def formulas():
    """The functions of layers and solvers whose arguments are all annotated as `Value`."""
    root = Path(pycaffe_lite.__file__).parent
    for path in sorted([*root.glob("layers/*.py"), *root.glob("solvers/*.py"), *root.glob("plan/*.py")]):
        module, tree = f"pycaffe_lite.{path.parent.name}.{path.stem}", ast.parse(path.read_text("utf-8"))
        for scope in [tree, *(node for node in tree.body if isinstance(node, ast.ClassDef))]:
            for node in (node for node in scope.body if isinstance(node, ast.FunctionDef)):
                if {getattr(argument.annotation, "id", "") for argument in node.args.args} == {"Value"}:
                    owner = importlib.import_module(module)
                    owner = owner if scope is tree else getattr(owner, scope.name)
                    yield getattr(owner, node.name), len(node.args.args) + 7 * bool(node.args.vararg)


def all_formulas(k, new):
    for formula, count in formulas():
        inputs = [new(8) for _ in range(count)]  # taken in fours, which needs the most registers
        with np.errstate(all="ignore"):
            results = formula(*inputs)
        k.apply(formula, [new(8) for _ in (results if isinstance(results, tuple) else [results])], *inputs)


def launches_of(*cases, precision="float32"):
    """With a real GPU's blocks. Nothing runs."""
    launches, device = [], Simulator()
    device.threads, device.blocks, device.tiles = Device.threads, 8, Device.tiles
    device.graph = lambda new: launches.extend(new) or SimpleNamespace(run=noop)
    with running_on(device, precision):
        for case in cases:
            self_check.arrays_after(case, kernels.backend())
    return launches


@pytest.mark.parametrize("capability", [(7, 5), (9, 0)], ids=str)
def test_every_kernel_compiles_with_no_spills_and_no_float64(capability):
    others = [lambda k, new, case=case: case(k) for case in portable_cases.CASES]
    launches = launches_of(*self_check.CASES.values(), all_formulas, *others)
    launches += launches_of(lambda k, new: residual_solver().step(1), precision="bfloat16")
    launches = {(each.kernel, "uint16" in str(compiler.numba_type(each.arguments))): each for each in launches}
    assert {kernel.variant for kernel, _ in launches} >= set(Device.tiles) and len(launches) > 120
    loads = collections.defaultdict(set)
    for (kernel, _), launch in launches.items():
        ptx = compiler.to_ptx(kernel, compiler.numba_type(launch.arguments), launch.threads, capability)
        cubin, report = compiler.to_cubin(ptx, capability)
        is_portable = launch.name in ("run_items", "run_groups")  # their literals and sums are float64
        assert cubin.startswith(b"\x7fELF") and (is_portable or ".f64" not in ptx), kernel
        assert set(re.findall(r"(\d+) bytes (?:spill|stack)", report)) == {"0"}, (kernel, report)
        loads[launch.name].update(re.findall(r"(?:ld|st)\.\w+\.v4\.f32", ptx))
    for name in "elementwise", "joined", "add_up", "pool", "unpool":
        assert {"ld.global.v4.f32", "st.global.v4.f32"} <= loads[name], name
    assert "ld.global.v4.f32" in loads["measure"] and {"ld.global.v4.f32", "ld.shared.v4.f32"} <= loads["tiled"]


def test_cubins_are_kept_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    launches = launches_of(lambda k, new: k.fill(new(3), 1))
    compiled = compiler.binary(launches[0], (8, 0))
    compiler._binary.cache_clear()
    monkeypatch.setattr(compiler, "to_ptx", None)
    assert compiler.binary(launches[0], (8, 0)) == compiled


def noop(*arguments):
    pass


@pytest.mark.parametrize("name", SMALL_CASES)
def test_compiled_kernels_match_the_cpu(fake, name):
    assert kernel_error(SMALL_CASES[name], fake.gpu) < 1e-5


@pytest.mark.parametrize("tile", Device.tiles, ids=str)
def test_compiled_tiles_match_the_cpu(fake, monkeypatch, tile):
    monkeypatch.setattr(fake.gpu, "tiles", [tile])
    assert kernel_error(partial(products, rows=tile.size + 4, terms=20, columns=7), fake.gpu) < 1e-5


@pytest.mark.parametrize("keep", [[], ["shortcut"]], ids=["one chain", "two chains"])
def test_a_projection_block_matches_the_cpu(fake, keep):
    def gradients(device):
        with running_on(device):
            randomize(net := net_of(projection_block(), pycaffe_lite.TRAIN, keep=keep), rng := np.random.default_rng(0))
            net.forward(x=rng.standard_normal(net.blobs["x"].shape))
            net.backward()
            return np.concatenate([blob.diff.ravel() for blobs in net.params.values() for blob in blobs])

    assert_close(gradients(fake.gpu), gradients(None))


def test_training_replays_graphs(fake):
    devices.use(None)
    expected = trained(3)
    devices.use(fake.gpu)
    solver = small_solver(keep=[])
    solver.step(2)
    fake.calls.clear()
    solver.step(1)
    counts = [fake.calls.count(name) for name in ("cuGraphLaunch", "cuMemcpyDtoHAsync", "cuMemAlloc", "cuGraphCreate")]
    assert counts == [3, 1, 0, 0]  # forward, backward and the update; the loss
    assert_allclose(weights_of(solver), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("is_busy", "stages"), [(False, 1), (True, 14)])
def test_the_ring_grows_to_two_batches_only_while_the_gpu_is_busy(fake, monkeypatch, is_busy, stages):
    monkeypatch.setattr(driver, "STAGE_SIZE", 1 << 16)
    monkeypatch.setattr(fake.gpu, "_stages", type(fake.gpu._stages)())
    monkeypatch.setattr(fake, "is_busy", is_busy)
    values, back = np.arange(100_003, dtype=np.float32), np.zeros(100_003, np.float32)
    memory = fake.gpu.allocate(values.nbytes)
    for _ in range(3):
        fake.gpu.upload(memory.address, values.ctypes.data, values.nbytes)
    fake.gpu.download(back.ctypes.data, memory.address, back.nbytes, None)
    assert_array_equal(back, values)
    assert len(fake.gpu._stages) == stages


def test_an_upload_that_is_held_up_keeps_its_stage(fake, monkeypatch):
    ours, theirs, back = (np.full(1 << 15, value, np.float32) for value in (1, 2, 0))
    memory, other_memory, copy = fake.gpu.allocate(ours.nbytes), fake.gpu.allocate(ours.nbytes), fake.cuMemcpyHtoDAsync

    def upload_theirs():
        for _ in fake.gpu._stages.copy():
            fake.gpu.upload(other_memory.address, theirs.ctypes.data, theirs.nbytes)

    def held_up(*arguments):
        if threading.current_thread() is not other:
            other.start()
            other.join(0.2)
        copy(*arguments)

    other = threading.Thread(target=upload_theirs)
    monkeypatch.setattr(fake, "cuMemcpyHtoDAsync", held_up)
    fake.gpu.upload(memory.address, ours.ctypes.data, ours.nbytes)
    other.join()
    fake.gpu.download(back.ctypes.data, memory.address, back.nbytes, None)
    assert_array_equal(back, ours)


def test_memory_is_freed_after_its_kernels_and_never_in_the_middle_of_a_turn(fake):
    memory = fake.gpu.allocate(2 * driver.LARGEST_RECYCLED)
    with fake.gpu.turn():
        fake.calls.clear()
        del memory
        assert not fake.calls
    fake.gpu.synchronize()
    assert fake.calls[fake.calls.index("cuMemFree") - 1] == "cuCtxSynchronize"


def test_small_memory_is_recycled_as_zeros_with_no_wait(fake):
    first, back = fake.gpu.allocate(3000), np.ones(750, np.float32)
    fake.gpu.upload(address := first.address, back.ctypes.data, back.nbytes)
    fake.calls.clear()
    del first
    second = fake.gpu.allocate(3000)
    assert second.address == address and set(fake.calls) == {"cuCtxSetCurrent", "cuMemsetD8Async"}
    fake.gpu.download(back.ctypes.data, address, back.nbytes, None)
    assert_array_equal(back, 0)


def test_several_losses_come_back_together(fake):
    text = inputs_text(x=(3,)) + "".join(
        layer_text(name, "Reduction", "x", settings=f"loss_weight: 1 reduction_param {{ operation: {name} }}")
        for name in ("SUM", "ASUM")
    )
    with running_on(fake.gpu):
        net = net_of(text)
        fake.calls.clear()
        assert net.forward(x=np.float32([1, -2, 4])) == {"SUM": 3, "ASUM": 7}
        assert fake.calls.count("cuStreamSynchronize") == 1


def test_the_self_check_runs_on_the_driver(fake, monkeypatch):
    monkeypatch.setattr(self_check, "CASES", {"updates": SMALL_CASES["updates"]})
    monkeypatch.setattr(self_check, "cache", compiler.cache)
    monkeypatch.setattr(fake.gpu, "check", partial(self_check.check_unless_passed, fake.gpu))
    with running_on(fake.gpu):
        kernels.backend().fill(values := np.zeros(3, np.float32), 2)
    assert fake.gpu.check is None and list(values) == [2] * 3


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_librarys_calls_become_nodes_of_our_graphs(fake, monkeypatch, precision):
    class Plan(StandInPlan):
        def enqueue(self, *arguments):
            fake.enqueue(partial(super().enqueue, *arguments), arguments[-1])

    library = SimpleNamespace(plans=lambda problem: iter([Plan(problem)]))
    for name, value in {"cudnn": library, "cublas": library, "trusted_plans": {}}.items():
        monkeypatch.setattr(fake.gpu, name, value)
    with running_on(None):
        expected = residual_losses()
    with running_on(fake.gpu, precision):
        assert_allclose(residual_losses(), expected, rtol=TOLERANCES[precision])
    # Twice in its trial and in three steps. Only each one's first run is not a graph's.
    assert {len(plan.streams) for plan in fake.gpu.trusted_plans.values()} == {5}
    assert all(plan.streams.count(int(fake.gpu.stream)) == 2 for plan in fake.gpu.trusted_plans.values())


def test_a_forked_process_is_told_why_it_has_no_gpu(fake, monkeypatch):
    memory = fake.gpu.allocate(4)
    monkeypatch.setattr(driver, "_owner", os.getpid() + 1)
    fake.calls.clear()
    del memory
    for use in fake.gpu.synchronize, driver.device_count:
        with pytest.raises(CaffeError, match="forked"):
            use()
    assert not fake.calls


def test_running_out_of_memory_is_explained(fake, monkeypatch):
    devices.use(fake.gpu)
    monkeypatch.setattr(fake, "room", 100)
    with pytest.raises(CaffeError, match="out of memory"):
        kernels.backend().allocate((driver.LARGEST_RECYCLED,))


def test_a_formula_that_branches_is_refused(fake):
    devices.use(fake.gpu)
    x = kernels.backend().allocate((4,))
    with pytest.raises(CaffeError, match="cannot branch"):
        kernels.backend().apply(lambda x: x if x > 0 else 0, x, x)
