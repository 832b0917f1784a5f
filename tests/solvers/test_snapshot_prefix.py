"""Where a solver's snapshots go."""

from pathlib import Path

import pytest

from pycaffe_lite.solvers.checkpoints import snapshot_prefix


@pytest.mark.parametrize(
    ("prefix", "solver_file", "want"),
    [
        ("", None, "solver"),
        ("", "models/mine.prototxt", "models/mine"),
        ("run", "models/mine.prototxt", "run"),
        ("both/run", "models/mine.prototxt", "both/run"),
        ("beside/run", "models/mine.prototxt", "models/beside/run"),
        ("nowhere/run", "models/mine.prototxt", "nowhere/run"),
        ("both", "models/mine.prototxt", "both/mine"),
        ("nowhere/", "models/mine.prototxt", "nowhere/mine"),
        ("both", None, "both/solver"),
    ],
)
def test_a_prefix_is_completed_from_the_solvers_file(tmp_path, monkeypatch, prefix, solver_file, want):
    monkeypatch.chdir(tmp_path)
    for folder in "both", "models/both", "models/beside":
        Path(folder).mkdir(parents=True)
    assert Path(snapshot_prefix(prefix, solver_file and Path(solver_file))) == Path(want)
