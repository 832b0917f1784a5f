import functools
import hashlib
import http.server
import pickle
import threading

import pytest

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.downloads import download
from pycaffe_lite.formats.pretrained import read_pretrained

PAGES = [b"<html>Sign in first</html>", b"\n<script>go()</script>", b'{"error": "quota"}', b"Not found", b""]


@pytest.fixture
def url(tmp_path, monkeypatch):
    pytest.importorskip("pooch")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/served"
        server.shutdown()


@pytest.mark.parametrize(("protocol", "has_checksum"), [(0, False), (2, False), (2, True)])
def test_a_page_in_place_of_a_file_is_not_kept(tmp_path, url, protocol, has_checksum):
    content = pickle.dumps({"blobs": {}}, protocol)
    md5 = hashlib.md5(content).hexdigest() if has_checksum else None
    for page in PAGES:
        (tmp_path / "served").write_bytes(page)
        with pytest.raises(CaffeError, match="cannot download"):
            download(url, tmp_path / "cache", "", md5=md5)
        assert not list((tmp_path / "cache").iterdir())

    (tmp_path / "served").write_bytes(content)
    assert download(url, tmp_path / "cache", "", md5=md5).read_bytes() == content


def test_a_page_is_not_kept_in_hugging_faces_cache(tmp_path, monkeypatch):
    (tmp_path / "blob").write_bytes(PAGES[0])
    (link := tmp_path / "model.safetensors").symlink_to("blob")
    monkeypatch.setattr(pytest.importorskip("huggingface_hub"), "hf_hub_download", lambda *names: str(link))

    with pytest.raises(CaffeError, match="web page"):
        read_pretrained("timm/resnet18.a1_in1k")
    assert not list(tmp_path.iterdir())
