"""Running a model on prepared pictures. Any thread may call `prepare` while the net runs."""

import queue
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pycaffe_lite.detectron.config import read_config
from pycaffe_lite.detectron.inference import ObjectFinder, Prepared
from pycaffe_lite.support.finite import finite_results
from pycaffe_lite.support.paths import PathLike
from pycaffe_lite.tensor import Shape
from pycaffe_lite.vision.heads import Found, best_boxes, choose_head
from pycaffe_lite.vision.picture_net import PictureNet
from pycaffe_lite.vision.sources import Source, read_picture


class Picture(NamedTuple):
    source: Source
    size: Shape
    values: np.ndarray  # as the net takes them
    factor: float = 1  # by which Detectron resized it


class NetRunner:
    def __init__(self, model: PictureNet, task: str | None, batch_size: int | None) -> None:
        self.model, self.net, self.head = model, model.net, choose_head(model, task)
        self.task, self.threshold = self.head.task, self.head.threshold
        self.classes, self.background = self.head.classes, self.head.background
        self.labels = model.usage.get("labels", [])
        self.batch_size, self.is_batch_fixed = batch_size or model.input.shape[0], bool(batch_size)
        self.color = model.input.shape[1] == 3
        self._spare: queue.SimpleQueue[np.ndarray] = queue.SimpleQueue()  # new pages cost more than resizing does

    def prepare(self, source: Source) -> Picture:
        image = read_picture(source, self.color)
        try:
            values = self._spare.get_nowait()
        except queue.Empty:
            values = None
        return Picture(source, image.shape[1:], self.model.prepare(image, values))

    def run(self, batch: list[Picture], threshold: float) -> list[Found]:
        model, count = self.model, self.batch_size if self.is_batch_fixed else len(batch)
        if model.input.shape[0] != count:
            model.set_batch(count)
        values = [batch[min(number, len(batch) - 1)].values for number in range(count)]  # the last fills a short batch
        model.input.write(np.stack(values) if count > 1 else values[0][None])
        for picture in batch:
            self._spare.put(picture.values)
        self.net._run_forward(0, len(self.net.layers) - 1)  # `forward` would copy each output into NCHW order
        where = "" if isinstance(batch[0].source, np.ndarray) else batch[0].source
        output = finite_results(model.output.read(), where, "Check --mean and --scale.")
        return [self.head.find(output, number, picture.size, threshold) for number, picture in enumerate(batch)]


class DetectronRunner:
    task, threshold, background, batch_size = "detect", 0.5, 0, 1

    def __init__(self, config: PathLike, weights: PathLike | None, settings: Sequence[str]) -> None:
        self.finder = ObjectFinder(read_config(config, list(settings)), weights)
        self.net, self.classes = self.finder.net, self.finder.config["MODEL.NUM_CLASSES"]
        self.labels = ["background", *self.finder.classes] if self.finder.classes else []

    def prepare(self, source: Source) -> Picture:
        prepared = self.finder.prepare(read_picture(source))
        return Picture(source, prepared.size, prepared.data, prepared.factor)

    def run(self, batch: list[Picture], threshold: float) -> list[Found]:
        ((_, (height, width), values, factor),) = batch
        prepared = Prepared(values, (height, width), factor)
        rows = self.finder.find(prepared)

        def masks(kept: np.ndarray) -> np.ndarray:
            return np.fromiter(self.finder.masks(prepared, rows[kept]), np.dtype((bool, (height, width))), len(kept))

        corners = (rows[:, :4] + (0, 0, 1, 1)) / (width, height, width, height)  # its boxes include their last pixel
        return [best_boxes(rows[:, 5], rows[:, 4], corners, threshold, masks if self.finder.has_masks else None)]
