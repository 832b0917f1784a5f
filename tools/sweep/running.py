"""What surrounds a forward pass: testing, reshaping, batching, preparing pictures and choosing boxes."""

import functools
import itertools
from pathlib import Path

import cv2
import numpy as np

import pycaffe_lite as caffe
from pycaffe_lite.darknet.inference import BoxFinder, head_sections
from pycaffe_lite.darknet.model import read_model
from pycaffe_lite.darknet.nets import build_net
from pycaffe_lite.detectron.config import read_config
from pycaffe_lite.detectron.inference import ObjectFinder, load_net
from pycaffe_lite.detectron.pickles import Checkpoint, write_checkpoint
from pycaffe_lite.detectron.weights import named_parameters
from tools.sweep.common import MODELS, Row, Rows, command_seconds, deployed, fill_weights, seconds, write_pictures

PASSES = "its forward passes"


def passes(folder: Path) -> Rows:
    solver = caffe.get_solver(MODELS / "lenet" / "lenet_solver.prototxt", keep=[], snapshot=0)
    count, net = (
        solver.param.test_iter[0],
        caffe.load(deployed("lenet"), keep=[], input_shape=solver.test_nets[0].blobs["data"].shape),
    )
    yield Row("testing LeNet", seconds(solver.test_all), PASSES, count * seconds(net.forward))
    for name, batch, count in ("lenet", 64, 50), ("resnet18", 4, 5):
        shape = caffe.load(deployed(name)).blobs["data"].shape[1:]
        net = fill_weights(caffe.load(deployed(name), keep=[], input_shape=(batch, *shape)))
        run = functools.partial(net.forward_all, data=np.ones((batch * count, *shape), np.float32))
        yield Row(f"forward_all, {name}", seconds(run), PASSES, count * seconds(net.forward))
    for name in "squeezenet_v1_1", "resnet50":
        net = fill_weights(caffe.load(deployed(name), keep=[], input_shape=(1, 3, 256, 256)))
        for job, sides in (
            ("a new size", itertools.product(range(225, 256), repeat=2)),
            ("two sizes in turn", itertools.cycle([(240, 232), (232, 240)])),
        ):
            ours = seconds(lambda net=net, sides=sides: (net.blobs["data"].reshape(1, 3, *next(sides)), net.forward()))
            yield Row(f"forward at {job}, {name}", ours, "forward at one size", seconds(net.forward))


def pictures(folder: Path) -> Rows:
    transformer = caffe.io.Transformer({"data": (1, 3, 224, 224)})
    transformer.set_transpose("data", (2, 0, 1))
    transformer.set_channel_swap("data", (2, 1, 0))
    transformer.set_raw_scale("data", 255)
    transformer.set_mean("data", np.array([104, 117, 123]))
    for width, height in (320, 240), (2000, 1500):
        (path,) = write_pictures(folder / f"{width}", 1, width, height)

        def opencv(path: Path = path) -> np.ndarray:
            small = cv2.resize(cv2.imread(str(path)).astype(np.float32), (224, 224), interpolation=cv2.INTER_AREA)
            return cv2.dnn.blobFromImage(small, mean=(104, 117, 123))

        ours = seconds(lambda path=path: transformer.preprocess("data", caffe.io.load_image(path)))
        yield Row(f"io.load_image and Transformer, {width}x{height}", ours, "OpenCV", seconds(opencv))
    paths, net = write_pictures(folder / "many", 400, 500, 375), fill_weights(caffe.load(deployed("resnet18"), keep=[]))
    net.save(folder / "weights")
    ours = command_seconds(
        "classify", paths[0].parent, "--model", deployed("resnet18"), "--weights", folder / "weights"
    )
    yield Row("classify, 400 JPEGs with ResNet-18", ours, PASSES, 400 * seconds(net.forward) / net.blobs["data"].num)


def boxes(folder: Path) -> Rows:
    model = read_model(MODELS / "yolo" / "yolo.cfg")
    finder = BoxFinder(model, fill_weights(build_net(model, None, keep=list(head_sections(model)))))
    ours = seconds(lambda: (finder.net.forward(), finder.find((480, 640), 0.005)))
    yield Row("YOLO's boxes, with every anchor above the threshold", ours, PASSES, seconds(finder.net.forward))
    config = read_config(MODELS / "faster_rcnn" / "faster_rcnn.yaml")
    weights = {name: blob.read() for name, blob in named_parameters(fill_weights(load_net(config, None)[0])).items()}
    write_checkpoint(folder / "model.pkl", Checkpoint(weights, []), "")
    detector, image = ObjectFinder(config, folder / "model.pkl"), np.zeros((3, 480, 640), np.uint8)
    yield Row(
        "Faster R-CNN's boxes from a picture", seconds(lambda: detector(image)), PASSES, seconds(detector.net.forward)
    )
