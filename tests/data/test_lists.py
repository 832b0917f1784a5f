import pytest

from pycaffe_lite.data.lists import two_columns
from pycaffe_lite.errors import CaffeError


def test_spaces_or_tabs_divide_two_columns(tmp_path):
    (path := tmp_path / "list.txt").write_text("a.png  a.xml\n\nmy b.png\tmy b.xml\nc.png \t\t c.xml\n")
    assert two_columns(path, "") == [(1, "a.png", "a.xml"), (3, "my b.png", "my b.xml"), (4, "c.png", "c.xml")]
    path.write_text("a.png a.xml\nmy b.png b.xml\n")
    with pytest.raises(CaffeError, match=r"list.txt:2: .* is not a picture and its labels"):
        two_columns(path, "its labels")
