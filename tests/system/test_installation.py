"""Installed outside the checkout, Readroom reads a scan with nothing but what its package holds."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.scans import head, save

ROOT = Path(__file__).parents[2]
# Only the dependencies are borrowed from this environment. PyTorch and the network are out of reach.
LAUNCH = """
import sys
sys.path.insert(0, sys.argv.pop(1))
sys.modules["torch"] = None
def offline(event, _):
    assert event not in ("socket.connect", "socket.getaddrinfo")
sys.addaudithook(offline)
import shared.models
assert shared.models.__file__.startswith(sys.path[0])
from services.cli.main import app
app()
"""


def wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    return next(tmp_path.glob("*.whl"))


def git_url(_):
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_analyze_works_when_installed(tmp_path, source):
    site = tmp_path / "site"
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--no-compile", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", *install, source(tmp_path)], check=True)
    save(head()[15:18], tmp_path / "scan")
    command = [sys.executable, "-c", LAUNCH, site, "analyze", "scan", "--out", "out", "--json"]
    line = json.loads(subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout)
    assert line["report"]["outcome"] == "suspected"
    assert (site / "bin/readroom").exists()
    # The public types are defined in all three. Without the marker, a caller's type checker takes them for Any.
    assert {marker.parent.name for marker in site.glob("*/py.typed")} == {"readroom", "services", "shared"}
    assert list(site.glob("shared/cases/migrations/versions/*.py"))
