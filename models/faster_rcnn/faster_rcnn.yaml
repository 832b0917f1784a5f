# Faster R-CNN with FPN for three classes, cut down to train on a CPU. It reads two sets in COCO's format:
#   pycaffe-lite train --cfg faster_rcnn.yaml --dataset train=IMAGES,train.json --dataset val=IMAGES,val.json
MODEL:
  TYPE: generalized_rcnn
  CONV_BODY: FPN.add_fpn_ResNet50_conv5_body
  FASTER_RCNN: True
  NUM_CLASSES: 4  # your categories, and the background
RESNETS:
  STRIDE_1X1: False  # as PyTorch's ResNets have it
FPN:
  FPN_ON: True
  MULTILEVEL_RPN: True
  MULTILEVEL_ROIS: True
  DIM: 128
  RPN_ANCHOR_START_SIZE: 16
FAST_RCNN:
  ROI_BOX_HEAD: fast_rcnn_heads.add_roi_2mlp_head
  ROI_XFORM_METHOD: RoIAlign
  ROI_XFORM_RESOLUTION: 7
  ROI_XFORM_SAMPLING_RATIO: 2
  MLP_HEAD_DIM: 512
SOLVER:
  BASE_LR: 0.01
  LR_POLICY: cosine_decay
  MAX_ITER: 2000
  WARM_UP_ITERS: 100
  WARM_UP_FACTOR: 0.05
  WEIGHT_DECAY: 0.0001
TRAIN:
  WEIGHTS: timm/resnet50.a1_in1k
  DATASETS: [train]
  SCALES: [256, 288, 320]
  MAX_SIZE: 448
  BATCH_SIZE_PER_IM: 128
  RPN_PRE_NMS_TOP_N: 1000
  RPN_POST_NMS_TOP_N: 1000
  SNAPSHOT_ITERS: 500
TEST:
  DATASETS: [val]
  SCALE: 288
  MAX_SIZE: 448
  NMS: 0.5
  RPN_PRE_NMS_TOP_N: 500
  RPN_POST_NMS_TOP_N: 300
OUTPUT_DIR: output
