"""Timing a net step by step."""

import dataclasses
import time

from pycaffe_lite.kernels import devices
from pycaffe_lite.plan.plan import Plan
from pycaffe_lite.plan.steps import Step


@dataclasses.dataclass
class StepTime:
    """Seconds for one pass. A step is a layer, or several that are fused."""

    step: Step
    forward: float = 0
    backward: float = 0

    @property
    def forward_flops(self) -> int:
        return 2 * sum(node.layer.multiplications(node.bottom, node.top) for node in self.step.nodes)

    @property
    def backward_flops(self) -> int:
        """The gradients of the weights and of the bottom each cost what forward does."""
        node = self.step.nodes[0]
        gradients = any(node.propagate_down) + any(blob.learns for blob in node.layer.blobs[:1])
        return self.forward_flops * gradients * node.layer.runs_backward


def profile(plan: Plan, iterations: int) -> list[StepTime]:
    """Means over whole passes, after one that compiles and warms up."""
    times = {step: StepTime(step) for step in plan.steps}
    passes = {"forward": plan.step_by_step(), "backward": plan.step_by_step(backward=True)}
    for iteration in range(iterations + 1):
        for direction, steps in passes.items():
            for step, segments in steps:
                start = time.perf_counter()
                plan.run(segments)
                devices.synchronize()
                seconds = (time.perf_counter() - start) / iterations if iteration else 0
                setattr(times[step], direction, getattr(times[step], direction) + seconds)
    return list(times.values())
