"""Draws nets with Darknet's xnor and recurrent layers, which end in a detector's or a text recogniser's losses."""

import math

import numpy as np

from tests.reference import multibox
from tests.reference.description import Constant
from tests.reference.generator import CLASSES, Generator

OBJECTS = 4  # in a batch
WHOLE_NUMBERS = {"text": (0, CLASSES), "anchor_labels": (-1, CLASSES), "count": (0, 9), "masks": (-1, 2)}


class TaskLayers(Generator):
    unbatched = "count", "priors", "objects"

    def draw_inputs(self, shapes):
        inputs = super().draw_inputs(shapes)
        for name, bounds in WHOLE_NUMBERS.items():
            if name in shapes:
                inputs[name] = self.rng.integers(*bounds, shapes[name]).astype(float)
        if "priors" in shapes:
            count = shapes["priors"][2] // 4
            inputs["priors"] = np.stack([self.boxes(count).ravel(), np.tile(multibox.VARIANCES, count)])[None]
            images, labels = self.rng.integers(shapes["data"][0], size=OBJECTS), self.rng.integers(1, CLASSES, OBJECTS)
            is_difficult = self.rng.random(OBJECTS) < 0.3
            rows = np.column_stack([images, labels, np.zeros(OBJECTS), self.boxes(OBJECTS), is_difficult])
            inputs["objects"] = rows[None, None]
        return inputs

    def boxes(self, count):
        return multibox.random_boxes(self.rng, count).astype(np.float32).astype(float)

    def input(self, name, *shape):
        self.values[name] = np.zeros(shape)
        return name

    def shrunk(self, x, most_pixels):
        """In one image."""
        while math.prod(self.values[x].shape[2:]) > most_pixels:
            x = self.add("Pooling", [x], pool=Constant("AVE"), kernel_size=2, stride=2, pad=0)
        return x

    # Blocks

    def block(self, x):
        return self.pick(super().block, self.xnor, self.recurrent_maps, self.recurrent_vectors)(x)

    def xnor(self, x):
        """On few values, since none of them may be near zero."""
        x = self.convolution(self.shrunk(x, 30), self.pick(4, 6, 8))
        x = self.normalized(x) if self.chance(0.5) else x
        return self.finish(
            self.convolution(x, self.pick(4, 8, 18), self.pick(1, 3), self.pick(1, 2), "XnorConvolution")
        )

    def recurrent_maps(self, x):
        self.takes_larger_images = False
        return self.finish(self.recurrent(self.convolution(self.shrunk(x, 16), self.pick(3, 8)), self.pick(1, 3)))

    def recurrent_vectors(self, x):
        y = self.recurrent(self.inner_product(self.globally_pooled(x), self.pick(3, 8, 17)), 1)
        return self.add("Bias", [x, self.inner_product(y, self.channels(x))], axis=0)

    def recurrent(self, x, size):
        """The time steps are x and functions of it. Their outputs come back side by side, as channels."""
        steps = [x, *(self.activation(x) for _ in range(self.pick(1, 2)))]
        shapes, settings = self.recurrent_cell(self.channels(x))
        weights = []
        for outputs, inputs in shapes:
            weights += [self.normal((outputs, inputs, size, size), inputs**-0.5 / size), self.normal(outputs, 0.3)]
        settings |= {"time_steps": len(steps), "kernel_size": size}
        y = self.add("DarknetRecurrent", [self.add("Concat", steps, axis=0)], weights, **settings)
        sides = self.values[y].shape[2:]
        y = self.add("Permute", [self.reshaped(y, len(steps), -1, self.values[y][0].size)], order=[1, 0, 2])
        return self.reshaped(y, 0, -1, *sides)

    def recurrent_cell(self, inputs):
        """The shapes of its blocks, and its settings."""
        cell, width, flag = self.pick("RNN", "GRU", "LSTM", "HISTORY"), self.pick(3, 8), self.chance(0.5)
        settings = {"cell": Constant(cell), "num_output": width, "activation": self.pick("linear", "logistic", "tanh")}
        on_state, on_input = [(width, width)], [(width, inputs)]
        if cell == "RNN":
            return [*on_input, *on_state, (5, width)], settings | {
                "num_hidden": width,
                "num_output": 5,
                "shortcut": flag,
            }
        if cell == "GRU":
            return 3 * on_state + 3 * on_input, settings | {"tanh": flag}
        if cell == "LSTM":
            return 4 * on_state + 4 * on_input + 3 * flag * on_state, settings | {"peephole": flag}
        return [], settings | {"num_output": self.pick(2, 4) * inputs}

    # Heads

    def head(self, x):
        if not self.has_loss:
            super().head(x)
            return
        self.takes_larger_images = False
        self.pick(self.text_head, self.ssd_head, self.retinanet_head, self.mask_head)(x)

    def loss(self, kind, bottoms, **settings):
        self.add(kind, bottoms, **settings)
        self.layers[-1].loss_weight = self.pick(1, 1, 0.5)

    def text_head(self, x):
        """The columns of a single row are the time steps."""
        scores = self.convolution(self.add("Resize", [x], height=1, width=4), CLASSES, self.pick(1, (1, 3)))
        if self.chance(0.5):
            scores = self.add("Permute", [scores], order=[3, 0, 1, 2])
        else:
            scores = self.add("Permute", [self.reshaped(scores, 0, 0, -1)], order=[2, 0, 1])
        bottoms = [scores, self.input("text", len(self.values[x]), self.pick(2, 3))]
        if self.chance(0.5):
            self.loss("CtcLoss", bottoms, blank_label=self.pick(0, 2), time_step=self.pick(3, 4))
        else:
            self.loss("WarpCTCLoss", bottoms, blank_index=self.pick(0, -1))

    def ssd_head(self, x):
        settings = {
            "num_classes": CLASSES,
            "code_type": Constant(self.pick("CORNER", "CENTER_SIZE", "CORNER_SIZE")),
            "conf_loss_type": Constant(self.pick("SOFTMAX", "SOFTMAX", "LOGISTIC")),
            "loc_loss_type": Constant(self.pick("SMOOTH_L1", "SMOOTH_L1", "L2")),
            "mining_type": Constant(self.pick("MAX_NEGATIVE", "MAX_NEGATIVE", "HARD_EXAMPLE", "NONE")),
            "sample_size": 5,
            "neg_pos_ratio": self.pick(1, 3),
            "overlap_threshold": self.pick(0.3, 0.5),
            "use_difficult_gt": self.chance(0.5),
        }
        maps = self.shrunk(x, 9), self.globally_pooled(x)
        offsets, scores = (self.by_prior(maps, each) for each in (4, CLASSES))
        priors = self.input("priors", 1, 2, self.channels(offsets))
        self.values[priors][...] = 1  # until real ones are drawn, there are no objects
        self.values[self.input("objects", 1, 1, OBJECTS, 8)][...] = -1
        self.loss("MultiBoxLoss", [offsets, scores, priors, "objects"], **settings)

    def by_prior(self, maps, count):
        """`count` values for each of two priors at each pixel."""
        parts = [self.add("Permute", [self.convolution(x, 2 * count)], order=[0, 2, 3, 1]) for x in maps]
        return self.add("Concat", [self.add("Flatten", [part]) for part in parts])

    def retinanet_head(self, x):
        (batch, _, *sides), anchors = self.values[x].shape, self.pick(1, 3)
        given = [self.input("anchor_labels", batch, anchors, *sides), self.input("count", 1)]
        logits = self.convolution(x, anchors * (CLASSES - 1), self.pick(1, 3))
        self.loss("SigmoidFocalLoss", [logits, *given], **self.pick({}, {"alpha": 0.6, "gamma": 0.5}))
        offsets, targets = self.convolution(x, 4 * anchors), self.input("target", batch, 4 * anchors, *sides)
        self.loss("SelectSmoothL1Loss", [offsets, targets, *given], sigma=self.pick(1, 3))

    def mask_head(self, x):
        batch, _, *sides = self.values[x].shape
        masks, labels = self.input("masks", batch, 1, *sides), self.input("label", batch)
        x, masks, labels = (self.add("ForegroundRows", ["label", each]) for each in (x, masks, labels))
        self.loss("MaskLoss", [self.convolution(x, self.pick(1, CLASSES, CLASSES)), masks, labels])
