"""Two scans of one drawn head. A threshold stands in for the networks, so that the true change is known."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage

from services.classification.comparison.changes import change_of, compare
from services.classification.comparison.reduction import comparable_scan
from services.classification.comparison.remeasuring import Remeasured
from services.classification.comparison.wording import summary_of
from services.segmentation.skull import find_anatomy
from shared.phantoms.head_ct import Haematoma, Head
from shared.records.comparison import PriorScan
from shared.records.head_ct import Bleed, Diagnosis, Lesion, SecondOpinion
from shared.records.report import Verdict
from tests.support.scans import BLEED, HEIGHTS_MM, head, volume_of

GROWN = Haematoma(radii_mm=tuple(radius * 1.5 ** (1 / 3) for radius in BLEED.radii_mm))
ON_THE_RIGHT = Haematoma(centre_mm=(-30.0, -6.0, 8.0))


@cache
def scanned(bleed, is_moved=False):
    """A moved head is turned, and scanned with a tilted gantry at other heights."""
    moved = {"head": Head(turn_degrees=35), "tilt_degrees": 14, "heights_mm": np.add(HEIGHTS_MM, 2)}
    volume = volume_of(head(bleed, **(moved if is_moved else {})), threads=1)
    anatomy = find_anatomy(volume)
    blood = ndimage.binary_opening((volume.hu > 48) & (volume.hu < 80), np.ones((1, 5, 5)))
    blood[:8] = False  # the neck
    volume_ml = blood.sum((1, 2)) @ volume.thickness_mm * volume.pixel_mm2 / 1000
    finding = Bleed(
        label="intraparenchymal",
        score=1,
        side="right" if bleed == ON_THE_RIGHT else "left",
        explanation="",
        key_slice=0,
        mean_hu=64,
        volume_ml=volume_ml,
        volume_is_lower_bound=False,
        rule="",
        lesions=[Lesion(volume_ml=volume_ml, key_slice=0)],
        second_opinion=SecondOpinion(label="intraparenchymal", similar_cases=[]),
    )
    verdict = Verdict(outcome="suspected", summary="", findings=[finding])
    diagnosis = Diagnosis(
        verdict=verdict, mask=blood.view(np.uint8), lesion_numbers=blood.astype(np.uint16), key_slabs=[]
    )
    return comparable_scan(volume, anatomy, diagnosis)


def compared(scan, prior):
    return compare(scan, prior, PriorScan(hours_earlier=5))[0]


def unread(scan):
    return scan.replace(lesions=[], lesion_numbers=np.zeros_like(scan.lesion_numbers))


def only(scan, slabs):
    kept = {name: getattr(scan, name)[slabs] for name in ("hu", "lesion_numbers", "origins_mm", "thickness_mm")}
    return scan.replace(**kept, partial=True)


def test_a_bleed_is_unchanged_when_the_head_is_turned_and_the_gantry_tilted():
    comparison, slices = compare(scanned(BLEED, is_moved=True), scanned(BLEED), PriorScan(hours_earlier=5))
    [lesion] = comparison.lesions
    assert comparison.summary == "Compared with the CT 5 h earlier: unchanged."
    assert lesion.prior_volume_ml == pytest.approx(lesion.volume_ml, rel=0.08)
    assert HEIGHTS_MM[lesion.prior_key_slice] == pytest.approx(BLEED.centre_mm[2], abs=5)
    before, now = slices.pairs[0].outlined
    assert (before & now).sum() > 0.8 * (before | now).sum()


def test_a_copy_that_has_lost_its_gantry_tilt_is_still_compared():
    tilted = scanned(BLEED, is_moved=True)
    assert compared(tilted.without_tilt(), tilted).skull_correlation > 0.99


def test_growth_by_half_is_larger_and_its_reverse_is_smaller():
    [grown] = compared(scanned(GROWN, is_moved=True), scanned(BLEED)).lesions
    assert grown.change == "larger"
    assert grown.volume_ml / grown.prior_volume_ml == pytest.approx(1.5, abs=0.1)
    assert compared(scanned(BLEED), scanned(GROWN, is_moved=True)).change == "smaller"


def test_a_like_bleed_on_the_other_side_is_new_and_the_first_has_gone():
    comparison = compared(scanned(ON_THE_RIGHT), scanned(BLEED))
    changes = [(lesion.change, lesion.side, lesion.finding) for lesion in comparison.lesions]
    assert (comparison.change, changes) == ("new", [("new", "right", 0), ("gone", "left", None)])


def test_a_bleed_that_one_read_missed_is_neither_new_nor_gone():
    assert compared(scanned(BLEED, is_moved=True), unread(scanned(BLEED))).change == "unchanged"
    assert "seems still to be there" in compared(unread(scanned(BLEED, is_moved=True)), scanned(BLEED)).summary


def test_a_read_that_misses_the_priors_blood_is_no_negative():
    negative = Verdict(outcome="nothing_detected", summary="No haemorrhage detected.")
    missed = negative.compared(compared(unread(scanned(BLEED)), scanned(BLEED)))
    assert (missed.outcome, missed.reason.code) == ("inconclusive", "missed_blood")
    assert missed.summary.startswith("Haemorrhage cannot be ruled out. Compared with the CT 5 h earlier: left ")
    gone = negative.compared(compared(unread(scanned(ON_THE_RIGHT)), scanned(BLEED)))
    assert (gone.outcome, gone.comparison.change) == ("nothing_detected", "gone")


def test_a_missed_speck_is_in_the_headline_only_if_it_is_all_there_is():
    lesion = scanned(BLEED).lesions[0]
    bleed, speck = (("unchanged", Remeasured(lesion, 0, ml, ml, ml, True, True, np.zeros((3, 1)))) for ml in (16, 0.2))
    assert "0.2 mL" not in summary_of([bleed, speck], 0, PriorScan(), is_partial=False)
    assert "0.2 mL seems still" in summary_of([speck], 0, PriorScan(), is_partial=False)


def test_a_bleed_is_not_compared_where_the_other_scan_has_no_slices():
    below = only(unread(scanned(BLEED)), slice(13))
    for comparison in (compared(scanned(BLEED), below), compared(below, scanned(BLEED))):
        assert [lesion.change for lesion in comparison.lesions] == ["not_compared"]
        assert "unchanged" not in comparison.summary


@pytest.mark.parametrize(
    ("reason", "spoil"),
    [
        ("not_registered", lambda scan: scan.replace(spacing_mm=tuple(np.multiply(scan.spacing_mm, (0.85, 1.1))))),
        ("not_registered", lambda scan: scan.replace(hu=np.full_like(scan.hu, 30))),
        ("sides_unknown", lambda scan: scan.replace(sides_known=False)),
        ("too_few_slices", lambda scan: only(scan, slice(14, 18))),
    ],
)
def test_scans_that_cannot_be_matched_are_never_unchanged(reason, spoil):
    comparison = compared(scanned(BLEED), spoil(scanned(BLEED)))
    assert (comparison.change, comparison.reason, comparison.lesions) == ("not_compared", reason, [])


@pytest.mark.parametrize(
    ("prior_ml", "now_ml", "change"),
    [
        (10, 13.2, "unchanged"),
        (10, 13.4, "larger"),  # by a third
        (30, 35.9, "unchanged"),
        (30, 36.1, "larger"),  # by 6 mL
        (100, 110, "unchanged"),  # by more than 6 mL, but within the repeatability
        (1, 1.7, "unchanged"),  # by more than a third, likewise
        (1, 10, "larger"),
        (30, 23.9, "smaller"),
        (10, 6.6, "smaller"),
    ],
)
def test_a_change_is_over_a_third_or_6_ml_and_beyond_the_repeatability(prior_ml, now_ml, change):
    scan = scanned(BLEED)
    lesion = Remeasured(scan.lesions[0], now_ml, prior_ml, now_ml, prior_ml, True, True, np.zeros((3, 1)))
    assert change_of(lesion, scan, scan) == change
