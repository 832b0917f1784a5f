import pytest

pytest.importorskip("onnxruntime")

from tools import check_onnx


def test_random_graphs_agree_with_onnx_runtime(tmp_path):
    results = [(*result, seed) for seed in range(30) for result in check_onnx.outcomes(seed, tmp_path)]
    assert [result for result in results if result[0] == "wrong"] == []
    assert sum(outcome == "right" for outcome, *_ in results) > 150


def test_a_wrong_operator_is_found(tmp_path, monkeypatch):
    from pycaffe_lite.onnx.operators.builder import READERS

    monkeypatch.setitem(READERS, "Identity", lambda builder, op, x: builder.affine(x, 1, 1))
    assert {outcome for outcome, _ in check_onnx.outcomes(0, tmp_path)} <= {"wrong", "refused"}
