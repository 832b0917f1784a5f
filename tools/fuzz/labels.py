"""Labelled pictures in each form, what is written from them, and the data layers of Caffe's forks."""

import json
from collections.abc import Callable
from pathlib import Path

from PIL import Image

import pycaffe_lite as caffe
from pycaffe_lite.data import masks
from pycaffe_lite.data.coco import CocoSet, Location
from pycaffe_lite.data.databases import open_database, write_database
from pycaffe_lite.data.records import raw_record
from pycaffe_lite.finetuning import data_files
from pycaffe_lite.finetuning.datasets import read_data_set
from pycaffe_lite.finetuning.record import Record, read_record, trained_pictures
from pycaffe_lite.finetuning.reports import write_history
from pycaffe_lite.proto import caffe_pb2
from tools.fuzz.cases import PIXELS, command, reader, write_pictures, write_texts

OBJECT = {"image_id": 1, "category_id": 3, "bbox": [1, 1, 4, 3.5], "area": 9, "iscrowd": 0}
OUTLINES = [[[1, 1, 5, 1, 3, 4.5]], {"size": [6, 6], "counts": [7, 3, 26]}, {"size": [6, 6], "counts": "733000;"}]
COCO = {
    "images": [{"id": 1, "file_name": "a.png", "width": 6}, {"id": 2, "file_name": "a.jpg"}],
    "categories": [{"id": 3, "name": "cat"}],
    "annotations": [
        *({"id": number, **OBJECT, "segmentation": outline} for number, outline in enumerate(OUTLINES)),
        *({"image_id": 2, "category_id": 3, "segmentation": outline} for outline in OUTLINES),
    ],
}
VOC = """<?xml version="1.0" encoding="utf-8"?><annotation><filename>a.png</filename>
<size><width>6</width><height>6</height></size><object><name>cat</name><difficult>0</difficult>
<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>5</xmax><ymax>4.5</ymax></bndbox></object></annotation>"""
TEXTS = {
    "a.json": json.dumps(COCO),
    "voc/Annotations/a.xml": VOC,
    "voc/ImageSets/Main/train.txt": "a\n",
    "yolo/data.yaml": "path: .\ntrain: [images]\nval: list\nnc: 2\nnames: {0: cat, 1: dog}\n",
    "yolo/list": "images/a.png\n",
    "yolo/labels/a.txt": "0 0.5 0.5 0.4 0.3\n1 0.1 0.1 0.9 0.2 0.5 0.8\n",
    "one.json": json.dumps({"image": {"height": 6, "width": 6}, "annotation": [OBJECT]}),
    "one.txt": "1 1 1 4 5\n",
    "xml.list": "a.png voc/Annotations/a.xml\n",
    "json.list": "a.png one.json\n",
    "txt.list": "a.png one.txt\n",
    "boxes.data": "classes = 2\ntrain = boxes\nvalid = boxes\nnames = folder/classes.txt\ndifficult = boxes\n",
    "boxes": "folder/a.png\n",
    "folder/classes.txt": "cat\ndog\n",
    "folder/a.txt": "1 0.5 0.5 0.4 0.3\n",
    "lists/classes.txt": "cat\ndog\n",
    "lists/train.txt": "../a.png 0\n../a.jpg 1\n",
    "names": "cat 1 Cat\n3 2 Dog\n",
    "pairs": "a.png grey.png\na.jpg grey.png\n",
    "texts": "a.png 1 2 0\na.jpg 2 2 1\n",
}
SSD = """layer { name: "feed" type: "AnnotatedData" top: ["data", "label"] data_param { source: "db" batch_size: 2 }
  transform_param { mirror: true mean_value: 9 emit_constraint { emit_type: MIN_OVERLAP emit_overlap: 0.1 }
    resize_param { prob: 1 resize_mode: FIT_LARGE_SIZE_AND_PAD height: 4 width: 4 interp_mode: [AREA, CUBIC] }
    distort_param { hue_prob: 0.5 hue_delta: 18 brightness_prob: 0.5 brightness_delta: 9 }
    expand_param { prob: 0.5 max_expand_ratio: 2 } }
  annotated_data_param { label_map_file: "map" batch_sampler { max_sample: 1 max_trials: 5
    sampler { min_scale: 0.3 max_aspect_ratio: 2 } sample_constraint { min_jaccard_overlap: 0.1 } } } }
layer { name: "priors" type: "PriorBox" bottom: ["data", "data"] top: "priors" prior_box_param { min_size: 2 } }
layer { name: "offsets" type: "InnerProduct" bottom: "data" top: "offsets" inner_product_param { num_output: 64 } }
layer { name: "scores" type: "InnerProduct" bottom: "data" top: "scores" inner_product_param { num_output: 48 } }
layer { name: "loss" type: "MultiBoxLoss" bottom: ["offsets", "scores", "priors", "label"] top: "loss"
  multibox_loss_param { num_classes: 3 code_type: CENTER_SIZE } }"""
TEXT_RECORD = raw_record(PIXELS[0], 1) + caffe_pb2.DatumLabels(label=[2, 0]).SerializeToString()
FEEDS = {
    "dense": 'type: "DenseImageData" dense_image_data_param { source: "pairs" batch_size: 2 crop_width: 4'
    " crop_height: 4 }",
    "deeplab": 'type: "ImageSegData" image_data_param { source: "pairs" batch_size: 2 label_type: PIXEL }'
    " transform_param { crop_size: 7 mirror: true scale_factors: [0.5, 2] }",
    "text": 'type: "TextImageData" image_data_param { source: "texts" batch_size: 2 } transform_param { scale: 2 }',
    "text-db": 'type: "TextData" data_param { source: "db" batch_size: 2 } transform_param { crop_size: 4 }',
    "varied": 'type: "AugmentedData" augmented_data_param { source: "a.json" batch_size: 2 height: 8 width: 8'
    " jitter: 0.2 zoom: 1.5 mosaic: true }",
}


def write_project() -> None:
    write_pictures("a.png", "a.jpg", "voc/JPEGImages/a.png", "yolo/images/a.png", "folder/a.png")
    Image.fromarray(PIXELS[0, 0] % 3).save("grey.png")
    nets = {f"{name}.prototxt": f'layer {{ name: "a" top: ["data", "label"] {feed} }}' for name, feed in FEEDS.items()}
    write_texts(TEXTS | nets | {"ssd.prototxt": SSD})
    command("create_label_map names map")
    command("convert_annoset . xml.list db --label_map_file map")
    Path("a.annotated").write_bytes(open_database(Path("db")).read(0, 1)[0][1])
    Path("text").write_bytes(TEXT_RECORD)
    row = {"iteration": 2, "epoch": 0.5, "loss": 1.5, "accuracy": 0.5}
    Record({"data": "a"}, ["a.png"], 2, False, row, [(1, 2.0), (2, 1.5)], [row]).save(Path())


def rewrite(source: str) -> Callable[[], None]:
    def read_and_write() -> None:
        data = read_data_set(source)
        if data.task == "detect":
            data_files.write_coco(data, Path("out"))
            data_files.write_darknet(data, Path("out"))

    return read_and_write


def read_masks() -> None:
    for picture in CocoSet("a", Location(".", "a.json"), with_masks=True).pictures:
        for mask in filter(None, picture.masks):
            masks.edges(mask)
            masks.area(mask, picture.size)


def convert_annosets() -> None:
    for source in "xml.list", "json.list --label_type json", "txt.list --label_type txt", "a.json":
        command(f"convert_annoset . {source} out --label_map_file map --overwrite")


def write_side_files() -> None:
    command("create_label_map names other_map")
    command("get_image_size . xml.list sizes")


def train_ssd() -> None:
    write_database("db", [(b"0", Path("a.annotated").read_bytes())], overwrite=True)
    caffe.Net("ssd.prototxt", caffe.TRAIN).forward_backward()


def feed(name: str) -> Callable[[], object]:
    return lambda: caffe.Net(f"{name}.prototxt", caffe.TRAIN).forward()


def feed_texts() -> None:
    """The record that may be damaged comes first and last."""
    for order in 1, -1:
        records = zip([b"0", b"1"], [Path("text").read_bytes(), TEXT_RECORD][::order])
        write_database("db", records, overwrite=True)
        feed("text-db")()


def go_on_with_record() -> None:
    trained_pictures(".")
    if (record := read_record(Path())) and record.iteration:
        record.history.append({"iteration": 4, "epoch": 1, "accuracy": 1})
        write_history(record, Path(), 4)


READERS: dict[str, tuple[list[str], Callable[[], object]]] = {
    "voc": (["voc/Annotations/a.xml"] * 4 + ["voc/ImageSets/Main/train.txt"], rewrite("voc")),
    "coco": (["a.json"], rewrite("a.json")),
    "coco-masks": (["a.json"], read_masks),
    "ultralytics": (["yolo/data.yaml", "yolo/data.yaml", "yolo/list", "yolo/labels/a.txt"], rewrite("yolo/data.yaml")),
    "annoset": (["voc/Annotations/a.xml", "one.json", "one.txt", "xml.list", "map", "a.json"], convert_annosets),
    "label-map": (["names", "xml.list"], write_side_files),
    "ssd": (["a.annotated", "ssd.prototxt"], train_ssd),
    "dense-images": (["dense.prototxt", "dense.prototxt", "pairs", "grey.png"], feed("dense")),
    "deeplab-images": (["deeplab.prototxt", "deeplab.prototxt", "pairs"], feed("deeplab")),
    "text-images": (["text.prototxt", "texts"], feed("text")),
    "text-database": (["text", "text", "text-db.prototxt"], feed_texts),
    "varied-images": (["varied.prototxt", "varied.prototxt", "a.json"], feed("varied")),
    "finetune-record": (["finetune.json"], go_on_with_record),
}
TARGETS = {name: reader(write_project, names, read) for name, (names, read) in READERS.items()}
TARGETS["data-sets"] = reader(
    write_project,
    ["boxes.data", "boxes", "folder/classes.txt", "folder/a.txt", "folder/a.png", "lists/train.txt"],
    lambda: [rewrite(source)() for source in ("lists", "boxes.data", "folder")],
)
