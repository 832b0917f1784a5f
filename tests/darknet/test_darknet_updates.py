"""Darknet's learning rates, worked out by hand, and its update rules."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pycaffe_lite.darknet.model import read_model
from pycaffe_lite.darknet.solver import DarknetSolver

PICTURES, LABELS = np.random.default_rng(1).normal(size=(2, 2, 3, 1, 1)), np.array([[0, 1], [1, 1]])
SOURCE = SimpleNamespace(shapes=[], is_slow=False, batch=lambda seed, index: (PICTURES[index % 2], LABELS[index % 2]))


def solver_of(tmp_path, options, section=""):
    text = f"[net] {options} width=1 height=1 channels=3 batch=4 subdivisions=2 max_batches=8 learning_rate=2"
    text += f" [conv] filters=2 activation=linear {section} [softmax]"
    (tmp_path / "a.cfg").write_text("\n".join(text.split()))
    return DarknetSolver(read_model(tmp_path / "a.cfg", training=True), SOURCE, tmp_path)


@pytest.mark.parametrize(
    ("options", "rates"),
    [
        ("", [2, 2, 2]),
        ("burn_in=4", [2 / 256, 2 / 16, 2 * 81 / 256, 2, 2]),
        ("burn_in=4 power=2 policy=poly", [2 / 16, 2 / 4, 18 / 16, 2 / 4, 18 / 64, 2 / 16, 2 / 64, 0]),
        ("policy=step step=2 scale=.5", [2, 1, 1, 0.5, 0.5, 0.25]),
        ("policy=steps steps=-1,2,4 scales=.5,10,.1", [1, 10, 10, 1, 1]),
        ("policy=exp gamma=.5", [1, 0.5, 0.25]),
        (f"policy=sigmoid step=2 gamma={math.log(3)}", [1.5, 1, 0.5, 0.2]),
        ("policy=sgdr sgdr_cycle=2 learning_rate_min=1", [1.5, 1, 1.853553, 1.5, 1.146447, 1, 1.961940]),
        ("policy=sgdr sgdr_cycle=3 sgdr_mult=1 learning_rate_min=0", [1.5, 0.5, 0, 1.5, 0.5, 0, 1.5]),
        ("policy=sgdr", [1.923880, 1.707108, 1.382687, 1.000005]),
    ],
)
def test_rates_from_the_first_update_on(tmp_path, options, rates):
    schedule = solver_of(tmp_path, options).schedule
    assert [schedule.rate(i) for i in range(len(rates))] == pytest.approx(rates, abs=1e-6)


def test_the_random_rate_is_a_power_of_a_uniform_draw(tmp_path):
    schedule = solver_of(tmp_path, "policy=random power=3 max_batches=1000").schedule
    draws = np.cbrt([schedule.rate(i) / 2 for i in range(1000)])
    assert_allclose(np.sort(draws), np.linspace(0, 1, 1000), atol=0.06)


@pytest.mark.parametrize("adam", [0, 1])
def test_updates_follow_the_sum_of_the_batchs_deltas(tmp_path, adam):
    options = f"adam={adam} B1=.7 B2=.9 eps=.5" if adam else "momentum=.8"
    solver = solver_of(tmp_path, f"{options} decay=.05 learning_rate=.4 policy=exp gamma=.5", "learning_rate=.5")
    weights, biases = solver.net.params["layer0"]
    x, w = np.column_stack([PICTURES.reshape(4, 3), np.ones(4)]), np.c_[weights.data.reshape(2, 3), biases.data]
    v = squares = 0
    for i in 1, 2, 3:
        powers, rate = np.exp(x @ w.T), 0.5 * 0.4 * 0.5**i
        delta = (np.eye(2)[LABELS.ravel()] - powers / powers.sum(1, keepdims=True)).T @ x
        delta -= 0.05 * 4 * w * [1, 1, 1, adam]  # only Adam decays the biases
        if adam:
            v, squares = 0.7 * v + 0.3 * delta, 0.9 * squares + 0.1 * delta**2
            w = w + rate * math.sqrt(1 - 0.9**i) / (1 - 0.7**i) * v / (np.sqrt(squares) + 0.5)
        else:
            v = 0.8 * v + delta
            w = w + rate / 4 * v
        solver.step(1)
        assert_allclose(np.c_[weights.data.reshape(2, 3), biases.data], w, atol=1e-5)


def two_sections(tmp_path, stop, options=""):
    return solver_of(
        tmp_path, f"learning_rate=.1 decay=0 {options}", f"batch_normalize=1 [conv] filters=2 {stop} [conv] filters=2"
    )


def values(solver):
    return {name: np.concatenate([blob.data.ravel() for blob in blobs]) for name, blobs in solver.net.params.items()}


def moved_by(solver, steps):
    before = values(solver)
    solver.step(steps)
    return {name for name, now in values(solver).items() if (now != before[name]).any()}


def test_stopbackward_1_freezes_weights_and_statistics(tmp_path):
    assert moved_by(two_sections(tmp_path, "stopbackward=1"), 3) == {"layer2"}


def test_stopbackward_n_holds_weights_for_n_iterations(tmp_path):
    solver = two_sections(tmp_path, "stopbackward=3")
    assert moved_by(solver, 3) == {"layer0_batchnorm1", "layer2"}
    assert (solver.net.params["layer0_batchnorm1"][3].data == 1).all()
    assert moved_by(solver, 1) == set(solver.net.params)


def test_the_average_is_saved_resumed_and_trained_on_from(tmp_path, monkeypatch):
    monkeypatch.setattr("pycaffe_lite.darknet.averaging.SETTLING_ITERATIONS", 1)
    plain, history = solver_of(tmp_path, "learning_rate=.1"), []
    for _ in range(6):
        plain.step(1)
        history.append(values(plain)["layer0"])
    wanted = 0.75 * (0.75 * history[3] + 0.25 * history[4]) + 0.25 * history[5]

    first, second = (solver_of(tmp_path, "learning_rate=.1 ema_alpha=.75") for _ in range(2))
    first.step(6)
    first.snapshot()
    assert_allclose(np.fromfile(tmp_path / "a_ema.weights", "<f4", offset=20), np.roll(wanted, 2), atol=1e-6)
    second.restore(tmp_path / "a_last.weights")
    second.step(1)
    assert_allclose(values(second)["layer0"], wanted, atol=1e-6)
