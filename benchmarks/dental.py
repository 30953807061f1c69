"""A full dental read in a warm process, stage by stage: `python -m benchmarks.dental [RADIOGRAPH...]`.

A drawn panoramic of 4 megapixels, as 12-bit DICOM, is always timed.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from services.cli.analysis.reading import read, readings_of
from services.cli.phantoms.dental import Dentition, Panoramic, draw_panoramic
from shared.models.folder import Models, usable_cores
from shared.stages import STAGES

RUNS = 7


def timed(path, threads):
    """Seconds in each stage, in all, and of the processor."""
    started, processor = time.perf_counter(), time.process_time()
    report = read(next(readings_of([str(path)])), Models(threads=threads)).report
    assert report.score is not None, report.summary
    return *(report.timings[stage] for stage in STAGES), time.perf_counter() - started, time.process_time() - processor


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("radiographs", type=Path, nargs="*")
    real = parser.parse_args().radiographs
    drawn = draw_panoramic(Dentition(missing=[36], caries=[46]))
    print("| Image | Threads |", " | ".join(STAGES), "| Whole read, s | CPU, s |\n" + "|---" * (len(STAGES) + 4) + "|")
    with tempfile.TemporaryDirectory() as folder:
        large = Panoramic(np.asarray(Image.fromarray(drawn.grey).resize((2880, 1440))), drawn.teeth)
        large.dataset().save_as(Path(folder, "drawn-4-megapixels.dcm"), enforce_file_format=True)
        for path in (*Path(folder).iterdir(), *real):
            for threads in sorted({1, usable_cores()}):
                seconds = np.median([timed(path, threads) for _ in range(RUNS + 1)][1:], axis=0)
                print(f"| {path.name} | {threads} |", " | ".join(f"{value:.2f}" for value in seconds), "|")


if __name__ == "__main__":
    main()
