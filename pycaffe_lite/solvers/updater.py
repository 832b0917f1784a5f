"""Applies an update rule to all of a net's parameters."""

import math

from pycaffe_lite import kernels
from pycaffe_lite.blob import Blob
from pycaffe_lite.errors import CaffeError, did_you_mean
from pycaffe_lite.formats.solverstate import State
from pycaffe_lite.kernels.formulas import multiply
from pycaffe_lite.plan.plan import Plan
from pycaffe_lite.plan.steps import Call
from pycaffe_lite.proto.caffe_pb2 import SolverParameter
from pycaffe_lite.solvers.rules import RULES
from pycaffe_lite.support import ranks
from pycaffe_lite.support.log import logger
from pycaffe_lite.support.paths import PathLike


class Updater:
    def __init__(self, param: SolverParameter, kind: str, plan: Plan, where: str) -> None:
        if kind not in RULES:
            raise CaffeError(f"unknown solver type {kind!r}.", where=where, hint=did_you_mean(kind, RULES))
        self.param, self.kind, self.rule, self.plan = param, kind, RULES[kind], plan
        if param.regularization_type not in ("L1", "L2"):
            raise CaffeError(f"regularization_type {param.regularization_type!r} is not 'L1' or 'L2'.", where=where)
        if param.momentum and "momentum" not in self.rule.settings:
            raise CaffeError(f"{kind} takes no momentum, and this is {param.momentum:g}.", where=where)
        for name in ("momentum", "momentum2") if "Adam" in kind else ("rms_decay",):
            if name in self.rule.settings and not 0 <= getattr(param, name) < 1:
                raise CaffeError(f"{name} {getattr(param, name):g} must be at least 0 and below 1.", where=where)
        # As in Caffe's snapshots: every parameter's first history, then every parameter's second.
        shapes = [each.blob.shape for each in plan.learnables] * self.rule.histories
        self.history = [Blob(shape=shape, is_parameter=True) for shape in shapes]
        self._moving = [(i, each) for i, each in enumerate(plan.learnables) if not each.is_frozen]
        self._changing = Blob(shape=(4,))  # the rate, the gradient's scale, Adam's correction; the squared norm
        self._weights = [each.blob for _, each in self._moving]
        blobs = [self._changing, *self.history, *self._weights]
        self._measure, self._update = (plan.segments([Call(f, blobs)], False) for f in (self._norm, self._rules))

    def apply(self, iteration: int, rate: float) -> None:
        p, scale, correction = self.param, 1 / (self.param.iter_size * ranks.size), 1.0
        if p.clip_gradients >= 0:
            self.plan.run(self._measure)
            if (norm := math.sqrt(self._changing.read()[3]) / ranks.size) > p.clip_gradients:
                scale *= p.clip_gradients / norm
                logger.info(
                    f"Gradient clipping: scaling down gradients (L2 norm {norm:g} > {p.clip_gradients:g})"
                    f" by scale factor {p.clip_gradients / norm:g}"
                )
        if "Adam" in self.kind:
            correction = math.sqrt(1 - p.momentum2 ** (iteration + 1)) / (1 - p.momentum ** (iteration + 1))
        self._changing.write((rate, scale, correction, 0))
        self.plan.run(self._update, changed=self._weights)

    def check_state(self, state: State, where: PathLike) -> None:
        """Refuses a state from another rule or net."""
        if state.resume and state.resume.solver_type not in ("", self.kind):
            message = f"this state is from a solver of type {state.resume.solver_type}, and this one is {self.kind}."
            raise CaffeError(message, where=where, hint="To change the type, start from its weights instead.")
        if [array.size for array in state.history] != [blob.count for blob in self.history]:
            message = f"its {len(state.history)} history blobs do not fit the {len(self.history)} that this solver has."
            hint = "It is incomplete, or from another net or solver type. To fine-tune, give its weights instead."
            raise CaffeError(message, where=where, hint=hint)

    def scale_history(self, factor: float) -> None:
        for i, _ in self._moving:
            kernels.backend().apply(multiply, self.history[i].values, self.history[i].values, factor)

    def _norm(self) -> None:
        k, total = kernels.backend(), self._changing.values[3, ...]
        k.fill(total, 0)
        for _, each in self._moving:
            k.add_sums(multiply, total, each.blob.grads, each.blob.grads)

    def _rules(self) -> None:
        p, (rate, scale, correction) = self.param, (self._changing.values[i, ...] for i in range(3))
        settings = [getattr(p, name) for name in self.rule.settings]
        for i, each in self._moving:
            arrays = (
                each.blob.values,
                each.blob.grads,
                *(b.values for b in self.history[i :: len(self.plan.learnables)]),
            )
            decays = dict.fromkeys(("L2", "L1", "AdamW"), 0.0)
            decays["AdamW" if self.kind == "AdamW" else p.regularization_type] = p.weight_decay * each.decay_mult
            terms = rate, scale, each.lr_mult, decays["L2"], decays["L1"], correction, decays["AdamW"]
            kernels.backend().apply(self.rule.formula, arrays, *arrays, *settings, *terms)
