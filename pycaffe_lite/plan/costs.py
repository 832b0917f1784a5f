"""What each layer costs, worked out from its shapes without running it."""

from typing import NamedTuple

from pycaffe_lite.plan.plan import Plan
from pycaffe_lite.plan.wiring import Node

_VIEWS = "Split", "Silence"  # layers that only route blobs


class Cost(NamedTuple):
    parameters: int  # a shared one counts once
    flops: int  # of a forward pass
    values: int  # in the tops that are not written in place


def layer_costs(plan: Plan) -> dict[Node, Cost]:
    owners, costs = {each.blob for each in plan.learnables}, {}
    for node in plan.nodes:
        layer = node.layer
        if layer.type not in _VIEWS:
            parameters = sum(blob.count for blob in layer.blobs if blob in owners)
            values = sum(blob.count for blob in node.top if blob.name not in layer.param.bottom)
            costs[node] = Cost(parameters, 2 * layer.multiplications(node.bottom, node.top), values)
    return costs
