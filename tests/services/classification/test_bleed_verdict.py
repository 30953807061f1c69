"""The shipped rules, on one real read of a phantom whose network scores are then altered."""

import numpy as np
import pytest

from services.classification.bleeds.rules import FILE, BleedRules
from services.pipeline.exams import PIPELINES
from services.pipeline.reading import readings_of
from shared.models.folder import Models
from shared.records.head_ct import Segmentation
from shared.stages import STAGES, CaseRecords
from tests.support.scans import head, save


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    save(head(), folder := tmp_path_factory.mktemp("scan"))
    [reading] = readings_of([str(folder)])
    records = CaseRecords(reading.case.selection, reading.originals, Models())
    for stage in STAGES[1:4]:
        records.put(PIPELINES["head_ct"].image_stage(stage).run(records))
    original = records.take(Segmentation)

    def verdict(change):
        records.put(change(original))
        return PIPELINES["head_ct"].classification().run(records).verdict

    return verdict


def test_the_anatomy_matches_the_phantom(read):
    seen = []
    read(lambda maps: seen.append(maps.anatomy) or maps)
    assert max(seen[0].cavity_cm2) == pytest.approx(np.pi * 6.8 * 8.4, rel=0.08)
    assert seen[0].leftward == pytest.approx((0, 1), abs=0.04)


def test_the_forest_gives_a_second_opinion_with_similar_cases(read):
    [finding] = read(lambda maps: maps).findings
    assert finding.second_opinion.label == "intraparenchymal"
    assert finding.second_opinion.similar_cases == ["intraparenchymal"] * 5
    assert "intraparenchymal_lead > 0" in finding.rule


def test_a_strong_candidate_that_a_rule_rejects_is_no_negative(read):
    verdict = read(lambda maps: maps.replace(blood=maps.blood // 3))
    assert (verdict.outcome, verdict.findings, verdict.reason.code) == ("inconclusive", [], "rejected_candidate")
    assert "on image 17. It is not reported, because it is too faint" in verdict.reason.message


def test_a_whole_head_needs_more_evidence_than_a_single_slice():
    rules = BleedRules.from_bytes(Models().read(FILE))
    single, few, whole, longer = (rules.score(np.full(slabs, 0.8, np.float32)) for slabs in (1, 5, 30, 90))
    assert single > few > whole == longer
    assert single > rules.threshold > whole
