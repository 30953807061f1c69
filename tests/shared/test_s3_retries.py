"""A real MinIO behind a gateway that is briefly too busy."""

import itertools
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from shared.errors import UnavailableError
from shared.objects import open_store, s3
from tests.support.servers import Minio

SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>"


class Gateway(BaseHTTPRequestHandler):
    """Turns requests away with `server.statuses`, in turn, and passes on those whose turn is None."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if status := next(self.server.statuses):
            headers, content = [("Content-Type", "application/xml"), ("Retry-After", "3600")], SLOW_DOWN
        else:
            upstream = HTTPConnection("127.0.0.1", self.server.upstream_port)
            upstream.request(self.command, self.path, body, dict(self.headers))
            with upstream.getresponse() as response:
                status, content = response.status, response.read()
                headers = [header for header in response.getheaders() if header[0] != "Transfer-Encoding"]
            upstream.close()
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer  # noqa: N815


@pytest.fixture(scope="module")
def gateway():
    with Minio() as minio, ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        server.upstream_port = minio.start().port
        server.url = minio.url.replace(f":{minio.port}", f":{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("status", [429, 500, 502, 503, 504])
def test_every_request_outlasts_a_busy_answer(gateway, status, monkeypatch):
    monkeypatch.setattr(s3, "PART_BYTES", 5 * 1024**2)
    gateway.statuses = itertools.cycle([status, None])
    store, in_parts = open_store(gateway.url), b"x" * 6 * 1024**2
    store.put("images/a/small", b"slice")
    store.put("images/a/large", in_parts)
    assert (store.get("images/a/small"), store.get("images/a/large")) == (b"slice", in_parts)
    store.delete_under("images/a")
    assert store.folders_under("images") == []


def test_a_server_that_stays_busy_is_an_outage_with_its_own_code(gateway, monkeypatch):
    monkeypatch.setattr(s3, "RETRIES", s3.RETRIES.new(backoff_factor=0))
    gateway.statuses = itertools.repeat(503)
    with pytest.raises(UnavailableError, match="SlowDown"):
        open_store(gateway.url).put("images/a/b", b"slice")
