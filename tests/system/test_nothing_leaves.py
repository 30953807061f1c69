"""Behind a proxy that forwards nothing, and with a home folder of its own, Readroom contacts nobody."""

import os
import select
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.dental import diseased
from tests.support.readroom import COMMAND, Readroom
from tests.support.scans import head, save

FIRST_REPORT_S = 12  # left to itself, ONNX Runtime calls its maker 9 s after a network is opened


class Watched:
    """An environment that inherits no opt-out: ONNX Runtime also keeps quiet wherever it sees variables such as CI."""

    def __init__(self, proxy, home):
        self.proxy, self.home = proxy, home
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        self.variables = [f"HOME={home}", f"PATH={os.environ['PATH']}"]
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            self.variables += [f"{name}={address}", f"{name.upper()}={address}"]

    def command(self, *words):
        return ["env", "-i", *self.variables, *words]

    def is_contacted(self, within_s=0):
        return bool(select.select([self.proxy], [], [], within_s)[0])

    def files_at_home(self):
        return [path.name for path in self.home.rglob("*") if path.is_file()]


@pytest.fixture
def watched(tmp_path):
    (tmp_path / "home").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        yield Watched(proxy, tmp_path / "home")


def test_analyze_and_serve_contact_nobody_and_store_no_device_id(watched, tmp_path):
    class WatchedReadroom(Readroom):
        def command(self):
            settings = [f"{name}={value}" for name, value in self.environment.items()]
            return watched.command(*settings, *super().command())

    files = save([*head(), diseased().dataset()], tmp_path / "images")
    with WatchedReadroom("serve") as readroom:
        readroom.start()
        ready_at = time.monotonic()
        analyze = watched.command(COMMAND, "analyze", tmp_path / "images", "--out", tmp_path / "results")
        subprocess.run(analyze, check=True, capture_output=True)
        cases = readroom.upload(*files).json()["cases"]
        assert [case["report"]["outcome"] for case in cases] == ["suspected"] * 2
        assert not watched.is_contacted(within_s=max(0, ready_at + FIRST_REPORT_S - time.monotonic()))
    assert not watched.is_contacted()
    assert watched.files_at_home() == []


def test_a_training_script_that_imports_onnx_runtime_first_stores_no_device_id(watched):
    script = "import training, onnxruntime; onnxruntime.InferenceSession('shared/models/dental_gate.onnx')"
    subprocess.run(watched.command(sys.executable, "-c", script), check=True, cwd=Path(__file__).parents[2])
    assert not watched.is_contacted()
    assert watched.files_at_home() == []
