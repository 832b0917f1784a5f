"""Connectionist temporal classification (Graves et al., 2006): the loss for text whose symbols have no given places.

A path has one class for each time step. It spells a text once runs of a class are merged and blanks are dropped. So it
moves through the text's states, which are its symbols with a blank before, between and after them.
"""

import math

import numpy as np

from pycaffe_lite.kernels import recording
from pycaffe_lite.kernels.arrays import temporary_of
from pycaffe_lite.kernels.formulas import identity
from pycaffe_lite.kernels.portable import Array
from pycaffe_lite.kernels.scalar import Value, where
from pycaffe_lite.layers.base import Blobs, Flags
from pycaffe_lite.layers.class_losses import SOFTMAX_LOG_FLOOR
from pycaffe_lite.layers.labels import check_indices
from pycaffe_lite.layers.losses import Loss
from pycaffe_lite.layers.registry import register
from pycaffe_lite.layers.softmax import softmax
from pycaffe_lite.tensor import check_fits

NEVER = -1e30  # the logarithm of 0, kept finite so that differences are numbers


def log_add(a: float, b: float) -> float:
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))


def log_of(probability: float) -> float:
    return math.log(SOFTMAX_LOG_FLOOR if probability < SOFTMAX_LOG_FLOOR else float(probability))


def list_states(states: Array, symbols: Array, classes: int, blank: int) -> int:
    """Returns their number. What is no class is left out here, and reported by the layer."""
    states[0], count = blank, 1
    for i in range(symbols.shape[0]):
        if 0 <= symbols[i] < classes and int(symbols[i]) != blank:
            states[count], states[count + 1] = int(symbols[i]), blank
            count += 2
    return count


def sum_arrivals(arrivals: Array, probabilities: Array, states: Array, count: int, times: int) -> float:
    """Fills in the log probability of being in each state at each time. Returns that of the whole text."""
    for t in range(times):
        for s in range(count):
            total = 0.0 if s < 2 else NEVER
            if t > 0:
                total = arrivals[t - 1, s]
                if s > 0:
                    total = log_add(total, arrivals[t - 1, s - 1])
                if s > 1 and states[s] != states[s - 2]:
                    total = log_add(total, arrivals[t - 1, s - 2])
            arrivals[t, s] = total + log_of(probabilities[t, states[s]])
    last = arrivals[times - 1]
    return log_add(last[count - 1], last[count - 2] if count > 1 else NEVER)


def share_out(
    shares: Array, onward: Array, arrivals: Array, probabilities: Array, states: Array, count: int, times: int,
    whole: float,
) -> None:  # fmt: skip
    """Adds up, for each time and class, the share of the text's probability whose paths pass there."""
    for s in range(count):
        onward[s] = 0.0 if s >= count - 2 else NEVER  # the log probability of finishing from this state
    for t in range(times - 1, -1, -1):
        for s in range(count):
            shares[t, states[s]] += math.exp(arrivals[t, s] + onward[s] - whole)
            onward[s] += log_of(probabilities[t, states[s]])
        for s in range(count - 1):
            onward[s] = log_add(onward[s], onward[s + 1])
            if s + 2 < count and states[s] != states[s + 2]:
                onward[s] = log_add(onward[s], onward[s + 2])


def align(
    n: int, losses: Array, shares: Array, times: Array, states: Array, table: Array, probabilities: Array,
    symbols: Array, blank: int,
) -> None:  # fmt: skip
    """A text that is too long for its time steps costs nothing, and its count of them becomes 0."""
    count, steps = list_states(states[n], symbols[n], probabilities.shape[2], blank), int(times[n])
    whole = sum_arrivals(table[n, 1:], probabilities[:, n], states[n], count, steps) if steps > 0 else NEVER
    if whole < NEVER / 2:
        losses[n], times[n] = 0, 0
    else:
        losses[n] = -whole
        share_out(shares[:, n], table[n, 0], table[n, 1:], probabilities[:, n], states[n], count, steps, whole)


def read_marked(n: int, symbols: Array, times: Array, markers: Array, labels: Array, blank: int) -> None:
    """A marker of 0 after the first ends the scores, and a negative label the text. Labels skip a blank of 0."""
    steps = 1
    while steps < markers.shape[0] and markers[steps, n] >= 0.5:
        steps += 1
    times[n], has_ended = steps, False
    for i in range(labels.shape[0]):
        has_ended = has_ended or labels[i, n] < 0
        symbols[n, i] = blank if has_ended else labels[i, n] + (1 if blank == 0 else 0)


def counted_symbol(label: Value, index: Value, length: Value, blank: Value) -> Value:
    return where(index < length, label, blank)


def within(steps: Value, most: Value) -> Value:
    return where(steps > 0, where(steps < most, steps, most), 0)


def ctc_gradient(probability: Value, share: Value, time: Value, steps: Value, weight: Value) -> Value:
    return where(time + 1 <= steps, (probability - share) * weight, 0)


@register()
class CtcLoss(Loss):
    """The mean of -log(probability of the text). From crnn.caffe.

    Scores are (time, sample, class), before any softmax. Labels are (sample, symbol), padded with the blank. As in the
    fork, the gradient is that of the sum over the samples, and a text too long for the time steps is left out.
    """

    def blank_and_steps(self, times: int, classes: int) -> tuple[int, int]:
        param = self.param.ctc_loss_param
        self.require(param.alphabet_size in (0, classes), f"alphabet_size {param.alphabet_size} is not {classes}.")
        self.require(param.time_step <= times, f"time_step {param.time_step} is more than the scores' {times}.")
        return param.blank_label, param.time_step or times

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        scores, labels = bottom[0], bottom[-1]
        fits = len(scores.shape) >= 3 and scores.count and scores.count_from(3) == 1
        self.require(fits, f"scores {scores} must be (time, sample, class).")
        self.shape = times, samples, classes = scores.shape[:3]
        self.blank, self.steps = self.blank_and_steps(times, classes)
        self.require(0 <= self.blank < classes, f"the blank {self.blank} is not one of the {classes} classes.")
        axis = 0 if len(bottom) == 2 else 1
        fits = labels.count and labels.shape[axis : axis + 1] == (samples,)
        self.require(fits, f"labels {labels} must have the {samples} samples along axis {axis}.")

    def texts(self, bottom: Blobs, times: np.ndarray) -> np.ndarray:
        """Each sample's symbols, padded with the blank. Fills in how many time steps it has."""
        self.kernels.fill(times, self.steps)
        return self.kernels.dense(bottom[1].values).reshape(len(times), -1)

    def check_labels(self, bottom: Blobs) -> None:
        self.check_symbols(bottom[1].read(), bottom[1].name)

    def check_symbols(self, symbols: np.ndarray, name: str) -> None:
        if (wrong := symbols[~((symbols >= 0) & (symbols < self.shape[2]))]).size:
            message = f"bottom {name!r} gives the class {wrong[0]:g}, which is outside 0 to {self.shape[2] - 1}."
            raise self.error(message, f"The blank, {self.blank}, counts as a class. Pad short texts with it.")

    def _tape(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        probabilities, shares = (self.saved(name, self.shape) for name in ("probabilities", "shares"))
        return probabilities, shares, self.saved("times", self.shape[1:2])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        k, (probabilities, shares, times), (steps, samples, _) = self.kernels, self._tape(), self.shape
        softmax(self, probabilities, bottom[0].values.reshape(self.shape), 2)
        k.fill(shares, 0)
        symbols, losses = self.texts(bottom, times), self.temporary(samples)
        most = 2 * symbols.shape[1] + 1
        check_fits(2 * samples * (steps + 1) * most, f"aligning scores {bottom[0]} with labels {bottom[-1]}")
        states, table = temporary_of(np.int32, (samples, most)), temporary_of(np.float64, (samples, steps + 1, most))
        k.for_each(align, samples, [losses, shares, times, states, table], probabilities, symbols, self.blank)
        self.total(top[0], samples, identity, losses)
        recording.on_host(lambda: self.check_labels(bottom))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        k, (probabilities, shares, times) = self.kernels, self._tape()
        time, dx = k.constant(np.arange(self.shape[0])[:, None, None]), bottom[0].grads.reshape(self.shape)
        k.apply(ctc_gradient, dx, probabilities, shares, time, times[:, None], top[0].grads)


@register()
class WarpCTCLoss(CtcLoss):
    """CtcLoss as caffe_ocr writes it, with two more ways to give the texts, whose labels are then (symbol, sample).

    With three bottoms, the second has an LSTM's markers, which end a sample's scores, and a negative label ends its
    text. If the blank is 0, those labels count from class 1. With four, the second and third have each sample's number
    of time steps and of symbols.
    """

    bottoms = 2, 4

    def blank_and_steps(self, times: int, classes: int) -> tuple[int, int]:
        blank = self.param.ctc_loss_param.blank_index
        return classes - 1 if blank < 0 else blank, times

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        wanted = self.shape[:2] if len(bottom) == 3 else self.shape[1:2]
        for blob in bottom[1:-1]:
            self.require(blob.count == math.prod(wanted), f"bottom {blob} must be {wanted}.")
        self.require(
            len(bottom) == 2 or bottom[-1].count_from(2) == 1, f"labels {bottom[-1]} must be (symbol, sample)."
        )

    def texts(self, bottom: Blobs, times: np.ndarray) -> np.ndarray:
        if len(bottom) == 2:
            return super().texts(bottom, times)
        k = self.kernels
        *lengths, labels = (k.dense(blob.values).reshape(-1, len(times)) for blob in bottom[1:])
        symbols = self.temporary(*labels.T.shape)
        if len(lengths) == 1:
            k.for_each(read_marked, len(times), [symbols, times], lengths[0], labels, self.blank)
        else:
            k.apply(within, times, lengths[0][0], self.steps)
            k.apply(counted_symbol, symbols, labels.T, k.constant(np.arange(len(labels))), lengths[1].T, self.blank)
        return symbols

    def check_labels(self, bottom: Blobs) -> None:
        if len(bottom) == 2:
            return super().check_labels(bottom)
        labels = bottom[-1].read().reshape(-1, self.shape[1])
        if len(bottom) == 3:
            symbols = labels[np.cumsum(labels < 0, axis=0) == 0] + (self.blank == 0)
        else:
            check_indices(self, bottom[1], self.steps + 1, "length")
            lengths = check_indices(self, bottom[2], len(labels) + 1, "length").ravel()
            symbols = labels[np.arange(len(labels))[:, None] < lengths]
        return self.check_symbols(symbols, bottom[-1].name)
