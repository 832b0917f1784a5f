import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

CONFIG = """
MODEL: {TYPE: generalized_rcnn, CONV_BODY: FPN.add_fpn_ResNet50_conv5_body, FASTER_RCNN: True, NUM_CLASSES: 3}
RESNETS: {WIDTH_PER_GROUP: 4}
FPN:
  FPN_ON: True
  MULTILEVEL_RPN: True
  MULTILEVEL_ROIS: True
  DIM: 16
  RPN_ANCHOR_START_SIZE: 16
FAST_RCNN:
  ROI_BOX_HEAD: fast_rcnn_heads.add_roi_2mlp_head
  ROI_XFORM_METHOD: RoIAlign
  ROI_XFORM_RESOLUTION: 3
  MLP_HEAD_DIM: 64
SOLVER:
  BASE_LR: 1e-4
  LR_POLICY: steps_with_decay
  STEPS: [0, 3]
  MAX_ITER: 6
  WARM_UP_ITERS: 2
TRAIN:
  DATASETS: ('train',)
  SCALES: (48, 64)
  BATCH_SIZE_PER_IM: 16
  RPN_POST_NMS_TOP_N: 100
TEST:
  DATASETS: ('test',)
  SCALE: 56
  RPN_POST_NMS_TOP_N: 30
OUTPUT_DIR: out
"""


@pytest.fixture
def project(tmp_path, monkeypatch, rng):
    """A thin model, and red and green squares on grey in pictures of both orientations. Gives the annotations."""
    monkeypatch.chdir(tmp_path)
    Path("images").mkdir()
    Path("a.yaml").write_text(CONFIG)
    content = {"images": [], "annotations": [], "categories": [{"id": 7, "name": "red"}, {"id": 0, "name": "green"}]}
    for i in range(12):
        pixels, (x, y) = np.full((48, 64, 3) if i % 3 else (64, 48, 3), 115, np.uint8), rng.integers(2, 24, 2).tolist()
        pixels[y : y + 20, x : x + 20, i % 2] = 255
        Image.fromarray(pixels).save(f"images/{i}.png")
        content["images"].append({"id": i, "file_name": f"{i}.png", "height": len(pixels), "width": pixels.shape[1]})
        content["annotations"].append({"id": i, "image_id": i, "category_id": (7, 0)[i % 2], "bbox": [x, y, 20, 20]})
    Path("a.json").write_text(json.dumps(content))
    return content
