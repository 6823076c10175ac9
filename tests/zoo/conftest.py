import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from darknet_py.zoo import catalogue
from tests.networks import write_network

LAYERS = (
    "[conv] filters=4 size=3 pad=1 activation=leaky [conv] filters=7 activation=linear [yolo] classes=2 anchors=3,4"
)


class Mirror(HTTPServer):
    """Serves `files` on the loopback interface. A path that starts with /cut/ stops halfway."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.requests = {}, []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path == "/silent":
            return
        body = self.server.files.get(self.path.removeprefix("/cut"))
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if self.path.startswith("/cut/") else body)

    def log_message(self, *args):
        pass


def sha256(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty folder for downloads, and an empty working directory."""
    monkeypatch.setenv("DARKNET_PY_CACHE", str(tmp_path / "cache"))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "cache" / "models"


@pytest.fixture
def mirror(cache, tmp_path, monkeypatch):
    """A server with one small model, "toy", which replaces the whole list of published ones."""
    cfg, weights = (path.read_bytes() for path in write_network(tmp_path, LAYERS))
    with Mirror() as server:
        texts = {"cfg/toy.cfg": cfg, "data/pets.names": b"cat\ndog\n"}
        server.files = {"/toy.weights": weights} | {f"/{path}": content for path, content in texts.items()}
        server.toy = {
            "parameters": (len(weights) - 20) // 4,
            "names": "pets.names",
            "checksum": sha256(weights),
            "urls": [f"{server.url}/toy.weights"],
        }
        files = {Path(path).name: {"path": path, "checksum": sha256(text)} for path, text in texts.items()}
        upstream = {"url": f"{server.url}/", "files": files}
        monkeypatch.setattr(catalogue, "_listing", lambda: {"models": {"toy": server.toy}, "upstream": upstream})
        monkeypatch.delenv("DARKNET_PY_OFFLINE")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
