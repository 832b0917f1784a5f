"""Finding objects in a picture with trained weights."""

from typing import Any, NamedTuple

import numpy as np

from pycaffe_lite import TRAIN
from pycaffe_lite.data import boxes
from pycaffe_lite.detectron import batches, weights
from pycaffe_lite.detectron.config import Config
from pycaffe_lite.detectron.model import Size, build_model
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.net import Net
from pycaffe_lite.support.paths import PathLike


def load_net(
    config: Config, source: PathLike | None, phase: int | str = "TEST", **options: Any
) -> tuple[Net, list[str]]:
    """The net, and the names of its classes from class 1 if the weights' file has them."""
    net = Net(build_model(config, training=phase in ("TRAIN", TRAIN)), phase, **options)
    net.blobs["im_info"].data[...] = *net.blobs["data"].shape[2:], 1
    if source is None:
        return net, []
    arrays, classes = weights.read_weights(config, source)
    weights.assign(net, weights.named_parameters(net), arrays, source)
    return net, classes if len(classes) + 1 == config["MODEL.NUM_CLASSES"] else []


class Prepared(NamedTuple):
    data: np.ndarray
    size: Size  # of the original
    factor: float


class ObjectFinder:
    """Called with a uint8 BGR picture (3, height, width), it gives rows of x1, y1, x2, y2, score and class."""

    def __init__(self, config: Config, source: PathLike | None = None, keep: list[str] | None = None) -> None:
        source = source or config["TEST.WEIGHTS"]
        config.require("TEST.WEIGHTS", source, "must name trained weights", "Add TEST.WEIGHTS FILE to the command.")
        self.config = config
        self.net, self.classes = load_net(config, source, keep=["rois", *(keep or ())], forward_only=True)
        if self.net.unloaded:
            message = f"it has no weights for {len(self.net.unloaded)} layers, such as {self.net.unloaded[0]!r}."
            raise CaffeError(message, where=source, hint="Give a checkpoint that was trained with this config.")

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return self.find(self.prepare(image))

    def prepare(self, image: np.ndarray) -> Prepared:
        """Other threads may call this while the net runs."""
        if image.ndim != 3 or len(image) != 3 or image.dtype != np.uint8 or not image.size:
            message = f"a picture must be uint8 (3, height, width), and this is {image.dtype} {image.shape}."
            raise CaffeError(message, hint="For one from OpenCV, use image.transpose(2, 0, 1).")
        size, factor = batches.resized(image.shape[1:], self.config["TEST.SCALE"], self.config["TEST.MAX_SIZE"])
        data = batches.blank_images(self.config, [size])
        batches.paint(self.config, data[0], image, size, factor)
        return Prepared(data, image.shape[1:], factor)

    def find(self, picture: Prepared) -> np.ndarray:
        """By class, and then in the order of the regions."""
        config, blobs = self.config, self.net.blobs
        blobs["data"].reshape(*picture.data.shape)
        outputs = self.net.forward(data=picture.data, im_info=[[*picture.data.shape[2:], picture.factor]])
        scores, regions = outputs["cls_prob"].T[1:], blobs["rois"].read()[:, 1:].T[:, None] / np.float32(picture.factor)
        if not np.isfinite(scores).all():
            raise CaffeError("the net's results are not finite.", hint="Its training may have diverged.")
        if config["TEST.BBOX_REG"]:
            offsets = outputs["bbox_pred"].T.reshape(blobs["bbox_pred"].shape[1] // 4, 4, -1)[1:].swapaxes(0, 1)
            offsets = offsets / np.array(config["MODEL.BBOX_REG_WEIGHTS"], np.float32).reshape(4, 1, 1)
            regions = boxes.decode_regions(regions, offsets, config["BBOX_XFORM_CLIP"])
            boxes.clip(regions, picture.size[1] - 1, picture.size[0] - 1)
        classes, kept = boxes.suppress_regions(regions, scores, config["TEST.NMS"], floor=config["TEST.SCORE_THRESH"])
        corners = np.broadcast_to(regions, (4, *scores.shape))[:, classes, kept]
        rows = np.column_stack([*corners, scores[classes, kept], classes + 1])[np.lexsort((kept, classes))]
        if 0 < (most := config["TEST.DETECTIONS_PER_IM"]) < len(rows):
            rows = rows[rows[:, 4] >= np.sort(rows[:, 4])[-most]]
        return rows.astype(np.float32)
