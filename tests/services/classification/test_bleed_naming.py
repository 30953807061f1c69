"""Kinds, sites and words, for lesions painted into one drawn head. The networks' answers are given, and none runs."""

import re
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from services.classification import head_ct
from services.classification.bleeds.cavity_frame import CavityFrame
from services.classification.bleeds.measurement_errors import FILE, MeasurementErrors
from services.classification.bleeds.morphology import shape_of
from services.classification.bleeds.sites import sites_of
from services.segmentation.skull import find_anatomy
from shared.bleed_wording import thickness_in_words, volume_in_words
from shared.models.folder import Models
from shared.phantoms.head_ct import Collection, Head, inside_collection_mm
from shared.records.head_ct import SUBTYPES, CoarseMap, Outline, Segmentation, Size
from tests.support.scans import HEIGHTS_MM, head, volume_of

MODELS = Models()
ERRORS = MeasurementErrors.model_validate_json(MODELS.read(FILE))
STEPS_MM = (np.arange(256, dtype=np.float32) - 127.5) * 0.9375
LEFT, BACK, UP = STEPS_MM, STEPS_MM[:, None], np.array(HEIGHTS_MM, np.float32)[:, None, None]


@cache
def empty_head(shift_mm=0):
    volume = volume_of(head(None, head=Head(shift_mm)) if shift_mm else head(None))
    return volume, find_anatomy(volume)


@cache
def collection(*shape):
    return inside_collection_mm((LEFT, BACK, UP), Collection(*shape)) > 0


def ball(left, back, up, radius):
    return (LEFT - left) ** 2 + (BACK - back) ** 2 + (UP - up) ** 2 < radius**2


LENS, CRESCENT = (24, (1, -0.9, 0.3), 34), (11, (1, 0, 0.2), 65)


def read(*lesions, shift_mm=0, probability=0.99, subtype_score=0.8):
    """Each lesion is its mask, the subtype that the networks give it, and its HU."""
    volume, anatomy = empty_head(shift_mm)
    hu, blood = volume.hu.copy(), np.zeros(volume.hu.shape, bool)
    subtypes = np.full((len(hu), 5, 256, 256), (1 - subtype_score) / 4, np.float16)
    for mask, subtype, density in lesions:
        hu[mask], blood[mask] = density, True
        subtypes[:, SUBTYPES.index(subtype)][mask] = subtype_score
    segmentation = Segmentation(
        anatomy=anatomy,
        blood=blood * np.uint8(255 * probability),
        subtypes=CoarseMap(values=subtypes, box=(0, 0, 256, 256)),
        slab_scores=np.repeat(np.where(blood.any((1, 2)), probability, 0.01)[:, None], 6, 1).astype(np.float32),
        models=ERRORS.networks,
    )
    return head_ct.run(volume.replace(hu=hu), segmentation, Outline(blood=blood), MODELS)


@pytest.mark.parametrize("claimed", ["epidural", "subdural"])
def test_a_thick_collection_is_named_by_its_shape_whatever_the_networks_say(claimed):
    [lens] = read((collection(*LENS), claimed, 68)).verdict.findings
    [crescent] = read((collection(*CRESCENT), claimed, 68)).verdict.findings
    assert (lens.label, lens.shape, crescent.label, crescent.shape) == ("epidural", "lens", "subdural", "crescent")
    assert re.search(r"lens-shaped, against the left frontal bone, 2\d mm \(\d+ to \d+ mm\) thick on", lens.explanation)
    assert "score" not in lens.explanation
    assert "inner_bulge >" in lens.rule


def test_the_forest_overrules_a_kind_that_cannot_lie_there():
    [finding] = read((ball(28, -8, 5, 13), "subdural", 65), subtype_score=0.6).verdict.findings
    assert (finding.label, finding.second_opinion.label) == ("intraparenchymal", "intraparenchymal")


def test_a_fragment_takes_the_name_of_its_haematoma():
    whole = collection(*CRESCENT)
    diagnosis = read((whole & (BACK < 50), "subdural", 68), (whole & (BACK > 54), "epidural", 68))
    [finding] = diagnosis.verdict.findings
    assert (finding.label, np.unique(diagnosis.mask).tolist()) == ("subdural", [0, 2])
    assert len(finding.lesions) == diagnosis.lesion_numbers.max() > 1


@pytest.mark.parametrize(
    ("mask", "subtype", "site"),
    [
        (ball(30, -50, 20, 11), "intraparenchymal", "frontal"),
        (ball(-35, 35, 35, 11), "intraparenchymal", "parietal"),
        (ball(48, -5, -25, 10), "intraparenchymal", "temporal"),
        (ball(-18, 66, 0, 9), "intraparenchymal", "occipital"),
        (ball(24, -10, -3, 11), "intraparenchymal", "basal_ganglia"),
        (ball(0, 8, -40, 9), "intraparenchymal", "brainstem"),
        (ball(-22, 42, -42, 9), "intraparenchymal", "cerebellum"),
        (ball(0, 35, 35, 24) & (np.abs(LEFT - 2) < 3), "subdural", "falx"),
        (ball(24, 42, -20, 17) & (np.abs(UP + 20) < 3), "subdural", "tentorium"),
        (ball(0, -12, -32, 20) & (np.minimum(np.abs(LEFT), np.abs(BACK + 12)) < 2), "subarachnoid", "basal_cisterns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sites(mask, subtype, site):
    frame = CavityFrame.of(*empty_head())
    assert sites_of(np.nonzero(mask), subtype, frame)[0] == site


def test_ventricular_blood_lies_in_the_ventricles_and_a_partial_scan_has_no_lobes():
    [finding] = read((ball(7, 0, 14, 22) & (np.abs(LEFT - 7) < 4), "intraventricular", 62)).verdict.findings
    assert (finding.label, finding.site) == ("intraventricular", "ventricles")
    assert "inner table" not in finding.explanation
    volume, anatomy = empty_head()
    assert CavityFrame.of(volume, anatomy.replace(cavity_cm2=anatomy.cavity_cm2[12:] + [0] * 12)) is None


def test_the_headline_says_what_decides_treatment_and_leaves_specks_out():
    speck = ball(-30, -30, 22.5, 4), "intraparenchymal", 65
    verdict = read((collection(*CRESCENT), "subdural", 68), speck, shift_mm=-7).verdict
    pattern = r"Haemorrhage suspected: left frontal.* subdural, hyperdense, \d+ mL, 1\d mm thick\. "
    assert re.fullmatch(pattern + r"Midline shift [67](\.5)? mm to the right\.", verdict.summary)
    assert len(verdict.findings) == 2
    assert read(speck).verdict.summary.startswith("Haemorrhage suspected: right frontal ")


def test_a_notable_shift_is_shown_before_the_smaller_findings():
    lesions = (ball(30, 20, 42.5, 11), "intraparenchymal", 65), (ball(-30, -30, 27.5, 4), "intraparenchymal", 65)
    diagnosis = read(*lesions, shift_mm=-7)
    largest, speck = diagnosis.verdict.findings
    assert diagnosis.key_slabs[:3] == [largest.key_slice, diagnosis.verdict.measurements[0].key_slice, speck.key_slice]


def test_a_shift_is_in_the_headline_without_blood():
    assert re.fullmatch(r"No haemorrhage detected\. Midline shift .* to the right\.", read(shift_mm=-7).verdict.summary)
    assert read().verdict.summary == "No haemorrhage detected."


@pytest.mark.parametrize(("shift_mm", "is_non_urgent"), [(0, True), (-7, False)])
def test_fluid_is_no_haemorrhage_and_is_urgent_only_with_a_shift(shift_mm, is_non_urgent):
    verdict = read((collection(*CRESCENT), "epidural", 12), shift_mm=shift_mm).verdict
    [finding] = verdict.findings
    assert (verdict.outcome, finding.label, finding.density) == ("suspected", "subdural", "hypodense")
    assert (verdict.details["total_volume_ml"], verdict.is_non_urgent) == (0, is_non_urgent)
    assert "low-density collection, 12 HU" in verdict.summary
    assert "haemorrhage" not in (verdict.summary + finding.explanation).lower()


def test_fresh_blood_in_or_beside_fluid_is_urgent():
    fluid = collection(*CRESCENT), "subdural", 12
    rebleed = read(fluid, (collection(*CRESCENT) & (BACK > 35), "subdural", 65)).verdict
    assert ([finding.density for finding in rebleed.findings], rebleed.is_non_urgent) == (["mixed"], False)
    beside = read(fluid, (ball(-30, -30, 22.5, 4), "intraparenchymal", 65)).verdict
    assert ("Specks of blood" in beside.summary, beside.is_non_urgent) == (True, False)


@pytest.mark.parametrize(("probability", "outcome"), [(0.7, "nothing_detected"), (0.895, "inconclusive")])
def test_a_scan_just_under_the_threshold_shows_its_candidate(probability, outcome):
    diagnosis = read((ball(28, -8, 7.5, 8), "intraparenchymal", 55), probability=probability)
    assert (diagnosis.verdict.outcome, diagnosis.verdict.findings) == (outcome, [])
    if outcome == "inconclusive":
        [box] = [caliper for caliper in diagnosis.rulers if caliper.kind == "candidate"]
        assert (diagnosis.verdict.reason.code, box.slab, diagnosis.key_slabs[0]) == ("borderline", 16, 16)
        assert (np.mean(box.ends_px, 0) - 127.5) * 0.9375 == pytest.approx((-8, 28), abs=1)
        assert "on image 17." in diagnosis.verdict.summary


@pytest.mark.parametrize(("hu", "probability"), [(14, 0.6), (22, 0.99)])
def test_a_large_collection_of_fluid_is_reported_however_little_it_looks_like_blood(hu, probability):
    verdict = read((collection(14, (1, 0, 0.2), 65), "subdural", hu), probability=probability).verdict
    assert (verdict.outcome, verdict.is_non_urgent) == ("suspected", True)
    assert f"subdural low-density collection, {hu} HU" in verdict.summary


def test_a_collection_over_the_hemisphere_names_its_lobes_from_front_to_back():
    verdict = read((collection(16, (1, -0.2, 0.2), 75), "subdural", 68)).verdict
    assert "left frontal, parietal, temporal and occipital subdural" in verdict.summary


def test_a_streak_is_not_rounded_and_blood_on_the_falx_is_no_crescent():
    smooth = {"area_mm2": 200, "plumpness": 0.5, "mean_thickness_mm": 7, "skull_contact": 0.3, "inner_bulge": 0}
    assert shape_of(smooth | {"axis_ratio": 1.3}, "intraventricular", "ventricles") == "rounded"
    assert shape_of(smooth | {"axis_ratio": 4.5}, "intraventricular", "ventricles") == "irregular"
    assert [shape_of(smooth, "subdural", site) for site in ("frontal", "falx")] == ["crescent", "layer"]


def test_a_dark_candidate_is_not_called_faint_blood():
    reason = read((collection(8, (1, 0, 0.2), 30), "subdural", 12), probability=0.895).verdict.reason
    assert reason.message.startswith("There may be a low-density collection on image")


def test_the_range_is_narrow_for_a_large_sharp_bleed_and_wide_for_a_faint_one():
    (low, high), (faint_low, faint_high) = ERRORS.volume_range(62, 30), ERRORS.volume_range(62, 10)
    assert faint_low < 53 < low < 62 < high < 72 < faint_high


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.floats(0.1, 300), st.floats(0, 60), st.booleans())
def test_a_range_in_words_holds_its_figure_and_stays_above_zero(value, step, is_stored_by_first_release):
    size = Size(
        volume_ml=value,
        volume_range_ml=ERRORS.volume_range(value, step),
        thickness_mm=value,
        thickness_range_mm=ERRORS.thickness_range(value),
    )
    if is_stored_by_first_release:
        size = Size(volume_ml=value, volume_error_ml=step, thickness_mm=value, thickness_error_mm=step)
    for words in (volume_in_words(size), thickness_in_words(size)):
        figure, low, high = map(float, re.findall(r"[\d.]+", words))
        assert 0 < low <= figure <= high


@pytest.mark.parametrize(
    ("numbers", "expected"), [([40, 39, 38], [40, 39, 38]), ([1, 1, 1], []), ([5, None, 7], [])], ids=str
)
def test_slices_carry_the_numbers_that_a_pacs_shows_if_those_tell_them_apart(numbers, expected):
    scan = head(None)[13:16]
    for image, number in zip(scan, numbers, strict=True):
        image.InstanceNumber = number
    assert volume_of(scan[::-1]).image_numbers == expected
