"""What a solver asks of a schedule of learning rates, and Caffe's policies."""

import abc
import math
from collections.abc import Callable

from pycaffe_lite.errors import CaffeError, did_you_mean
from pycaffe_lite.proto.caffe_pb2 import SolverParameter


class Schedule(abc.ABC):
    policy: str
    divergence_hint: str  # which settings to change when the loss is no longer finite
    current_step = 0  # the steps down taken so far, for a policy that counts them; it goes into snapshots

    @abc.abstractmethod
    def rate(self, iteration: int) -> float:
        """The first update is iteration 0."""

    def momentum_correction(self, iteration: int) -> float:
        """The factor on the velocities before this iteration's update."""
        return 1


def _cosine(p: SolverParameter, iteration: int, steps: int) -> float:
    progress = min(1, max(0, iteration - p.warmup_iter) / max(1, p.max_iter - p.warmup_iter))
    return p.min_lr + (p.base_lr - p.min_lr) * (1 + math.cos(math.pi * progress)) / 2


POLICIES: dict[str, Callable[[SolverParameter, int, int], float]] = {
    "fixed": lambda p, iteration, steps: p.base_lr,
    "step": lambda p, iteration, steps: p.base_lr * p.gamma**steps,
    "multistep": lambda p, iteration, steps: p.base_lr * p.gamma**steps,
    "exp": lambda p, iteration, steps: p.base_lr * p.gamma**iteration,
    "inv": lambda p, iteration, steps: p.base_lr * math.pow(1 + p.gamma * iteration, -p.power),
    "poly": lambda p, iteration, steps: p.base_lr * math.pow(max(0, 1 - iteration / p.max_iter), p.power),
    "sigmoid": lambda p, iteration, steps: p.base_lr * (1 + math.tanh(p.gamma * (iteration - p.stepsize) / 2)) / 2,
    "cosine": _cosine,
}
_NEEDS = {"step": "stepsize", "poly": "max_iter", "cosine": "max_iter"}


class CaffeSchedule(Schedule):
    divergence_hint = "Lower base_lr, set clip_gradients, or scale the input data."

    def __init__(self, param: SolverParameter, where: str) -> None:
        self.param, self.where = param, where
        self.policy = param.lr_policy or "fixed"
        if self.policy not in POLICIES:
            hint = did_you_mean(self.policy, POLICIES) or f"The policies are {', '.join(POLICIES)}."
            raise CaffeError(f"unknown lr_policy {self.policy!r}.", where=where, hint=hint)
        if self.policy in _NEEDS and getattr(param, _NEEDS[self.policy]) <= 0:
            raise CaffeError(f"lr_policy {self.policy!r} needs a positive {_NEEDS[self.policy]}.", where=where)

    def rate(self, iteration: int) -> float:
        p = self.param
        if self.policy == "step":
            self.current_step = iteration // p.stepsize
        elif self.policy == "multistep":
            while self.current_step < len(p.stepvalue) and iteration >= p.stepvalue[self.current_step]:
                self.current_step += 1
        try:
            rate = POLICIES[self.policy](p, iteration, self.current_step)
        except (OverflowError, ValueError):
            rate = math.nan
        if not abs(rate) < 1e38:
            message = f"lr_policy {self.policy!r} gives no finite rate at iteration {iteration}."
            raise CaffeError(message, where=self.where, hint="Check base_lr, gamma and power.")
        if iteration < p.warmup_iter:
            rate *= p.warmup_start_factor + (1 - p.warmup_start_factor) * iteration / p.warmup_iter
        return rate
