"""Looking inside a net that is being trained."""

import numpy as np

from pycaffe_lite.net import Net
from pycaffe_lite.support.log import logger


def non_finite_parameter(net: Net) -> str:
    """Names the first layer with a parameter that is NaN or infinite, or is empty."""
    for layer in (node.layer for node in net.plan.nodes):
        if not all(_is_finite(blob.read()) for blob in layer.blobs):
            return f"the weights of {layer.label}"
    return ""


def non_finite_output(net: Net) -> str:
    """Repeats the last forward pass, on the same data and dropout, to name the first layer whose top is not finite."""
    layers = [node.layer for node in net.plan.nodes]
    blobs = [blob for layer in layers for blob in layer.state]
    blobs += [blob for layer in layers if layer.changes_blobs for blob in layer.blobs]
    passes = [layer.passes for layer in layers]
    values = [blob.read().copy() for blob in blobs]
    for layer in layers:
        layer.counters[1] = max(0, layer.passes - layer.pass_step)
    try:
        for step, segments in net.plan.step_by_step():
            if step.inputs or not step.layers[0].leaves_tops:  # a user's own source would move on to other data
                net.plan.run(segments)
            weights = (blob for layer in step.layers if not layer.changes_blobs for blob in layer.blobs)
            if not all(_is_finite(blob.read()) for blob in (*step.outputs, *weights)):
                return step.layers[0].label
    finally:
        for layer, count in zip(layers, passes):
            layer.counters[1] = count
        for blob, array in zip(blobs, values):
            blob.write(array)
    return ""


def _is_finite(array: np.ndarray) -> bool:
    return not array.size or bool(np.isfinite(array.min()) and np.isfinite(array.max()))


class DebugInfo:
    """Caffe's `debug_info`: while `active`, logs the mean magnitude of each blob as each layer finishes."""

    def __init__(self, net: Net) -> None:
        self.nodes, self.active = net.plan.nodes, False
        self.blobs = net.blobs
        net.after_forward(self._forward)
        net.after_backward(self._backward)

    def _forward(self, index: int) -> None:
        if self.active:
            node = self.nodes[index]
            self._log("Forward", index, "data", [(f"top blob {b.name}", self.blobs[b.name].data) for b in node.top])
            self._log("Forward", index, "data", [(f"param blob {i}", b.data) for i, b in enumerate(node.layer.blobs)])

    def _backward(self, index: int) -> None:
        node = self.nodes[index]
        if self.active and node.layer.runs_backward:
            bottoms = [blob for blob, flag in zip(node.bottom, node.propagate_down) if flag]
            self._log("Backward", index, "diff", [(f"bottom blob {blob.name}", blob.diff) for blob in bottoms])
            learning = [(f"param blob {i}", blob.diff) for i, blob in enumerate(node.layer.blobs) if blob.learns]
            self._log("Backward", index, "diff", learning)

    def _log(self, direction: str, index: int, field: str, arrays: list[tuple[str, np.ndarray]]) -> None:
        for name, array in arrays:
            magnitude = np.abs(array).sum() / max(1, array.size)
            logger.info(f"    [{direction}] Layer {self.nodes[index].layer.name}, {name} {field}: {magnitude:g}")
