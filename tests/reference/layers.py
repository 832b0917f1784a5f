"""Each layer type as `function(*bottoms, *parameters, **settings)`, which gives the top and a backward function.

`backward(dy, slack)` lists the gradients of the bottoms and parameters, with None where there is none. Slice's top and
`dy` are lists. For `slack`, see pointwise.py.
"""

import math

import numpy as np

from tests.reference import darknet, pointwise, task_losses
from tests.reference.moving import concat, permute, reshape, shuffle_channel, slice_
from tests.reference.multibox import multibox_loss
from tests.reference.pointwise import sum_to
from tests.reference.windows import convolution, deconvolution, pooling, volume_pooling


def resize(x, height, width):
    down, across = (
        np.maximum(0, 1 - abs(np.arange(new)[:, None] * old / new - np.arange(old)))
        for new, old in zip((height, width), x.shape[2:])
    )
    return down @ x @ across.T, lambda dy, slack: [down.T @ dy @ across]


def inner_product(x, weights, bias=None, *, num_output, axis=1, transpose=False, bias_term=True):
    matrix = weights if transpose else weights.T
    rows = x.reshape(math.prod(x.shape[:axis]), -1)

    def backward(dy, slack):
        dy = dy.reshape(-1, num_output)
        return [(dy @ matrix.T).reshape(x.shape), rows.T @ dy if transpose else dy.T @ rows, dy.sum(0)]

    return (rows @ matrix + (0 if bias is None else bias)).reshape(*x.shape[:axis], num_output), backward


def unit_rows(matrix):
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def margin_inner_product(x, labels, weights, *, type, lambda_min, **annealed_to_that):
    """SphereFace's, by its angles. The gradient of x is the fork's, whose two factors have a length of 1."""
    m, mix = ["SINGLE", "DOUBLE", "TRIPLE", "QUADRUPLE"].index(type) + 1, lambda_min
    rows, weights = x.reshape(len(x), -1), unit_rows(weights)
    is_right, lengths = labels[:, None] == np.arange(len(weights)), np.linalg.norm(rows, axis=1, keepdims=True)
    plain = rows @ weights.T
    angles = np.arccos(plain[is_right][:, None] / lengths)
    turns = m * angles // np.pi
    psi = (-1) ** turns * np.cos(m * angles) - 2 * turns
    on_weights = (-1) ** turns * m * np.sin(m * angles) / np.sin(angles)
    on_x = (psi - on_weights * np.cos(angles)) / lengths
    size = np.hypot(on_weights, on_x)

    def backward(dy, slack):
        margins = dy[is_right][:, None] * (on_weights * weights[labels.astype(int)] + on_x * rows) / size
        dx = np.where(is_right, dy * mix / (1 + mix), dy) @ weights + margins / (1 + mix)
        return [dx.reshape(x.shape), None, dy.T @ rows]

    return np.where(is_right, (mix * plain + lengths * psi) / (1 + mix), plain), backward


def embed(indices, table, bias=None, **shape_of_table):
    y, backward = inner_product(np.eye(len(table))[indices.astype(int)], table.T, bias, num_output=table.shape[1])

    def to_table(dy, slack):
        _, d_table, d_bias = backward(dy, slack)
        return [None, d_table.T, d_bias]

    return y, to_table


def lstm(x, input_weights, state_weights, bias, *, num_output):
    """Over the first axis, from a state of zeros. The gates are input, forget and output, and then the candidate."""
    rows, tape = x.reshape(*x.shape[:2], -1), []
    hidden, cells = np.zeros((2, len(x) + 1, x.shape[1], num_output))
    for t, row in enumerate(rows):
        *gates, candidate = np.split(row @ input_weights.T + hidden[t] @ state_weights.T + bias, 4, 1)
        i, f, o, g = *(1 / (1 + np.exp(-gate)) for gate in gates), np.tanh(candidate)
        cells[t + 1] = f * cells[t] + i * g
        hidden[t + 1] = o * np.tanh(cells[t + 1])
        tape.append((i, f, o, g))

    def backward(dy, slack):
        d_sums, dh, dc = np.zeros((*x.shape[:2], 4 * num_output)), 0, 0
        for t in reversed(range(len(x))):
            (i, f, o, g), squashed, dh = tape[t], np.tanh(cells[t + 1]), dh + dy[t]
            dc = dc + dh * o * (1 - squashed**2)
            parts = dc * g * i * (1 - i), dc * cells[t] * f * (1 - f), dh * squashed * o * (1 - o), dc * i * (1 - g**2)
            d_sums[t] = np.hstack(parts)
            dh, dc = d_sums[t] @ state_weights, dc * f
        of_weights = [np.einsum("tsg,tsi->gi", d_sums, factor) for factor in (rows, hidden[:-1])]
        return [(d_sums @ input_weights).reshape(x.shape), *of_weights, d_sums.sum((0, 1))]

    return hidden[1:], backward


def mat_mul(a, b, transpose_a=False, transpose_b=False):
    left, right = a.mT if transpose_a else a, b.mT if transpose_b else b

    def backward(dy, slack):
        da, db = sum_to(dy @ right.mT, left.shape), sum_to(left.mT @ dy, right.shape)
        return [da.mT if transpose_a else da, db.mT if transpose_b else db]

    return left @ right, backward


def standardize(x, axes, eps):
    """x with a mean of 0 and a variance of 1 over the axes, and the function that takes its gradient back."""
    deviation = np.sqrt(x.var(axes, keepdims=True) + eps)
    y = (x - x.mean(axes, keepdims=True)) / deviation
    return y, lambda dy: (dy - dy.mean(axes, keepdims=True) - y * (dy * y).mean(axes, keepdims=True)) / deviation


def batch_norm(x, means, variances, weight, gain=None, bias=None, *, use_global_stats, eps=1e-5, **for_statistics):
    axes, shape = (0, *range(2, x.ndim)), pointwise.from_axis(1, means, x)
    if gain is not None:  # NVCaffe's form stores plain averages
        weight = 1
    if use_global_stats:
        deviation = np.sqrt(variances / weight + eps).reshape(shape)
        y, back = (x - (means / weight).reshape(shape)) / deviation, lambda dy: dy / deviation
    else:
        y, back = standardize(x, axes, eps)
    if gain is None:
        return y, lambda dy, slack: [back(dy), None, None, None]
    gain, bias = gain.reshape(shape), bias.reshape(shape)
    return y * gain + bias, lambda dy, slack: [back(dy * gain), None, None, None, (dy * y).sum(axes), dy.sum(axes)]


def updated_statistics(x, means, variances, weight, *affine, moving_average_fraction=0.999, **others):
    """BatchNorm's first three parameters, after it has seen the batch `x`."""
    axes, old = (0, *range(2, x.ndim)), moving_average_fraction
    new = 1 - old if affine else 1
    return old * means + new * x.mean(axes), old * variances + new * x.var(axes, ddof=1), old * weight + 1


def layer_norm(x, gain=None, bias=None, *, axis=-1, num_axes=-1, eps=1e-5, affine=True):
    axes = tuple(range(x.ndim)[axis:][: None if num_axes == -1 else num_axes])
    y, back = standardize(x, axes, eps)
    if not affine:
        return y, lambda dy, slack: [back(dy)]
    y, back_through_scale = pointwise.scale(y, gain, bias, axis=axis)

    def backward(dy, slack):
        dy, *of_parameters = back_through_scale(dy, slack)
        return [back(dy), *of_parameters]

    return y, backward


def group_norm(x, *, axis, group, eps):
    y, back = standardize(x.reshape(*x.shape[:axis], group, -1), -1, eps)
    return y.reshape(x.shape), lambda dy, slack: [back(dy.reshape(y.shape)).reshape(x.shape)]


def lrn(x, local_size=5, alpha=1, beta=0.75, k=1):
    channels = np.arange(x.shape[1])
    band = (abs(channels - channels[:, None]) <= local_size // 2) * alpha / local_size
    base = k + np.einsum("cd,ndhw->nchw", band, x * x)
    y = x * base**-beta
    return y, lambda dy, slack: [dy * base**-beta - 2 * beta * x * np.einsum("cd,ndhw->nchw", band, dy * y / base)]


def softmax(x, axis=1):
    y = np.exp(x - x.max(axis, keepdims=True))
    y /= y.sum(axis, keepdims=True)
    return y, lambda dy, slack: [y * (dy - (dy * y).sum(axis, keepdims=True))]


def attention(queries, keys, values, mask=None, *, scale=None):
    scale = scale or queries.shape[-1] ** -0.5
    scores, back_to_factors = mat_mul(queries, keys, transpose_b=True)
    weights, back_to_scores = softmax(scale * scores + (0 if mask is None else mask), -1)
    y, back_to_weights = mat_mul(weights, values)

    def backward(dy, slack):
        d_weights, d_values = back_to_weights(dy, slack)
        (d_scores,) = back_to_scores(d_weights, slack)
        return [*back_to_factors(scale * d_scores, slack), d_values, sum_to(d_scores, np.shape(mask))]

    return y, backward


def softmax_loss(scores, labels, ignore_label=None, weight_by_label_freqs=False, class_weighting=()):
    probabilities, _ = softmax(scores)
    counted = (labels != ignore_label)[:, None]
    wanted = (labels[:, None] == np.arange(scores.shape[1])) & counted
    count = max(1, counted.sum())
    weights = wanted * np.array(class_weighting if weight_by_label_freqs else 1)
    loss = -(weights * np.log(np.maximum(probabilities, np.finfo(np.float32).tiny))).sum() / count
    return loss, lambda dy, slack: [dy * (probabilities * weights.sum(1, keepdims=True) - weights) / count, None]


def soft_label_loss(scores, shares):
    probabilities, _ = softmax(scores)
    loss = -(shares * np.log(probabilities)).sum() / len(scores)
    return loss, lambda dy, slack: [dy * (probabilities - shares) / len(scores), None]


def accuracy(scores, labels, top_k=1, ignore_label=None):
    """Of equal scores, the higher class's comes first."""
    best = np.argsort(scores, axis=1, kind="stable")[:, -top_k:]
    hits = (best == labels[:, None]).any(1)[labels != ignore_label]
    return hits.sum() / max(1, len(hits)), lambda dy, slack: [None, None]


def euclidean_loss(a, b):
    return ((a - b) ** 2).sum() / (2 * len(a)), lambda dy, slack: [dy * (a - b) / len(a), dy * (b - a) / len(a)]


LAYERS = pointwise.LAYERS | {
    "Convolution": convolution,
    "Deconvolution": deconvolution,
    "Pooling": pooling,
    "InnerProduct": inner_product,
    "MatMul": mat_mul,
    "BatchNorm": batch_norm,
    "LayerNorm": layer_norm,
    "Attention": attention,
    "LRN": lrn,
    "Softmax": softmax,
    "Concat": concat,
    "Slice": slice_,
    "Reshape": reshape,
    "Flatten": lambda x: reshape(x, {"dim": [0, -1]}),
    "Permute": permute,
    "ShuffleChannel": shuffle_channel,
    "SoftmaxWithLoss": softmax_loss,
    "EuclideanLoss": euclidean_loss,
    "NdPooling": volume_pooling,
    "Resize": resize,
    "MarginInnerProduct": margin_inner_product,
    "Embed": embed,
    "Lstm": lstm,
    "Standardize": group_norm,
    "SoftmaxWithSoftLabels": soft_label_loss,
    "Accuracy": accuracy,
    "XnorConvolution": darknet.xnor_convolution,
    "CtcLoss": task_losses.ctc_loss,
    "WarpCTCLoss": task_losses.ctc_loss,
    "SigmoidFocalLoss": task_losses.focal_loss,
    "SelectSmoothL1Loss": task_losses.select_smooth_l1_loss,
    "MaskLoss": task_losses.mask_loss,
    "ForegroundRows": task_losses.foreground_rows,
    "MultiBoxLoss": multibox_loss,
}


def settings_of(layer, phase):
    """With the one default that depends on the phase."""
    if layer.type == "BatchNorm":
        return {"use_global_stats": phase == "TEST"} | layer.settings
    return layer.settings


def run(layer, phase, arrays, states):
    """The list of a layer's tops, and a backward function that takes the list of their gradients.

    `states` holds, by name, what layers carry from one pass to the next.
    """
    if layer.type == "DarknetRecurrent":
        top, backward, states[layer.name] = darknet.recurrent(arrays, states.get(layer.name), phase, layer.settings)
    else:
        top, backward = LAYERS[layer.type](*arrays, **settings_of(layer, phase))
    if isinstance(top, list):
        return top, backward
    return [np.asarray(top)], lambda dys, slack: backward(dys[0], slack)
