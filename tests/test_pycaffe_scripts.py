"""The things that pycaffe scripts do, done as they do them."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from caffe.proto import caffe_pb2
from PIL import Image

import caffe
from caffe import layers as L
from pycaffe_lite import cli


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lenet")
    cli.main(["example", "lenet", str(folder)])
    solver = caffe.SGDSolver(str(folder / "lenet_solver.prototxt"))
    solver.step(100)
    solver.net.save(str(folder / "lenet.caffemodel"))
    return folder


@pytest.fixture(autouse=True)
def in_folder(trained, monkeypatch):
    monkeypatch.chdir(trained)
    caffe.set_mode_cpu()
    caffe.set_random_seed(0)


def read_prototxt(path):
    from google.protobuf import text_format

    return text_format.Merge(Path(path).read_text(), caffe_pb2.NetParameter())


def test_classifying_a_picture_file():
    reference = caffe.Net("lenet_train_test.prototxt", caffe.TEST, weights="lenet.caffemodel")
    reference.forward()
    Image.fromarray((reference.blobs["data"].data[0, 0] * 256).astype(np.uint8)).save("digit.png")

    net = caffe.Net("lenet_deploy.prototxt", "lenet.caffemodel", caffe.TEST)
    transformer = caffe.io.Transformer({"data": net.blobs["data"].data.shape})
    transformer.set_transpose("data", (2, 0, 1))
    transformer.set_raw_scale("data", 255 / 256)
    net.blobs["data"].reshape(5, 1, 28, 28)
    net.blobs["data"].data[...] = transformer.preprocess("data", caffe.io.load_image("digit.png", color=False))
    assert net.forward()["prob"][4].argmax() == reference.blobs["label"].data[0]
    np.testing.assert_allclose(net.blobs["ip2"].data[0], reference.blobs["ip2"].data[0], atol=1e-4)


def test_a_training_loop_that_watches_its_nets():
    solver = caffe.get_solver("lenet_solver.prototxt")
    test_net, losses = solver.test_nets[0], []
    test_net.forward()
    batch = test_net.blobs["data"].data.copy()
    for _ in range(60):
        solver.step(1)
        losses.append(float(solver.net.blobs["loss"].data))
    assert np.mean(losses[-10:]) < losses[0] / 2 and solver.net.params["conv1"][0].diff.any()
    test_net.forward(start="conv1")  # the same batch, with the new weights
    assert np.array_equal(test_net.blobs["data"].data, batch)
    assert (test_net.blobs["ip2"].data.argmax(1) == test_net.blobs["label"].data).mean() > 0.75
    assert solver.lr == pytest.approx(0.01 * (1 + 1e-4 * 60) ** -0.75)
    deploy = caffe.Net(network_file="lenet_deploy.prototxt", phase=caffe.TEST)
    solver.share_weights(deploy)
    assert np.array_equal(deploy.params["ip2"][0].data, solver.net.params["ip2"][0].data)


def test_fine_tuning_a_new_last_layer_on_frozen_features():
    Path("tune.prototxt").write_text(Path("lenet_train_test.prototxt").read_text().replace('"ip2"', '"head"'))
    model = read_prototxt("tune.prototxt")
    for spec in (spec for layer in model.layer if layer.name != "head" for spec in layer.param):
        spec.lr_mult = 0
    Path("tune.prototxt").write_text(str(model))
    settings = caffe_pb2.SolverParameter(train_net="tune.prototxt", base_lr=0.01, lr_policy="fixed", momentum=0.9)
    Path("tune_solver.prototxt").write_text(str(settings))
    losses = []
    for pretrained in False, True:
        solver = caffe.get_solver("tune_solver.prototxt")
        if pretrained:
            solver.net.copy_from("lenet.caffemodel")
        frozen = solver.net.params["conv2"][0].data.copy()
        solver.step(20)
        assert np.array_equal(solver.net.params["conv2"][0].data, frozen)
        losses.append(float(solver.net.blobs["loss"].data))
    assert losses[1] < losses[0] / 2


def test_surgery_makes_a_classifier_fully_convolutional():
    model = read_prototxt("lenet_deploy.prototxt")
    for layer in (layer for layer in model.layer if layer.type == "InnerProduct"):
        layer.convolution_param.num_output = layer.inner_product_param.num_output
        layer.convolution_param.kernel_size.append(4 if layer.name == "ip1" else 1)
        layer.name, layer.type = f"{layer.name}-conv", "Convolution"
    Path("conv.prototxt").write_text(str(model))
    net, conv = (caffe.Net(name, "lenet.caffemodel", caffe.TEST) for name in ("lenet_deploy.prototxt", "conv.prototxt"))
    for name in "ip1", "ip2":
        conv.params[f"{name}-conv"][0].data.flat = net.params[name][0].data.flat
        conv.params[f"{name}-conv"][1].data[...] = net.params[name][1].data
    conv.save("conv.caffemodel")

    conv, picture = (
        caffe.Net("conv.prototxt", "conv.caffemodel", caffe.TEST),
        np.random.default_rng(0).random((1, 1, 36, 36)),
    )
    conv.blobs["data"].reshape(*picture.shape)
    expected = net.forward_all(data=picture[..., 4:32, 8:])["prob"]
    np.testing.assert_allclose(conv.forward(data=picture)["prob"][:, :, 1, 2], expected, atol=1e-5)


def test_python_data_and_loss_layers_fit_a_line():
    Path("line_layers.py").write_text("""
import caffe, numpy as np

class Points(caffe.Layer):
    def setup(self, bottom, top):
        self.slope, self.rng = float(self.param_str), np.random.default_rng(0)
    def reshape(self, bottom, top):
        top[0].reshape(16, 1)
        top[1].reshape(16, 1)
    def forward(self, bottom, top):
        top[0].data[...] = self.rng.normal(size=(16, 1))
        top[1].data[...] = self.slope * top[0].data + 1

class Squares(caffe.Layer):
    def reshape(self, bottom, top):
        top[0].reshape(1)
    def forward(self, bottom, top):
        self.error = bottom[0].data - bottom[1].data
        top[0].data[0] = (self.error ** 2).mean() / 2
    def backward(self, top, propagate_down, bottom):
        bottom[0].diff[...] = self.error / bottom[0].num
""")
    n = caffe.NetSpec()
    n.x, n.y = L.Python(module="line_layers", layer="Points", param_str="3", ntop=2)
    n.line = L.InnerProduct(n.x, num_output=1)
    n.loss = L.Python(n.line, n.y, module="line_layers", layer="Squares", loss_weight=1)
    solver = caffe.SGDSolver(n, base_lr=0.3)
    solver.step(60)
    assert [blob.data.item() for blob in solver.net.params["line"]] == pytest.approx([3, 1], abs=1e-3)


def test_nets_in_separate_threads_give_what_they_give_alone():
    def run(seed):
        net = caffe.load("lenet_deploy.prototxt", "lenet.caffemodel", keep=[] if seed % 2 else None)
        net.blobs["data"].reshape(3 + seed, 1, 28, 28)
        return net.forward_all(data=np.random.default_rng(seed).random((200, 1, 28, 28)))["prob"]

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(run, range(4)))
    np.testing.assert_array_equal(together, list(map(run, range(4))))


def test_logging_and_its_level(capsys):
    caffe.init_log(1)
    caffe.log("hidden")
    caffe.init_log(0, True)
    caffe.log("100% shown")
    assert [line.partition("] ")[2] for line in capsys.readouterr().err.splitlines()] == ["100% shown"]


def test_a_timer_holds_its_reading():
    timer = caffe.Timer()
    timer.start()
    time.sleep(0.02)
    timer.stop()
    assert timer.ms == timer.ms >= 15


def test_one_process_trains_alone():
    caffe.set_solver_count(1)
    caffe.set_solver_rank(0)
    caffe.set_multiprocess(True)
    assert (caffe.solver_count(), caffe.solver_rank(), caffe.has_nccl()) == (1, 0, False)
    for call in lambda: caffe.set_solver_count(2), lambda: caffe.set_solver_rank(1), caffe.NCCL.new_uid:
        with pytest.raises(caffe.CaffeError, match="several processes"):
            call()
