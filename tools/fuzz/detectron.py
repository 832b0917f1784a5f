"""Detectron's configs, checkpoints and results."""

import functools
import json
import random

import numpy as np

import pycaffe_lite as caffe
from pycaffe_lite.data.coco import CocoSet, Location
from pycaffe_lite.detectron.batches import TrainingBatches
from pycaffe_lite.detectron.config import Config, read_config
from pycaffe_lite.detectron.evaluation import evaluate
from pycaffe_lite.detectron.inference import ObjectFinder
from pycaffe_lite.detectron.model import build_model
from pycaffe_lite.detectron.pickles import Checkpoint, read_checkpoint, write_checkpoint
from pycaffe_lite.detectron.rates import DetectronRates
from pycaffe_lite.detectron.weights import named_parameters
from tools.fuzz.cases import PIXELS, Target, reader, write_pictures, write_texts
from tools.fuzz.labels import COCO
from tools.fuzz.mutation import FRACTIONS, NUMBERS, VALUES

YAML = """MODEL: {TYPE: generalized_rcnn, CONV_BODY: FPN.add_fpn_ResNet50_conv5_body, FASTER_RCNN: True, NUM_CLASSES: 2,
  BBOX_REG_WEIGHTS: [10, 10, 5, 5]}
FPN: {FPN_ON: True, MULTILEVEL_RPN: True, MULTILEVEL_ROIS: True, DIM: 8, RPN_MAX_LEVEL: 4, RPN_ASPECT_RATIOS: [0.5, 1]}
FAST_RCNN: {ROI_BOX_HEAD: fast_rcnn_heads.add_roi_2mlp_head, MLP_HEAD_DIM: 8,
  ROI_XFORM_METHOD: RoIAlign, ROI_XFORM_RESOLUTION: 2}
SOLVER: {BASE_LR: 1e-3, LR_POLICY: steps_with_decay, STEPS: [0, 2], GAMMA: 0.1, WARM_UP_ITERS: 5, MAX_ITER: 9}
RESNETS: {WIDTH_PER_GROUP: 2}
TRAIN:
  SCALES: (32, 40)
  MAX_SIZE: 64
  IMS_PER_BATCH: 2
  FG_FRACTION: 0.25
  FREEZE_AT: 2
"""
MASK = "MODEL.MASK_ON True MRCNN.DILATION 1 MRCNN.DIM_REDUCED 4 MRCNN.ROI_MASK_HEAD mask_rcnn_heads.mask_rcnn_fcn_head"
FAMILIES = [
    f"{MASK}_v1up",
    "MODEL.TYPE retinanet RETINANET.RETINANET_ON True FPN.EXTRA_CONV_LEVELS True FPN.RPN_MIN_LEVEL 3"
    " FPN.RPN_MAX_LEVEL 7",
    "FPN.FPN_ON False MODEL.CONV_BODY ResNet.add_ResNet50_conv4_body FAST_RCNN.ROI_XFORM_RESOLUTION 7"
    f" FAST_RCNN.ROI_BOX_HEAD ResNet.add_ResNet_roi_conv5_head TRAIN.BATCH_SIZE_PER_IM 4 {MASK}_v0upshare",
    "RESNETS.STEM_FUNC basic_gn_stem RESNETS.SHORTCUT_FUNC basic_gn_shortcut FPN.USE_GN True GROUP_NORM.NUM_GROUPS 2"
    " RESNETS.TRANS_FUNC bottleneck_gn_transformation FAST_RCNN.ROI_BOX_HEAD fast_rcnn_heads.add_roi_Xconv1fc_gn_head"
    f" FAST_RCNN.CONV_HEAD_DIM 8 {MASK}_v1up4convs_gn",
]
TESTING = "OUTPUT_DIR out TEST.SCALE 32 TEST.MAX_SIZE 32 TEST.RPN_POST_NMS_TOP_N 3 TEST.SCORE_THRESH 0.0"
SECTIONS = "MODEL", "FPN", "RPN", "FAST_RCNN", "MRCNN", "RETINANET", "RESNETS", "GROUP_NORM", "TRAIN"


def write_project() -> None:
    write_pictures("a.png", "a.jpg")
    write_texts({"a.yaml": YAML, "a.json": json.dumps(COCO)})
    write_checkpoint("a.pkl", Checkpoint({"conv1_w": PIXELS[0, 0] / 255, "b": np.ones(2, np.float32)}, ["a"]), "A: 1")


def use(config: Config, builds_net: bool = True) -> None:
    DetectronRates(config).rate(3)
    build_model(config, training=False)
    model = build_model(config, training=True)
    TrainingBatches(config, [CocoSet("a", Location(".", "a.json"), with_masks=config["MODEL.MASK_ON"])]).batch(0, 0)
    if builds_net:
        caffe.Net(model, caffe.TRAIN)


def random_family(rng: random.Random) -> None:
    config = read_config("a.yaml", rng.choice(FAMILIES).split())
    for key in rng.choices([key for key in config if key.startswith(SECTIONS)], k=rng.choice([1, 2, 6])):
        choices: dict[type, list[object]] = {
            bool: [not config[key]],
            int: [*NUMBERS],
            float: [float(each) for each in FRACTIONS],
            list: [rng.choices(rng.choice([NUMBERS, FRACTIONS, VALUES]), k=rng.randrange(5))],
        }
        config.set(key, rng.choice(choices.get(type(config[key]), [config[key]])), "a case")
    use(config, builds_net=rng.random() < 0.2)


@functools.cache
def mask_finder() -> ObjectFinder:
    config = read_config("a.yaml", f"{FAMILIES[0]} {TESTING}".split())
    net = caffe.Net(build_model(config, training=False), caffe.TEST)
    arrays = {name: blob.read() for name, blob in named_parameters(net).items()}
    write_checkpoint("b.pkl", Checkpoint(arrays, ["cat"]), "")
    return ObjectFinder(config, "b.pkl")


def write_results() -> None:
    evaluate(mask_finder(), CocoSet("a", Location(".", "a.json"), with_masks=True))


TARGETS = {
    "detectron": reader(write_project, ["a.yaml", "a.json"], lambda: use(read_config("a.yaml"))),
    "detectron-families": Target(write_project, random_family),
    "detectron-results": reader(write_project, ["a.json"], write_results),
    "pkl": reader(write_project, ["a.pkl"], lambda: read_checkpoint("a.pkl")),
}
