"""Marks outlive a change of networks, where their images are still stored."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from services.runtime.teacher import SiteTeacher
from services.segmentation.head_ct import REFINING_NETWORK, SCREENING_NETWORK
from shared.cases.marks import find_mark, list_marks, replace_examples
from shared.errors import InputError
from shared.models.folder import Models
from shared.records.dental import LESION_NETWORK
from tests.dental import diseased
from tests.support.scans import head, set_pixels
from tests.support.storage_forms import files_of


def with_shifted_logits(folder, networks, bias, shift):
    folder.mkdir()
    for name in networks:
        model = onnx.load(Models().path(name))
        [tensor] = [tensor for tensor in model.graph.initializer if tensor.name == bias]
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) + np.float32(shift), bias))
        onnx.save(model, folder / name)
    return Models(folder)


def other_blood_networks(folder, shift):
    return with_shifted_logits(folder / "models", (SCREENING_NETWORK, REFINING_NETWORK), "blood.bias", shift)


def read(doors, files):
    [case] = doors.upload(files).json["cases"]
    doors.work()
    return case["id"], doors.http.get(f"/api/v1/cases/{case['id']}").json["report"]["findings"]


def mark(doors, case, **fields):
    answer = doors.http.post(f"/api/v1/cases/{case}/marks", json=fields)
    return find_mark(doors.database, answer.json["id"])


def after_learning(doors, models, exam="head_ct"):
    """The marks, and how many of them `learn` can use."""
    with pytest.raises(InputError, match="Too few marks") as refusal:
        SiteTeacher(doors.database, doors.store, models).learn(exam)
    return list_marks(doors.database), int(str(refusal.value).split("there are ")[1][0])


def bleeds_on_both_sides():
    [image] = head(heights_mm=(7.5,))
    half = image.pixel_array[:, image.Columns // 2 :]
    set_pixels(image, np.hstack([half[:, ::-1], half]))
    return files_of([image])


def test_each_mark_is_described_again_on_its_own_region(doors, tmp_path):
    case, findings = read(doors, bleeds_on_both_sides())
    assert len({finding["label"] for finding in findings}) == 1
    assert {finding["side"] for finding in findings} == {"left", "right"}
    before = [
        mark(doors, case, action="reject", finding=0),
        mark(doors, case, action="relabel", finding=1, label="subdural"),
        mark(doors, case, action="missed", label="subarachnoid", point={"column": 128, "row": 170}),
    ]
    assert after_learning(doors, Models()) == (before, 3)

    models = other_blood_networks(tmp_path, -1.5)
    after, usable = after_learning(doors, models)
    assert usable == 3
    for old, new in zip(before, after, strict=True):
        [was], [now] = old.examples, new.examples
        assert new.replace(examples=old.examples, models=old.models) == old
        assert now.replace(descriptors=was.descriptors) == was
        assert now.descriptors != was.descriptors or old.point
        assert now.descriptors["leftward_mm"] == pytest.approx(was.descriptors["leftward_mm"], abs=2)
    assert after_learning(doors, Models())[0][1].examples == before[1].examples  # and back again


def test_a_confirmed_bleed_that_new_networks_miss_is_not_offered_and_a_deleted_cases_mark_is_left(doors, tmp_path):
    cases = [read(doors, files_of(head(heights_mm=(height,))))[0] for height in (7.5, 5.0)]
    for case in cases:
        mark(doors, case, action="confirm", finding=0)
    doors.http.post("/api/v1/deletions", json={"case_id": cases[1]})
    before = list_marks(doors.database)
    (stored, deleted), usable = after_learning(doors, other_blood_networks(tmp_path, -40))
    assert (usable, deleted) == (1, before[1])
    assert [(example.label, example.offered) for example in stored.examples] == [("intraparenchymal", False)]


def test_a_mark_from_the_time_of_other_rules_gets_the_descriptors_that_todays_test(doors):
    made = mark(doors, read(doors, files_of(head(heights_mm=(7.5,))))[0], action="confirm", finding=0)
    older = made.examples[0].replace(descriptors={"blood_score": 0.9})
    replace_examples(doors.database, made, [older], made.models | {"head_ct_rules": "0" * 12})
    [now], _ = after_learning(doors, Models())
    assert now.examples == made.examples


def test_a_marked_tooth_gets_the_new_networks_score(doors, tmp_path):
    case, findings = read(doors, {"panoramic.png": diseased().png()})
    carious = next(index for index, finding in enumerate(findings) if finding["label"] == "caries")
    was = mark(doors, case, action="reject", finding=carious).examples[0].descriptors
    models = with_shifted_logits(tmp_path / "models", [LESION_NETWORK], "conditions.bias", -0.5)
    [now], usable = after_learning(doors, models, "dental_xray")
    assert usable == 1
    assert now.examples[0].descriptors["caries_close_look"] == pytest.approx(was["caries_close_look"] - 0.5, abs=0.01)
