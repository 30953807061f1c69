"""A worker that says that it is ready has nothing left to compile or load."""

import json
import subprocess
import sys
from pathlib import Path

from pydicom.uid import JPEGLosslessSV1

from shared.cases.listing import list_cases
from shared.stages import STAGES
from tests.dental import diseased
from tests.support.results import Site
from tests.support.scans import head
from tests.support.storage_forms import in_syntax


def test_no_stage_loads_a_kernel_network_or_library_for_its_first_cases(tmp_path):
    site, late = Site(tmp_path), {}
    site.read([in_syntax(image, JPEGLosslessSV1) for image in head()], [])
    site.read([diseased().dataset()], [])
    for stage in STAGES:
        command = [sys.executable, "-m", "tests.support.first_case", tmp_path, stage]
        late[stage] = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]).splitlines()[-1])
    assert [case.report["outcome"] for case in list_cases(site.database)] == ["suspected"] * 2
    assert late == {stage: [] for stage in STAGES}
