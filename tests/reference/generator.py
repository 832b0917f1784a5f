"""Draws nets. Each layer is run as it is added, which gives the shapes that the next one must fit."""

import math
from collections import Counter

import numpy as np

from tests.reference import layers, pointwise
from tests.reference.description import Constant, Description, Layer, Parameter
from tests.reference.windows import pair

CLASSES = 4
MOST_VALUES = 5000  # in a blob, roughly: the more there are, the harder it is to keep all of them off the kinks

STOCK_ACTIVATIONS = [
    *[("ReLU", {})] * 5,
    ("ReLU", {"negative_slope": 0.1}),
    ("ReLU", {"negative_slope": -0.5}),
    ("Sigmoid", {}),
    ("TanH", {}),
    ("ELU", {}),
    ("ELU", {"alpha": 0.5}),
    ("AbsVal", {}),
    ("BNLL", {}),
    ("Power", {"scale": -0.7, "shift": 0.3}),
    ("Power", {"power": 2, "scale": 0.5, "shift": 0.2}),
    ("Exp", {"base": 2, "scale": 0.3, "shift": -0.5}),
]
OTHER_ACTIVATIONS = [
    *[("ReLU6", {})] * 2,
    ("Swish", {}),
    ("Swish", {"beta": 1.5}),
    ("Mish", {}),
    ("HardSwish", {"alpha": 1 / 6, "beta": 0.5}),
    ("HardSigmoid", {"alpha": 0.4, "beta": 0.45}),
    ("GELU", {}),
    ("GELU", {"approximate": True}),
    ("Clip", {"min": -0.6, "max": 1.3}),
]

IN_PLACE = {*pointwise.LAYERS, "BatchNorm", "LayerNorm", "Softmax"} - {"Axpy", "Binary"}
# Caffe 1.0 gives wrong gradients for other layers in place, and for these after a layer whose backward reads its top.
STOCK_IN_PLACE = {"ReLU", "PReLU", "Sigmoid", "TanH", "ELU", "Scale", "Bias", "BatchNorm", "Dropout"}
STOCK_OVERWRITABLE = {"Convolution", "Deconvolution", "InnerProduct", "Pooling", "Scale", "Bias", "BatchNorm", "Concat"}


class Dice:
    def __init__(self, rng):
        self.rng = rng

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def normal(self, shape, deviation=1.0, mean=0.0):
        """Values that float32 holds exactly."""
        return np.asarray(self.rng.normal(mean, deviation, shape), np.float32).astype(float)

    def positive(self, shape):
        return np.asarray(self.rng.uniform(0.5, 1.5, shape), np.float32).astype(float)


class Generator(Dice):
    """`draw` gives a description. With `stock`, it has only what Caffe 1.0 has, and gets right."""

    unbatched = ()  # inputs that keep their shape when the batch changes

    def __init__(self, rng, phase, has_loss, stock=False):
        super().__init__(rng)
        self.phase, self.has_loss, self.stock = phase, has_loss, stock
        self.layers, self.weights, self.values = [], {}, {}
        self.takes_larger_images = True
        self.frozen_fraction = self.pick(0, 0.2, 0.4, 0.7)
        self.in_frozen_block = False  # fine-tuning freezes a convolution together with what follows it
        self.stored_fraction = self.pick(0, 0, 0.3, 1) if phase == "TRAIN" else self.pick(0.8, 1, 1)

    def draw(self):
        shape = self.between(2 if self.stock else 1, 3), self.pick(1, 3, 3, 8, 16), *self.pick_sides()
        self.values["data"] = self.normal(shape)
        x = self.pick(self.stem, self.stem, self.stem, self.normalized, self.normalized, self.run)("data")
        for _ in range(self.pick(1, 2, 2, 3)):
            x = self.pick(self.block, self.block, self.block, self.resized)(x)
        self.head(x)
        tops = {name for layer in self.layers for name in layer.tops}
        inputs = {name: values.shape for name, values in self.values.items() if name not in tops}
        self.add_side_effects(inputs)
        self.put_in_place(self.pick(0, 0.6, 0.6, 1))
        return Description(inputs, self.layers, self.phase, self.has_loss and self.chance(0.3))

    def draw_inputs(self, shapes):
        inputs = {name: self.normal(shape) for name, shape in shapes.items()}
        if "label" in inputs:
            inputs["label"] = self.rng.integers(CLASSES, size=shapes["label"]).astype(float)
        return inputs

    def pick_sides(self):
        low, high = self.pick((3, 6), (5, 9), (5, 9), (8, 14))
        return self.between(low, high), self.between(low, high)

    # Single layers

    def add(self, kind, bottoms, weights=(), tops=1, **settings):
        """Returns the top's name, or a list of several."""
        name = f"{kind.lower()}{len(self.layers)}"
        names = [name] if tops == 1 else [f"{name}_{i}" for i in range(tops)]
        layer = Layer(name, kind, bottoms, names, settings, self.parameters(name, kind, weights))
        arrays = [self.values[bottom] for bottom in bottoms] + [self.weights[each] for each in layer.parameters]
        self.values.update(zip(names, layers.run(layer, self.phase, arrays, {})[0], strict=True))
        self.layers.append(layer)
        return name if tops == 1 else names

    def parameters(self, name, kind, arrays):
        shapes = [array.shape for array in arrays]
        for earlier in self.layers:
            fits = earlier.type == kind and shapes == [self.weights[each].shape for each in earlier.parameters]
            if fits and kind != "BatchNorm" and self.chance(0.3):
                return earlier.parameters
        parameters, is_frozen = [], self.chance(0.9 if self.in_frozen_block else 0.05)
        for i, array in enumerate(arrays):
            if kind == "BatchNorm" and i < 3:
                parameters.append(Parameter(f"{name}_{i}", 0, 0, is_statistic=True))
            else:
                lr_mult = 0 if is_frozen else self.pick(1, 1, 1, 1, 2, 0.5, 0)
                parameters.append(Parameter(f"{name}_{i}", lr_mult, self.pick(1, 1, 0, 2)))
            self.weights[parameters[-1]] = array
        return parameters

    def channels(self, x):
        return self.values[x].shape[1]

    def pixels(self, x):
        return self.values[x].size // self.channels(x)

    def width(self, x):
        """A number of channels for a blob of the size of `x`."""
        return self.pick(3, *(n for n in (5, 8, 16, 16, 20, 32, 36, 48) if n * self.pixels(x) <= MOST_VALUES))

    def convolution(self, x, outputs, size=1, group=1, kind="Convolution", **geometry):
        """Keeps the image's size, unless `geometry` says otherwise."""
        self.in_frozen_block = self.chance(self.frozen_fraction)
        sides, inputs, has_bias = pair(size), self.channels(x), self.chance(0.6)
        geometry.setdefault("pad", [side // 2 * geometry.get("dilation", 1) for side in sides])
        shape = (inputs, outputs // group) if kind == "Deconvolution" else (outputs, inputs // group)
        taps = math.prod(map(min, sides, self.values[x].shape[2:]))
        weights = [self.normal((*shape, *sides), 1.2 / math.sqrt(inputs // group * taps))]
        if has_bias:
            weights.append(self.normal(outputs, 0.3))
        settings = {"num_output": outputs, "kernel_size": list(sides), "group": group, "bias_term": has_bias}
        return self.add(kind, [x], weights, **settings, **geometry)

    def inner_product(self, x, outputs, axis=1):
        self.in_frozen_block = self.chance(self.frozen_fraction)
        inputs, transpose, has_bias = math.prod(self.values[x].shape[axis:]), self.chance(0.2), self.chance(0.7)
        weights = [self.normal((inputs, outputs) if transpose else (outputs, inputs), 1 / math.sqrt(inputs))]
        if has_bias:
            weights.append(self.normal(outputs, 0.3))
        settings = {"num_output": outputs, "axis": axis, "transpose": transpose, "bias_term": has_bias}
        return self.add("InnerProduct", [x], weights, **settings)

    def batch_norm(self, x):
        channels, settings = self.channels(x), self.pick({}, {}, {"eps": 0.001, "moving_average_fraction": 0.9})
        is_stored = self.chance(0.9 if self.in_frozen_block else self.stored_fraction) or self.pixels(x) < 8
        if is_stored != (self.phase == "TEST") or self.chance(0.2):
            settings["use_global_stats"] = is_stored
        weights = [self.normal(channels, 0.3), self.positive(channels), self.positive(1)]
        if not self.stock and self.chance(0.15):
            settings["scale_bias"] = True
            weights += [self.normal(channels, 0.4, 1), self.normal(channels, 0.3)]
        return self.add("BatchNorm", [x], weights, **settings)

    def layer_norm(self, x, axis=-1, num_axes=-1):
        shape = self.values[x].shape[axis:][: None if num_axes == -1 else num_axes]
        if math.prod(shape) < 3:  # only a sign would be left, and the gradient would be all rounding
            return x
        weights = self.pick([], *[[self.normal(shape, 0.4, 1), self.normal(shape, 0.3)]] * 3)
        settings = {"axis": axis, "num_axes": num_axes, "affine": bool(weights), "eps": self.pick(1e-5, 0.01)}
        return self.add("LayerNorm", [x], weights, **settings)

    def operand_axes(self, x):
        """The shape of a Scale's or Bias's parameter, and the settings that give it."""
        shape = self.values[x].shape
        if self.chance(0.85):
            return shape[1:2], {}
        if self.chance(0.4):
            return (), {"num_axes": 0}
        self.takes_larger_images = False
        return self.pick((shape[-1:], {"axis": -1}), (shape[1:], {"num_axes": -1}))

    def scale(self, x):
        (shape, settings), has_bias = self.operand_axes(x), self.chance(0.6)
        weights = [self.normal(shape, 0.5, self.pick(1, 1, 1, -1, 2))]
        if has_bias:
            weights.append(self.normal(shape, 0.3))
        return self.add("Scale", [x], weights, bias_term=has_bias, **settings)

    def bias(self, x):
        shape, settings = self.operand_axes(x)
        return self.add("Bias", [x], [self.normal(shape, 0.5)], **settings)

    def prelu(self, x):
        is_shared = self.chance(0.25)
        slopes = self.normal(() if is_shared else self.channels(x), 0.4, 0.2)
        return self.add("PReLU", [x], [slopes], channel_shared=is_shared)

    def activation(self, x):
        choices = STOCK_ACTIVATIONS + ([] if self.stock else OTHER_ACTIVATIONS)
        if self.phase == "TEST":
            choices += [("Dropout", {})] * 2
        if self.layers and self.layers[-1].tops == [x] and self.layers[-1].type in ("Sigmoid", "BNLL", "Exp"):
            choices += [("Log", {"base": 3, "shift": 0.5}), ("Power", {"power": -0.5, "shift": 0.5})] * 4
        kind, settings = self.pick(*choices)
        return self.add(kind, [x], **settings)

    def with_scalar(self, x):
        operation, reverse = self.pick("ADD", "SUB", "MUL", "DIV", "MAX", "MIN"), self.chance(0.5)
        settings = {"scalar": self.pick(0.7, -0.8), "reverse": reverse and operation != "DIV"}
        return self.add("Binary", [x], operation=Constant(operation), **settings)

    def combined(self, *bottoms):
        """Of blobs of one shape."""
        bottoms = self.rng.permutation(bottoms).tolist()
        if len(bottoms) == 2 and not self.stock and self.chance(0.2):
            return self.add("Binary", bottoms, operation=Constant(self.pick("ADD", "SUB", "MUL", "MAX", "MIN")))
        coeff = [self.pick(1, -1, 0.5) for _ in bottoms]
        settings = self.pick({}, {}, {}, {"coeff": coeff}, *({"operation": Constant(name)} for name in ("PROD", "MAX")))
        return self.add("Eltwise", bottoms, **settings)

    def with_earlier(self, x):
        """Joins x to a blob that may come from far back, from the same run, or be x itself."""
        names = [name for name, value in self.values.items() if value.shape == self.values[x].shape]
        names = [name for name in names if self.stage_of(name) == self.stage_of(x)]
        return self.combined(x, self.pick(*names))

    def stage_of(self, name):
        """Blobs of one stage and shape still agree after the input is reshaped."""
        stage = 0
        for layer in self.layers:
            changes = [self.values[each].shape[2:] for each in (layer.bottoms[0], layer.tops[0])]
            stage += changes[0] != changes[1] or "stride" in layer.settings or "global_pooling" in layer.settings
            if name in layer.tops:
                return stage
        return 0

    # Runs of pointwise and per-channel layers

    def normalized(self, x):
        return self.scale(self.batch_norm(x))

    def run(self, x):
        choices = [self.activation] * 6 + [self.scale, self.bias, self.prelu, self.batch_norm, self.with_earlier]
        if not self.stock:
            choices.append(self.with_scalar)
        for _ in range(self.pick(1, 1, 2, 3, 5)):
            x = self.pick(*choices)(x)
        return x

    def finish(self, x):
        """What follows a convolution or an inner product."""
        if self.chance(0.55):
            x = self.pick(self.normalized, self.normalized, self.batch_norm, self.scale)(x)
        return self.pick(self.run, self.run, self.activation, lambda x: x)(x)

    # Blocks that keep the image's size

    def stem(self, x):
        return self.finish(self.convolution(x, self.width(x), self.pick(1, 3, 3, 5)))

    def block(self, x):
        choices = [self.plain, self.grouped, *[self.depthwise, self.inverted_residual, self.residual] * 2]
        choices += [self.gated, self.branches, self.sliced, self.deep, self.mixed]
        if not self.stock:
            choices += [self.tokens, self.tokens, self.broadcast, self.normalized_pixels]
        return self.pick(*choices)(x)

    def plain(self, x, outputs=None):
        size, geometry = self.pick(1, 1, 3, 3, 3, 5, (1, 3), (5, 1)), self.pick({}, {}, {}, {}, {"dilation": 2})
        kind = "Deconvolution" if self.chance(0.12) else "Convolution"
        return self.finish(self.convolution(x, outputs or self.width(x), size, kind=kind, **geometry))

    def grouped(self, x):
        group, inputs, outputs = self.pick(2, 2, 3, 4, 8), *(self.pick(1, 2, 3, 4, 4, 8, 8, 12, 16) for _ in range(2))
        while group > 2 and group * max(inputs, outputs) * self.pixels(x) > 2 * MOST_VALUES:
            group -= 1
        x = self.finish(self.convolution(x, group * inputs))
        kind = "Deconvolution" if self.chance(0.12) else "Convolution"
        x = self.finish(self.convolution(x, group * self.pick(inputs, outputs), self.pick(1, 3, 3, 5), group, kind))
        return self.add("ShuffleChannel", [x], group=group) if not self.stock and self.chance(0.3) else x

    def depthwise(self, x, multiplier=None, **geometry):
        channels, size = self.channels(x), self.pick(3, 3, 3, 5, 5, 7, 9, (1, 7))
        if self.chance(0.1):
            geometry["dilation"] = 2
        outputs = channels * (multiplier or self.pick(1, 1, 1, 2))
        return self.finish(self.convolution(x, outputs, size, channels, **geometry))

    def inverted_residual(self, x):
        y = self.depthwise(self.finish(self.convolution(x, self.width(x))), 1)
        y = self.convolution(self.gated(y) if self.chance(0.25) else y, self.channels(x))
        y = self.normalized(y) if self.chance(0.5) else y
        return self.add("Eltwise", [x, y]) if self.chance(0.7) else y

    def residual(self, x):
        outputs = self.pick(self.channels(x), self.width(x))
        shortcuts = [x if outputs == self.channels(x) else self.convolution(x, outputs)]
        if self.chance(0.15):
            shortcuts.append(self.plain(x, outputs))
        y = self.convolution(self.plain(x) if self.chance(0.5) else x, outputs, self.pick(1, 3))
        y = self.pick(self.normalized, self.finish, lambda y: y)(y)
        return self.pick(self.activation, self.run)(self.combined(y, *shortcuts))

    def gated(self, x):
        """Squeeze and excitation."""
        gate = self.add("Pooling", [x], pool=Constant("AVE"), global_pooling=True)
        product = self.pick(self.inner_product, self.convolution)
        gate = product(self.activation(product(gate, self.pick(2, 4, 16))), self.channels(x))
        gate = self.add("Sigmoid", [gate]) if self.chance(0.7) else self.activation(gate)
        if self.values[gate].ndim == 2 or self.stock:
            gate = gate if self.values[gate].ndim == 2 else self.add("Flatten", [gate])
            y = self.add(self.pick("Scale", "Scale", "Scale", "Bias"), [x, gate], axis=0)
        elif self.chance(0.5):
            y = self.add("Axpy", [gate, x, self.pick(self.activation, lambda x: x)(x)])
        else:
            y = self.add("Binary", self.pick([x, gate], [gate, x]), operation=Constant("MUL"))
        return self.pick(self.run, lambda y: y)(y)

    def broadcast(self, x):
        other = self.convolution(x, 1) if self.chance(0.5) else self.globally_pooled(x)
        operation = self.pick("ADD", "SUB", "MUL", "DIV", "MAX", "MIN")
        bottoms = self.pick([x, other], [other, x])
        if operation == "DIV":
            bottoms = [x, self.add("Exp", [other], scale=0.3)]
        return self.run(self.add("Binary", bottoms, operation=Constant(operation)))

    def branches(self, x):
        parts = [
            self.pick(self.plain, self.plain, self.mixed, self.run, lambda x: x)(x) for _ in range(self.pick(2, 3))
        ]
        return self.finish(self.add("Concat", parts))

    def sliced(self, x):
        if self.channels(x) < 2:
            x = self.stem(x)
        point = self.pick(self.channels(x) // 2, self.between(1, self.channels(x) - 1))
        left, right = self.add("Slice", [x], tops=2, slice_point=[point])
        if self.channels(left) == self.channels(right) and self.chance(0.5):
            return self.combined(left, self.activation(right))
        return self.add("Concat", [self.pick(self.plain, self.run)(right), self.pick(self.run, lambda x: x)(left)])

    def deep(self, x):
        """A convolution over many channels of a ReLU's output, of which few, half or most are zero."""
        while self.pixels(x) > 100:
            x = self.add("Pooling", [x], pool=Constant("AVE"), kernel_size=2, stride=2, pad=1)
        return self.sparse_product(x, self.width(x))

    def sparse_product(self, x, outputs):
        channels = self.pick(64, 96, 128, self.between(64, 200))
        y = self.convolution(x, channels)
        shift = self.pick(-1.2, 0, 0, 1.2) * self.values[y].std()
        y = self.add("ReLU", [self.add("Bias", [y], [self.normal(channels, 0.1, shift)]) if shift else y])
        return self.finish(self.convolution(y, outputs, self.pick(1, 1, 3)))

    def mixed(self, x):
        """A layer without parameters that mixes neighbouring values."""
        if self.chance(0.6):
            return self.add("Pooling", [x], pool=Constant(self.pick("MAX", "AVE")), kernel_size=3, pad=1)
        if self.chance(0.5):
            return self.add("LRN", [x], local_size=self.pick(3, 5), alpha=0.5, beta=0.75, k=self.pick(1, 2))
        return self.add("Power", [self.add("Softmax", [x], axis=self.pick(1, 1, 2, -1))], scale=4)

    def normalized_pixels(self, x):
        """As in ConvNeXt, or over whole images."""
        x = self.pick(self.depthwise, self.plain)(x)
        if self.chance(0.7):
            return self.plain(self.layer_norm(x, 1, 1))
        self.takes_larger_images = False
        return self.run(self.layer_norm(x, self.pick(1, 2)))

    def tokens(self, x):
        """Treats the pixels as a sequence, as vision transformers do."""
        _, channels, height, width = self.values[x].shape
        if self.chance(0.3):
            y = self.add("Permute", [x], order=[0, 2, 3, 1])
            y = self.inner_product(self.layer_norm(y) if self.chance(0.5) else y, self.width(x), 3)
            return self.add("Permute", [self.inner_product(self.activation(y), channels, 3)], order=[0, 3, 1, 2])
        self.takes_larger_images = False
        y = self.add("Permute", [self.reshaped(x, 0, 0, -1)], order=[0, 2, 1])
        for _ in range(self.pick(1, 2)):
            branch = self.layer_norm(y) if self.chance(0.6) else y
            branch = self.pick(self.attention, lambda y: self.run(self.inner_product(y, self.width(x), 2)))(branch)
            y = self.add("Eltwise", [y, self.inner_product(branch, channels, 2)])
        return self.reshaped(self.add("Permute", [y], order=[0, 2, 1]), 0, 0, height, width)

    def reshaped(self, x, *sizes):
        return self.add("Reshape", [x], shape={"dim": list(sizes)})

    def attention(self, x):
        heads, depth = self.pick(1, 2, 3), self.pick(4, 8, 16)

        def by_head(width=depth, order=(0, 2, 1, 3)):
            projected = self.reshaped(self.inner_product(x, heads * width, 2), 0, 0, heads, width)
            return self.add("Permute", [projected], order=list(order))

        if self.chance(0.5):
            bottoms = [by_head(), by_head(), by_head(self.pick(depth, 5))]
            if self.chance(0.4):  # a mask, with one row for all queries and heads
                bottoms.append(self.reshaped(self.inner_product(x, 1, 2), 0, 1, 1, -1))
            y = self.add("Attention", bottoms, **self.pick({}, {"scale": 0.2}))
        else:
            transpose_b = self.chance(0.5)
            factors = [by_head(), by_head() if transpose_b else by_head(order=(0, 2, 3, 1))]
            scores = self.add("Power", [self.add("MatMul", factors, transpose_b=transpose_b)], scale=depth**-0.5)
            y = self.add("MatMul", [self.add("Softmax", [scores], axis=self.pick(3, -1)), by_head()])
        return self.reshaped(self.add("Permute", [y], order=[0, 2, 1, 3]), 0, 0, -1)

    # Changes of size, and the net's end

    def resized(self, x):
        side = min(self.values[x].shape[2:])
        if side < 3 or (self.pixels(x) < 80 and self.chance(0.4)):
            size, group = self.pick(2, 3, 4), self.pick(1, self.channels(x))
            outputs = self.pick(3, 8, 16) if group == 1 else group
            return self.finish(self.convolution(x, outputs, size, group, "Deconvolution", stride=2, pad=size // 4))
        if self.chance(0.4):
            size, stride, pad = self.pick((2, 2, 0), (3, 2, 0), (3, 2, 1), (2, 1, 0), (3, 3, 1))
            method = Constant(self.pick("MAX", "MAX", "AVE"))
            return self.add("Pooling", [x], pool=method, kernel_size=size, stride=stride, pad=pad)
        if self.chance(0.4):
            return self.depthwise(x, stride=2)
        geometry = {"stride": self.pick(1, 2, 2, [2, 1]), "pad": self.pick(0, 1)}
        return self.finish(self.convolution(x, self.width(x), self.pick(1, 2, 3, 3), **geometry))

    def globally_pooled(self, x):
        return self.add("Pooling", [x], pool=Constant(self.pick("AVE", "AVE", "MAX")), global_pooling=True)

    def head(self, x):
        if not self.has_loss and self.chance(0.5):
            return
        if self.chance(0.5):
            x = self.globally_pooled(x)
        else:
            self.takes_larger_images = False
            x = self.add("Flatten", [x]) if self.chance(0.3) else x
        if self.chance(0.4):
            x = self.finish(self.inner_product(x, self.pick(7, 16, 40)))
        x = self.inner_product(x, CLASSES)
        batch = len(self.values[x])
        if self.has_loss and self.chance(0.6):
            self.values["label"] = np.zeros(batch)
            weighted = {} if self.stock else {"weight_by_label_freqs": True, "class_weighting": [0.5, 2, 1, 1.5]}
            self.add("SoftmaxWithLoss", [x, "label"], **self.pick({}, weighted, {"ignore_label": 1}))
        elif self.has_loss:
            self.values["target"] = np.zeros((batch, CLASSES))
            self.add("EuclideanLoss", [x, "target"])
        if self.has_loss:
            self.layers[-1].loss_weight = self.pick(1, 1, 0.5, 2)

    # Changes to the finished net

    def add_side_effects(self, inputs):
        """A second loss, an output that no loss depends on, and a gradient that is cut off."""
        body = self.layers[:-1]
        if body and self.has_loss and self.chance(0.25):
            self.pick(*body).loss_weight = self.pick(0.01, -0.02)
        if body and self.chance(0.15):
            self.activation(self.pick(*body).tops[0])
        if body and self.has_loss and self.chance(0.2):
            layer = self.pick(*[layer for layer in body if len(layer.bottoms) > 1] * 5, *body)
            # Caffe's Scale uses its first bottom's diff as scratch, even where that should get no gradient.
            if inputs.keys().isdisjoint(layer.bottoms) and not (self.stock and layer.type == "Scale"):
                cut = self.rng.integers(len(layer.bottoms))
                layer.propagate_down = [bool(i != cut) for i in range(len(layer.bottoms))]

    def put_in_place(self, probability):
        readers = Counter(name for layer in self.layers for name in layer.bottoms)
        writers, renamed = {name: layer for layer in self.layers for name in layer.tops}, {}
        for layer in self.layers:
            first, writer = layer.bottoms[0], writers.get(layer.bottoms[0])
            is_free = readers[first] == 1 and not layer.loss_weight and not (writer and writer.loss_weight)
            is_allowed = layer.type in IN_PLACE
            if self.stock:
                is_allowed = layer.type in STOCK_IN_PLACE and (not writer or writer.type in STOCK_OVERWRITABLE)
                is_allowed &= layer.settings.get("negative_slope", 0) >= 0
            layer.bottoms = [renamed.get(name, name) for name in layer.bottoms]
            if is_free and is_allowed and self.chance(probability):
                renamed[layer.tops[0]] = layer.bottoms[0]
                layer.tops = layer.bottoms[:1]
