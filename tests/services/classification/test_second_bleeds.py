"""A region is kept or rejected for what it is, whatever else the scan holds, and what is rejected is listed."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from services.classification.bleeds.rules import EXAMPLES_FILE, FILE, NOT_BLOOD, BleedRules
from services.pipeline.exams import PIPELINES
from services.pipeline.reading import readings_of
from shared.models.folder import Models
from shared.phantoms.head_ct import Collection, Haematoma, Head, head_series
from shared.records.head_ct import SUBTYPES, Segmentation
from shared.records.marks import ShippedExamples
from shared.stages import STAGES, CaseRecords
from tests.support.scans import HEIGHTS_MM, save

SUBDURAL = Collection(thickness_mm=5.0, toward=(-1.0, 0.0, 0.0), reach_degrees=24.0, hu=60.0)  # 7.5 mL, on the right
HAEMATOMA = Haematoma()  # on the left
SIZE_PX = 256


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Gives the verdict on the two bleeds, with the network's probability of each held to a ceiling."""
    scan = head_series(HAEMATOMA, HEIGHTS_MM, size_px=SIZE_PX, head=Head(collection=SUBDURAL))
    save(scan, folder := tmp_path_factory.mktemp("scan"))
    [reading] = readings_of([str(folder)])
    records = CaseRecords(reading.case.selection, reading.originals, Models())
    for stage in STAGES[1:4]:
        records.put(PIPELINES["head_ct"].image_stage(stage).run(records))
    maps = records.take(Segmentation)

    def verdict(right=1.0, left=1.0):
        ceilings = np.repeat([255 * right, 255 * left], SIZE_PX // 2).round().astype(np.uint8)
        records.put(maps.replace(blood=np.minimum(maps.blood, ceilings)))
        return PIPELINES["head_ct"].classification().run(records).verdict

    return verdict


@pytest.mark.parametrize("score", [1.0, 0.95])
def test_a_subdural_beside_a_stronger_haematoma_is_reported(read, score):
    volumes = {(finding.label, finding.side): finding.volume_ml for finding in read(right=score).findings}
    assert volumes == {
        ("intraparenchymal", "left"): pytest.approx(HAEMATOMA.volume_ml, rel=0.1),
        ("subdural", "right"): pytest.approx(7.5, rel=0.25),
    }


def test_the_larger_bleed_leads_even_if_the_network_is_surer_of_the_smaller(read):
    verdict = read(left=0.95)
    larger, smaller = verdict.findings
    assert (larger.label, larger.side, larger.score < smaller.score) == ("intraparenchymal", "left", True)
    assert verdict.summary.startswith("Haemorrhage suspected: left intraparenchymal")
    assert "Also: right " in verdict.summary


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.floats(0.8, 1), st.floats(0, 1))
def test_a_regions_fate_does_not_depend_on_the_strength_of_another(read, own, other):
    def on_the_right(verdict):
        return [finding.volume_ml for finding in verdict.findings if finding.side == "right"]

    assert on_the_right(read(own, other)) == on_the_right(read(own, 1.0))


def test_a_rejected_region_is_listed_with_its_place_and_the_reason(read):
    verdict = read(left=0.6)
    [rejected] = [entry for entry in verdict.details["rejected"] if entry["side"] == "left"]
    x0, y0, x1, y1 = np.array(rejected["box"]) * 240 / SIZE_PX - 120
    centre_mm = (x0 + x1) / 2, (y0 + y1) / 2, HEIGHTS_MM[rejected["key_slice"]]
    assert centre_mm == pytest.approx(HAEMATOMA.centre_mm, abs=3)
    assert (rejected["score"], rejected["volume_ml"]) == (0.6, pytest.approx(HAEMATOMA.volume_ml, rel=0.1))
    assert ("too faint" in rejected["explanation"], "own_score <=" in rejected["rule"]) == (True, True)
    assert [finding.side for finding in verdict.findings] == ["right"]


def test_no_shipped_example_of_a_confident_bleed_of_a_millilitre_is_rejected():
    rules, examples = BleedRules.from_bytes(Models().read(FILE)), Models().read(EXAMPLES_FILE)
    regions = [one.descriptors for one in ShippedExamples.model_validate_json(examples).learning if one.label]
    confident = [region for region in regions if region["blood_score"] > 0.95 and region["volume_ml"] > 1]
    assert any(region["volume_ml"] == pytest.approx(7.4, abs=0.1) for region in confident)
    assert NOT_BLOOD not in {rules.rule_for(region).label for region in confident}


def test_rules_and_marks_of_the_first_release_judge_a_region_by_itself():
    stored = json.loads(Models().read(FILE))
    stored["tree"]["settings"]["attributes"][0], stored["tree"]["nodes"][0]["threshold"] = "relative_score", 0.97
    rules = BleedRules.from_bytes(json.dumps(stored | {"strong": 0.46}).encode())
    second = {f"{name}_score": float(name == "subdural") for name in SUBTYPES} | {"relative_score": 0.9}
    second |= {"least_depth_mm": 0, "width_mm": 12, "volume_ml": 7.4, "contrast_hu": 30}
    assert [rules.rule_for(second | {"blood_score": score}).label for score in (0.9, 0.5)] == ["subdural", NOT_BLOOD]
