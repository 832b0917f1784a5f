"""Detectron's YAML configs and pickled weights."""


def is_config(path: object) -> bool:
    return str(path).lower().endswith((".yaml", ".yml"))
