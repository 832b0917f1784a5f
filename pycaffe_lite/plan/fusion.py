"""Decides which layers run as one step."""

from collections.abc import Callable

from pycaffe_lite.blob import Blob
from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.batch_norm import Normalization
from pycaffe_lite.layers.convolution import Convolution
from pycaffe_lite.layers.scale import Scale
from pycaffe_lite.plan.steps import ConvolutionChain, NormalizationChain, Step, SumChain
from pycaffe_lite.plan.wiring import Node

Test = Callable[[Layer], object]


def fuse(nodes: list[Node], is_seen: Callable[[Blob], bool]) -> list[Step]:
    """A value between two fused layers is never stored. Nobody can see one that the next layer overwrites."""
    steps: list[Step] = []
    start = 0
    while start < len(nodes):
        steps.append(_step_from(nodes, start, is_seen))
        start += len(steps[-1].nodes)
    return steps


def _step_from(nodes: list[Node], start: int, is_seen: Callable[[Blob], bool]) -> Step:
    chain, head = [nodes[start]], nodes[start].layer

    def take(test: Test) -> bool:
        """Adds the next layer, if it passes the test and is the only one to see the chain's result."""
        if start + len(chain) == len(nodes):
            return False
        node, result = nodes[start + len(chain)], chain[-1].top[0]
        if result not in node.bottom or not test(node.layer) or (node.top[0].name != result.name and is_seen(result)):
            return False
        chain.append(node)
        return True

    def take_sum_and_relu() -> None:
        take(lambda layer: layer.is_sum)
        take(lambda layer: layer.rectifier)

    kind = Step
    if isinstance(head, Convolution) and head.axis == 1 and len(chain[0].top) == 1:
        # Where backward needs what is inside a BatchNorm and its Scale, those two make a chain of their own.
        while take(lambda layer: layer.is_channel_affine):
            pass
        if any(node.layer.runs_backward and node.layer.needs_bottom for node in chain[1:]):
            return Step(chain[:1])
        take_sum_and_relu()
        kind = ConvolutionChain
    elif isinstance(head, Normalization) and len(chain[0].top[0].shape) > 1:
        if head.tail.gain is None:
            take(lambda layer: isinstance(layer, Scale) and layer.is_channel_affine)
        take_sum_and_relu()
        kind = NormalizationChain
        if _overwrites_its_input(chain):
            return Step(chain[:1])
    elif head.is_sum:
        take(lambda layer: layer.rectifier)
        kind = SumChain
    return kind(chain) if len(chain) > 1 else Step(chain)


def _overwrites_its_input(chain: list[Node]) -> bool:
    """The fused backward reads the chain's input, which a frozen BatchNorm alone does not set aside."""
    overwritten = chain[0].bottom[0] in (chain[0].top[0], chain[-1].top[0])
    return overwritten and any(node.layer.runs_backward for node in chain)
