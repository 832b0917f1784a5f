from pathlib import Path

from pycaffe_lite.support.paths import find


def test_the_working_directory_comes_first_and_then_each_folder_in_turn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = [Path("net"), Path("solver")]
    for folder in reversed([Path(), *folders]):
        folder.mkdir(exist_ok=True)
        (folder / "mean").touch()
        assert find("mean", folders) == folder / "mean"
