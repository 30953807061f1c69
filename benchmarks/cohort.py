"""`readroom analyze` on a cohort: on one thread, on every core, and again when it is done."""

import tempfile
from pathlib import Path

from benchmarks.figures import Figures, Table
from benchmarks.inputs import Inputs
from benchmarks.timing import READROOM, command
from shared.models.folder import usable_cores
from tests.support.scans import another_series, save

COHORTS = (1, 4, 24)


def run(inputs: Inputs) -> Figures:
    """Returns the seconds and memory of cohorts of several sizes."""
    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        scans = [folder / f"scan-{number}" for number in range(max(COHORTS))]
        for number, scan in enumerate(scans, 1):
            save(another_series(inputs.scan, StudyInstanceUID=f"2.25.{number}"), scan)
        command(READROOM, "analyze", scans[0], "--out", folder / "warm")
        for cases in COHORTS:
            analyze = (READROOM, "analyze", *scans[:cases], "--table", folder / "cases.csv", "--out")
            alone = command(*analyze, folder / f"alone-{cases}", READROOM_THREADS=1)
            together = command(*analyze, folder / f"together-{cases}")
            again = command(*analyze, folder / f"together-{cases}")
            rows.append([str(cases), alone.seconds, together.seconds, again.seconds, together.megabytes])
    text = f"`readroom analyze --table` on copies of {inputs.scan_name}, once each, with {usable_cores()} cores."
    columns = ["Cases", "One thread, s", "Every core, s", "Rerun, s", "Peak memory, MB"]
    return Figures(text, {"cohort": Table(columns, rows)})
