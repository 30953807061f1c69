"""Runs the commands of docs/quick-start.md, on free ports and in this environment instead of a new one."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.readroom import Readroom
from tests.support.waiting import until

PAGE = Path(__file__).parents[2] / "docs/quick-start.md"


def shell(script, folder):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("READROOM_")}
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    ran = subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def test_the_quick_start():
    _, analyze, serve, send = re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.S)
    with Readroom(*serve.split()[1:]) as readroom:
        folder = readroom.folder
        told = shell("readroom demo", folder)
        assert (told.count("suspected"), str(folder / "demo-output/head-ct.png") in told) == (2, True)
        assert (folder / "demo-output/head-ct.png").exists()

        shell(analyze, folder)
        reports = [json.loads(path.read_text()) for path in sorted(folder.glob("results/*/report.json"))]
        expected = [("dental_xray", "suspected"), ("head_ct", "suspected")]
        assert [(report["exam"], report["outcome"]) for report in reports] == expected

        del readroom.environment["READROOM_API_TOKEN"]
        readroom.start()
        told = shell(send.replace("8080", str(readroom.port)).replace("11112", str(readroom.dicom_port)), folder)
        assert "dental_xray" in told
        until(lambda: "2 suspected" in shell("readroom status", folder), "the pushed scan's result")
