"""What the command costs before it works, and what its first run after an install costs."""

import tempfile
from pathlib import Path

from benchmarks.figures import Figures, Limit, table
from benchmarks.inputs import Inputs
from benchmarks.timing import READROOM, command, typical
from tests.support.scans import save

RUNS = 7
MEGAPIXELS = 4


def run(inputs: Inputs) -> Figures:
    help_s, rows = typical(RUNS, READROOM, "--help").seconds, []
    with tempfile.TemporaryDirectory() as folder:
        paths = {"Head CT": Path(folder, "scan"), "Dental": Path(folder, "radiograph.png")}
        save(inputs.scan, paths["Head CT"])
        inputs.panoramic(MEGAPIXELS).save(paths["Dental"])
        for name, path in paths.items():
            analyze, cache = (READROOM, "analyze", path, "--out", Path(folder, "out")), Path(folder, f"{name} kernels")
            rows.append([name, *(command(*analyze, NUMBA_CACHE_DIR=cache).seconds for _ in range(2))])
    method = f"""
        `readroom --help` is the median of {RUNS} runs. The first `readroom analyze` after an install compiles the
        kernels that its exam needs, and keeps them. The table has one run with an empty cache, and the next one, on
        {inputs.scan_name} and on {inputs.panoramic_name} at {MEGAPIXELS} megapixels."""
    return Figures(
        [method, table(["`readroom analyze`", "First run, s", "Second run, s"], rows)],
        [Limit("`readroom --help`", help_s, "s", at_most=0.3)],
    )
