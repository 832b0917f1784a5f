"""Faster R-CNN on a ResNet and a feature pyramid, as a NetParameter whose parameters have Detectron's names."""

import math
from collections.abc import Mapping, Sequence

from pycaffe_lite.detectron.config import Config
from pycaffe_lite.errors import CaffeError, did_you_mean
from pycaffe_lite.interchange.builder import NetBuilder
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support import seeds

BLOCKS = {
    "FPN.add_fpn_ResNet50_conv5_body": (3, 4, 6, 3),
    "FPN.add_fpn_ResNet101_conv5_body": (3, 4, 23, 3),
    "FPN.add_fpn_ResNet152_conv5_body": (3, 8, 36, 3),
}
# What a config asks for when a key has any other value than this.
_FIXED = [
    ("RETINANET.RETINANET_ON", False, "RetinaNet"),
    ("MODEL.MASK_ON", False, "Mask R-CNN"),
    ("MODEL.KEYPOINTS_ON", False, "a keypoint model"),
    ("MODEL.RPN_ONLY", False, "an RPN alone"),
    ("MODEL.TYPE", "generalized_rcnn", "another type of model"),
    ("MODEL.FASTER_RCNN", True, "precomputed proposals"),
    ("FPN.FPN_ON", True, "a model without FPN, such as C4"),
    ("FPN.MULTILEVEL_RPN", True, "an RPN on one level"),
    ("FPN.MULTILEVEL_ROIS", True, "regions read from one level"),
    ("FPN.EXTRA_CONV_LEVELS", False, "RetinaNet's extra levels"),
    ("FPN.USE_GN", False, "group normalization"),
    ("RESNETS.STEM_FUNC", "basic_bn_stem", "group normalization"),
    ("RESNETS.SHORTCUT_FUNC", "basic_bn_shortcut", "group normalization"),
    ("RESNETS.TRANS_FUNC", "bottleneck_transformation", "group normalization"),
    ("RESNETS.RES5_DILATION", 1, "a dilated last stage"),
    ("FAST_RCNN.ROI_BOX_HEAD", "fast_rcnn_heads.add_roi_2mlp_head", "another box head"),
    ("FAST_RCNN.ROI_XFORM_METHOD", "RoIAlign", "another way to pool regions"),
    ("TEST.BBOX_AUG.ENABLED", False, "test-time augmentation"),
    ("TEST.BBOX_VOTE.ENABLED", False, "box voting"),
    ("TEST.SOFT_NMS.ENABLED", False, "soft NMS"),
]
_XAVIER, _ZEROS = {"type": "xavier"}, {"type": "constant"}
Size = tuple[int, int]
Filler = Mapping[str, str | float]


def check_family(config: Config) -> None:
    for key, value, family in _FIXED:
        if config[key] != value:
            message = f"{key} is {config[key]!r:.200}, which asks for {family}. That is not supported."
            raise CaffeError(message, where=config.path, hint=f"Faster R-CNN with FPN is, with {key} {value!r}.")
    body = config["MODEL.CONV_BODY"]
    config.require("MODEL.CONV_BODY", body in BLOCKS, "is not a ResNet with FPN", did_you_mean(body, BLOCKS))
    config.require("MODEL.NUM_CLASSES", config["MODEL.NUM_CLASSES"] > 1, "must count the classes and the background")
    config.require("FPN.COARSEST_STRIDE", config.number("FPN.COARSEST_STRIDE", 1) % 32 == 0, "must be a multiple of 32")
    config.require("TRAIN.FREEZE_AT", config["TRAIN.FREEZE_AT"] in (0, 2, 3, 4, 5), "must be 0, 2, 3, 4 or 5")
    for part, last in ("RPN", 6), ("ROI", 5):
        low, high = f"FPN.{part}_MIN_LEVEL", f"FPN.{part}_MAX_LEVEL"
        config.require(low, 2 <= config[low] <= 5, "must be from 2 to 5")
        config.require(high, config[low] <= config[high] <= last, f"must be from {low} to {last}")


def padded(config: Config, size: Sequence[float]) -> Size:
    step = config["FPN.COARSEST_STRIDE"]
    return math.ceil(size[0] / step) * step, math.ceil(size[1] / step) * step


@seeds.preserved()
def build_model(config: Config, training: bool, size: Size | None = None) -> caffe_pb2.NetParameter:
    """The inputs are `data`, `im_info` and in training `gt_boxes`. Memory is set aside for images of `size`."""
    check_family(config)
    return _Model(config, training, size).builder.to_proto(config.path.stem.encode("utf-8", "replace").decode())


def _gaussian(std: float) -> Filler:
    return {"type": "gaussian", "std": std}


class _Model:
    def __init__(self, config: Config, training: bool, size: Size | None) -> None:
        self.config, self.training, self.phase = config, training, "TRAIN" if training else "TEST"
        self.builder = NetBuilder()
        self.learns = False
        self.rpn_levels, self.roi_levels = (
            range(config[f"FPN.{part}_MIN_LEVEL"], config[f"FPN.{part}_MAX_LEVEL"] + 1) for part in ("RPN", "ROI")
        )
        self.anchors = {
            "stride": [2**level for level in self.rpn_levels],
            "size": [config.number("FPN.RPN_ANCHOR_START_SIZE", 1) * 2**i for i in range(len(self.rpn_levels))],
            "ratio": config.numbers("FPN.RPN_ASPECT_RATIOS"),
        }
        self.add_inputs(size)
        if training:
            self.add_rpn_targets()
        pyramid = self.add_pyramid(self.add_resnet())
        self.learns = True
        self.add_box_head(pyramid, self.add_rpn(pyramid))

    def add(self, kind: str, name: str, bottoms: list[str], tops: list[str] | None = None, **fields: object) -> str:
        return self.builder.add_named(kind, name, bottoms, tops or [name], (), **fields)

    def parameters(self, name: str, bias: bool = True) -> list[caffe_pb2.ParamSpec]:
        rate = 1 if self.learns else 0
        specs = [caffe_pb2.ParamSpec(name=f"{name}_w", lr_mult=rate)]
        if bias:
            specs.append(caffe_pb2.ParamSpec(name=f"{name}_b", lr_mult=2 * rate, decay_mult=0))
        return specs

    def convolution(
        self, name: str, x: str, outputs: int, side: int, filler: Filler = _XAVIER, owner: str = "", **settings: object
    ) -> str:
        settings |= {"num_output": outputs, "kernel_size": [side], "pad": [side // 2], "weight_filler": filler}
        param = self.parameters(owner or name, bool(settings.get("bias_term", True)))
        return self.add("Convolution", name, [x], param=param, convolution_param=settings)

    def affine_convolution(
        self, name: str, x: str, outputs: int, side: int, stride: int = 1, group: int = 1, affine: str = ""
    ) -> str:
        """The affine layer stands for a frozen batch normalization."""
        y = self.convolution(name, x, outputs, side, stride=[stride], group=group, bias_term=False)
        affine = affine or name
        param = [{"name": f"{affine}_bn_{part}", "lr_mult": 0} for part in "sb"]
        return self.add("Scale", f"{affine}_bn", [y], [y], param=param, scale_param={"bias_term": True})

    def inner_product(self, name: str, x: str, outputs: int, filler: Filler = _XAVIER) -> str:
        settings = {"num_output": outputs, "weight_filler": filler}
        return self.add("InnerProduct", name, [x], param=self.parameters(name), inner_product_param=settings)

    def relu(self, x: str) -> str:
        return self.add("ReLU", f"{x}_relu", [x], [x])

    def max_pool(self, name: str, x: str, side: int) -> str:
        settings = {"kernel_size": side, "stride": 2, "pad": side // 2, "round_mode": "FLOOR"}
        return self.add("Pooling", name, [x], pooling_param=settings)

    def add_inputs(self, size: Size | None) -> None:
        config, images = self.config, self.config.number("TRAIN.IMS_PER_BATCH", 1) if self.training else 1
        short = max(config.numbers("TRAIN.SCALES" if self.training else "TEST.SCALE", 1))
        long = config.number(f"{self.phase}.MAX_SIZE", 1)
        shapes = {"data": (images, 3, *padded(config, size or (min(short, long), long))), "im_info": (images, 3)}
        for name, shape in (shapes | ({"gt_boxes": (images, 6)} if self.training else {})).items():
            self.add("Input", name, [], input_param={"shape": [{"dim": shape}]})

    def add_resnet(self) -> dict[int, str]:
        """Each stage's output."""
        config, stages = self.config, {}
        frozen = 5 if config["TRAIN.FREEZE_CONV_BODY"] else config["TRAIN.FREEZE_AT"]
        groups, width = config.number("RESNETS.NUM_GROUPS", 1), config.number("RESNETS.WIDTH_PER_GROUP", 1)
        config.require("RESNETS.WIDTH_PER_GROUP", groups * width < 1 << 16, "with NUM_GROUPS must stay below 65,536")
        self.learns = not frozen
        x = self.max_pool("pool1", self.relu(self.affine_convolution("conv1", "data", 64, 7, 2, affine="res_conv1")), 3)
        for stage, blocks in enumerate(BLOCKS[config["MODEL.CONV_BODY"]], 2):
            self.learns, inner, outer = stage > frozen, groups * width << stage - 2, 64 << stage
            for block in range(blocks):
                name, stride = f"res{stage}_{block}", 2 if stage > 2 and not block else 1
                first, second = (stride, 1) if config["RESNETS.STRIDE_1X1"] else (1, stride)
                shortcut = x if block else self.affine_convolution(f"{name}_branch1", x, outer, 1, stride)
                x = self.relu(self.affine_convolution(f"{name}_branch2a", x, inner, 1, first))
                x = self.relu(self.affine_convolution(f"{name}_branch2b", x, inner, 3, second, groups))
                x = self.affine_convolution(f"{name}_branch2c", x, outer, 1)
                stages[stage] = x = self.relu(self.add("Eltwise", f"{name}_sum", [x, shortcut]))
        return stages

    def add_pyramid(self, stages: dict[int, str]) -> dict[int, str]:
        """The levels that something reads."""
        config, width, pyramid = self.config, self.config.number("FPN.DIM", 1), {}
        self.learns = not config["TRAIN.FREEZE_CONV_BODY"]
        inner = self.convolution(f"fpn_inner_{stages[5]}", stages[5], width, 1)
        for level in range(5, min(self.rpn_levels[0], self.roi_levels[0]) - 1, -1):
            name, filler = f"fpn_inner_{stages[level]}", _ZEROS if config["FPN.ZERO_INIT_LATERAL"] else _XAVIER
            if level < 5:
                above = self.add("Upsample", f"{name}_topdown", [inner], upsample_param={"scale": 2})
                lateral = self.convolution(f"{name}_lateral", stages[level], width, 1, filler)
                inner = self.add("Eltwise", name, [lateral, above])
            if level in self.rpn_levels or level in self.roi_levels:
                pyramid[level] = self.convolution(f"fpn_{stages[level]}", inner, width, 3)
        if 6 in self.rpn_levels:
            pyramid[6] = self.max_pool(f"{pyramid[5]}_subsampled_2x", pyramid[5], 1)
        return pyramid

    def add_rpn_targets(self) -> None:
        config = self.config
        sampling = {
            "batch_size": config.number("TRAIN.RPN_BATCH_SIZE_PER_IM", 1),
            "fg_fraction": config["TRAIN.RPN_FG_FRACTION"],
            "fg_thresh": config["TRAIN.RPN_POSITIVE_OVERLAP"],
            "bg_thresh_hi": config["TRAIN.RPN_NEGATIVE_OVERLAP"],
            "straddle_thresh": config.number("TRAIN.RPN_STRADDLE_THRESH", -(2**31)),
        }
        tops = [name for level in self.rpn_levels for name in _rpn_targets(level)]
        bottoms = ["im_info", "gt_boxes", "data"]
        self.add(
            "RPNTargets", "rpn_targets", bottoms, tops, pyramid_anchor_param=self.anchors, box_sampling_param=sampling
        )

    def add_rpn(self, pyramid: dict[int, str]) -> str:
        """One set of weights serves all levels. Returns the proposals."""
        config, count, outputs = self.config, len(self.anchors["ratio"]), list[str]()

        def shared(name: str, level: int, x: str, channels: int, side: int) -> str:
            owner = f"{name}_fpn{self.rpn_levels[0]}"
            return self.convolution(f"{name}_fpn{level}", x, channels, side, _gaussian(0.01), owner)

        for level in self.rpn_levels:
            x = self.relu(shared("conv_rpn", level, pyramid[level], config["FPN.DIM"], 3))
            outputs += shared("rpn_cls_logits", level, x, count, 1), shared("rpn_bbox_pred", level, x, 4 * count, 1)
            if self.training:
                labels, *targets = _rpn_targets(level)
                self.add(
                    "SigmoidCrossEntropyLoss", f"loss_rpn_cls_fpn{level}", [outputs[-2], labels],
                    loss_weight=[1 / config["TRAIN.RPN_BATCH_SIZE_PER_IM"]], loss_param={"ignore_label": -1},
                )  # fmt: skip
                self.add(
                    "SmoothL1Loss",
                    f"loss_rpn_bbox_fpn{level}",
                    [outputs[-1], *targets],
                    smooth_l1_loss_param={"sigma": 3},
                )
        settings = {
            "pre_nms_topn": config.number(f"{self.phase}.RPN_PRE_NMS_TOP_N"),
            "post_nms_topn": config.number(f"{self.phase}.RPN_POST_NMS_TOP_N", 1),
            "nms_thresh": config[f"{self.phase}.RPN_NMS_THRESH"],
            "min_size": config.number(f"{self.phase}.RPN_MIN_SIZE"),
            "max_log_growth": config["BBOX_XFORM_CLIP"],
        }
        return self.add(
            "FPNProposals", "rpn_rois" if self.training else "rois", ["im_info", *outputs],
            propagate_down=[False] * (1 + len(outputs)), pyramid_anchor_param=self.anchors, fpn_proposal_param=settings,
        )  # fmt: skip

    def add_roi_targets(self, proposals: str) -> None:
        config = self.config
        sampling = {
            key: config[f"TRAIN.{key.upper()}"]
            for key in ("fg_fraction", "fg_thresh", "bg_thresh_lo", "bg_thresh_hi", "bbox_thresh")
        } | {
            "batch_size": config.number("TRAIN.BATCH_SIZE_PER_IM", 1),
            "num_classes": config["MODEL.NUM_CLASSES"],
            "class_agnostic": config["MODEL.CLS_AGNOSTIC_BBOX_REG"],
            "offset_weight": config["MODEL.BBOX_REG_WEIGHTS"],
        }
        tops = ["rois", "labels", "bbox_targets", "bbox_weights"]
        self.add("RoITargets", "roi_targets", ["im_info", "gt_boxes", proposals], tops, box_sampling_param=sampling)

    def add_box_head(self, pyramid: dict[int, str], proposals: str) -> None:
        config, classes = self.config, self.config.number("MODEL.NUM_CLASSES")
        config.require("MODEL.NUM_CLASSES", classes < 1 << 24, "must be below 2^24")
        config.numbers("MODEL.BBOX_REG_WEIGHTS", 1e-6, count=4)
        if self.training:
            self.add_roi_targets(proposals)
        settings = {
            "resolution": config.number("FAST_RCNN.ROI_XFORM_RESOLUTION", 1),
            "sampling_ratio": config.number("FAST_RCNN.ROI_XFORM_SAMPLING_RATIO"),
            "spatial_scale": [2**-level for level in self.roi_levels],
            "canonical_size": config.number("FPN.ROI_CANONICAL_SCALE", 1),
            "canonical_map": config.number("FPN.ROI_CANONICAL_LEVEL") - self.roi_levels[0],
        }
        maps = [pyramid[level] for level in self.roi_levels]
        x = self.add("FPNRoIAlign", "roi_feat", ["rois", *maps], fpn_roi_align_param=settings)
        for name in "fc6", "fc7":
            x = self.relu(self.inner_product(name, x, config.number("FAST_RCNN.MLP_HEAD_DIM", 1)))
        scores, columns = self.inner_product("cls_score", x, classes, _gaussian(0.01)), 4 * classes
        offsets = self.inner_product(
            "bbox_pred", x, 8 if config["MODEL.CLS_AGNOSTIC_BBOX_REG"] else columns, _gaussian(0.001)
        )
        if not self.training:
            self.add("Softmax", "cls_prob", [scores])
            return
        self.add("SoftmaxWithLoss", "loss_cls", [scores, "labels"])
        bottoms = [offsets, "bbox_targets", "bbox_weights"]
        self.add("SmoothL1Loss", "loss_bbox", bottoms, propagate_down=[True, False, False])
        self.add("Accuracy", "accuracy_cls", [scores, "labels"])


def _rpn_targets(level: int) -> list[str]:
    names = "labels", "bbox_targets", "bbox_inside_weights", "bbox_outside_weights"
    return [f"rpn_{name}_fpn{level}" for name in names]
