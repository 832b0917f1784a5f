"""Training, testing and running Faster R-CNN from Detectron's configs."""
