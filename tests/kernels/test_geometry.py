"""A window's taps, against a plain list of where each output reads."""

import itertools

import numpy as np

from pycaffe_lite.kernels.geometry import Window


def test_a_taps_slices_pair_each_output_with_the_pixel_that_it_reads():
    for size, count, stride, pad, dilation, tap in itertools.product((1, 6), (1, 4), (1, 3), (0, 4), (1, 2), range(3)):
        sources, targets = Window((3,), (stride,), (pad,), (dilation,)).slices((tap,), (size,), (count,))
        reads = [(output, output * stride + tap * dilation - pad) for output in range(count)]
        got = zip(np.arange(count)[targets], np.arange(size)[sources], strict=True)
        assert list(got) == [(output, pixel) for output, pixel in reads if 0 <= pixel < size]
