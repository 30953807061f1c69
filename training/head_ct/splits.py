"""The picture collection's tables, and which scans train, tune and test."""

import csv
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from training.patients import deal

MISLABELLED = {"bhsd-164019"}
# Shares of (test, tune); the rest trains.
HELD_OUT = {"ct-ich": (0.27, 0.16), "phe-sich": (0.2, 0.15), "rsna": (0.2, 0.12), "bhsd": (0.3, 0.0)}


@dataclass(frozen=True)
class Scan:
    """One scan of the picture collection, with its rows of `slices.csv`."""

    name: str
    source: str
    window_hu: tuple[float, float]
    pixel_mm: float
    slices: list[dict[str, str]]
    folder: Path

    @property
    def bleeds(self) -> bool:
        """Whether any slice is labelled as bleeding."""
        return any(row["any"] == "1" for row in self.slices)

    @property
    def patient(self) -> str:
        """`bhsd` has no patient ids: the first three digits name the volume that a slice came from."""
        return self.name[:8] if self.source == "bhsd" else self.name

    def file(self, index: int, suffix: str) -> Path:
        """Returns the path of one slice's picture or mask."""
        return self.folder / f"{self.name}_{index:03}{suffix}"


def _read_table(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as table:
        return list(csv.DictReader(table))


def read_scans(root: Path) -> list[Scan]:
    """Returns the collection's scans."""
    slices = defaultdict(list)
    for row in _read_table(root / "slices.csv"):
        slices[row["scan"]].append(row)
    return [
        Scan(
            row["scan"],
            row["source"],
            (float(row["low_hu"]), float(row["high_hu"])),
            float(row["pixel_mm"]),
            sorted(slices[row["scan"]], key=lambda entry: int(entry["slice"])),
            root / row["source"],
        )
        for row in _read_table(root / "scans.csv")
        if row["scan"] not in MISLABELLED
    ]


def split_scans(root: Path) -> dict[str, list[Scan]]:
    """Returns the scans by split. Patients are dealt out within each source and diagnosis."""
    scans = read_scans(root)
    strata = defaultdict(set)
    for scan in scans:
        strata[scan.source, scan.bleeds].add(scan.patient)
    split_of = {}
    for (source, _), patients in strata.items():
        split_of |= deal(patients, *HELD_OUT[source])
    return {split: [scan for scan in scans if split_of[scan.patient] == split] for split in ("train", "tune", "test")}
