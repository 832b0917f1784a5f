import pytest

from pycaffe_lite.coord_map import coord_map_from_to, crop
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.net_spec import layers as L


def fcn(data, pad=100, stride=32):
    """The geometry of FCN-32s, whose published crop offset is 19."""
    x = L.Convolution(data, kernel_size=3, pad=pad)
    for _ in range(5):
        x = L.Pooling(L.ReLU(x, in_place=True), pooling_param={"kernel_size": 2, "stride": 2})
    return L.Deconvolution(L.Convolution(x, kernel_size=7), convolution_param={"kernel_size": 64, "stride": stride})


def test_crop_finds_the_published_offset_of_fcn():
    data = L.Input()
    cropped = crop(fcn(data), data)
    settings = cropped.to_proto().layer[-1].crop_param
    assert (settings.axis, settings.offset) == (2, [19])
    assert coord_map_from_to(cropped, data) == (1, 1, 0)


def test_each_axis_has_its_own_map():
    data = L.Input()
    top = L.Convolution(data, kernel_h=3, kernel_w=5, stride=[1, 2], dilation=2, pad_w=1)
    axis, scale, shift = coord_map_from_to(top, data)
    assert (axis, scale.tolist(), shift.tolist()) == (1, [1, 2], [2, 3])


def test_many_residual_blocks_are_walked_once_each():
    data = x = L.Input()
    for _ in range(200):
        x = L.Eltwise(x, L.Convolution(x, kernel_size=3, pad=1))
    assert coord_map_from_to(L.Convolution(x, kernel_size=3), data) == (1, 1, 1)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda data: fcn(data, pad=1), "negative offset"),
        (lambda data: fcn(data, stride=16), "differ in scale"),
        (lambda data: L.Convolution(data, kernel_size=2, pad=2), "fractional offset"),
        (L.InnerProduct, "not connected"),
    ],
)
def test_tops_that_cannot_line_up_are_refused(build, words):
    data = L.Input()
    with pytest.raises(CaffeError, match=words):
        crop(build(data), data)
