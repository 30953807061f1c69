"""Dental radiographs from file to report, with the shipped models."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps
from pydicom import dcmread, examples
from skimage import data
from skimage.draw import polygon2mask
from typer.testing import CliRunner

import readroom
from services.cli.main import app
from services.evaluation.dental import matches
from shared.phantoms.dental import Dentition, draw_panoramic
from shared.records.dental import ARCHES, UNNUMBERED, UPPER_ARCH
from tests.dental import agreement, analyse, diseased, findings_of, healthy

EXPECTED = {("missing_tooth", 36), ("caries", 46), ("impacted_tooth", 48), ("root_fracture", 15)}
INTRAORAL = np.s_[395:610, 355:585]


def box_of(mask):
    rows, columns = np.nonzero(mask)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


def test_a_panoramic_gets_numbers_findings_and_a_chart(tmp_path):
    report, teeth = analyse(tmp_path, diseased().grey)

    assert (report.exam, report.outcome) == ("dental_xray", "suspected")
    assert findings_of(report) == EXPECTED
    assert set(np.unique(teeth)) == {0, *ARCHES} - {36, 28}
    assert agreement(teeth, diseased().teeth) > 0.9
    for finding in report.findings:
        place = (healthy() if finding.label == "missing_tooth" else diseased()).teeth == finding.tooth
        assert matches([finding.box], [box_of(place)]).all()
        assert finding.side == ("left" if finding.tooth == 36 else "right")
    assert set(report.condition_scores) == {"bone_loss", *(label for label, _ in EXPECTED)}
    chart = report.details["tooth_chart"]
    assert (chart["36"], chart["28"], chart["11"]) == ("missing", "absent", "present")
    assert "assumed" in report.details["orientation"]
    assert "broken crown or root" in report.summary
    by_label = {finding.label: finding for finding in report.findings}
    assert (diseased().teeth[polygon2mask(teeth.shape, np.flip(by_label["caries"].outline))] == 46).mean() > 0.5
    assert by_label["caries"].surface in ("mesial", "distal")
    assert "pattern" not in by_label["impacted_tooth"].explanation  # which the fit gave no weight


def test_a_healthy_mouth_has_no_findings_and_no_work(tmp_path):
    report, _ = analyse(tmp_path, healthy().grey)

    assert (report.outcome, report.findings) == ("nothing_detected", [])
    assert report.not_assessed[0] == "periapical lesions"
    assert report.details["existing_work"] == []
    levels = [measurement.value for measurement in report.measurements if measurement.name == "bone_level"]
    assert len(levels) > 24
    assert np.median(levels) == pytest.approx(0.6, abs=0.05)
    assert not any(measurement.validated for measurement in report.measurements)


def monochrome1(phantom):
    dataset = phantom.dataset()
    dataset.set_pixel_data(4095 - dataset.pixel_array, "MONOCHROME1", 12)
    dataset.PresentationLUTShape, dataset.ImagerPixelSpacing = "INVERSE", [0.2, 0.2]
    return dataset


def tinted(phantom):
    return ImageOps.colorize(Image.fromarray(phantom.grey), (5, 15, 40), (215, 235, 255))


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("a.dcm", monochrome1),
        ("a.tif", lambda phantom: phantom.grey.astype(np.uint16) * 16),
        ("a.jpg", tinted),
        ("negative.png", lambda phantom: 255 - phantom.grey),
    ],
)
def test_the_form_of_the_file_does_not_change_the_read(tmp_path, name, saved):
    report, teeth = analyse(tmp_path, saved(diseased()), name)

    assert findings_of(report) == EXPECTED
    assert agreement(teeth, diseased().teeth) > 0.9
    assert " mm" not in report.model_dump_json()


@pytest.mark.parametrize("turns", [1, 2])
def test_a_turned_panoramic_is_answered_on_its_own_grid(tmp_path, turns):
    report, teeth = analyse(tmp_path, np.rot90(diseased().grey, turns))

    true = np.rot90(diseased().teeth, turns)
    assert agreement(teeth, true) > 0.9
    (caries,) = (finding for finding in report.findings if finding.label == "caries")
    assert matches([caries.box], [box_of(true == 46)]).all()
    assert "turn" in report.details["orientation"]


def test_a_small_film_in_a_large_photograph_is_read(tmp_path):
    frame = (800, 700), (500, 700)
    report, teeth = analyse(tmp_path, np.pad(diseased().grey, frame, constant_values=235), compress_level=1)

    assert ("missing_tooth", 36) in findings_of(report)
    assert agreement(teeth, np.pad(diseased().teeth, frame)) > 0.85


def test_tags_that_say_mirrored_keep_the_patients_sides(tmp_path):
    dataset = diseased().dataset()
    dataset.set_pixel_data(np.ascontiguousarray(dataset.pixel_array[:, ::-1]), "MONOCHROME2", 12)
    dataset.PatientOrientation = ["R", "F"]

    report, teeth = analyse(tmp_path, dataset, "a.dcm")

    assert findings_of(report) == EXPECTED
    assert agreement(teeth, diseased().teeth[:, ::-1]) > 0.9


def test_a_toothless_jaw_is_named_and_teeth_are_named_in_the_sites_numbering(tmp_path, monkeypatch):
    monkeypatch.setenv("READROOM_TOOTH_NUMBERING", "universal")

    [result] = readroom.analyze(draw_panoramic(Dentition(missing=[*UPPER_ARCH, 36])).dataset(), all_formats=True)

    assert result.report.summary == "Suspected: toothless upper jaw, missing tooth (1)."
    assert {finding.tooth for finding in result.report.findings} == {*UPPER_ARCH[1:-1], 36}
    assert any(finding.explanation.startswith("Missing tooth at 19:") for finding in result.report.findings)
    assert b"tooth 19 (Universal)" in result.files["fhir.json"]


def test_an_implant_is_charted_in_its_gap_which_stays_a_missing_tooth(tmp_path):
    grey = diseased().grey.copy()
    x0, y0, x1, _ = box_of(healthy().teeth == 36)
    middle = (x0 + x1) // 2
    grey[y0 + 50 : y0 + 150, middle - 14 : middle + 14] = 255

    report, _ = analyse(tmp_path, grey)

    [gap] = (finding for finding in report.findings if finding.label == "missing_tooth")
    assert (gap.tooth, gap.replaced_by) == (36, "implant")
    assert np.mean(gap.outline, axis=0) == pytest.approx((middle, y0 + 100), abs=12)
    assert report.summary.endswith("Implants found: 1.")


def test_a_childs_teeth_are_neither_missing_nor_impacted(tmp_path):
    dataset = diseased().dataset()
    dataset.PatientAge = "009Y"

    report, teeth = analyse(tmp_path, dataset, "a.dcm")

    assert set(report.condition_scores) == {"caries", "root_fracture"}
    assert ("caries", 46) in findings_of(report)
    assert {11, 16, 17, 43, 46, UNNUMBERED} <= set(np.unique(teeth))
    assert not {44, 45} & set(np.unique(teeth))  # which may be primary molars


def test_teeth_outside_the_image_are_not_missing(tmp_path):
    report, _ = analyse(tmp_path, healthy().grey[:, :950])

    assert (report.outcome, report.reason.code) == ("inconclusive", "partial")
    assert report.details["tooth_chart"]["37"] == "out_of_view"


def test_an_intraoral_image_gets_caries_only_and_no_numbers(tmp_path):
    report, teeth = analyse(tmp_path, diseased().grey[INTRAORAL])

    assert report.details["kind"] == "intraoral"
    assert list(report.condition_scores) == ["caries"]
    assert set(report.details["not_assessed"]) == {"impacted_tooth", "missing_tooth", "root_fracture", "bone_loss"}
    assert {"impacted tooth", "missing tooth", "bone loss", "periapical lesions"} <= set(report.not_assessed)
    assert "caries" not in report.not_assessed
    assert {(finding.label, finding.tooth, finding.side) for finding in report.findings} == {("caries", None, None)}
    assert set(np.unique(teeth)) == {0, UNNUMBERED}


@pytest.mark.parametrize(
    "picture",
    [
        data.camera,
        data.astronaut,
        data.coins,
        lambda: np.full((600, 1200), 90, np.uint8),
        lambda: np.zeros((1, 1), np.uint8),
        lambda: np.random.default_rng(0).integers(256, size=(500, 1000), dtype=np.uint8),
        lambda: dcmread(examples.get_path("ct")).pixel_array.astype(np.uint16),
    ],
)
def test_other_pictures_are_another_exam(tmp_path, picture):
    report, teeth = analyse(tmp_path, picture())

    assert (report.exam, report.outcome, report.reason.code, teeth) == (None, "not_analysed", "not_dental", None)


def test_an_unreadable_image_tagged_as_dental_is_still_a_dental_case(tmp_path):
    dataset = healthy().dataset()
    dataset.set_pixel_data(np.zeros((600, 1200), np.uint16), "MONOCHROME2", 12)
    blank, _ = analyse(tmp_path, dataset, "blank.dcm")
    dataset.PixelData = dataset.PixelData[:1000]
    cut, _ = analyse(tmp_path, dataset, "cut.dcm")

    assert (blank.exam, blank.outcome, blank.reason.code) == ("dental_xray", "not_analysed", "not_recognised")
    assert (cut.exam, cut.reason.code) == ("dental_xray", "unreadable")
    assert "cut.dcm" in cut.reason.message


def test_evaluate_scores_a_labelled_folder(tmp_path):
    (tmp_path / "a.png").write_bytes(diseased().png())
    Image.fromarray(diseased().teeth).save(tmp_path / "a.teeth.png")
    # Tooth 11 is sound, so one of the two labels must be missed.
    boxes = [{"label": "deep_caries", "box": np.array(box_of(diseased().teeth == n)).tolist()} for n in (46, 11)]
    (tmp_path / "labels.json").write_text(json.dumps({"a": {"boxes": boxes}}))

    result = CliRunner().invoke(app, ["evaluate", str(tmp_path), "--json"])

    figures = {figure["name"]: figure["value"] for figure in json.loads(result.stdout)}
    assert figures["F1 per tooth, caries"] == pytest.approx(2 / 3)
    assert figures["F1 per tooth, missing tooth"] == 1
    assert figures["Dice per numbered tooth"] > 0.85
    assert "F1 per tooth, impacted tooth" not in figures


def test_a_real_mixed_dentition_is_recognised_without_an_age(tmp_path, real_data):
    report, _ = analyse(tmp_path, Image.open(real_data / "dental/ufba/ufba-cate6-00144.webp"))

    assert {"missing_tooth", "impacted_tooth"} <= set(report.details["not_assessed"])
