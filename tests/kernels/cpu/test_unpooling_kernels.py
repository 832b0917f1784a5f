import numpy as np

from pycaffe_lite.kernels.cpu.unpooling import scatter


def test_scattering_leaves_nothing_of_an_earlier_pass():
    large = np.full((1, 1, 2, 3), 9, np.float32)
    scatter(large, np.float32([[[[5, 7]]]]), np.float32([[[[4, 2]]]]))
    assert large[0, 0].tolist() == [[0, 0, 7], [0, 5, 0]]
