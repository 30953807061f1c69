"""Calls of the `readroom` package, in a process that has made one before."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import readroom
from benchmarks.figures import Figures, Table
from benchmarks.inputs import Inputs
from benchmarks.timing import command, least, seconds_of, typical
from tests.support.scans import save

MEGAPIXELS = (0.25, 12)
TRAINING_ROWS = (200, 20_000)
FEATURES = 20
IMPORT_RUNS = 7


def run(inputs: Inputs) -> Figures:
    """Returns the seconds of each public function on a small and a large input."""
    middle = len(inputs.scan) // 2
    scans = (inputs.scan[middle : middle + 1], inputs.scan)
    images = [np.asarray(inputs.panoramic(megapixels)) for megapixels in MEGAPIXELS]
    labels = [readroom.segment(image).labels for image in images]
    tables = [np.random.default_rng(0).normal(size=(rows, FEATURES)) for rows in TRAINING_ROWS]
    with tempfile.TemporaryDirectory() as temporary:
        folders = [Path(temporary, str(len(scan))) for scan in scans]
        for scan, folder in zip(scans, folders, strict=True):
            save(scan, folder)
        calls = {
            "`analyze`, files": (readroom.analyze, folders),
            "`analyze`, datasets": (readroom.analyze, scans),
            "`segment`, `fcm`": (readroom.segment, images),
            "`segment`, with memberships": (lambda image: readroom.segment(image).memberships, images),
            "`describe_regions`": (partial(readroom.describe_regions, min_area=20), labels),
            "`ID3.fit`": (lambda rows: readroom.ID3().fit(rows, rows[:, 0] > rows[:, 1]), tables),
            "`KDTree.fit`": (lambda rows: readroom.KDTree().fit(rows, rows[:, 0] > rows[:, 1]), tables),
        }
        rows = []
        for name, (function, (small, large)) in calls.items():
            function(small)
            rows.append([name, least(seconds_of, function, small), least(seconds_of, function, large)])
    importing, starting = (
        typical(IMPORT_RUNS, command, sys.executable, "-c", code).seconds for code in ("import readroom", "")
    )
    text = f"""
        Seconds for one slice and for {inputs.scan_name}; for {inputs.panoramic_name} at {MEGAPIXELS[0]} and
        {MEGAPIXELS[1]} megapixels; and for {TRAINING_ROWS[0]} and {TRAINING_ROWS[1]:,} rows of {FEATURES} features.
        `import readroom` adds {1000 * max(importing - starting, 0):.0f} ms to Python's start."""
    return Figures(text, {"python-api": Table(["Call", "Small", "Large"], rows)})
