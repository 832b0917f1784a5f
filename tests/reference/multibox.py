"""SSD's loss, an image and a prior at a time. `p` is a MultiBoxLossParameter."""

import math

import numpy as np
from google.protobuf import text_format

from pycaffe_lite.proto import caffe_pb2
from tests.reference.description import as_text

VARIANCES = np.array([0.1, 0.1, 0.2, 0.2])


def overlap(a, b):
    shared = np.maximum(0, np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).prod()
    return shared and shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)


def plain_decode(prior, d, code):
    size = prior[2:] - prior[:2]
    if code != "CENTER_SIZE":
        return prior + d * (np.tile(size, 2) if code == "CORNER_SIZE" else 1)
    center, size = (prior[:2] + prior[2:]) / 2 + d[:2] * size, size * np.exp(d[2:])
    return np.r_[center - size / 2, center + size / 2]


def plain_encode(prior, box, code):
    size = prior[2:] - prior[:2]
    if code != "CENTER_SIZE":
        return (box - prior) / (np.tile(size, 2) if code == "CORNER_SIZE" else 1)
    return np.r_[(box[:2] + box[2:] - prior[:2] - prior[2:]) / 2 / size, np.log((box[2:] - box[:2]) / size)]


def plain_match(boxes, rows, p):
    """The row that each matched box takes, each box's best overlap, and the boxes that are ignored."""
    ignored = {i for i, box in enumerate(boxes) if p.ignore_cross_boundary_bbox and (abs(box - 0.5) > 0.5).any()}
    table = np.array([[overlap(box, row[3:7]) for row in rows] + [0] for box in boxes])
    table[list(ignored)] = 0
    left, matches = table.copy(), {}
    while left.max() > 1e-6:
        i, j = np.unravel_index(left.argmax(), left.shape)
        matches[i], left[i], left[:, j] = rows[j], 0, 0
    for i in np.flatnonzero(table.max(1) >= p.overlap_threshold) if p.match_type == p.PER_PREDICTION else ():
        matches.setdefault(i, rows[table[i].argmax()])
    return matches, table.max(1), ignored


def plain_mine(candidates, losses, most, boxes, p):
    ranked, kept = sorted(candidates, key=lambda i: -losses[i]), []
    if not p.HasField("nms_param"):
        return ranked[:most]
    for i in ranked[: p.nms_param.top_k]:
        if all(overlap(boxes[i], boxes[j]) <= p.nms_param.nms_threshold for j in kept):
            kept.append(i)
    return kept[:most]


def plain_loss(p, offsets, scores, priors, rows, slack=0):
    """One image's loss, its number of matches, and the gradients of its offsets and of its scores.

    `slack` tilts the ranking of the hard examples, to one side of any near tie or to the other.
    """
    code = caffe_pb2.PriorBoxParameter.CodeType.Name(p.code_type)
    units = 1 if p.encode_variance_in_target else VARIANCES
    losses, labels = np.zeros(len(priors)), [[] for _ in priors]
    d_offsets, d_scores = np.zeros(offsets.shape), np.zeros(scores.shape)
    for box_set in range(offsets.shape[1]):
        predicted = [plain_decode(prior, d * units, code) for prior, d in zip(priors, offsets[:, box_set])]
        boxes = priors if p.use_prior_for_matching else predicted
        rivals = rows if p.share_location or p.use_prior_for_matching else rows[rows[:, 1] == box_set]
        matches, best, ignored = plain_match(boxes, rivals, p)
        for i, row in matches.items():
            if p.share_location or row[1] == box_set:
                error = (offsets[i, box_set] * units - plain_encode(priors[i], row[3:7], code)) / VARIANCES
                error[p.bp_inside & (abs(boxes[i] - 0.5) > 0.5)] = 0
                is_square = (abs(error) < 1) | (p.loc_loss_type == p.L2)
                losses[i] += p.loc_weight * np.where(is_square, error**2 / 2, abs(error) - 0.5).sum()
                d_offsets[i, box_set] = p.loc_weight * np.where(is_square, error, np.sign(error)) * units / VARIANCES
                labels[i].append(1 if p.map_object_to_agnostic else int(row[1]))
    for i, (x, own) in enumerate(zip(scores, labels)):
        if p.conf_loss_type == p.SOFTMAX:
            wanted = own[-1:] or [p.background_label_id]
            losses[i] += math.log(np.exp(x).sum()) - x[wanted].sum()
            d_scores[i] = np.exp(x) / np.exp(x).sum()
        else:
            wanted = own or [0] * (p.mining_type != p.NONE)
            losses[i] += np.logaddexp(0, x).sum() - x[wanted].sum()
            d_scores[i] = 1 / (1 + np.exp(-x))
        d_scores[i, wanted] -= 1
    hardness = losses + 4 * slack * np.arange(len(priors))
    counted, boxes = range(len(priors)), priors if p.use_prior_for_nms else predicted
    if p.mining_type == p.MAX_NEGATIVE:
        negatives = [i for i in counted if i not in {*matches, *ignored} and best[i] < p.neg_overlap]
        counted = [*matches, *plain_mine(negatives, hardness, int(len(matches) * p.neg_pos_ratio), boxes, p)]
    elif p.mining_type == p.HARD_EXAMPLE:
        counted = set(plain_mine(counted, hardness, p.sample_size * bool(len(rows)), boxes, p)) - ignored
    left_out = [i for i in range(len(priors)) if i not in counted]
    d_offsets[left_out], d_scores[left_out] = 0, 0
    return sum(losses[i] for i in counted), sum(len(labels[i]) for i in counted), d_offsets, d_scores


def random_boxes(rng, count):
    centres, sizes = rng.uniform(0.1, 0.9, (count, 2)), rng.uniform(0.25, 0.5, (count, 2))
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def multibox_loss(offsets, scores, priors, objects, **settings):
    p = text_format.Parse(as_text(settings), caffe_pb2.MultiBoxLossParameter())
    priors, rows = priors[0, 0].reshape(-1, 4), objects[0, 0]
    rows = rows[(rows[:, 7] == 0) | p.use_difficult_gt]

    def over_images(slack):
        results = [
            plain_loss(
                p, d.reshape(len(priors), -1, 4), x.reshape(len(priors), -1), priors, rows[rows[:, 0] == i], slack
            )
            for i, (d, x) in enumerate(zip(offsets, scores))
        ]
        losses, matches, d_offsets, d_scores = map(np.array, zip(*results))
        count = max(1, matches.sum())
        return losses.sum() / count, d_offsets.reshape(offsets.shape) / count, d_scores.reshape(scores.shape) / count

    exact = over_images(0)

    def backward(dy, slack):
        _, d_offsets, d_scores = over_images(slack) if slack else exact
        return [dy * d_offsets, dy * d_scores, None, None]

    return exact[0], backward
