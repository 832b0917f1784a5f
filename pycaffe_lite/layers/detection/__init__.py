"""The layers of SSD, R-CNN, FPN and YOLO."""
