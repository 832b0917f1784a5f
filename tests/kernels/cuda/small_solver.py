"""A net that uses each kind of kernel, and is small enough for a GPU made of Python threads."""

import numpy as np

import pycaffe_lite as caffe
from pycaffe_lite import layers as L

FILLED = {"weight_filler": {"type": "xavier"}}


def small_solver(**settings):
    n = caffe.NetSpec()
    n.data, n.label = L.MemoryData(batch_size=3, channels=2, height=4, width=4, ntop=2)
    n.left = L.ReLU(L.Convolution(n.data, num_output=3, kernel_size=3, pad=1, **FILLED), in_place=True)
    n.right = L.Convolution(n.data, num_output=2, kernel_size=1, bias_term=False, **FILLED)
    n.normal = L.Scale(L.BatchNorm(n.right), bias_term=True, in_place=True)
    n.pool = L.Pooling(L.Concat(n.left, n.normal), kernel_size=2, stride=2)
    n.scores = L.InnerProduct(L.Dropout(n.pool), num_output=3, **FILLED)
    n.loss = L.SoftmaxWithLoss(n.scores, n.label)
    defaults = {"base_lr": 0.1, "lr_policy": "inv", "gamma": 0.5, "power": 1, "momentum": 0.9, "random_seed": 3}
    solver = caffe.Solver(n, **defaults | settings)
    rng = np.random.default_rng(0)
    solver.net.set_input_arrays(rng.standard_normal((6, 2, 4, 4), np.float32), np.arange(6, dtype=np.float32) % 3)
    return solver


def weights_of(solver):
    return np.concatenate([blob.data.ravel() for blobs in solver.net.params.values() for blob in blobs])


def trained(steps, **settings):
    solver = small_solver(**settings)
    solver.step(steps)
    return weights_of(solver)
