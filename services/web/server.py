"""Serving the application with gunicorn."""

import logging
import socket
from collections.abc import Callable

from flask import Flask
from gunicorn.app.base import BaseApplication

from services.web.certificate import certificate_files
from shared.errors import InputError
from shared.settings import Settings

HTTP_THREADS = 32  # a caller that waits for its result holds one


def serve_http(app: Flask, settings: Settings, ready: Callable[[], None]) -> None:
    """Serves the application until the process is stopped, and calls `ready` once it takes requests."""
    chain, key = certificate_files(settings) if settings.speaks_https else (None, None)
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listening = socket.create_server((settings.host, settings.http_port), family=family)
    except OSError as error:
        raise InputError(f"Cannot listen for HTTP on {settings.host}:{settings.http_port}: {error.strerror}") from None

    def begin(_: object) -> None:
        # A worker quotes malformed requests, whose URLs may name a patient. The application logs its own failures.
        logging.getLogger("gunicorn.error").setLevel(logging.CRITICAL)
        ready()

    options = {
        "bind": f"fd://{listening.detach()}",
        "worker_class": "gthread",
        "threads": HTTP_THREADS,
        "graceful_timeout": 5,
        "loglevel": "warning",
        "control_socket_disable": True,
        "post_worker_init": begin,
        "certfile": chain and str(chain),
        "keyfile": key and str(key),
    }

    class Server(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            for name, value in options.items():
                self.cfg.set(name, value)

        def load(self) -> Flask:
            return app

    Server().run()
