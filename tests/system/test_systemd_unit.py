import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_the_systemd_unit_is_valid(tmp_path):
    unit = (Path(__file__).parents[2] / "deploy/readroom.service").read_text()
    (tmp_path / "readroom.service").write_text(unit.replace("/opt/readroom/bin", str(Path(sys.executable).parent)))
    verified = subprocess.run(["systemd-analyze", "verify", tmp_path / "readroom.service"], capture_output=True)
    assert (verified.returncode, b"readroom.service" in verified.stderr) == (0, False), verified.stderr
