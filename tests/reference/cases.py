"""A case is a random net, a script of what a user does with it, and the arrays that the user should then see.

Two things would make a float32 engine differ from the reference by no fault of its own, and neither is met with a
blanket tolerance. Rounding: copies of the reference, disturbed as float32 would be, show how far each array can move.
Kinks and ties: inputs are drawn again until the gradients stay the same with every kink moved by that much either way.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from tests.reference.description import UnsuitableError, as_text
from tests.reference.generator import Dice, Generator
from tests.reference.net import Net, Solver

TOLERANCE = 1e-5  # of an array's largest magnitude
SAFETY = 10  # an engine may be this many times further off than the disturbed references are
KINK_SAFETY = 2  # the same for the input of a kink, where only the few values next to it matter
LARGEST_DRIFT = 1e-4  # a net that magnifies rounding beyond this fraction of a blob would test little
LARGEST_VALUE = 1000
DISTURBED_COPIES = 3
DRAWS = 12  # of inputs, before a net is given up

ALIASING = "Reshape", "Flatten"  # their top shows their bottom's memory

RULES = {
    "SGD": {"momentum": 0.9},
    "Nesterov": {"momentum": 0.8},
    "AdaGrad": {},
    "RMSProp": {"rms_decay": 0.9},
    "AdaDelta": {"momentum": 0.9},
    "Adam": {"momentum": 0.8, "momentum2": 0.95},
    "AdamW": {"momentum": 0.8, "momentum2": 0.95, "regularization_type": "L2"},
}


def largest(array):
    return float(np.abs(array).max())


def drift(exact, *disturbed):
    return max(largest(exact - each) for each in disturbed)


@dataclass
class Expectation:
    step: int
    place: tuple
    values: np.ndarray
    limit: float


@dataclass
class Case:
    script: list[tuple]
    expectations: list[Expectation]

    def faults(self, readings):
        """A line for each reading that is wrong."""
        lines = []
        for wanted, got in zip(self.expectations, readings, strict=True):
            where = f"step {wanted.step}, {wanted.place}"
            if got.shape != wanted.values.shape:
                lines.append(f"{where}: shape {got.shape}, not {wanted.values.shape}")
            elif not (error := largest(got - wanted.values)) <= wanted.limit:
                size = largest(wanted.values)
                lines.append(f"{where}: off by {error:.3g} in values up to {size:.3g}; {wanted.limit:.3g} is allowed")
        return lines

    def __str__(self):
        (_, prototxt, *settings), *steps = self.script
        lines = [prototxt, str(settings)]
        for number, (action, *arguments) in enumerate(steps, 1):
            if action not in ("read", "write"):
                lines.append(f"step {number}: {action} {' '.join(map(str, arguments))}")
        return "\n".join(lines)


def draw_case(seed, stock=False, generator=Generator):
    """With `stock`, a case that Caffe 1.0 can run."""
    for attempt in itertools.count():
        try:
            with np.errstate(over="raise", invalid="raise", divide="raise"):
                return Author(np.random.default_rng([seed, attempt]), seed, stock, generator).write_case()
        except (UnsuitableError, FloatingPointError):
            continue


class Author(Dice):
    """Writes a script, and follows it on the exact reference and on the disturbed ones."""

    def __init__(self, rng, seed, stock, generator):
        super().__init__(rng)
        self.stock, self.case = stock, Case([], [])
        self.turn = (self.infer, self.differentiate, self.train)[seed % 3]
        self.rule = list(RULES)[seed // 3 % (len(RULES) - stock)]
        phase = "TRAIN" if self.turn == self.train or self.chance(0.2 if self.turn == self.infer else 0.5) else "TEST"
        self.generator = generator(rng, phase, self.turn != self.infer, stock)
        self.description = description = self.generator.draw()
        self.layers, self.shapes = description.layers, description.inputs
        self.earlier_shapes = [self.shapes]
        self.nets = [Net(description, self.generator.weights, each) for each in [None] + [rng] * DISTURBED_COPIES]
        self.test_states = [{} for _ in self.nets]
        self.places = {each: (layer.name, i) for layer in self.layers for i, each in enumerate(layer.parameters)}
        self.visible = list(dict.fromkeys([*self.shapes, *(name for layer in self.layers for name in layer.tops)]))

    def do(self, *step):
        self.case.script.append(step)

    def write_case(self):
        self.build()
        for parameter, values in self.nets[0].weights.items():
            self.do("write", (*self.places[parameter], "data"), values)
        for number in range(4):
            if number and self.chance(0.4):
                self.reshape()
            if number and self.chance(0.4):
                self.edit_weights()
            self.turn()
            if self.has_test_net and self.chance(0.7):
                self.infer_in_test_net()
            if self.chance(0.3):
                self.hold()
        return self.case

    def build(self):
        options, solver, description = {}, None, self.description
        self.cuts = list(range(1, len(self.layers)))  # how many layers the first part of a partial pass may have
        if self.chance(0.6):
            keep = [name for name in self.visible if self.chance(0.1)] if self.chance(0.5) else []
            self.cuts = [cut for cut in self.cuts if self.turn == self.infer and self.is_narrow(cut)]
            self.cuts = [self.pick(*self.cuts)] if self.cuts and self.chance(0.4) else []
            keep += [self.layers[cut - 1].tops[0] for cut in self.cuts]
            self.visible = [name for name in self.visible if name in (*keep, *self.shapes, *description.outputs())]
            options["keep"] = keep
        if self.turn == self.train:
            solver = self.solver_settings()
            self.solvers = [Solver(solver) for _ in self.nets]
        self.has_test_net = self.chance(0.4 if self.turn == self.train else 0.1)
        text = description.prototxt()
        self.do("build", text, description.phase, solver and as_text(solver), options, self.has_test_net)

    def crossing(self, cut):
        """The blobs that the layers from `cut` on take from the earlier ones, or from outside."""
        earlier = {*self.shapes, *(name for layer in self.layers[:cut] for name in layer.tops)}
        return earlier & {name for layer in self.layers[cut:] for name in layer.bottoms}

    def is_repeatable(self, cut):
        """Whether the layers from `cut` on leave what they start from as it was."""
        return self.crossing(cut).isdisjoint(name for layer in self.layers[cut:] for name in layer.tops)

    def is_narrow(self, cut):
        """Whether it is enough to keep one blob for a pass to start there."""
        return self.is_repeatable(cut) and self.crossing(cut) == {self.layers[cut - 1].tops[0]}

    def solver_settings(self):
        settings = {"type": self.rule, "base_lr": self.pick(0.002, 0.01), "iter_size": self.pick(1, 1, 2, 3)}
        settings |= {"lr_policy": "step", "gamma": 0.5, "stepsize": 2, "delta": 0.001}
        settings |= {"weight_decay": self.pick(0, 0.05, 0.05), "regularization_type": self.pick("L2", "L2", "L1")}
        if self.chance(0.4):
            settings["clip_gradients"] = self.pick(0.3, 3)
        return settings | RULES[self.rule]

    # Between passes

    def reshape(self):
        if self.stock and any(layer.loss_weight and "Loss" not in layer.type for layer in self.layers):
            return  # Caffe loses the loss weights of a blob that grows
        batch, first = self.between(2 if self.stock else 1, 4), self.description.inputs
        self.shapes = first | {
            name: (batch, *first[name][1:]) for name in first if name not in self.generator.unbatched
        }
        if self.generator.takes_larger_images:
            self.shapes["data"] = batch, first["data"][1], *(side + self.between(0, 3) for side in first["data"][2:])
        if self.chance(0.4):  # an engine may have kept something from its last pass at that size
            self.shapes = self.pick(*self.earlier_shapes)
        self.earlier_shapes.append(self.shapes)
        self.do("reshape", self.shapes)

    def edit_weights(self):
        for parameter, place in self.places.items():
            if self.chance(0.3):
                old = self.nets[0].weights[parameter]
                values = (old * self.positive(old.shape)).astype(np.float32).astype(float)
                self.do("write", (*place, "data"), values)
                for net in self.nets:
                    net.weights[parameter] = values

    def hold(self):
        """From now on, the script reads and writes these through arrays that it got earlier."""
        blobs = [name for name in self.visible if self.chance(0.5)]
        owners = [(name, None) for name in blobs] + [place for place in self.places.values() if self.chance(0.3)]
        for owner in owners:
            self.do("hold", (*owner, self.pick("data", "data", "diff")))

    # Passes

    def feed(self, arrays, field="data"):
        for name, values in arrays.items():
            self.do("write", (name, None, field), values)

    def infer(self):
        inputs, cut = self.generator.draw_inputs(self.shapes), self.pick_cut()
        self.feed(inputs)
        for net in self.nets:
            net.data.update(inputs)
            net.forward(0, cut)
        if cut:
            self.do("forward_to", self.layers[cut - 1].name)
            name = self.layers[cut - 1].tops[0]
            self.expect("data", name)
            edit = {name: abs(self.normal(self.nets[0].data[name].shape))} if self.chance(0.6) else {}
            if self.layers[cut - 1].type in ALIASING:
                edit = {}
            self.feed(edit)
            self.do("forward_after", self.layers[cut - 1].name)
            for net in self.nets:
                net.data.update(edit)
                net.forward(cut)
        else:
            self.do("forward")
        self.expect_data()
        if (cut := self.pick_cut()) and self.is_repeatable(cut):
            self.edit_weights()
            self.do("forward_after", self.layers[cut - 1].name)
            for net in self.nets:
                net.forward(cut)
            self.expect_data()

    def infer_in_test_net(self):
        """It must see the weights and statistics that the first net has by now."""
        nets, shapes, description = self.nets, self.shapes, replace(self.description, phase="TEST")
        self.nets, self.shapes = [Net(description, net.weights, net.rng) for net in nets], description.inputs
        for net, states in zip(self.nets, self.test_states):
            net.states = states
        self.do("swap_nets")
        self.infer()
        self.do("swap_nets")
        for net, test_net in zip(nets, self.nets):
            net.weights = test_net.weights
        self.nets, self.shapes = nets, shapes

    def pick_cut(self):
        """How many layers the first part of a pass has, or None for a whole pass."""
        return self.pick(*self.cuts) if self.cuts and self.chance(0.4) else None

    def differentiate(self):
        if self.chance(0.6):
            self.do("clear_param_diffs")
            for net in self.nets:
                net.clear_gradients()
        inputs, output_diffs = self.run_clear_of_kinks(1, self.description.force_backward)
        self.feed(inputs)
        if cut := self.pick_cut():
            self.do("forward_to", self.layers[cut - 1].name)
            self.do("forward_after", self.layers[cut - 1].name)
        else:
            self.do("forward")
        self.expect_data()
        self.feed(output_diffs, "diff")
        if cut := self.pick_cut():
            self.do("backward_in_two", self.layers[cut - 1].name)
        else:
            self.do("backward")
        self.expect_diffs()

    def train(self):
        settings = self.solvers[0].settings
        for net in self.nets:
            net.clear_gradients()
        self.feed(self.run_clear_of_kinks(settings["iter_size"], False)[0])
        self.do("step")
        if settings["regularization_type"] == "L1":  # whose kink is at a weight of 0
            for versions in zip(*(net.weights.values() for net in self.nets)):
                if np.abs(versions[0]).min() < KINK_SAFETY * drift(*versions):
                    raise UnsuitableError
        for solver, net in zip(self.solvers, self.nets):
            solver.update(net)
        self.expect_data()
        self.expect_diffs()

    def run_clear_of_kinks(self, passes, sets_output_diffs):
        """Runs forward and backward on inputs that leave no gradient in doubt. Returns them, and the outputs' diffs."""
        losses = [layer.tops[0] for layer in self.layers if layer.loss_weight]
        outputs = [name for name in self.description.outputs() if sets_output_diffs and name not in losses]
        for _ in range(DRAWS):
            inputs, nets = self.generator.draw_inputs(self.shapes), [net.copy() for net in self.nets]
            for net in nets:
                net.data.update(inputs)
            for _ in range(passes):
                for net in nets:
                    net.forward()
                output_diffs = {name: self.normal(nets[0].data[name].shape, 0.1) for name in outputs}
                if not self.backward_is_certain(nets, output_diffs):
                    break
                for net in nets[1:]:
                    net.backward(output_diffs, {})
            else:
                self.nets = nets
                return inputs, output_diffs
        raise UnsuitableError

    def backward_is_certain(self, nets, output_diffs):
        """Runs the exact net backward. A tie that no parameter or input feels costs only the diffs that it reaches."""
        exact, slacks = nets[0], {}
        for name in exact.bottoms:
            drifts = map(drift, *(net.bottoms[name] for net in nets))
            slacks[name] = KINK_SAFETY * max(drifts) + 1e-7
        generous = exact.copy()
        generous.backward(output_diffs, slacks)
        exact.backward(output_diffs, {name: -slack for name, slack in slacks.items()})

        def agree(a, b):
            return largest(a - b) <= TOLERANCE / 10 * largest(a) + 1e-12

        doubtful = {name for name, diff in exact.diffs.items() if not agree(diff, generous.diffs[name])}
        exact.diffs = {name: diff for name, diff in exact.diffs.items() if name not in doubtful}
        pairs = zip(exact.gradients.values(), generous.gradients.values())
        return doubtful.isdisjoint(self.shapes) and all(agree(a, b) for a, b in pairs)

    # What should be seen

    def expect(self, store, key):
        """`store` names one of a reference net's dicts, and `key` is a blob's name or a parameter."""
        exact, *disturbed = (getattr(net, store)[key] for net in self.nets)
        place = *self.places.get(key, (key, None)), "data" if store in ("data", "weights") else "diff"
        limit = TOLERANCE * largest(exact) + SAFETY * drift(exact, *disturbed) + 1e-12
        self.case.expectations.append(Expectation(len(self.case.script), place, exact, limit))
        self.do("read", place)

    def expect_data(self):
        for versions in zip(*(net.data.values() for net in self.nets)):
            if drift(*versions) > LARGEST_DRIFT * largest(versions[0]) or largest(versions[0]) > LARGEST_VALUE:
                raise UnsuitableError
        for name in self.visible:
            self.expect("data", name)
        for parameter in self.places:
            if parameter.is_statistic or self.turn == self.train:
                self.expect("weights", parameter)

    def expect_diffs(self):
        overwritten = {layer.tops[0] for layer in self.layers if layer.tops[0] in layer.bottoms}
        shared = set()  # diffs that the layers in place below them go on to change
        for layer in self.layers:
            if layer.type in ALIASING and layer.bottoms[0] in overwritten | shared:
                shared.add(layer.tops[0])
        for name in reversed(self.visible):
            if name in self.nets[0].diffs and name not in shared:
                self.expect("diffs", name)
        for parameter in filter(self.nets[0].learns, self.places):
            self.expect("gradients", parameter)
