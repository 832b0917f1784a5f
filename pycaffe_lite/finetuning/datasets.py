"""Reading DATA, of whichever kind it is."""

import os
from collections import Counter
from pathlib import Path

import numpy as np

from pycaffe_lite.darknet.files import DataFile, class_of
from pycaffe_lite.data import images
from pycaffe_lite.data.augmented import read_listed
from pycaffe_lite.data.coco_labels import first_picture, read_coco
from pycaffe_lite.data.labelled import SPLITS, DataSet, classified, read_each, split_named
from pycaffe_lite.data.lists import explained_listing, numbered_lines
from pycaffe_lite.data.ultralytics import read_data_yaml, read_yolo_folder
from pycaffe_lite.data.voc import read_voc
from pycaffe_lite.data.yolo_labels import example_from_rows, label_files, read_boxes
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.finetuning.class_folders import read_class_folders
from pycaffe_lite.finetuning.record import RECORD
from pycaffe_lite.formats.text import read_text
from pycaffe_lite.support.paths import PathLike, find
from pycaffe_lite.vision.labels import read_labels

KINDS = "a folder with a subfolder for each class, a Darknet .data, a data.yaml, COCO's JSON or a folder of VOC's XML"
NAMES_FILE = "classes.txt"
DEEPEST_JSON = 3  # parts of its path below the folder


def read_data_set(source: PathLike) -> DataSet:
    """Every label file and every picture's header is checked."""
    path = find(source, what="the data")
    data = _read_folder(path) if path.is_dir() else _read_file(path)
    for name, count in Counter(data.names).items():
        if count > 1:
            raise CaffeError(f"{count} classes are called {name!r}.", where=path, hint="Give each a name of its own.")
        if not name.isprintable():
            raise CaffeError(
                f"the class {name!a} has a name that is not printable UTF-8.", where=path, hint="Rename it."
            )
    if not data.is_checked:
        read_each(images.read_size, [each.path for split in data.splits.values() for each in split], "pictures")
    return data


def validation_beside(path: Path) -> Path | None:
    """For a COCO file such as train.json or train/labels.json, the one that is named likewise for validation."""
    if path.suffix.lower() != ".json":
        return None
    places = [path.with_name(path.name.replace("train", word)) for word in ("val", "valid")]
    if path.parent.name == "train":
        places += [path.parent.with_name(word) / path.name for word in ("val", "valid")]
    return next((place for place in places if place != path and place.is_file()), None)


def _read_file(path: Path) -> DataSet:
    match path.suffix.lower():
        case ".data":
            return _read_darknet(path)
        case ".yaml" | ".yml":
            return read_data_yaml(path)
        case ".json":
            return read_coco({"train": path})
        case ".xml":
            raise CaffeError("this file describes one picture.", where=path, hint="Give the folder that holds the set.")
        case ".zip" | ".tar" | ".gz" | ".tgz":
            raise CaffeError("this is an archive.", where=path, hint="Unpack it, and give the folder.")
    raise CaffeError("this is not a data set.", where=path, hint=f"Give {KINDS}.")


def _read_folder(root: Path) -> DataSet:
    files = _files(root)
    pictures = [path for path in files if images.format_of(path.name)]

    def with_suffix(*suffixes: str) -> list[Path]:
        return [path for path in files if path.suffix.lower() in suffixes]

    descriptions = [
        path for path in with_suffix(".yaml", ".yml", ".data") if path.parent == root and _lists_splits(path)
    ]
    if len(descriptions) == 1:
        return _read_file(descriptions[0])
    near = [path for path in with_suffix(".json") if len(path.relative_to(root).parts) <= DEEPEST_JSON]
    if coco := [path for path in near if first_picture(path)]:
        return read_coco(_by_split(coco, root))
    if descriptions:
        raise CaffeError(f"it holds {_listed(descriptions, root)}.", where=root, hint="Give one of those files.")
    xml = with_suffix(".xml")
    if any(b"<annotation" in images.read_bytes(path) for path in xml):
        if not pictures:  # VOC's Annotations, whose pictures are in a folder beside it
            root = Path(os.path.normpath(root / os.pardir))
            pictures = [path for path in _files(root) if images.format_of(path.name)]
        return read_voc(root, xml, pictures)
    names = next((path for path in files if path.name == NAMES_FILE or path.suffix == ".names"), None)
    if any(os.path.isfile(file) for picture in pictures for file in label_files(picture)):
        if not names:
            hint = f"Add a data.yaml, or a {NAMES_FILE} with a name on each line."
            raise CaffeError("its pictures have label files, but nothing names the classes.", where=root, hint=hint)
        return read_yolo_folder(root, pictures, names)
    if names and not pictures and (root / "train.txt").is_file():  # as `finetune` leaves them
        lists = {split: root / f"{split}.txt" for split in SPLITS if (root / f"{split}.txt").is_file()}
        return _read_lists(lists, read_labels(names))
    if not pictures:
        raise CaffeError("this folder holds no pictures.", where=root, hint=f"Give {KINDS}.")
    return read_class_folders(root, pictures)


def _files(root: Path) -> list[Path]:
    """At any depth, in sorted order. What is hidden is left out, and so is the output of `finetune`."""

    def refuse(error: OSError) -> None:
        with explained_listing():
            raise error

    if (root / RECORD).is_file():
        raise CaffeError("this is a trained model's folder.", where=root, hint=f"Its data is {root / 'data'}")
    files, seen = [], set()
    for folder, inner, names in os.walk(root, onerror=refuse, followlinks=True):
        if RECORD in names or os.path.realpath(folder) in seen:
            inner.clear()
            continue
        seen.add(os.path.realpath(folder))
        inner[:] = sorted(name for name in inner if not name.startswith((".", "__MACOSX")))
        files += [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
    return files


def _lists_splits(path: Path) -> bool:
    return any(line.lstrip().startswith(("train", "val")) for line in read_text(path).split("\n"))


def _listed(paths: list[Path], root: Path) -> str:
    return " and ".join(str(path.relative_to(root)) for path in paths[:4])


def _by_split(files: list[Path], root: Path) -> dict[str, Path]:
    """COCO's own folder also has files of captions and keypoints."""
    by_split: dict[str, Path] = {}
    for path in [path for path in files if path.name.startswith("instances")] or files:
        split = split_named(path.stem) or split_named(str(path.parent.relative_to(root))) or "train"
        if by_split.setdefault(split, path) != path:
            message = f"it holds {_listed([by_split[split], path], root)}."
            raise CaffeError(message, where=root, hint="Give one of those files.")
    return by_split


def _read_lists(lists: dict[str, Path], names: list[str]) -> DataSet:
    splits = {split: read_listed(path) for split, path in lists.items()}
    for split, examples in splits.items():
        if not all(0 <= each.classes[0] < len(names) for each in examples):
            raise CaffeError(f"its labels must be from 0 to {len(names) - 1}.", where=lists[split])
    return DataSet("classify", names, splits)


def _read_darknet(path: Path) -> DataSet:
    """A classifier's .data has `labels` in place of `names`, and its pictures have no label files."""
    data = DataFile(path)
    options = data.options
    keys = {split: key for split, key in zip(SPLITS, ("train", "valid", "test")) if key in options}
    options.require(keys, "`train` is missing.", hint="Add a line train=... that names a list of pictures.")
    names_key = "labels" if "labels" in options else "names"
    if names_key in options:
        names = [name for _, name in numbered_lines(data.file(names_key))]
        stated = options.size("classes", len(names))
        options.require(stated == len(names), f"classes={stated}, but there are {len(names)} names.", "classes")
    else:
        names = data.names(data.classes)
    pictures = {split: data.pictures(key) for split, key in keys.items()}
    everything = [picture for each in pictures.values() for picture in each]
    if names_key == "labels" and not any(map(os.path.isfile, label_files(everything[0]))):
        labels = dict(zip(everything, read_each(lambda picture: class_of(picture, names), everything, "paths")))
        splits = {split: [classified(each, labels[each]) for each in own] for split, own in pictures.items()}
        return DataSet("classify", names, splits)
    rows = dict(zip(everything, read_boxes(everything, len(names))))
    splits = {split: [example_from_rows(each, rows[each]) for each in own] for split, own in pictures.items()}
    if "val" in splits and (difficult := data.difficult(len(pictures["val"]), len(names))):
        for number, (picture, more) in enumerate(zip(pictures["val"], difficult)):
            both = np.concatenate([rows[picture], more])
            splits["val"][number] = example_from_rows(picture, both, np.arange(len(both)) >= len(rows[picture]))
    return DataSet("detect", names, splits)
