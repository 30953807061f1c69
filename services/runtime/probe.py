"""Readiness over plain HTTP, for a container's engine. It tells nothing but yes or no."""

import socket
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from shared.errors import InputError


def serve_readiness(host: str, port: int, is_ready: Callable[[], bool]) -> None:
    """Answers `GET /readyz` on a thread of its own, with 200 while `is_ready` holds and 503 otherwise."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            if self.path == "/readyz":
                self.send_response(200 if is_ready() else 503)
            else:
                self.send_response(404)
            self.end_headers()

        def log_message(self, format: str, *args: object) -> None:
            """Logs nothing, since a line per probe would bury the log."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise InputError(f"Cannot listen for probes on {host}:{port}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
