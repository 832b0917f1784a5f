"""Darknet's .cfg, .weights and .data files."""

import os


def is_cfg(model: object) -> bool:
    return isinstance(model, str | os.PathLike) and str(model).lower().endswith(".cfg")
