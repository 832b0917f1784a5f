"""A test set's detections as the files that VOC's, COCO's and ILSVRC's scorers read."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pycaffe_lite.data import boxes
from pycaffe_lite.data.label_maps import read_label_map, read_names_and_sizes
from pycaffe_lite.data.resizing import Resizing, to_pixels
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.atomic import check_writable, write_lines
from pycaffe_lite.proto.caffe_pb2 import SaveOutputParameter
from pycaffe_lite.support.paths import find, without_slashes

FORMATS = "VOC", "COCO", "ILSVRC"
Detection = tuple[str, int, float, list[float]]  # the picture's name, the label, the score, and x, y, width and height


class DetectionFiles:
    """Gathers each picture's detections, and writes them all when the set's last picture has been seen."""

    def __init__(self, param: SaveOutputParameter, labels: Sequence[int], folders: Sequence[Path]) -> None:
        if param.output_format not in FORMATS:
            raise CaffeError(f"output_format {param.output_format!r} is not one of {', '.join(FORMATS)}.")
        self.param, self.folder = param, Path(param.output_directory).absolute()
        label_map = read_label_map(find(param.label_map_file, folders, "label_map_file"))
        named = {item.label: item.name for item in label_map.item}
        if missing := [label for label in labels if label not in named]:
            raise CaffeError(f"label {missing[0]} is not in {param.label_map_file!r}.")
        self.classes = {label: named[label] for label in labels}
        self.names, self.sizes = read_names_and_sizes(find(param.name_size_file, folders, "name_size_file"))
        self.count = param.num_test_image or len(self.names)
        if self.count > len(self.names):
            raise CaffeError(f"num_test_image is {self.count}, but {param.name_size_file!r} lists {len(self.names)}.")
        self.to_pixels = Resizing(param.resize_param).to_pixels if param.HasField("resize_param") else to_pixels
        self.found: dict[int, np.ndarray] = {}

    def add(self, position: int, rows: np.ndarray) -> None:
        """Rows of label, score and box. `position` counts the pictures of all tests so far."""
        number = position % self.count
        self.found[number] = rows.astype(np.float32)
        if number + 1 == self.count:
            try:
                if len(self.found) == self.count:  # not in a resumed run that began in the middle of the set
                    self._write()
            finally:
                self.found.clear()

    def _detections(self) -> Iterator[Detection]:
        for number, rows in sorted(self.found.items()):
            sides = np.nan_to_num(self.to_pixels(rows[:, 2:].T, self.sizes[number]))
            hundredths = boxes.round_half_away(100 * np.concatenate([sides[:2], boxes.sizes_of(sides)]))
            for (label, score), box in zip(rows[:, :2].tolist(), (hundredths.T.astype(float) / 100).tolist()):
                yield self.names[number], int(label), score, box

    def _write(self) -> None:
        check_writable(self.folder)
        for ending, lines in self._files().items():
            write_lines(self.folder / (self.param.output_name_prefix + ending), lines)

    def _files(self) -> dict[str, list[str]]:
        """The lines of each, by the end of its name."""
        if self.param.output_format == "COCO":
            items = [
                {"image_id": _id(name), "category_id": _id(self.classes[label]), "bbox": box, "score": score}
                for name, label, score, box in self._detections()
            ]
            return {".json": [json.dumps(items)]}
        by_class = self.param.output_format == "VOC"
        stems = {label: without_slashes(name) for label, name in self.classes.items()}
        lines: dict[str, list[str]] = {stem: [] for stem in (stems.values() if by_class else [""])}
        for name, label, score, box in self._detections():
            x, y, width, height = map(int, box)
            file, start = (stems[label], name) if by_class else ("", f"{name} {label}")
            lines[file].append(f"{start} {score:g} {x} {y} {x + width} {y + height}")
        return {f"{name}.txt": each for name, each in lines.items()}


def _id(name: str) -> int | str:
    return int(name) if re.fullmatch(r"-?[0-9]{1,18}", name) else name
