"""A detector behind HTTP. FastAPI and uvicorn are imported only when a server is made."""

from __future__ import annotations

import socket
from collections.abc import Sequence
from ipaddress import ip_address
from typing import TYPE_CHECKING

from darknet_py.detector import Detector
from darknet_py.errors import OptionError
from darknet_py.extras import needing
from darknet_py.pipeline.server.settings import LOOPBACK_NAMES, Settings

if TYPE_CHECKING:
    from fastapi import FastAPI

__all__ = ["Settings", "address_of", "create_app", "host_names", "listen", "run"]

EXTRA = "the server", '".[serve]"'


def create_app(detector: Detector, settings: Settings | None = None) -> FastAPI:
    """The ASGI application, with the detector compiled and ready."""
    with needing(*EXTRA):
        import python_multipart  # noqa: F401 - Starlette would miss it only at the first form

        from darknet_py.pipeline.server.app import build_app

    return build_app(detector, settings or Settings())


def listen(host: str = "127.0.0.1", port: int = 8000) -> socket.socket:
    """A listening socket. Port 0 takes any free one."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise OptionError(f"cannot listen on {host}, port {port}: {error.strerror}") from error
    # Connections inherit this. Without it, each answer's body waits 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    return f"http://{_host_of(listener)}:{listener.getsockname()[1]}"


def host_names(listener: socket.socket, more: Sequence[str] = ()) -> tuple[str, ...]:
    """The Host headers to answer. On loopback they are few, or any web site could point its own name at the server."""
    if more or ip_address(listener.getsockname()[0]).is_loopback:
        return (*LOOPBACK_NAMES, _host_of(listener), *more)
    return ("*",)


def run(app: FastAPI, listener: socket.socket) -> None:
    """Serve until Ctrl-C or SIGTERM, then answer the requests already accepted."""
    with needing(*EXTRA):
        import uvicorn

    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, ws="none")).run([listener])


def _host_of(listener: socket.socket) -> str:
    host = listener.getsockname()[0]
    return f"[{host}]" if ":" in host else host
