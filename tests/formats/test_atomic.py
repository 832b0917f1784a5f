import errno
import os

import pytest

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.atomic import atomic_write, check_writable


def save(path, text, **options):
    with atomic_write(path, **options) as temporary:
        temporary.write_text(text)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("failure", "raised"), [(OSError(errno.ENOSPC, "No space"), CaffeError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failed_write_changes_nothing(tmp_path, failure, raised):
    save(tmp_path / "f", "old")
    with pytest.raises(raised), atomic_write(tmp_path / "f", keep_old=True) as temporary:
        temporary.write_text("half")
        raise failure
    assert contents(tmp_path) == {"f": "old"}


@pytest.mark.parametrize("hard_links", [True, False])
def test_every_replaced_file_is_kept(tmp_path, monkeypatch, hard_links):
    def refuse(*_):
        raise PermissionError

    if not hard_links:
        monkeypatch.setattr(os, "link", refuse)
    for text in "abc":
        save(tmp_path / "f", text, keep_old=True)
    assert contents(tmp_path) == {"f": "c", "replaced/f": "a", "replaced/2/f": "b"}


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links and modes")
def test_links_and_permissions_survive(tmp_path):
    save(tmp_path / "real", "old")
    (tmp_path / "real").chmod(0o600)
    (tmp_path / "link").symlink_to("real")
    save(tmp_path / "link", "new")
    assert contents(tmp_path) == {"real": "new", "link": "new"}
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.name != "posix", reason="Windows replaces no open file")
def test_a_writers_handle_sees_the_new_content_and_a_readers_the_old(tmp_path):
    with open(tmp_path / "f", "w+") as file:
        for text in "first", "2nd":
            save(tmp_path / "f", text)
            file.seek(0)
            assert file.read() == text
    with open(tmp_path / "f") as file:
        save(tmp_path / "f", "third")
        assert file.read() == "2nd"
    assert contents(tmp_path) == {"f": "third"}


@pytest.mark.parametrize("name", ["missing/f", "."])
def test_impossible_targets_are_named(tmp_path, name):
    with pytest.raises(CaffeError, match="cannot write") as caught:
        save(tmp_path / name, "text")
    assert caught.value.where == str(tmp_path / name)


def test_check_writable_creates_the_folder_and_leaves_it_empty(tmp_path):
    check_writable(tmp_path / "a/b")
    assert list((tmp_path / "a/b").iterdir()) == []
    save(tmp_path / "file", "")
    with pytest.raises(CaffeError, match="cannot write in this folder"):
        check_writable(tmp_path / "file/b")
