"""Darknet's commands other than training on pictures, and the files that they write."""

import re
from pathlib import Path

from pycaffe_lite.darknet.submissions import FORMS
from tools.fuzz import darknet, models
from tools.fuzz.cases import command, commands, for_small_inputs, reader, write_pictures, write_texts

RNN = """[net] inputs=12 batch=2 time_steps=2 max_batches=1 learning_rate=.1
[rnn] output=4 hidden=4 activation=leaky batch_normalize=1 [gru] output=3 [connected] output=12 activation=linear
[softmax] temperature=2 [cost]"""


def write_project() -> None:
    darknet.write_project()
    write_pictures("1.png", "2.jpg")
    write_texts({
        **{f"{form}.data": f"classes = 1\nvalid = numbered\nnames = name\neval = {form}\n" for form in FORMS},
        "numbered": "1.png\n2.jpg\n",
        "name": "cat\n",
        "1.txt": "0 0.5 0.5 0.4 0.3\n",
        "2.txt": "0 0.2 0.7 0.1 0.2\n",
        "boxes.data": "classes = 1\ntrain = numbered\nvalid = numbered\nnames = name\ndifficult = numbered\n",
        "scored.data": "classes = 2\nvalid = pets\nlabels = names\ntop = 2\n",
        "c.cfg": darknet.CFGS[-1].replace(" ", "\n"),
    })  # fmt: skip
    command("classifier train pets.data c.cfg")


def write_project_with_video() -> None:
    write_project()
    models.write_clip("a.mp4")


def write_stopped_run() -> None:
    darknet.write_project()
    longer = Path("a.cfg").read_text().replace("max_batches=1", "max_batches=2")
    write_texts({"on.cfg": longer, "on.data": "classes = 1\ntrain = pictures\nbackup = out\n"})


def write_text_project() -> None:
    write_texts({"r.cfg": RNN.replace(" ", "\n"), "tokens": "1 2 3 11 0 4\n", "words": "\n".join("abcdefghijkl")})
    Path("text").write_bytes(bytes([1, 2, 10, 3, 9, 4]))
    command("rnn train r.cfg -file text -backup .")


def train_on_tokens() -> None:
    cfg = re.sub(rb"max_batches=.*", b"max_batches=1", Path("r.cfg").read_bytes())  # more is only more work
    Path("short.cfg").write_bytes(cfg)
    command("rnn train short.cfg r_final.weights -clear -file tokens -tokenized -backup out")


DETECTOR = "a.cfg a_final.weights"
READERS = {
    "darknet-valid": reader(
        write_project,
        ["a.cfg", "a_final.weights", "numbered", "name", "1.png"],
        *commands(*(f"detector valid {form}.data {DETECTOR}" for form in FORMS)),
    ),
    "darknet-test": reader(
        write_project,
        ["a.cfg", "a.cfg", "a_final.weights", "boxes.data", "numbered", "name", "1.txt"],
        *commands(
            f"detector test boxes.data {DETECTOR} -thresh 0 -ext_output -out a.json < numbered",
            f"detector test boxes.data {DETECTOR} cat.png -thresh 0.1 -letter_box -save_labels",
            f"detector recall boxes.data {DETECTOR}",
            f"detector map boxes.data {DETECTOR} -points 11",
            "detector calc_anchors boxes.data -num_of_clusters 2 -width 64 -height 64",
            f"partial {DETECTOR} part 2",
        ),
    ),
    "darknet-demo": reader(
        write_project_with_video,
        ["a.cfg", "a_final.weights", "boxes.data", "name", "a.mp4"],
        *commands(
            f"detector demo boxes.data {DETECTOR} a.mp4 -thresh 0.1 -ext_output -out_filename out/a.avi",
            f"detector demo boxes.data {DETECTOR} a.mp4 -thresh 0.1 -prefix out/a -json_file_output out/a.json",
        ),
    ),
    "darknet-classifier": reader(
        write_project,
        ["c.cfg", "c_final.weights", "scored.data", "pets", "names"],
        *commands(
            *(f"classifier {action} scored.data c.cfg c_final.weights < pets" for action in ("valid", "predict"))
        ),
    ),
    "darknet-state": reader(
        write_stopped_run,
        ["a_last.solverstate", "a_last.solverstate", "a_last.weights"],
        *commands("detector train on.data on.cfg a_last.weights"),
    ),
    "darknet-rnn": reader(
        write_text_project,
        ["r.cfg", "r.cfg", "r.cfg", "r_final.weights", "tokens", "words", "text"],
        train_on_tokens,
        *commands(
            "rnn generate r.cfg r_final.weights -len 3 -srand 1 -tokens words",
            "rnn valid r.cfg r_final.weights < text",
        ),
    ),
}
TARGETS = {name: for_small_inputs(target) for name, target in READERS.items()}
