"""The losses of text recognisers, RetinaNet and Mask R-CNN, in the form of layers.py."""

import itertools

import numpy as np

from tests.reference.pointwise import elementwise


def by_every_path(scores, text, blank):
    """A sample's loss and its gradient, from all the paths that spell its text."""
    probabilities = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
    (times, classes), passing = scores.shape, np.zeros(scores.shape)
    for path in itertools.product(range(classes), repeat=times):
        if [symbol for symbol, _ in itertools.groupby(path) if symbol != blank] == text:
            passing[range(times), path] += probabilities[range(times), path].prod()
    total = passing[0].sum()
    return (-np.log(total), probabilities - passing / total) if total else (0, passing)


def ctc_loss(scores, labels, blank_label=0, blank_index=0, time_step=None):
    """The loss is the samples' mean, but the gradient is that of their sum."""
    table = scores.reshape(scores.shape[:3])
    blank, losses, gradient = (blank_label or blank_index) % table.shape[2], [], np.zeros(table.shape)
    for n, symbols in enumerate(labels):
        text = [symbol for symbol in symbols if symbol != blank]
        loss, gradient[:time_step, n] = by_every_path(table[:time_step, n], text, blank)
        losses.append(loss)
    return np.mean(losses), lambda dy, slack: [dy * gradient.reshape(scores.shape), None]


def summed(term, x, divisor, other_bottoms):
    """The sum of term(x) over a divisor of at least 1, as a layer in which only x has a gradient."""
    terms, backward = elementwise(lambda slack, x: term(x) / max(1, divisor), [x])
    return terms.sum(), lambda dy, slack: [*backward(dy, slack), *[None] * other_bottoms]


def focal_loss(logits, labels, count, alpha=0.25, gamma=2):
    classes = logits.shape[1] // labels.shape[1]
    numbers = np.tile(np.arange(1, classes + 1), labels.shape[1])[:, None, None]
    labels = labels.repeat(classes, 1)

    def term(x):
        p, q = 1 / (1 + np.exp(-x)), 1 / (1 + np.exp(x))
        loss = np.where(labels == numbers, -alpha * q**gamma * np.log(p), (alpha - 1) * p**gamma * np.log(q))
        return loss * (labels >= 0)

    return summed(term, logits, count.item(), 2)


def select_smooth_l1_loss(offsets, targets, labels, count, sigma=1):
    def term(x):
        error = (x - targets) * np.sign(x.real - targets)
        loss = np.where(error.real < sigma**-2, (sigma * error) ** 2 / 2, error - sigma**-2 / 2)
        return loss * (labels.repeat(4, 1) > 0)

    return summed(term, offsets, count.item(), 3)


def mask_loss(logits, masks, labels):
    channels, labels = logits.shape[1], labels[:, None, None, None]
    is_learned = (masks >= 0) & (labels > 0)
    is_own = (labels == np.arange(channels)[:, None, None]) | (channels == 1)
    return summed(lambda x: (np.log(1 + np.exp(x)) - x * masks) * (is_learned & is_own), logits, is_learned.sum(), 2)


def foreground_rows(labels, x):
    """For up to 8 rows."""
    chosen, y = np.flatnonzero(labels > 0), np.zeros((8, *x.shape[1:]))
    y[: len(chosen)] = x[chosen]

    def backward(dy, slack):
        dx = np.zeros(x.shape)
        dx[chosen] = dy[: len(chosen)]
        return [None, dx]

    return y, backward
