"""Files of results: SSD's detections, MATLAB's arrays, features and annotated pictures."""

import json
import random
from pathlib import Path

import pycaffe_lite as caffe
from pycaffe_lite.data.detection_files import FORMATS
from pycaffe_lite.data.features import write_features
from tools.fuzz import models
from tools.fuzz.cases import commands, generator, reader, write_pictures, write_texts
from tools.fuzz.layers import PRIORS, layer, noise, wired_net
from tools.fuzz.mutation import FRACTIONS, mutate

SIDE_FILES = {
    "map": 'item { name: "cat" label: 1 } item { name: "17" label: 2 }',
    "sizes": "a 30 40\n12 6 6\n",
    "names": "a.png 1\nb.png\nc.png\n",
}
SAVING = """detection_output_param {{ num_classes: 3 save_output_param {{ output_directory: "out"
  output_name_prefix: "a" output_format: "{}" label_map_file: "map" name_size_file: "sizes" {} }} }}"""
RESIZING = "resize_param {{ resize_mode: {} height: 4 width: 6 }}"


def write_side_files(rng: random.Random) -> None:
    for name, text in SIDE_FILES.items():
        Path(name).write_bytes(mutate(text.encode(), rng) if rng.random() < 0.25 else text.encode())


def save_detections(rng: random.Random) -> None:
    write_side_files(rng)
    resizing = rng.choice(["", *map(RESIZING.format, ["WARP", "FIT_SMALL_SIZE", "FIT_LARGE_SIZE_AND_PAD"])])
    text = layer("DetectionOutput", "offsets scores priors", SAVING.format(rng.choice(FORMATS), resizing))
    wired_net({"offsets": noise(2, 12), "scores": noise(2, 9), "priors": PRIORS}, text, rng)


def random_shape(rng: random.Random) -> list[int]:
    return rng.choices([0, 1, 1, 2, 2, 3, 3, 5], k=rng.randrange(6))


def save_matlab(rng: random.Random) -> None:
    write_side_files(rng)
    Path("out").mkdir()
    settings = 'mat_write_param { prefix: "out/a" source: "names" strip: 4 }'
    text = f'layer {{ name: "a" type: "MatWrite" bottom: ["x", "y"] {settings} }}'
    wired_net({"x": noise(*random_shape(rng)), "y": noise(2, 1, 3, 3)}, text, rng)


def save_features(rng: random.Random) -> None:
    blobs = [caffe.Blob("a", random_shape(rng)) for _ in range(rng.randrange(3))]
    for blob in blobs:
        blob.data.flat = rng.choices(FRACTIONS, k=3)
    Path("out").mkdir()
    write_features([[blob] for blob in blobs], ["out/db"], "lmdb", overwrite=False)


def write_project() -> None:
    models.write_project()
    write_pictures("b.jpg")
    write_texts({
        "three": "a\nb é\nc\n",
        "two": "cat\ndog\n",
        "b.prototxt": f"# usage: {json.dumps(models.DARKNET_USAGE)}\n{models.DETECTOR}",
    })  # fmt: skip


TARGETS = {
    "detection-files": generator(save_detections),
    "matlab": generator(save_matlab),
    "features": generator(save_features),
    "annotated": reader(
        write_project,
        ["three", "two", "a.png", "b.jpg", "a.caffemodel", "b.caffemodel"],
        *commands(
            "classify a.png --model . --labels three --annotate out/a",
            "detect b.jpg --model b.prototxt --weights b.caffemodel --labels two --annotate out --json --threshold 0",
        ),
    ),
}
