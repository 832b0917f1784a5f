"""Darknet's files and commands."""

import random
import re
from pathlib import Path

import pycaffe_lite as caffe
from pycaffe_lite import darknet
from pycaffe_lite.darknet.batches import DetectionBatches
from pycaffe_lite.darknet.files import DataFile
from pycaffe_lite.darknet.inference import head_sections
from pycaffe_lite.darknet.model import SECTIONS, read_model
from pycaffe_lite.darknet.solver import DarknetSolver
from tools.fuzz.cases import Target, command, for_small_inputs, reader, write_pictures, write_texts
from tools.fuzz.mutation import FRACTIONS, NUMBERS

CFG = """[net] width=8 height=8 channels=3 batch=2 max_batches=1 policy=steps steps=1 scales=.1
mosaic=1 hue=.1 exposure=2 [conv] filters=4 size=3 pad=1 batch_normalize=1 activation=leaky
[maxpool] size=2 stride=2 [upsample] stride=2 [shortcut] from=0 [route] layers=-1,0 groups=2 group_id=1
[conv] filters=6 activation=linear [yolo] classes=1 num=2 mask=1 anchors=2,2,3,4 iou_loss=ciou jitter=.2 max=9"""
RARE_CFG = """[net] width=8 height=8 channels=4 time_steps=2 [reorg] stride=2 [reorg] stride=2 reverse=1 [lrn] size=3
[conv] filters=2 size=3 pad=1 stride=2 antialiasing=1 dilation=1 [shortcut] from=1 weights_type=per_channel
[crnn] output=2 hidden=3 size=3 pad=1 [history] history_size=2 [max] maxpool_depth=1 out_channels=2
[deconv] filters=2 size=2 stride=2 [crop] crop_height=4 crop_width=4 [local] filters=2 size=3 [lstm] output=4
[soft] groups=2"""
START = "[net] width=8 height=8 channels=3 batch=2 max_batches=1 hue=.1 exposure=2 saturation=2"
ENDINGS = [
    "[conv] filters=12 [region] classes=1 num=2 anchors=1,1,2,2 softmax=1",
    "[conv] filters=10 [Gaussian_yolo] classes=1 num=1 anchors=3,3",
    "[connected] output=44 [detection] classes=1 side=2 num=2 coords=4",
    "[conv] filters=6 [implicit_add] filters=6 [shortcut] from=-2 [yolo] classes=1 num=1 anchors=3,3",
    "[conv] filters=2 [dropout] [l2norm] [avgpool] [softmax] [cost]",
]
CFGS = [CFG, *(f"{START} {ending}" for ending in ENDINGS)]


def write_project() -> None:
    write_pictures("a.png", "a.jpg", "cat.png", "dog.png")
    write_texts({
        "a.cfg": CFG.replace(" ", "\n"),
        "b.cfg": RARE_CFG.replace(" ", "\n"),
        "a.data": "classes = 1\ntrain = pictures\nvalid = pictures\nbackup = .\n",
        "pictures": "a.png\na.jpg\n",
        "a.txt": "0 0.5 0.5 0.4 0.3\n0 0.2 0.7 0.1 0.2\n",
        "pets.data": "classes = 2\ntrain = pets\nlabels = names\nbackup = .\n",
        "pets": "cat.png\ndog.png\n",
        "names": "cat\ndog\n",
    })  # fmt: skip
    command("detector train a.data a.cfg")


def score_and_train() -> None:
    command("detector map a.data a.cfg a_final.weights")
    model = read_model("a.cfg", training=True)
    pictures, head = DataFile("a.data").pictures("train"), [*head_sections(model).values()][-1]
    DarknetSolver(model, DetectionBatches(pictures, model.options, model.batch_shape, head, False), Path()).step(1)


def known_keys() -> list[str]:
    """Those that the package's source reads, but for the ones that only ask for more work."""
    source = "".join(path.read_text("utf-8") for path in Path(darknet.__file__).parent.glob("*.py"))
    keys = re.findall(r'\.(?:text|choice|integers?|size|flag|reals?)\(\s*"(\w+)"', source)
    return sorted(set(keys) - {"max_batches", "batch", "subdivisions"})


KEYS = known_keys()


def write_with_random_keys(cfg: str, rng: random.Random) -> None:
    sections = [section.split() for section in re.split(r"\s(?=\[)", cfg)]
    if rng.random() < 0.3:
        sections.insert(rng.randrange(1, len(sections)), [f"[{rng.choice(list(SECTIONS))}]"])
    for _ in range(rng.choice([1, 4, 12])):
        value = ",".join(map(str, rng.choices(NUMBERS + FRACTIONS, k=rng.choice([1, 1, 1, 2]))))
        rng.choice([sections[0], sections[-1], rng.choice(sections)]).insert(1, f"{rng.choice(KEYS)}={value}")
    Path("c.cfg").write_text("\n".join(line for section in sections for line in section))


def train_with_random_keys(rng: random.Random) -> None:
    write_with_random_keys(cfg := rng.choice(CFGS), rng)
    command("classifier train pets.data c.cfg" if "[cost]" in cfg else "detector train a.data c.cfg")


TARGETS = {
    "darknet": for_small_inputs(
        reader(write_project, ["a.cfg", "a.cfg", "a.data", "a.txt", "pictures", "a_final.weights"], score_and_train)
    ),
    "darknet-sections": reader(write_project, ["b.cfg"], lambda: caffe.load("b.cfg").forward()),
    "darknet-keys": Target(write_project, train_with_random_keys),
}
