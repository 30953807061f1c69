"""Measures the comparison with a prior scan, on real head CTs that are scanned again in simulation.

    python -m training.head_ct.repeatability SCAN...

Each SCAN with a bleed is the prior of two copies that are turned, resliced and given noise. In the second, its largest
lesion has grown by half. Set REPEATABILITY_ML and REPEATABILITY_SHARE from the differences that one group of patients
shows, and quote the rates of another. A scan takes about ten seconds of one core.
"""

import argparse
import tempfile
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from services.classification.comparison.changes import compare
from services.pipeline.exams import pipeline_of
from services.pipeline.prior import reduced
from services.pipeline.reading import readings_of
from shared.models.folder import Models
from shared.records.comparable_scan import ComparableScan
from shared.records.comparison import Comparison, PriorScan
from shared.records.head_ct import Diagnosis, Volume
from shared.stages import IMAGE_STAGES, CaseRecords, advance
from training.head_ct.repeat_scans import grown, rescanned

GROWTH = 1.5


@dataclass(frozen=True)
class Trial:
    """One scan's two comparisons. Each is None if its copy was declined."""

    largest_ml: float
    repeated: Comparison | None
    grown: Comparison | None

    @property
    def change_of_grown(self) -> str:
        """Returns what was said of the lesion that holds most of the prior's blood."""
        if not (self.grown and self.grown.lesions):
            return "not compared"
        return max(self.grown.lesions, key=lambda lesion: lesion.prior_reported_ml).change


def read(path: Path, models: Models) -> CaseRecords | None:
    """Returns the records of the head CT at `path`, or None if it is declined."""
    reading = next(readings_of([str(path)]))
    case = reading.case
    records = CaseRecords(case.selection, reading.originals, models)
    for stage in IMAGE_STAGES:
        if not case.reason:
            case = advance(case, stage, pipeline_of(case).image_stage(stage), records)
    return None if case.reason else records


def compare_copy(nifti: bytes, prior: ComparableScan, models: Models) -> Comparison | None:
    """Reads a copy from its file, and returns its comparison with the prior; None if it is declined."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "copy.nii")
        path.write_bytes(nifti)
        records = read(path, models)
    return compare(reduced(records), prior, PriorScan())[0] if records else None


def trial_of(path: Path, models: Models) -> Trial | None:
    """Returns a scan's two comparisons, or None if no bleed is found in it. Its name seeds the changes."""
    records = read(path, models)
    if not records or not records.take(Diagnosis).verdict.findings:
        return None
    volume = records.take(Volume)
    prior = reduced(records)
    largest = int(np.argmax([lesion.volume_ml for lesion in prior.lesions]))
    rng = np.random.default_rng(zlib.crc32(path.name.encode()))
    repeated = rescanned(volume.hu, volume, rng)
    larger = rescanned(grown(volume, records.take(Diagnosis).lesion_numbers == largest + 1, GROWTH), volume, rng)
    return Trial(
        prior.lesions[largest].volume_ml, compare_copy(repeated, prior, models), compare_copy(larger, prior, models)
    )


def summarise(trials: list[Trial]) -> None:
    """Prints what was said of the repeated scans and of the grown lesions, and how far repeated volumes differed."""
    repeats = [trial.repeated for trial in trials if trial.repeated]
    lesions = [lesion for comparison in repeats for lesion in comparison.lesions]
    print(f"{len(trials)} scans; {len(trials) - len(repeats)} repeats were declined")
    print("Repeated, as a whole:", dict(Counter(comparison.change for comparison in repeats)))
    print("Repeated, each lesion:", dict(Counter(lesion.change for lesion in lesions)))
    print("Grown by half:", dict(Counter(trial.change_of_grown for trial in trials)))
    volumes_ml = np.array(
        [
            (each.volume_ml, each.prior_volume_ml)
            for each in lesions
            if None not in (each.volume_ml, each.prior_volume_ml)
        ]
    )
    differences_ml, smaller_ml = np.ptp(volumes_ml, axis=1), volumes_ml.min(1)
    is_small = smaller_ml < 5
    print(f"Under 5 mL, 95% of repeats differ by at most {np.quantile(differences_ml[is_small], 0.95):.2f} mL")
    shares = differences_ml[~is_small] / smaller_ml[~is_small]
    print(f"From 5 mL, 95% differ by at most {np.quantile(shares, 0.95):.0%}")


def main() -> None:
    """Runs the trials on the scans that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scans", nargs="+", type=Path, metavar="SCAN", help="a DICOM folder or a NIfTI file")
    models = Models()
    trials = []
    for path in parser.parse_args().scans:
        if trial := trial_of(path, models):
            trials.append(trial)
            print(f"{path.name}, {trial.largest_ml:.1f} mL", flush=True)
            for comparison in (trial.repeated, trial.grown):
                print("  ", comparison.summary if comparison else "The copy was declined.")
    summarise(trials)


if __name__ == "__main__":
    main()
