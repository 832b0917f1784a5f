"""Forward passes, backward passes and solver steps. Arrays are replaced and never changed, so a copy is cheap."""

import copy
import math

import numpy as np

from tests.reference import layers

ROUNDING = 2e-7  # of a layer in float32, relative to its values
# Layers that add up many terms round about this many times worse.
LONG_SUMS = {"Convolution": 10, "Deconvolution": 5, "InnerProduct": 3, "MatMul": 3, "Attention": 3, "Lstm": 3}
LONG_SUMS |= {"XnorConvolution": 10, "DarknetRecurrent": 10}
# These subtract terms of the size of 1, or of their top's gradient, and round as those do however little is left.
CANCELLING = {"Softmax", "SoftmaxWithLoss", "Attention", "LayerNorm", "BatchNorm", "Sigmoid", "TanH"}
CANCELLING |= {"Standardize", "Lstm", "MarginInnerProduct", "SoftmaxWithSoftLabels", "DarknetRecurrent"}
CANCELLING |= {"CtcLoss", "WarpCTCLoss", "MultiBoxLoss", "SigmoidFocalLoss", "MaskLoss"}


class Net:
    """With an `rng`, each result is disturbed about as float32 would, to show how far rounding can move the others."""

    def __init__(self, description, weights, rng=None):
        self.description, self.weights, self.rng = description, dict(weights), rng
        self.data, self.diffs, self.bottoms, self.backwards, self.states = {}, {}, {}, {}, {}
        self.gradients = {parameter: np.zeros_like(array) for parameter, array in weights.items()}

    def copy(self):
        other = copy.copy(self)
        vars(other).update({name: dict(value) for name, value in vars(self).items() if isinstance(value, dict)})
        return other

    def rounded(self, array, kind=None, terms=1):
        if self.rng is None or kind == "ForegroundRows":  # it copies labels, which must stay whole
            return array
        typical = math.sqrt(np.mean(array**2))
        if kind in CANCELLING:
            typical += np.mean(np.abs(terms))
        size = abs(array) + LONG_SUMS.get(kind, 1) * typical
        return array + ROUNDING * size * self.rng.standard_normal(array.shape)

    def error_of_means(self, layer, dy=None):
        """Rounded means shift a whole channel of a normalized top, or with `dy` of its gradient, the same way."""
        x = self.bottoms[layer.name][0]
        is_instance_norm = layer.type == "Standardize" and layer.settings["group"] == x.shape[1]
        if self.rng is None or not (self.measures(layer) or is_instance_norm):
            return 0
        axes = (2, 3) if is_instance_norm else (0, *range(2, x.ndim))
        deviation = np.sqrt(x.var(axes, keepdims=True) + 1e-5)
        size = abs(x).max(axes, keepdims=True) / deviation
        if dy is not None:
            size = size * abs(dy).mean(axes, keepdims=True) / deviation
        return ROUNDING * size * self.rng.standard_normal(size.shape)

    def measures(self, layer):
        """Whether it is a BatchNorm that uses the batch's statistics."""
        return not layers.settings_of(layer, self.description.phase).get("use_global_stats", True)

    def learns(self, parameter):
        return not parameter.is_statistic and bool(parameter.lr_mult or self.description.force_backward)

    def forward(self, first=0, stop=None):
        phase = self.description.phase
        for layer in self.description.layers[first:stop]:
            bottoms = self.bottoms[layer.name] = [self.data[name] for name in layer.bottoms]
            if layer.type == "MarginInnerProduct":  # it stores its weights at length 1
                (parameter,) = layer.parameters
                self.weights[parameter] = self.rounded(layers.unit_rows(self.weights[parameter]))
            arrays = bottoms + [self.weights[parameter] for parameter in layer.parameters]
            tops, self.backwards[layer.name] = layers.run(layer, phase, arrays, self.states)
            for name, top in zip(layer.tops, tops, strict=True):
                self.data[name] = self.rounded(top, layer.type) + self.error_of_means(layer)
            if self.measures(layer):
                for parameter, values in zip(layer.parameters, layers.updated_statistics(*arrays, **layer.settings)):
                    self.weights[parameter] = self.rounded(values, layer.type, bottoms[0])

    def backward(self, output_diffs, slacks):
        """Adds to `gradients`. `diffs` gets those of the blobs that lie between something that learns and a loss."""
        flowing, self.diffs = dict(output_diffs), {}
        for layer, wanted in reversed(list(zip(self.description.layers, self._wanted_gradients()))):
            if not layer.loss_weight and flowing.keys().isdisjoint(layer.tops):
                continue
            dys = [flowing.pop(name, 0) + np.zeros_like(self.data[name]) for name in layer.tops]
            dys[0] = dys[0] + layer.loss_weight
            if layer.loss_weight:
                self.diffs.pop(layer.tops[0], None)
            gradients = self.backwards[layer.name](dys, slacks.get(layer.name, 0))
            for name, is_wanted, dx in zip(layer.bottoms, wanted, gradients):
                if is_wanted and dx is not None:
                    dx = self.rounded(dx, layer.type, dys[0]) + self.error_of_means(layer, dys[0])
                    self.diffs[name] = flowing[name] = flowing.get(name, 0) + dx
                elif name in layer.tops:
                    self.diffs.pop(name, None)
            for parameter, dw in zip(layer.parameters, gradients[len(layer.bottoms) :]):
                if self.learns(parameter):
                    self.gradients[parameter] = self.gradients[parameter] + self.rounded(dw, layer.type, dys[0])

    def _wanted_gradients(self):
        """For each layer, which of its bottoms get one. `force_backward` overrides `propagate_down`."""
        after_learning = set()
        for layer in self.description.layers:
            wanted = [name in after_learning for name in layer.bottoms]
            if any(wanted) or any(map(self.learns, layer.parameters)):
                after_learning.update(layer.tops)
            allowed = layer.propagate_down or [True] * len(wanted)
            yield [self.description.force_backward or (a and b) for a, b in zip(wanted, allowed)]

    def clear_gradients(self):
        self.gradients = {parameter: np.zeros_like(array) for parameter, array in self.weights.items()}


class Solver:
    """Takes SolverParameter's fields."""

    def __init__(self, settings):
        self.settings, self.iteration, self.histories = settings, 0, {}

    def update(self, net):
        """Moves the weights by the gradients of one iteration, and leaves the moves in their place."""
        s = self.settings
        norm = math.sqrt(sum((gradient**2).sum() for gradient in net.gradients.values()))
        limit = s.get("clip_gradients", math.inf)
        factor = (limit / norm if norm > limit else 1) / s["iter_size"]
        rate = s["base_lr"] * s["gamma"] ** (self.iteration // s["stepsize"])
        self.iteration += 1
        for parameter in filter(net.learns, net.weights):
            w, gradient = net.weights[parameter], net.gradients[parameter] * factor
            decay = s["weight_decay"] * parameter.decay_mult * (np.sign(w) if s["regularization_type"] == "L1" else w)
            own_rate = rate * parameter.lr_mult
            if s["type"] == "AdamW":
                move = self._move(parameter, gradient, own_rate) + own_rate * decay
            else:
                move = self._move(parameter, gradient + decay, own_rate)
            net.gradients[parameter] = net.rounded(move)
            net.weights[parameter] = net.rounded(w - move)

    def _move(self, parameter, g, rate):
        s, t = self.settings, self.iteration
        momentum, delta = s.get("momentum"), s["delta"]
        first, second = self.histories.get(parameter, (0, 0))
        match s["type"]:
            case "SGD":
                move = first = momentum * first + rate * g
            case "Nesterov":
                first = momentum * first + rate * g
                move = momentum * first + rate * g
            case "AdaGrad":
                second = second + g**2
                move = rate * g / (np.sqrt(second) + delta)
            case "RMSProp":
                second = s["rms_decay"] * second + (1 - s["rms_decay"]) * g**2
                move = rate * g / (np.sqrt(second) + delta)
            case "AdaDelta":
                second = momentum * second + (1 - momentum) * g**2
                step = g * np.sqrt(first + delta) / np.sqrt(second + delta)
                first, move = momentum * first + (1 - momentum) * step**2, rate * step
            case "Adam" | "AdamW":
                first = momentum * first + (1 - momentum) * g
                second = s["momentum2"] * second + (1 - s["momentum2"]) * g**2
                move = rate * math.sqrt(1 - s["momentum2"] ** t) / (1 - momentum**t) * first / (np.sqrt(second) + delta)
        self.histories[parameter] = first, second
        return move
