"""What a signal handler asks of a running solver."""

import pycaffe_lite as caffe
from pycaffe_lite.formats.prototxt import parse_net
from tests.helpers import inputs_text, layer_text


def test_one_request_gives_one_snapshot(tmp_path):
    layer = layer_text("y", "InnerProduct", "x", settings="loss_weight: 1 inner_product_param { num_output: 1 }")
    net = parse_net(inputs_text(x=(1, 2)) + layer)
    solver = caffe.SGDSolver(net, base_lr=0.1, snapshot_prefix=str(tmp_path / "run"))
    solver.step(1)
    solver.snapshot_requested = True
    solver.step(3)
    assert [path.name for path in tmp_path.glob("*.solverstate")] == ["run_iter_2.solverstate"]
