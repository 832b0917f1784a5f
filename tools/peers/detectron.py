"""A Faster R-CNN training step beside torchvision's, on the same made-up pictures and boxes."""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tools.peers.run import median_seconds, peak_megabytes

WIDTH, HEIGHT, PICTURES, BOXES, RATE = 640, 480, 4, 8, 1e-5
KEYS = (
    "MODEL.NUM_CLASSES TRAIN.SCALES TRAIN.MAX_SIZE TRAIN.IMS_PER_BATCH TRAIN.BATCH_SIZE_PER_IM TRAIN.FREEZE_AT"
    " TRAIN.RPN_PRE_NMS_TOP_N TRAIN.RPN_POST_NMS_TOP_N"
)


def _config(cfg: str, folder: Path) -> Any:
    """torchvision's ResNet strides on its 3x3 layers, which is the costlier way."""
    from pycaffe_lite.detectron.config import read_config

    return read_config(
        cfg, ["RESNETS.STRIDE_1X1", False, "NUM_GPUS", 1, "SOLVER.BASE_LR", RATE, "OUTPUT_DIR", str(folder)]
    )


def prepare(folder: Path, cfg: str) -> dict[str, Any]:
    from PIL import Image

    config, rng, annotations = _config(cfg, folder), np.random.default_rng(0), []
    for number in range(PICTURES):
        Image.fromarray(rng.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)).save(folder / f"{number}.jpg")
        for box in np.hstack([rng.integers(0, 250, (BOXES, 2)), rng.integers(30, 220, (BOXES, 2))]).tolist():
            annotations.append({"id": len(annotations), "image_id": number, "category_id": 1, "bbox": box})
    images = [{"id": number, "file_name": f"{number}.jpg"} for number in range(PICTURES)]
    categories = [{"id": number} for number in range(1, config["MODEL.NUM_CLASSES"])]
    (folder / "set.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return {key: config[key] for key in KEYS.split()}


def _timed(step: Callable[[], Any], seconds: float) -> dict[str, Any]:
    median_seconds(step, 0, at_least=2)
    return {"ms": 1e3 * median_seconds(step, seconds, at_least=5), "peak_mb": peak_megabytes()}


def ours(folder: Path, cfg: str, seconds: float) -> dict[str, Any]:
    from pycaffe_lite.data.coco import CocoSet, Location
    from pycaffe_lite.detectron.solver import DetectronSolver

    solver = DetectronSolver(_config(cfg, folder), [CocoSet("set", Location(folder, folder / "set.json"))])
    solver.net.params["res_conv1_bn"][0].data[...] = 0.01  # untrained weights stay finite on inputs near 1
    return _timed(lambda: solver.step(1), seconds)


def torchvision(folder: Path, settings: dict[str, Any], channels_last: bool, seconds: float) -> dict[str, Any]:
    """The model that `fasterrcnn_resnet50_fpn` builds round pretrained weights."""
    import torch
    from PIL import Image
    from torchvision.models.detection import FasterRCNN, backbone_utils
    from torchvision.ops import FrozenBatchNorm2d

    classes, scales, longest, count, regions, frozen, before_nms, after_nms = settings.values()
    torch.set_flush_denormal(True)
    body = backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet50", weights=None, norm_layer=FrozenBatchNorm2d, trainable_layers=5 - frozen
    )
    for name, buffer in body.named_buffers():
        if name.endswith("bn3.weight"):
            buffer.fill_(0.1)
    model = FasterRCNN(
        body, classes, min_size=scales, max_size=longest, box_batch_size_per_image=regions,
        rpn_pre_nms_top_n_train=before_nms, rpn_post_nms_top_n_train=after_nms // count,
    ).to(memory_format=torch.channels_last if channels_last else torch.contiguous_format)  # fmt: skip
    learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.SGD(learning, RATE, 0.9, weight_decay=1e-4, fused=True)
    pictures = [torch.tensor(np.array(Image.open(folder / f"{i}.jpg"))).permute(2, 0, 1) / 255 for i in range(count)]
    boxes = torch.tensor(
        [each["bbox"] for each in json.loads((folder / "set.json").read_text())["annotations"]]
    ).float()
    boxes[:, 2:] += boxes[:, :2]
    targets = [{"boxes": part, "labels": torch.ones(BOXES, dtype=torch.int64)} for part in boxes.split(BOXES)[:count]]

    def step() -> None:
        optimizer.zero_grad()
        sum(model(pictures, targets).values()).backward()
        optimizer.step()

    return _timed(step, seconds)


def compare(child: Callable[..., dict[str, Any]], cfg: Path, threads: int, seconds: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        settings = child("detectron", folder, threads, task="prepare", cfg=str(cfg.resolve()))
        mine = child("detectron", folder, threads, task="ours", cfg=str(cfg.resolve()), seconds=seconds)
        print(f"{cfg.stem}, a training step: ours {mine['ms']:.0f} ms in {mine['peak_mb']:.0f} MB", flush=True)
        for last in False, True:
            peer = child(
                "detectron", folder, threads, task="torchvision", settings=settings, channels_last=last, seconds=seconds
            )
            figures = f"{peer['ms']:.0f} ms in {peer['peak_mb']:.0f} MB, speed-up {peer['ms'] / mine['ms']:.2f}"
            print(f"  torchvision{', channels-last' * last}: {figures}", flush=True)


if __name__ == "__main__":
    options = json.loads(sys.argv[2])
    print(json.dumps(globals()[options.pop("task")](Path(sys.argv[1]), **options)))
