"""What the command costs before it works, and what its first run after an install costs."""

import tempfile
from pathlib import Path

from benchmarks.figures import Figures, Table, with_unit
from benchmarks.inputs import Inputs
from benchmarks.timing import READROOM, command, read_afresh, typical
from tests.support.scans import save

RUNS = 7
MEGAPIXELS = 4


def run(inputs: Inputs) -> Figures:
    """Returns the time of `--help`, and of a first and a second read."""
    help_s = typical(RUNS, command, READROOM, "--help").seconds
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        paths = {"Head CT": Path(folder, "scan"), "Dental": Path(folder, "radiograph.png")}
        save(inputs.scan, paths["Head CT"])
        inputs.panoramic(MEGAPIXELS).save(paths["Dental"])
        for name, path in paths.items():
            cache = Path(folder, f"{name} kernels")
            rows.append([name, *(read_afresh(path, NUMBA_CACHE_DIR=cache).seconds for _ in range(2))])
    text = f"""
        `readroom --help` takes {with_unit(help_s, "s")} (median of {RUNS}). The first head CT after an install takes
        {with_unit(rows[0][1], "s")}, since it compiles the kernels."""
    return Figures(text, {"start-up": Table(["readroom analyze", "First run, s", "Second run, s"], rows)})
