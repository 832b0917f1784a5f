"""Each prior's part of SSD's loss, and of its gradient. These are `portable` kernels.

`priors` is (2, priors, 4): their boxes, and their variances.
"""

from typing import NamedTuple

import numpy as np

from pycaffe_lite.data.boxes import moved_span
from pycaffe_lite.kernels.formulas import sigmoid, softplus
from pycaffe_lite.kernels.portable import Array
from pycaffe_lite.kernels.scalar import Value, log, maximum
from pycaffe_lite.layers.class_losses import SOFTMAX_LOG_FLOOR
from pycaffe_lite.layers.detection.smooth_l1 import smooth_l1, smooth_l1_gradient
from pycaffe_lite.layers.detection.ssd_matching import CLASS, is_outside

CORNER, CENTER_SIZE = 1, 2  # of PriorBoxParameter.CodeType
NO_CLASS = -1


class BoxRules(NamedTuple):
    code_type: int
    has_plain_offsets: bool  # they are not in units of the variances, though their errors still are
    is_smooth: bool
    learns_inside_only: bool
    fixed_class: int  # that every object counts as, or NO_CLASS


class ScoreRules(NamedTuple):
    is_softmax: bool
    background: int  # the class that a prior without an object learns, or NO_CLASS


def _size(box: Array, side: int) -> Value:
    return box[side % 2 + 2] - box[side % 2]


def _centre(box: Array, side: int) -> Value:
    return (box[side % 2 + 2] + box[side % 2]) / 2


def _encoded(truth: Array, prior: Array, side: int, code_type: int) -> Value:
    if code_type != CENTER_SIZE:
        return (truth[side] - prior[side]) / (1 if code_type == CORNER else _size(prior, side))
    if side < 2:
        return (_centre(truth, side) - _centre(prior, side)) / _size(prior, side)
    return log(_size(truth, side) / _size(prior, side))


def decode(item: int, boxes: Array, offsets: Array, priors: Array, rules: BoxRules) -> None:
    """One prior's predicted boxes."""
    image, number = divmod(item, priors.shape[1])
    prior = priors[0, number]
    for box_set in range(boxes.shape[1]):
        box = boxes[image, box_set, number]
        for side in range(4):
            unit = 1 if rules.has_plain_offsets else priors[1, number, side]
            box[side] = offsets[image, number, box_set, side] * unit
        if rules.code_type != CENTER_SIZE:
            for side in range(4):
                box[side] = prior[side] + box[side] * (1 if rules.code_type == CORNER else _size(prior, side))
            continue
        for side in range(2):
            box[side], box[side + 2] = moved_span(prior[side], _size(prior, side), box[side], box[side + 2])


def compare_boxes(
    item: int, losses: Array, counts: Array, slopes: Array, classes: Array,
    offsets: Array, priors: Array, boxes: Array, matches: Array, truths: Array, rules: BoxRules,
) -> None:  # fmt: skip
    """One prior's loss of offsets with its gradient, its number of objects, and the class of each."""
    image, number = divmod(item, priors.shape[1])
    sets, loss, count = matches.shape[1], 0.0, 0
    for box_set in range(sets):
        row = int(matches[image, box_set, number])
        is_positive = row >= 0 and (sets == 1 or truths[row, CLASS] == box_set)
        classes[image, number, box_set] = NO_CLASS
        if is_positive:
            count += 1
            classes[image, number, box_set] = truths[row, CLASS] if rules.fixed_class == NO_CLASS else rules.fixed_class
        for side in range(4):
            error = 0.0
            if is_positive and not (rules.learns_inside_only and is_outside(boxes[image, box_set, number, side])):
                variance, offset = priors[1, number, side], offsets[image, number, box_set, side]
                target = _encoded(truths[row], priors[0, number], side, rules.code_type) / variance
                # As in the fork, the gradient leaves out this division of the offset.
                error = (offset / variance if rules.has_plain_offsets else offset) - target
            loss += smooth_l1(error, 0, 1, 1, 1) if rules.is_smooth else error * error / 2
            slope = smooth_l1_gradient(error, 0, 1, 1, 1, 1) if rules.is_smooth else error
            slopes[image, number, box_set, side] = slope
    losses[image, number], counts[image, number] = loss, count


def _label(classes: Array, background: int) -> int:
    label = background
    for box_set in range(len(classes)):
        if classes[box_set] != NO_CLASS:
            label = int(classes[box_set])
    return label


def _target(label: int, classes: Array, rules: ScoreRules) -> int:
    """1 if a prior should have that label. With sigmoids it may have several."""
    is_wanted = label == _label(classes, rules.background)
    if not rules.is_softmax:
        for box_set in range(len(classes)):
            is_wanted = is_wanted or classes[box_set] == label
    return int(is_wanted)


def compare_scores(item: int, losses: Array, scores: Array, classes: Array, rules: ScoreRules) -> None:
    """One prior's loss. `scores` have been through the softmax, if it is one."""
    if rules.is_softmax:
        losses[item] = -log(maximum(SOFTMAX_LOG_FLOOR, scores[item, _label(classes[item], rules.background)]))
        return
    loss = 0.0
    for label in range(scores.shape[1]):
        loss += softplus(-scores[item, label] if _target(label, classes[item], rules) else scores[item, label])
    losses[item] = loss


def score_gradient(
    item: int, gradient: Array, scores: Array, classes: Array, is_counted: Array, factor: Array, rules: ScoreRules
) -> None:
    for label in range(scores.shape[1]):
        slope = np.float32(0)
        if is_counted[item]:
            probability = scores[item, label] if rules.is_softmax else sigmoid(scores[item, label])
            slope = np.float32((probability - _target(label, classes[item], rules)) * factor[0])
        gradient[item, label] = slope
