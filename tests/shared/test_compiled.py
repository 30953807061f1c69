import os
import subprocess
import sys

import pytest

PROGRAM = """
from shared.compiled import kernel

@kernel
def doubled(number):
    return 2 * number

print(doubled(21), sum(doubled.stats.cache_hits.values()))
"""


@pytest.mark.parametrize(("user_cache", "hits"), [("cache", 1), ("__pycache__/cache", 0)])
def test_kernels_run_from_a_read_only_install(tmp_path, user_cache, hits):
    (tmp_path / "__pycache__").touch()  # a file in the folder's place stops even root
    (tmp_path / "program.py").write_text(PROGRAM)
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"HOME": str(tmp_path / user_cache), "XDG_CACHE_HOME": str(tmp_path / user_cache)}
    runs = [subprocess.check_output([sys.executable, tmp_path / "program.py"], env=environment) for _ in range(2)]
    assert [run.decode().split() for run in runs] == [["42", "0"], ["42", str(hits)]]
