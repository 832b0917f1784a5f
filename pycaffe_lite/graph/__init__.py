"""Passes over a NetParameter: message in, message out."""

from typing import Any


def without_layers(net: Any) -> Any:
    """A copy of everything in the net but its layers, for a pass to fill."""
    return type(net)(**{field.name: value for field, value in net.ListFields() if field.name != "layer"})
