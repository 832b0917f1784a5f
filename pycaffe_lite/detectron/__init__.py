"""Faster R-CNN from Detectron's configs and weights: reading, training, testing and running it."""
