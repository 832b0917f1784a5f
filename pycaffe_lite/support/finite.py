"""The check on a net's results before they are turned into answers."""

import numpy as np

from pycaffe_lite.errors import CaffeError


def finite_results(values: np.ndarray, where: object = "", hint: str = "") -> np.ndarray:
    """The values, once each is known to be finite. `hint` names a likelier cause than the weights."""
    if not np.isfinite(values).all():
        hint = f"{hint} Its weights may be damaged, or have diverged.".lstrip()
        raise CaffeError("the net's results are not finite.", where=where, hint=hint)
    return values
