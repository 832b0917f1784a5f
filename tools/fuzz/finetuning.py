"""The configs that fine-tuning writes for each family of models, and the scores of those models."""

import functools
from pathlib import Path

from PIL import Image

from pycaffe_lite.finetuning.job import Options
from pycaffe_lite.finetuning.training import Run
from tools.fuzz import darknet, models
from tools.fuzz.cases import PIXELS, commands, for_small_inputs, reader, write_texts


def write_project() -> None:
    darknet.write_project()
    for number, pixels in enumerate(PIXELS):
        for path in Path(f"kinds/{'ab'[number % 2]}/{number}.png"), Path(f"boxes/{number}.png"):
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.transpose(1, 2, 0)).save(path)
        write_texts({f"boxes/{number}.txt": f"0 0.5 0.5 0.4 0.{number + 3}\n"})
    write_texts({"boxes/classes.txt": "cat\n", "one": "cat\n", "two": "cat\ndog\n", "three": "a\nb\nc\n"})
    for name, text in ("a", models.CLASSIFIER), ("ssd", models.SSD):
        Path(f"{name}.prototxt").write_text(text)
        models.trained(text).save(f"{name}.caffemodel")


def start(data: str, model: str, weights: str | None) -> None:
    solver = Run(data, "out", model, weights, Options(batch_size=2, epochs=1)).open()
    assert solver
    solver.net.forward()


# target -> the data, the model, its weights and the names of its classes
FAMILIES = {
    "finetune-classifier": ("kinds", "a.prototxt", "a.caffemodel", "three"),
    "finetune-ssd": ("boxes", "ssd.prototxt", "ssd.caffemodel", "two"),
    "finetune-yolo": ("boxes", "a.cfg", "a_final.weights", "one"),
}
TARGETS = {
    name: for_small_inputs(
        reader(
            write_project,
            [model, model, model, weights],
            *(functools.partial(start, data, model, each) for each in (weights, None)),
            *commands(f"evaluate {data} --model {model} --weights {weights} --labels {labels}"),
        )
    )
    for name, (data, model, weights, labels) in FAMILIES.items()
}
