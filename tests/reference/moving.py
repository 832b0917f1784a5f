"""Layers that only move values, in the form of layers.py."""

import numpy as np


def concat(*bottoms, axis=1):
    ends = np.cumsum([x.shape[axis] for x in bottoms])
    return np.concatenate(bottoms, axis), lambda dy, slack: np.split(dy, ends[:-1], axis)


def slice_(x, slice_point, axis=1):
    return np.split(x, slice_point, axis), lambda dys, slack: [np.concatenate(dys, axis)]


def reshape(x, shape):
    sizes = [size or x.shape[axis] for axis, size in enumerate(shape["dim"])]
    return x.reshape(sizes), lambda dy, slack: [dy.reshape(x.shape)]


def permute(x, order):
    return x.transpose(order), lambda dy, slack: [dy.transpose(np.argsort(order))]


def shuffle_channel(x, group):
    order = np.arange(x.shape[1]).reshape(group, -1).T.ravel()
    return x[:, order], lambda dy, slack: [dy[:, np.argsort(order)]]
