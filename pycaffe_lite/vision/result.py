"""What a model found in one picture."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from pycaffe_lite.vision import drawing
from pycaffe_lite.vision.sources import Source, read_rgb
from pycaffe_lite.vision.video import Frame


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
        if isinstance(self.source, Frame):
            return self.source.video.path
        return Path(self.source) if isinstance(self.source, str | os.PathLike) else None

    @property
    def frame(self) -> int | None:
        """Its number in a video, from 0."""
        return self.source.number if isinstance(self.source, Frame) else None

    @property
    def time(self) -> float | None:
        """In seconds since a video's first frame."""
        if not isinstance(self.source, Frame):
            return None
        tick = self.source.video.time_base
        return self.source.ticks * tick.numerator / tick.denominator

    @property
    def boxes(self) -> np.ndarray | None:
        """Rows of left, top, right and bottom, in the picture's pixels."""
        if self.relative_boxes is None:
            return None
        corners = np.sort(self.relative_boxes.reshape(-1, 2, 2).clip(0, 1), axis=1)
        return (corners * self.size[::-1]).reshape(-1, 4)

    def findings(self) -> list[drawing.Finding]:
        found: list[drawing.Finding] = [
            {"class": index, "label": label, "score": float(f"{score:.6g}")}
            for index, label, score in zip(self.classes.tolist(), self.labels, self.scores.tolist())
        ]
        if (boxes := self.boxes) is not None:
            for each, box in zip(found, boxes.round(1).tolist()):
                each["box"] = box
        if self.masks is not None:
            for each, mask in zip(found, self.masks):
                each["pixels"] = int(np.count_nonzero(mask))
        return found

    def to_json(self) -> str:
        key = "classes"
        if self.relative_boxes is not None:
            key = "boxes"
        elif self.masks is not None:
            key = "masks"
        findings = self.findings()
        for each, mask in zip(findings, () if self.masks is None else self.masks):
            each["mask"] = {"size": list(mask.shape), "counts": _run_lengths(mask)}
        place = {} if (time := self.time) is None else {"frame": self.frame, "time": round(time, 6)}
        return json.dumps({"file": self.path and str(self.path), **place, key: findings})

    def plot(self) -> Image.Image:
        """A copy of the picture that shows the findings."""
        picture = Image.fromarray(read_rgb(self.source))
        if self.masks is not None:
            picture = drawing.tint(picture, self.classes, self.masks)
        if self.relative_boxes is not None:
            return drawing.draw_boxes(picture, self.findings())
        return drawing.draw_classes(picture, self.findings(), keep_size=self.frame is not None)


def _run_lengths(mask: np.ndarray) -> list[int]:
    """COCO's uncompressed form: down each column in turn, and starting with a run that is outside the mask."""
    before = np.vstack([np.append(False, mask[-1, :-1]), mask[:-1]])  # quicker than transposing the mask
    rows, columns = np.divmod(np.flatnonzero(mask != before), mask.shape[1])
    changes = np.sort(columns * len(mask) + rows)
    return np.diff(changes, prepend=0, append=mask.size).tolist()
