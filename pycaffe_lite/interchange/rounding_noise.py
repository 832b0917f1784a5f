"""How far two faithful runs of a quantised net may differ.

A value on the edge of two levels can go either way, and one such flip tips others in every later layer. At worst the
two runs round independently, so the measure is rounding's noise: the net's difference from itself unrounded.
"""

import numpy as np

from pycaffe_lite.interchange.builder import LayerAndWeights
from pycaffe_lite.interchange.rewrites.parts import assemble, take_apart
from pycaffe_lite.net import Net
from pycaffe_lite.proto.caffe_pb2 import LayerParameter

ROUNDERS = {"FakeQuantize", "Quantize"}
# Multiples of the noise. Independent roundings differ by √2 of it, and a peak varies more than a mean.
RMS_ALLOWANCE, PEAK_ALLOWANCE = 2, 3


def input_range(param: LayerParameter) -> tuple[float, float]:
    """The values that a rounding layer does not clip."""
    if param.type == "Quantize":
        size = abs(param.quantize_param.scale)
        limit = 127 / size if size > 0 else 127  # any range does for 0 and NaN
        return -limit, limit
    grid = param.fake_quantize_param
    return grid.scale * (grid.lowest - grid.zero_point), grid.scale * (grid.highest - grid.zero_point)


def without_rounding(net: Net) -> Net:
    """A copy that clips where the net rounds."""
    parts = []
    for param, arrays in (part for _, part in take_apart(net) if part):
        if param.type not in ROUNDERS:
            parts.append(LayerAndWeights(param, arrays))
            continue
        low, high = input_range(param)
        clip = LayerParameter(name=param.name, type="Clip", bottom=param.bottom, top=param.top)
        clip.clip_param.min, clip.clip_param.max = low, high
        parts.append(LayerAndWeights(clip, []))
        if param.type == "Quantize":
            gain = LayerParameter(name=f"{param.name}/gain", type="Power", bottom=param.top, top=param.top)
            gain.power_param.scale = param.quantize_param.scale
            parts.append(LayerAndWeights(gain, []))
    return assemble(net.name, parts)


def is_within_noise(got: np.ndarray, wanted: np.ndarray, unrounded: np.ndarray, slack: float) -> bool:
    """`slack` is allowed on top of the noise, as a fraction of the range of `wanted` and zero."""
    got, wanted, unrounded = (np.ravel(each).astype(float) for each in (got, wanted, unrounded))
    finite = np.isfinite(wanted) & np.isfinite(unrounded)
    got, wanted, unrounded = got[finite], wanted[finite], unrounded[finite]
    gaps, noise = np.abs(got - wanted), np.abs(unrounded - wanted)
    slack *= wanted.max(initial=0) - wanted.min(initial=0)
    return bool(
        gaps.max(initial=0) <= PEAK_ALLOWANCE * noise.max(initial=0) + slack
        and np.linalg.norm(gaps) <= RMS_ALLOWANCE * np.linalg.norm(noise) + slack * np.sqrt(gaps.size)
    )
