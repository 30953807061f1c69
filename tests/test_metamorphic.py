"""A harmless change to a head CT keeps its result, and a harmful one never makes it a negative.

Each change is tried once on a phantom and once on a real scan. READROOM_TEST_SEEDS tries it that many times.
"""

import copy
import os
from functools import cache

import numpy as np
import pytest

from tests.support import changed_scans
from tests.support.changed_scans import HARMFUL, HARMLESS, turned, unpacked
from tests.support.reading import report_on, reports_of
from tests.support.scans import BLEED, head, real_series
from tests.support.storage_forms import files_of

SEEDS = range(int(os.environ.get("READROOM_TEST_SEEDS", "1")))


@cache
def _original(source):
    scan = unpacked(real_series(source)) if hasattr(source, "iterdir") else head(source)
    return scan, report_on(files_of(scan))


@pytest.fixture(params=["phantom", "head-bleed"])
def bleeding(request):
    is_real = request.param != "phantom"
    return _original(request.getfixturevalue("real_data") / "dicom" / request.param if is_real else BLEED)


@pytest.fixture(params=["phantom", "head-jpeg-lossless"])
def normal(request):
    is_real = request.param != "phantom"
    return _original(request.getfixturevalue("real_data") / "dicom" / request.param if is_real else None)


def generator(change, seed):
    return np.random.default_rng([seed, *change.__name__.encode()])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("change", HARMLESS, ids=lambda change: change.__name__)
def test_a_harmless_change_keeps_the_outcome_side_and_volume(bleeding, change, seed):
    (scan, before), rng = bleeding, generator(change, seed)
    if change is changed_scans.turn and scan[0].PatientID == "PHANTOM":  # it has no face to tell its front by
        after = report_on(files_of(turned(copy.deepcopy(scan), rng.uniform(-50, 50))))
    else:
        after = report_on(change(copy.deepcopy(scan), rng))
    assert (after.outcome, after.partial, after.findings[0].side) == ("suspected", False, before.findings[0].side)
    assert after.details["total_volume_ml"] == pytest.approx(before.details["total_volume_ml"], rel=0.1)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("change", HARMFUL, ids=lambda change: change.__name__)
def test_a_harmful_change_never_gives_a_negative(normal, change, seed):
    """A normal scan is the harder case: no bleed is left over to keep it from being one."""
    scan, before = normal
    assert before.outcome == "nothing_detected"
    after = reports_of(change(copy.deepcopy(scan), generator(change, seed)))
    assert "nothing_detected" not in [report.outcome for report in after]
