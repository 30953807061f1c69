import os
import subprocess
import sys

import pytest
import requests
import trustme

from services.web.certificate import certificate_files
from shared.errors import InputError
from shared.settings import Settings
from tests.support.front_doors import FrontDoors
from tests.support.waiting import free_port, is_listening, until

SERVE = """
from flask import Flask
from services.web.server import serve_http
from shared.settings import Settings

app = Flask("test")
app.get("/")(lambda: "over TLS")
serve_http(app, Settings(), lambda: None)
"""


@pytest.mark.parametrize(
    ("settings", "speaks_https"),
    [
        ({}, False),
        ({"host": "::1"}, False),
        ({"host": "localhost"}, False),
        ({"host": "0.0.0.0"}, True),
        ({"host": ""}, True),
        ({"host": "readroom.example"}, True),
        ({"host": "0.0.0.0", "behind_proxy": True}, False),
    ],
)
def test_plain_http_is_for_loopback_and_declared_proxies_alone(settings, speaks_https):
    assert Settings(**settings).speaks_https == speaks_https


def test_off_loopback_the_listener_needs_an_allow_list(tmp_path):
    with FrontDoors(tmp_path, host="0.0.0.0") as doors, pytest.raises(InputError, match="allowed_callers"):
        doors.listener  # noqa: B018


def test_a_generated_certificate_is_kept_until_the_names_change(tmp_path):
    def made(*names):
        chain, key = certificate_files(Settings(data_dir=tmp_path, host="0.0.0.0", https_names=list(names)))
        assert key.stat().st_mode & 0o077 == 0
        return chain.read_bytes()

    assert made("a.example") == made("a.example") != made("a.example", "192.0.2.1")


def test_a_certificate_without_its_key_is_refused(tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "chain.pem")
    with pytest.raises(InputError, match="certificate and its key"):
        certificate_files(Settings(https_cert_file=tmp_path / "chain.pem"))


def test_a_caller_that_trusts_the_generated_certificate_connects_and_plain_http_does_not(tmp_path):
    port, (chain, key) = free_port(), certificate_files(Settings(data_dir=tmp_path))
    settings = {"HTTP_PORT": port, "HTTPS_CERT_FILE": chain, "HTTPS_KEY_FILE": key}
    environment = os.environ | {f"READROOM_{name}": str(value) for name, value in settings.items()}
    with subprocess.Popen([sys.executable, "-c", SERVE], env=environment) as server:
        try:
            until(lambda: is_listening(port), "the server")
            assert requests.get(f"https://127.0.0.1:{port}", verify=chain, timeout=60).text == "over TLS"
            with pytest.raises(requests.ConnectionError):
                requests.get(f"http://127.0.0.1:{port}", timeout=60)
        finally:
            server.terminate()
