"""A Net from a .cfg file and its .weights."""

from typing import Any

from pycaffe_lite.darknet.builder import Builder
from pycaffe_lite.darknet.weights import read_weights, start_weights
from pycaffe_lite.net import Net
from pycaffe_lite.support.paths import PathLike


def build_net(model: Builder, weights: PathLike | None, phase: int | str = "TEST", **options: Any) -> Net:
    net = Net(model.net, phase, **options)
    start_weights(model, net)
    if weights is not None:
        read_weights(weights, model, net)
    return net
