"""Faster R-CNN from Detectron's configs and weights: reading, training, testing and running it."""


def is_config(path: object) -> bool:
    return str(path).lower().endswith((".yaml", ".yml"))
