import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.formats.prototxt import parse_net
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.solvers.rates import CaffeSchedule
from tests.helpers import assert_close, inputs_text, layer_text

FILLER = 'weight_filler { type: "xavier" }'
REGRESSION = parse_net(
    inputs_text(x=(6, 4), t=(6, 3))
    + layer_text(
        "y", "InnerProduct", "x", settings=f"inner_product_param {{ num_output: 3 bias_term: false {FILLER} }}"
    )
    + layer_text("loss", "EuclideanLoss", "y t")
)


def adam(g, w, m, v, t, shrink=0.0):
    m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g
    return 0.1 * (np.sqrt(1 - 0.99**t) / (1 - 0.9**t) * m / (np.sqrt(v) + 1e-3) + shrink * w), m, v


def adadelta(g, w, m, v, t):
    m = 0.9 * m + 0.1 * g * g
    move = g * np.sqrt((v + 1e-3) / (m + 1e-3))
    return 0.1 * move, m, 0.9 * v + 0.1 * move * move


# (gradient with decay, weight, two histories, step number) -> (update, the histories)
RULES = {
    "SGD": lambda g, w, m, v, t: (0.9 * m + 0.1 * g, 0.9 * m + 0.1 * g, v),
    "Nesterov": lambda g, w, m, v, t: (0.9 * (0.9 * m + 0.1 * g) + 0.1 * g, 0.9 * m + 0.1 * g, v),
    "AdaGrad": lambda g, w, m, v, t: (0.1 * g / (np.sqrt(m + g * g) + 1e-3), m + g * g, v),
    "RMSProp": lambda g, w, m, v, t: (0.1 * g / (np.sqrt(0.99 * m + 0.01 * g * g) + 1e-3), 0.99 * m + 0.01 * g * g, v),
    "AdaDelta": adadelta,
    "Adam": adam,
    "AdamW": lambda g, w, m, v, t: adam(g - 0.05 * w, w, m, v, t, shrink=0.05),
}


@pytest.mark.parametrize("kind", RULES)
def test_each_rule_follows_its_formula(rng, kind):
    momentum = 0 if kind in ("AdaGrad", "RMSProp") else 0.9
    settings = {"momentum": momentum, "momentum2": 0.99, "delta": 1e-3, "weight_decay": 0.05, "clip_gradients": 1}
    solver = caffe.get_solver(REGRESSION, type=kind, base_lr=0.1, **settings)
    x, target = rng.standard_normal((6, 4)), rng.standard_normal((6, 3))
    solver.net.blobs["x"].data[...], solver.net.blobs["t"].data[...] = x, target
    w, m, v = solver.net.params["y"][0].data.astype(float), 0, 0
    for t in range(1, 6):
        gradient = (x @ w.T - target).T @ x / 6
        update, m, v = RULES[kind](gradient / max(1, np.linalg.norm(gradient)) + 0.05 * w, w, m, v, t)
        w -= update
        solver.step(1)
        assert_close(solver.net.params["y"][0].diff, update, 1e-4)
    assert_close(solver.net.params["y"][0].data, w)


@pytest.mark.parametrize(
    ("settings", "rates"),
    [
        ({"lr_policy": "step", "gamma": 0.5, "stepsize": 2}, [1, 1, 0.5, 0.5, 0.25]),
        ({"lr_policy": "multistep", "gamma": 0.5, "stepvalue": [1, 3, 3]}, [1, 0.5, 0.5, 0.125, 0.125]),
        ({"lr_policy": "exp", "gamma": 0.5}, [1, 0.5, 0.25, 0.125, 0.0625]),
        ({"lr_policy": "inv", "gamma": 1, "power": 1}, [1, 1 / 2, 1 / 3, 1 / 4, 1 / 5]),
        ({"lr_policy": "poly", "power": 2}, [1, 9 / 16, 1 / 4, 1 / 16, 0]),
        ({"lr_policy": "sigmoid", "gamma": -1000, "stepsize": 2}, [1, 1, 0.5, 0, 0]),
        (
            {"lr_policy": "cosine", "min_lr": 0.5, "warmup_iter": 2, "warmup_start_factor": 0.5},
            [0.5, 0.75, 1, 0.75, 0.5],
        ),
    ],
)
def test_rate_policies(settings, rates):
    schedule = CaffeSchedule(caffe_pb2.SolverParameter(base_lr=1, max_iter=4, **settings), "")
    assert [schedule.rate(i) for i in range(5)] == pytest.approx(rates)


RANDOM = parse_net(
    layer_text("feed", "DummyData", "", "x more t", """dummy_data_param {
        shape { dim: [3, 2, 4] } shape { dim: [3, 2] } shape { dim: [3, 2, 5] }
        data_filler { type: "gaussian" } data_filler { value: 1 } data_filler { type: "uniform" } }""")
    + layer_text("drop", "Dropout", "x", "x")
    + layer_text("h", "LSTM", "x more", settings=f"recurrent_param {{ num_output: 5 {FILLER} }}")
    + layer_text("norm", "BatchNorm", "h", "h")
    + layer_text("loss", "EuclideanLoss", "h t")
)  # fmt: skip


@pytest.mark.parametrize("snapshot_format", ["BINARYPROTO", "HDF5"])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, snapshot_format):
    settings = {"base_lr": 0.01, "momentum": 0.9, "average_loss": 5, "test_iter": 2, "test_interval": 2, "keep": []}
    settings |= {"snapshot_prefix": str(tmp_path / "run"), "snapshot_format": snapshot_format}
    whole = caffe.AdamSolver(RANDOM, random_seed=1, **settings)
    whole.step(4)
    whole.snapshot()
    whole.step(3)
    resumed = caffe.AdamSolver(RANDOM, random_seed=2, **settings)
    resumed.restore(next(tmp_path.glob("run_iter_4.solverstate*")))
    resumed.step(3)
    assert resumed.smoothed_loss == whole.smoothed_loss
    assert resumed.test_nets[0].blobs["loss"].data == whole.test_nets[0].blobs["loss"].data
    for name, blobs in whole.net.params.items():
        for want, got in zip(blobs, resumed.net.params[name]):
            np.testing.assert_array_equal(got.data, want.data)


def test_a_replaced_parameter_reaches_the_test_nets():
    solver = caffe.SGDSolver(REGRESSION, base_lr=0.1, test_iter=1, test_interval=1)
    solver.net.params["y"][0] = other = caffe.Net(REGRESSION, caffe.TEST).params["y"][0]
    solver.test_all()
    np.testing.assert_array_equal(solver.test_nets[0].params["y"][0].data, other.data)


def test_a_fresh_run_keeps_another_runs_snapshot(tmp_path):
    for seed in 1, 2:
        caffe.SGDSolver(
            RANDOM, base_lr=0.1, max_iter=2, random_seed=seed, snapshot_prefix=str(tmp_path / "run")
        ).solve()
        if seed == 1:
            first = (tmp_path / "run_iter_2.caffemodel").read_bytes()
    assert (tmp_path / "replaced/run_iter_2.caffemodel").read_bytes() == first
    assert (tmp_path / "run_iter_2.caffemodel").read_bytes() != first


def test_a_loss_that_is_not_finite_names_the_layer_and_harms_nothing(tmp_path):
    solver = caffe.SGDSolver(REGRESSION, base_lr=0.1, snapshot_prefix=str(tmp_path / "run"), keep=[])
    solver.step(2)
    solver.net.params["y"][0].data[...], solver.net.blobs["x"].data[...] = 1e30, 1e30
    with pytest.raises(caffe.CaffeError, match=r"loss is inf at iteration 2.*layer 'y'"):
        solver.step(1)
    assert (solver.net.params["y"][0].data == np.float32(1e30)).all()
    solver.net.params["y"][0].data[0] = np.nan
    with pytest.raises(caffe.CaffeError, match=r"layer 'y'.*no snapshot"):
        solver.snapshot()
    assert not list(tmp_path.iterdir())


def test_a_state_from_another_rule_is_refused(tmp_path):
    caffe.SGDSolver(REGRESSION, base_lr=0.1, snapshot_prefix=str(tmp_path / "run")).snapshot()
    with pytest.raises(caffe.CaffeError, match="type SGD, and this one is AdaGrad"):
        caffe.AdaGradSolver(REGRESSION, base_lr=0.1).restore(tmp_path / "run_iter_0.solverstate")
