"""Exports the wide suite's architectures from torchvision and timm as ONNX files.

A net without published weights gets its BatchNorm statistics from photographs, so that its ReLUs leave as many zeros
as they would in use.
"""

from pathlib import Path

import numpy as np
from PIL import Image

TORCHVISION = [
    "alexnet",
    "densenet121",
    "efficientnet_b0",
    "efficientnet_v2_s",
    "googlenet",
    "inception_v3",
    "lraspp_mobilenet_v3_large",
    "mnasnet1_0",
    "mobilenet_v2",
    "mobilenet_v3_large",
    "mobilenet_v3_small",
    "regnet_y_400mf",
    "resnext50_32x4d",
    "shufflenet_v2_x1_0",
    "swin_t",
]
TIMM = [
    "convnext_atto",
    "convnext_tiny",
    "deit_small_patch16_224",
    "ghostnet_100",
    "mobilevit_xs",
    "seresnet50",
    "vit_tiny_patch16_224",
]
TRAINED = ["resnet18.a1_in1k", "resnet50.a1_in1k"]
ARCHITECTURES = sorted(TORCHVISION + TIMM + TRAINED)
SIDES = {"inception_v3": 299, "mobilevit_xs": 256, "lraspp_mobilenet_v3_large": 320}
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def photographs(folder: Path, height: int, width: int, most: int = 4) -> np.ndarray:
    """NCHW, RGB, from 0 to 1."""
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in (".jpg", ".jpeg", ".png"))[:most]
    pictures = [np.asarray(Image.open(path).convert("RGB").resize((width, height))) for path in paths]
    return np.ascontiguousarray(np.transpose(pictures, (0, 3, 1, 2)), np.float32) / 255


def export(name: str, pictures: Path, path: Path) -> None:
    """Writes the model, and beside it the input to time it on."""
    import timm
    import torch
    import torchvision

    torch.manual_seed(0)
    if name in TORCHVISION:
        options = {"weights_backbone": None} if name.startswith("lraspp") else {}
        model = torchvision.models.get_model(name, **options)
    else:
        model = timm.create_model(name, pretrained=name in TRAINED)
    side = SIDES.get(name, 224)
    batch = torch.from_numpy((photographs(pictures, side, side) - MEAN[:, None, None]) / DEVIATION[:, None, None])
    model.eval()
    norms = [module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    if norms and name not in TRAINED:
        for norm in norms:
            norm.momentum = 1.0
            torch.nn.init.ones_(norm.weight)  # some start at zero, which would switch their branches off
            norm.train()
        with torch.no_grad():
            model(batch)
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path.with_suffix(".npy"), batch[:1].numpy())
    torch.onnx.export(model.eval(), batch[:1], path, input_names=["data"], opset_version=17, dynamo=False)
