"""pycaffe-lite example"""

import argparse
import shlex
import shutil
from pathlib import Path

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.pretrained import MODELS

# What each example needs, and the commands that then train it.
_NEXT_STEPS = {
    "lenet": ("To train it on its sample of MNIST", ["train --solver lenet_solver.prototxt"]),
    "yolo": (
        "List your labelled pictures in train.txt and valid.txt, and name their three classes in yolo.names. Then",
        ["detector train yolo.data yolo.cfg -map"],
    ),
    "ssd": (
        "To train it on three classes, with pictures in images/ and their boxes in COCO's format",
        [
            "convert_annoset --shuffle --encode_type jpg --max_dim 400 images train.json train_lmdb",
            "convert_annoset --encode_type jpg --max_dim 400 images test.json test_lmdb",
            "train --solver solver.prototxt --set test_iter=NUMBER_OF_TEST_PICTURES",
        ],
    ),
}
_CLASSIFIER_STEPS = (
    "It has no weights, and solver.prototxt is for a script that fills its Input layer.\n"
    "To train it from scratch on a folder with a subfolder of pictures for each class",
    ["finetune PICTURES --model deploy.prototxt --output my_model"],
)


def example_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=sorted(path.name for path in MODELS.iterdir() if path.is_dir()))
    parser.add_argument("folder", type=Path, help="where to put its files")


def example(args: argparse.Namespace) -> None:
    source = MODELS / args.name
    files = {path: args.folder / path.relative_to(source) for path in sorted(source.rglob("*")) if path.is_file()}
    try:
        for path, target in files.items():
            if target.exists() and target.read_bytes() != path.read_bytes():
                raise CaffeError("this file exists, and differs.", where=target, hint="Choose another folder.")
        for path, target in files.items():
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target)
    except OSError as error:
        raise CaffeError(f"cannot copy the example: {error.strerror}.", where=error.filename) from None
    advice, commands = _next_steps(args.name)
    print(f"Copied {args.name} to {args.folder}. {advice}:\n  cd {shlex.quote(str(args.folder))}")
    for command in commands:
        print(f"  pycaffe-lite {command}")


def _next_steps(name: str) -> tuple[str, list[str]]:
    if (MODELS / name / f"{name}.yaml").exists():
        advice = f"Set NUM_CLASSES in {name}.yaml. Then, with pictures in images/ and their labels in COCO's format"
        return advice, [f"train --cfg {name}.yaml --dataset train=images,train.json --dataset val=images,val.json"]
    return _NEXT_STEPS.get(name, _CLASSIFIER_STEPS)
