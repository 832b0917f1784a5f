"""Detectron's learning rates."""

import bisect
import math

from pycaffe_lite.detectron.config import Config
from pycaffe_lite.errors import did_you_mean
from pycaffe_lite.solvers.rates import Schedule

POLICIES = "step", "steps_with_decay", "steps_with_lrs", "cosine_decay", "exp_decay"


class DetectronRates(Schedule):
    divergence_hint = "Lower SOLVER.BASE_LR, lengthen SOLVER.WARM_UP_ITERS, and start from pretrained TRAIN.WEIGHTS."

    def __init__(self, config: Config) -> None:
        self.config, self.policy = config, config["SOLVER.LR_POLICY"]
        config.require(
            "SOLVER.LR_POLICY", self.policy in POLICIES, "is not a policy", did_you_mean(self.policy, POLICIES)
        )
        self.is_linear = config["SOLVER.WARM_UP_METHOD"] == "linear"
        is_known = self.is_linear or config["SOLVER.WARM_UP_METHOD"] == "constant"
        config.require("SOLVER.WARM_UP_METHOD", is_known, "must be linear or constant")
        self.base, self.gamma = config.number("SOLVER.BASE_LR"), config.number("SOLVER.GAMMA")
        self.step_size, self.last = config.number("SOLVER.STEP_SIZE", 1), config.number("SOLVER.MAX_ITER", 1)
        if self.policy.startswith("steps"):
            self.steps = config.numbers("SOLVER.STEPS")
            config.require("SOLVER.STEPS", self.steps == sorted(self.steps) and not self.steps[0], "must rise from 0")
        if self.policy == "steps_with_lrs":
            self.rates = config.numbers("SOLVER.LRS", count=len(self.steps))

    def rate(self, iteration: int) -> float:
        length, factor = self.config["SOLVER.WARM_UP_ITERS"], self.config["SOLVER.WARM_UP_FACTOR"]
        if iteration >= length:
            return self._when_warm(iteration)
        if self.is_linear:
            factor += (1 - factor) * iteration / length
        return factor * self._when_warm(iteration)

    def momentum_correction(self, iteration: int) -> float:
        """The rate is inside the velocity, which must follow a jump in it."""
        old, new = self.rate(max(0, iteration - 1)), self.rate(iteration)
        is_jump = max(new, old) / max(min(new, old), 1e-10) > self.config["SOLVER.SCALE_MOMENTUM_THRESHOLD"]
        return new / old if self.config["SOLVER.SCALE_MOMENTUM"] and old > 1e-7 and is_jump else 1

    def _when_warm(self, iteration: int) -> float:
        if self.policy == "step":
            return self.base * self.gamma ** (iteration // self.step_size)
        if self.policy == "cosine_decay":
            return self.base * (1 + math.cos(math.pi * iteration / self.last)) / 2
        if self.policy == "exp_decay":
            return self.base * self.gamma ** (iteration / self.last)
        step = bisect.bisect_right(self.steps, iteration) - 1
        return self.rates[step] if self.policy == "steps_with_lrs" else self.base * self.gamma**step
