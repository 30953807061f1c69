"""A whole read in a warm process, stage by stage."""

import tempfile
import time
from pathlib import Path

import numpy as np
from pydicom.uid import ExplicitVRLittleEndian

from benchmarks.figures import Figures, Table
from benchmarks.inputs import Inputs
from benchmarks.sizes import save_radiograph
from services.pipeline.reading import read, readings_of
from shared.models.folder import Models, usable_cores
from shared.stages import STAGES
from tests.support.scans import save

RUNS = 5
MEGAPIXELS = 4


def timed(path: Path, threads: int) -> list[float]:
    """Reads a case, and returns the milliseconds of each stage, then its CPU time and its whole time."""
    started, processor = time.perf_counter(), time.process_time()
    report = read(next(readings_of([str(path)])), Models(threads=threads)).report
    assert report.score is not None, report.summary
    totals = time.process_time() - processor, time.perf_counter() - started
    return [1000 * seconds for seconds in (*(report.timings[stage] for stage in STAGES), *totals)]


def typical_read(path: Path, threads: int) -> list[int]:
    """Returns the medians of `timed` over several reads, after one that warms the process."""
    timed(path, threads)
    return np.median([timed(path, threads) for _ in range(RUNS)], axis=0).round().astype(int).tolist()


def run(inputs: Inputs) -> Figures:
    """Returns each stage's time for both exams, on one thread and on all."""
    with tempfile.TemporaryDirectory() as folder:
        paths = {"Head CT": Path(folder, "scan"), "Dental": Path(folder, "radiograph.dcm")}
        save(inputs.scan, paths["Head CT"])
        save_radiograph(inputs.panoramic(MEGAPIXELS), ExplicitVRLittleEndian, paths["Dental"])
        reads = {
            (name, threads): typical_read(path, threads)
            for name, path in paths.items()
            for threads in sorted({1, usable_cores()})
        }
    head_ms = reads["Head CT", usable_cores()][-1]
    dental_ms = reads["Dental", usable_cores()][-1]
    text = f"""
        A warm process reads {inputs.scan_name} in {head_ms} ms, and {inputs.panoramic_name} of {MEGAPIXELS} megapixels
        in {dental_ms} ms (medians of {RUNS}, from uncompressed DICOM)."""
    columns = ["Exam", "Threads", *(f"{stage.capitalize()}, ms" for stage in STAGES), "CPU, ms", "Whole read, ms"]
    return Figures(text, {"stages": Table(columns, [[*which, *times] for which, times in reads.items()])})
