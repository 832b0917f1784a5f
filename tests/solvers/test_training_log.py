import argparse
import csv
import math

import pytest

from pycaffe_lite.cli import parse_log, plot
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.solvers.training_log import read_log, write_csv

LOG = """\
I1231 23:59:58.000000  7 solver.cpp:272] Solving LeNet
I1231 23:59:58.500000  7 solver.cpp:330] Iteration 0, Testing net (#0)
I1231 23:59:59.000000  7 solver.cpp:397]     Test net output #0: accuracy = 0.125
I1231 23:59:59.000000  7 solver.cpp:397]     Test net output #1: loss = 2.5 (* 1 = 2.5 loss)
I1231 23:59:59.500000  7 solver.cpp:218] Iteration 0 (-nan iter/s, 0.5s/100 iters), loss = 2.25
I1231 23:59:59.500000  7 solver.cpp:237]     Train net output #0: loss = 2.25 (* 1 = 2.25 loss)
I1231 23:59:59.500000  7 sgd_solver.cpp:105] Iteration 0, lr = 0.01
a line from a Python layer
I0101 00:00:02.000000  7 solver.cpp:218] Iteration 100 (40 iter/s, 2.5s/100 iters), loss = 0.5
I0101 00:00:02.000000  7 solver.cpp:237]     Train net output #0: loss = 0.25 (* 1 = 0.25 loss)
I0101 00:00:02.000000  7 sgd_solver.cpp:105] Iteration 100, lr = 1e-05
"""


@pytest.fixture
def log_path(tmp_path):
    (tmp_path / "run.log").write_text(LOG)
    return tmp_path / "run.log"


def command(module, name, *arguments):
    parser = argparse.ArgumentParser()
    getattr(module, f"{name}_arguments")(parser)
    getattr(module, name)(parser.parse_args(map(str, arguments)))


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_parse_log_writes_caffes_two_tables(log_path, encoding, newline):
    log_path.write_text(LOG, encoding, newline=newline)
    command(parse_log, "parse_log", log_path, log_path.parent / "out")
    assert (log_path.parent / "out/run.log.train").read_text().split() == [
        "NumIters,Seconds,LearningRate,loss",
        "0,1.5,0.01,2.25",
        "100,4.0,1e-05,0.25",
    ]
    assert (log_path.parent / "out/run.log.test").read_text().split() == [
        "NumIters,Seconds,LearningRate,accuracy,loss",
        "0,1.0,0.01,0.125,2.5",
    ]


def test_no_value_is_lost_to_another_of_the_same_name(log_path):
    more = [
        "Iteration 100, Testing net (#1)",
        "Test net output #0: by class = 1",
        "Test net output #1: by class = -nan",
    ]
    log_path.write_text(LOG + "\n".join(more))
    first, second = read_log(log_path).test
    assert (first["TestNet"], second["TestNet"], second["by class"]) == (0, 1, 1)
    assert math.isnan(second["by class[1]"])


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    write_csv(tmp_path / "a.csv", [{"=1+1": -1.0, 'a,"b': 2.0}])
    assert list(csv.reader((tmp_path / "a.csv").read_text().splitlines())) == [["'=1+1", 'a,"b'], ["-1.0", "2.0"]]


def test_another_kind_of_file_is_refused(log_path):
    log_path.write_text("base_lr: 0.01")
    with pytest.raises(CaffeError, match=r"run\.log: this has no lines"):
        read_log(log_path)


def test_plot_has_a_panel_for_each_kind_of_curve(log_path):
    pytest.importorskip("matplotlib")
    figure = plot.log_figure(read_log(log_path))
    assert {axes.get_ylabel(): [list(line.get_ydata()) for line in axes.lines] for axes in figure.axes} == {
        "Loss": [[2.25, 0.5], [2.5]],
        "Accuracy": [[0.125]],
        "Learning rate": [[0.01, 1e-05]],
    }


def test_plot_replaces_a_picture_only_when_it_is_named(log_path):
    pytest.importorskip("matplotlib")
    log_path.write_text(LOG.replace("accuracy", r"$\oops{$"))
    (picture := log_path.parent / "run.log.png").write_text("mine")
    with pytest.raises(CaffeError, match="already exists"):
        command(plot, "plot", log_path)
    command(plot, "plot", log_path, picture)
    assert picture.read_bytes().startswith(b"\x89PNG")
