"""What a model found in one picture."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from pycaffe_lite.vision import drawing
from pycaffe_lite.vision.sources import Source, read_picture


@dataclass(eq=False)
class Result:
    """`classes`, `scores`, `labels` and any `boxes` or `masks` have an entry for each finding, best first."""

    source: Source = field(repr=False)
    size: tuple[int, ...]  # the picture's height and width
    classes: np.ndarray
    scores: np.ndarray
    labels: list[str]
    relative_boxes: np.ndarray | None = None  # in fractions of the picture, and perhaps past its edges
    masks: np.ndarray | None = field(default=None, repr=False)  # booleans, (count, height, width)

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def path(self) -> Path | None:
        return Path(self.source) if isinstance(self.source, str | os.PathLike) else None

    @property
    def boxes(self) -> np.ndarray | None:
        """Rows of left, top, right and bottom, in the picture's pixels."""
        if self.relative_boxes is None:
            return None
        corners = np.sort(self.relative_boxes.reshape(-1, 2, 2).clip(0, 1), axis=1)
        return (corners * self.size[::-1]).reshape(-1, 4)

    def findings(self) -> list[drawing.Finding]:
        found: list[drawing.Finding] = [
            {"class": int(index), "label": label, "score": float(f"{score:.6g}")}
            for index, label, score in zip(self.classes, self.labels, self.scores)
        ]
        if (boxes := self.boxes) is not None:
            for each, box in zip(found, boxes):
                each["box"] = box.round(1).tolist()
        if self.masks is not None:
            for each, mask in zip(found, self.masks):
                each["pixels"] = int(mask.sum())
        return found

    def to_json(self) -> str:
        key = "classes"
        if self.relative_boxes is not None:
            key = "boxes"
        elif self.masks is not None:
            key = "masks"
        return json.dumps({"file": self.path and str(self.path), key: self.findings()})

    def plot(self) -> Image.Image:
        """A copy of the picture that shows the findings."""
        picture = Image.fromarray(read_picture(self.source)[::-1].transpose(1, 2, 0))
        if self.relative_boxes is not None:
            return drawing.draw_boxes(picture, self.findings())
        if self.masks is not None:
            picture = drawing.tint(picture, self.classes, self.masks)
        return drawing.draw_classes(picture, self.findings())
