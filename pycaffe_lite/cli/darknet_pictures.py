"""`classify` and `detect` for a Darknet cfg, which says for itself how pictures are prepared."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pycaffe_lite.cli import options
from pycaffe_lite.cli.pictures import PictureRun, Size
from pycaffe_lite.darknet.batches import fit_picture
from pycaffe_lite.darknet.inference import HEADS, BoxFinder, detector_fit, head_sections
from pycaffe_lite.darknet.model import read_model
from pycaffe_lite.darknet.nets import build_net
from pycaffe_lite.net import Net


class DarknetRun(PictureRun):
    fit = "cover"

    def kept(self) -> list[str]:
        return [self.args.blob] if self.args.blob else []

    def load_net(self) -> Net:
        options.choose_device(self.args)
        self.model = read_model(self.args.model, one_step=True)
        return self.checked(build_net(self.model, self.args.weights, keep=self.kept(), forward_only=True))

    def pixels(self, image: np.ndarray, resized: Size) -> np.ndarray:
        return fit_picture(image, resized, self.fit)


class DarknetDetection(DarknetRun):
    def kept(self) -> list[str]:
        return [*head_sections(self.model), *super().kept()]

    def found(self, threshold: float) -> Iterator[tuple[Path, Size, np.ndarray]]:
        """Each picture's rows of class, score, left, top, right and bottom."""
        finder = BoxFinder(self.model, self.net, self.args.letter_box)
        self.fit = finder.fit
        for batch, _ in self.batches(self.size):
            for number, picture in enumerate(batch):
                yield picture.path, picture.size, finder.find(picture.size, threshold, number)


class DarknetCalibration(DarknetRun):
    """Prepares pictures as `detect` does for a detector, and as `classify` does otherwise."""

    def load_net(self) -> Net:
        net = super().load_net()
        if any(section.kind in HEADS for section in self.model.sections):
            self.fit = detector_fit(self.model)
        return net
