"""Divides patients into those to train on, to tune on and to test on, by a hash of their names."""

import hashlib
from collections.abc import Collection

FOLDS = 5
COLLECTION_TEST_SHARE = 0.1  # of a full collection's patients, to test; as many again tune


def _digest(patient: str) -> bytes:
    return hashlib.sha256(patient.encode(errors="backslashreplace")).digest()


def fold_of(patient: str) -> int:
    """Returns a patient's fold, from 0."""
    return _digest(patient)[-1] % FOLDS


def split_of(patient: str) -> str:
    """Returns a patient's split from their name alone, so that it is the same in every collection that has them."""
    place = int.from_bytes(_digest(patient)[:4]) / 2**32
    if place < COLLECTION_TEST_SHARE:
        return "test"
    return "tune" if place < 2 * COLLECTION_TEST_SHARE else "train"


def deal(patients: Collection[str], test_share: float, tune_share: float) -> dict[str, str]:
    """Returns each patient's split, with these exact shares held out, as a small set needs."""
    splits = ["test"] * round(test_share * len(patients)) + ["tune"] * round(tune_share * len(patients))
    splits += ["train"] * (len(patients) - len(splits))
    return dict(zip(sorted(patients, key=_digest), splits, strict=True))
