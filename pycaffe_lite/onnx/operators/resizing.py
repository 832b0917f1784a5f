"""Operators that read an image at other positions."""

import math

import numpy as np

from pycaffe_lite.onnx.operators.builder import Builder, reads
from pycaffe_lite.onnx.operators.operation import Operand, Operation

_METHODS = {"nearest": "NEAREST", "linear": "LINEAR", "bilinear": "LINEAR", "cubic": "CUBIC", "bicubic": "CUBIC"}
_GRIDS = {"align_corners": "ALIGNED", "asymmetric": "ASYMMETRIC"}
_GRIDS |= dict.fromkeys(("half_pixel", "pytorch_half_pixel"), "HALF_PIXEL")
_ROUNDINGS = {"floor": "FLOOR", "round_prefer_floor": "HALF_DOWN", "round_prefer_ceil": "HALF_UP", "ceil": "CEIL"}
_PADDINGS = {"zeros": "CONSTANT", "border": "REPLICATE", "reflection": "REFLECT"}


def _resample(s: Builder, x: Operand, settings: dict[str, str], pair: list[float], is_size: bool) -> str:
    """To the height and width in `pair`, or by those factors."""
    fields = dict(zip(("height", "width") if is_size else ("scale_h", "scale_w"), pair))
    return s.add("Resample", x, resample={**settings, **fields, "exact_scale": None if is_size else True})


@reads("Resize", "Upsample")
def resize(s: Builder, op: Operation, x: Operand, *operands: Operand | None) -> Operand:
    is_old, old = op.opset < 11, list(s.shape(x))
    given = [*operands[0 if is_old else 1 :], None, None]
    scales, sizes = op.numbers("scales", given[0]), op.numbers("sizes", given[1])
    op.require_defaults(antialias=0, exclude_outside=0, cubic_coeff_a=-0.75, keep_aspect_ratio_policy="stretch")
    settings = {
        "method": op.choice("mode", "nearest", _METHODS),
        "grid": op.choice("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel", _GRIDS),
        "rounding": op.choice("nearest_mode", "floor" if is_old else "round_prefer_floor", _ROUNDINGS),
    }
    op.require(settings["method"] == "NEAREST" or not op.gives_integers, "integers are resized only by nearest pixel.")
    unchanged = old if sizes else [1] * len(old)
    wanted: list[float] = list(unchanged)  # each axis's size, or its factor
    for axis, value in zip(op.get("axes", range(len(old))), sizes or scales, strict=True):
        wanted[axis] = value
    exact = np.array(wanted) if sizes else np.multiply(old, wanted, dtype=np.float32)
    new = exact.astype(int).tolist()
    op.require(min(new) > 0, f"it resizes {tuple(old)} to nothing.")
    if new == old:
        return x
    # ONNX's reference aligns the corner with the fractional size, and ONNX Runtime and PyTorch with the whole one.
    is_ambiguous = settings["grid"] == "ALIGNED" and (exact != new).any() and op.producer != "pytorch"
    op.require(not is_ambiguous, "runtimes disagree on align_corners with scales that give no whole size: give sizes.")
    settings_by_axis = [settings] * len(old)
    for axis, size in enumerate(new):
        if size == 1 != old[axis] and op.get("coordinate_transformation_mode") == "pytorch_half_pixel":
            settings_by_axis[axis] = settings | {"grid": "ALIGNED"}  # it reads the first pixel
        if is_old and op.type == "Resize" and wanted[axis] < 1:
            settings_by_axis[axis] = settings | {"rounding": "CEIL"}
    if len(old) == 4 and wanted[:2] == unchanged[:2] and settings_by_axis[2] == settings_by_axis[3]:
        return _resample(s, x, settings_by_axis[2], wanted[2:], bool(sizes))
    for axis in (axis for axis in range(len(old)) if wanted[axis] != unchanged[axis]):
        before, after = new[:axis], math.prod(old[axis + 1 :])
        image = s.reshape(x, [math.prod(before[:1]), math.prod(before[1:]), old[axis], after])
        x = _resample(s, image, settings_by_axis[axis], [wanted[axis], after if sizes else 1], bool(sizes))
    return s.reshape(x, new)


@reads("GridSample")
def grid_sample(s: Builder, op: Operation, x: Operand, grid: Operand) -> str:
    settings = {
        "method": op.choice("mode", "linear", _METHODS),
        "padding": op.choice("padding_mode", "zeros", _PADDINGS),
    }
    return s.add("GridSample", x, grid, grid_sample={**settings, "align_corners": bool(op.get("align_corners"))})
