"""Tests that need NUMBA_ENABLE_CUDASIM=1 from the start of their process. test_gpu_choice.py runs them."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pycaffe_lite as caffe
from pycaffe_lite import CaffeError, kernels
from pycaffe_lite import layers as L
from pycaffe_lite.cli import main
from pycaffe_lite.kernels import devices
from pycaffe_lite.kernels.cuda.device import Device, Tile
from pycaffe_lite.kernels.cuda.simulator import Simulator
from tests.helpers import inputs_text, layer_text, net_of, randomize
from tests.kernels.cuda.small_solver import FILLED, small_solver, trained, weights_of
from tools.check_gpu import SMALL_CASES, convolution, kernel_error, products


@pytest.fixture(autouse=True)
def back_to_the_cpu():
    yield
    caffe.set_mode_cpu()


def simulator(**sizes):
    device = Simulator()
    vars(device).update(sizes)
    return device


@pytest.mark.parametrize("name", SMALL_CASES)
@pytest.mark.parametrize("sizes", [{}, {"blocks": 16, "tiles": [Tile(2, 4, 8)]}], ids=["whole sums", "split sums"])
def test_kernels_match_the_cpu(name, sizes):
    assert kernel_error(SMALL_CASES[name], simulator(**sizes)) < 1e-5


@pytest.mark.parametrize("tile", Device.tiles, ids=str)
def test_real_tiles_with_remainders(tile):
    def case(k, new):
        k.matrix_product(new(tile.size + 3, 5), new(tile.size + 3, 20), new(5, 20).T)
        k.matrix_product(new(4, tile.size + 4), new(9, 4).T, new(9, tile.size + 4), True)

    assert kernel_error(case, simulator(tiles=[tile])) < 1e-5


def test_empty_arrays_launch_nothing_and_empty_sums_are_zero():
    caffe.set_mode_gpu()
    k = kernels.backend()
    products(k, lambda *shape: k.allocate(shape), 0, 3, 2)
    k.matrix_product(result := k.constant(np.ones((2, 3))), k.allocate((2, 0)), k.allocate((0, 3)))
    k.download(result)
    assert_array_equal(result, 0)


def test_a_window_too_large_for_the_tables_is_refused():
    caffe.set_mode_gpu()
    with pytest.raises(CaffeError, match="too large for the GPU"):
        convolution(kernels.backend(), lambda *shape: np.zeros(shape, np.float32), (1, 1, 200, 200), 1, (200, 1, 1, 1))


# One gradient nearly cancels, and with its default delta Adam would magnify the rounding in it.
ADAM = {"keep": [], "type": "Adam", "delta": 1e-3, "clip_gradients": 1, "iter_size": 2}


@pytest.mark.parametrize("settings", [{}, ADAM], ids=str)
def test_training_matches_the_cpu(settings):
    expected = trained(3, **settings)
    caffe.set_mode_gpu()
    assert_allclose(trained(3, **settings), expected, rtol=1e-4, atol=1e-5)


def test_a_solver_follows_the_mode_and_keeps_edits_to_held_arrays():
    def train(*modes):
        solver = small_solver()
        held = solver.net.params["scores"][0].data
        for set_mode in modes:
            held *= 0.9
            set_mode()
            solver.step(1)
        return weights_of(solver)

    cpu, gpu = caffe.set_mode_cpu, caffe.set_mode_gpu
    expected = train(cpu, cpu, cpu, cpu)
    assert_allclose(train(cpu, gpu, gpu, cpu), expected, rtol=1e-4, atol=1e-5)


def test_a_step_records_nothing_and_downloads_only_the_loss(monkeypatch):
    devices.use(device := Simulator())
    solver, sizes, download = small_solver(keep=[]), [], device.download
    solver.step(2)
    monkeypatch.setattr(device, "graph", None)
    monkeypatch.setattr(device, "download", lambda *arguments: (sizes.append(arguments[2]), download(*arguments)))
    solver.step(1)
    assert len(sizes) == 1 and sizes[0] <= 64 + 4  # with the allocation's alignment


def test_a_bad_label_and_a_diverging_loss_stop_training_before_the_update():
    caffe.set_mode_gpu()
    solver = small_solver()
    before = solver.net.params["scores"][0].data.copy()
    solver.net.set_input_arrays(np.zeros((3, 2, 4, 4)), [0, 1, 3])
    with pytest.raises(CaffeError, match="label 3"):
        solver.step(1)
    solver.net.set_input_arrays(np.zeros((3, 2, 4, 4)), [0, 1, 2])
    solver.net.params["scores"][1].data[0] = np.nan
    with pytest.raises(CaffeError, match="loss is nan at iteration 0"):
        solver.step(1)
    assert_array_equal(solver.net.params["scores"][0].data, before)


def test_other_libraries_can_read_and_write_a_blob_on_the_device():
    n = caffe.NetSpec()
    n.x = L.Input(shape={"dim": [1, 3, 2, 2]})
    n.y = L.Convolution(n.x, num_output=2, kernel_size=1, **FILLED)
    net, x = caffe.Net(n, caffe.TEST), np.arange(12, dtype=np.float32).reshape(1, 3, 2, 2)
    expected = net.forward(x=2 * x)["y"].copy()
    with pytest.raises(CaffeError, match="set_mode_gpu"):
        net.blobs["x"].gpu_data  # noqa: B018
    caffe.set_mode_gpu()
    net.blobs["x"].data[...] = x
    on_device = np.asarray(SimpleNamespace(__array_interface__=net.blobs["x"].gpu_data.__cuda_array_interface__))
    on_device *= 2
    assert_allclose(net.forward()["y"], expected, rtol=1e-5)
    assert_array_equal(net.blobs["x"].data, 2 * x)


def test_device_numbers(capsys):
    assert main(["device_query"]) == 0
    assert "simulator" in capsys.readouterr().err
    with pytest.raises(CaffeError, match="no GPU 1"):
        caffe.set_device(1)
    for number, message in ("1", "no GPU 1"), ("0,0", "one GPU"), ("first", "not a GPU's number"):
        assert main(["time", "--model", "net.prototxt", "--gpu", number]) == 1
        assert message in capsys.readouterr().err


def test_the_time_command_runs_on_the_gpu(tmp_path):
    path = tmp_path / "net.prototxt"
    path.write_text('input: "x" input_shape { dim: 2 } layer { name: "y" type: "TanH" bottom: "x" top: "y" }')
    assert main(["time", "--model", str(path), "--gpu", "0", "--iterations", "1"]) == 0
    assert kernels.gpu


def test_a_quantised_net_gives_in_floats_what_the_cpu_gives_in_integers(rng):
    settings = "convolution_param { num_output: 3 kernel_size: 2 }"
    text = inputs_text(x=(1, 2, 5, 5)) + layer_text("a", "Convolution", "x", settings=settings)
    text += layer_text("pool", "Pooling", "a", settings="pooling_param { kernel_size: 2 }")
    net = net_of(
        text + layer_text("y", "InnerProduct", "pool", settings="inner_product_param { num_output: 4 }"), keep=[]
    )
    randomize(net, rng)
    quantized = caffe.quantize(net, x := rng.standard_normal((1, 2, 5, 5), np.float32))
    want = quantized.forward(x=x)["y"].copy()
    for choose_mode in caffe.set_mode_gpu, caffe.set_mode_cpu:
        choose_mode()
        quantized.forward(x=x / 2)
        assert_allclose(quantized.forward(x=x)["y"], want, atol=1e-5)
