import pytest


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_agree_with_ncnn(seed, tmp_path, monkeypatch, request):
    pytest.importorskip("ncnn")
    monkeypatch.syspath_prepend(request.config.rootpath / "tools")
    assert not pytest.importorskip("random_ncnn").check(seed, tmp_path)
