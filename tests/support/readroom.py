"""Readroom as its users meet it: the command, HTTP and DICOM."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import requests
from typer.testing import CliRunner

from services.cli.main import app
from tests.support.programs import program
from tests.support.scans import save
from tests.support.servers import Server
from tests.support.waiting import free_port, until

COMMAND = str(Path(sys.executable).with_name("readroom"))
TOKEN = "test-token"


def analyze(*paths, out):
    """The exit code and the lines of `readroom analyze --json`, run in this process to save its start-up."""
    result = CliRunner().invoke(app, ["analyze", *map(str, paths), "--out", str(out), "--json"], catch_exceptions=False)
    return result.exit_code, [json.loads(line) for line in result.stdout.splitlines()]


class Readroom(Server):
    def __init__(self, *arguments, **settings):
        super().__init__()
        self.arguments, self.dicom_port, self.starts = arguments, free_port(), 0
        settings = {"http_port": self.port, "dicom_port": self.dicom_port, "api_token": TOKEN, **settings}
        self.environment = {f"READROOM_{name.upper()}": str(value) for name, value in settings.items()}

    def command(self):
        self.starts += 1
        return [COMMAND, *self.arguments]

    def is_ready(self):
        return self.log.count("Readroom is ready") >= self.starts

    def children(self):
        return [
            int(pid) for pid in Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()
        ]

    def http(self, method, path, **options):
        options.setdefault("headers", {"Authorization": f"Bearer {TOKEN}"})
        return requests.request(method, f"http://127.0.0.1:{self.port}{path}", timeout=180, **options)

    def upload(self, *paths, wait=120):
        with ExitStack() as stack:
            files = [("file", (path.name, stack.enter_context(path.open("rb")))) for path in paths]
            return self.http("POST", f"/api/v1/cases?wait={wait}", files=files)

    def cases(self, study_uid):
        cases = self.http("GET", "/api/v1/cases").json()["cases"]
        return [case for case in cases if case["report"] and case["report"]["source"]["study_uid"] == study_uid]

    def await_case(self, study_uid, condition=lambda case: True):
        def finished():
            return [case for case in self.cases(study_uid) if case["state"] in ("done", "failed") and condition(case)]

        return until(finished, "a finished case")[0]

    def push(self, datasets, *options, called="READROOM"):
        """DCMTK's `storescu`; returns its exit code."""
        with tempfile.TemporaryDirectory() as folder:
            command = [program("dcmtk", "storescu"), "-aec", called, *options, "127.0.0.1", str(self.dicom_port)]
            files = save(datasets, Path(folder))
            return subprocess.run([*command, *files], env=os.environ | {"TCP_NODELAY": "1"}, timeout=120).returncode
