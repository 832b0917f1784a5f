"""Building a database of pictures with boxes, from the label files that SSD's fork reads or from a whole COCO file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pycaffe_lite.data import voc
from pycaffe_lite.data.imageset import Conversion
from pycaffe_lite.data.labelled import Example
from pycaffe_lite.data.lists import Entry, find_listed, two_columns
from pycaffe_lite.errors import CaffeError, did_you_mean
from pycaffe_lite.formats.documents import parse_json
from pycaffe_lite.formats.text import read_text
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.log import logger
from pycaffe_lite.tensor import Shape


class Objects(NamedTuple):
    classes: Sequence[str | int]  # names for the label map to number, or labels
    corners: np.ndarray  # rows of xmin, ymin, xmax and ymax
    difficult: list[bool]
    size: Shape = (0, 0)  # the height and width that the corners count in, or 0 for the picture's own


NO_OBJECTS = Objects([], np.zeros((0, 4)), [])
ObjectReader = Callable[[Entry, Shape], Objects]  # takes the picture's size too


def _read_xml(path: Path) -> Objects:
    annotation = voc.read_annotation(path)
    return Objects(annotation.names, annotation.corners, annotation.difficult, annotation.size)


def _read_json(path: Path) -> Objects:
    """One picture's part of a COCO file, as the fork's scripts split it. Crowds count as difficult."""
    content = parse_json(read_text(path), path)
    try:
        image, items = content.get("image", {}), content["annotation"] or []
        corners = np.array([item["bbox"] for item in items], np.float32).reshape(len(items), 4)
        corners[:, 2:] += corners[:, :2]
        size = int(image.get("height", 0)), int(image.get("width", 0))
        crowds = [bool(int(item.get("iscrowd", 0))) for item in items]
        return Objects([str(item["category_id"]) for item in items], corners, crowds, size)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        hint = 'It needs "annotation", a list with "category_id" and "bbox". A whole COCO file goes in LISTFILE.'
        raise CaffeError(f"this is not one picture's COCO labels: {error!r}.", where=path, hint=hint) from None


def _read_txt(path: Path) -> Objects:
    labels, corners = [], []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if words := line.split():
            try:
                label, xmin, ymin, xmax, ymax = int(words[0]), *map(float, words[1:])
            except ValueError:
                message = f"{line[:200]!r} is not `label xmin ymin xmax ymax`."
                raise CaffeError(message, where=f"{path}:{number}") from None
            labels.append(label)
            corners.append((xmin, ymin, xmax, ymax))
    if corners and np.max(corners) <= 1:
        raise CaffeError("its boxes must be corners in pixels, and these look like YOLO's fractions.", where=path)
    return Objects(labels, np.reshape(corners, (-1, 4)), [False] * len(labels))


LABEL_READERS = {"xml": _read_xml, "json": _read_json, "txt": _read_txt}


def read_pairs(path: Path) -> tuple[list[Entry], dict[int, str]]:
    """Lines of `picture label_file`: the pictures, and the second names by line."""
    rows = two_columns(path, "its label file")
    return [Entry(picture, -1, line) for line, picture, _ in rows], {line: name for line, _, name in rows}


def listed_objects(path: Path, root: str, label_type: str) -> tuple[list[Entry], ObjectReader]:
    """As in the fork, a picture whose label file is missing has no objects, like those of some test sets."""
    (entries, names), files = read_pairs(path), {}
    for line, name in names.items():
        try:
            files[line] = find_listed(root + name, (), "label file")
        except CaffeError:
            continue
    if missing := [name for line, name in names.items() if line not in files]:
        logger.warning(
            f"{len(missing)} label files are missing, such as {root}{missing[0]}. Their pictures get no objects."
        )

    def read(entry: Entry, size: Shape) -> Objects:
        if entry.line not in files:
            return NO_OBJECTS
        file = files[entry.line]
        objects = LABEL_READERS[label_type](file)
        if not np.isfinite(objects.corners).all() or (objects.corners[:, 2:] < objects.corners[:, :2]).any():
            raise CaffeError("a box ends before it starts, or is not finite.", where=file)
        if max(objects.size) >= 1 << 31:
            raise CaffeError("the width or height that it gives its picture is out of range.", where=file)
        if min(objects.size) <= 0:
            return objects._replace(size=size)
        if objects.size != size:
            logger.warning(f"{file} says {objects.size[1]}x{objects.size[0]}, but its picture is {size[1]}x{size[0]}.")
        return objects

    return entries, read


def example_objects(examples: Sequence[Example], classes: Sequence[str | int]) -> tuple[list[Entry], ObjectReader]:
    """`classes` has a name or a label for each of the examples' own. The entries' names are whole paths."""
    by_name = {str(example.path): example for example in examples}

    def read(entry: Entry, size: Shape) -> Objects:
        example = by_name[entry.name]
        return Objects(
            [classes[number] for number in example.classes], example.boxes, example.difficult.tolist(), (1, 1)
        )

    return [Entry(name, -1, 0) for name in by_name], read


@dataclass(frozen=True)
class AnnotatedConversion:
    """How a picture file becomes an AnnotatedDatum. Without `read`, that holds only the entry's label."""

    conversion: Conversion
    read: ObjectReader | None
    labels: Mapping[str, int]

    def __call__(self, path: Path, entry: Entry) -> tuple[bytes, Shape]:
        datum, shape, size = self.conversion.datum(path, entry.label)
        datum.channels, datum.height, datum.width = shape  # the fork needs them of an encoded picture too
        record = caffe_pb2.AnnotatedDatum(datum=datum)
        if self.read:
            record.type = caffe_pb2.AnnotatedDatum.BBOX
            self._add_objects(record, self.read(entry, size))
        return record.SerializeToString(), shape

    def _add_objects(self, record: caffe_pb2.AnnotatedDatum, objects: Objects) -> None:
        groups: dict[int, caffe_pb2.AnnotationGroup] = {}
        fractions = objects.corners / np.array(objects.size[::-1] * 2)
        for name, (xmin, ymin, xmax, ymax), difficult in zip(objects.classes, fractions.tolist(), objects.difficult):
            label = self._label(name)
            if label not in groups:
                groups[label] = record.annotation_group.add(group_label=label)
            box = caffe_pb2.NormalizedBBox(xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax, difficult=difficult)
            groups[label].annotation.add(instance_id=len(groups[label].annotation), bbox=box)

    def _label(self, name: str | int) -> int:
        if isinstance(name, int):
            if not 0 <= name < 1 << 24:
                raise CaffeError(f"label {name} is out of range.")
            return name
        if name not in self.labels:
            raise CaffeError(f"the label map has no class {name[:200]!r}.", hint=did_you_mean(name, self.labels))
        return self.labels[name]
