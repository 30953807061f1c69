"""Bone loss from file to report, on drawn mouths whose crests are known."""

import io
from collections import Counter

import numpy as np
import pytest
from pydicom import Dataset
from pypdf import PdfReader
from skimage.draw import polygon2mask

import readroom
from services.classification.teeth import bone_findings
from services.classification.teeth.bone_loss import measure_bone_loss, share_of_root
from services.preprocessing.calibration import calibrated_spacing_mm
from shared.charting.diagram import tooth_diagram
from shared.phantoms.dental import CROWN_SHARE, Dentition, draw_panoramic
from tests.dental import analyse, findings_of

LEVEL = 0.3
LOST = (45, 44, 43, 42, 41)
LENGTH_OF_44_PX = 160


@pytest.fixture(scope="module")
def phantom():
    return draw_panoramic(Dentition(bone_levels=dict.fromkeys(LOST, LEVEL)), seed=13)


def test_only_the_teeth_that_lost_bone_are_reported_and_their_bare_roots_are_outlined(tmp_path, phantom):
    report, _ = analyse(tmp_path, phantom.grey)

    assert {("bone_loss", tooth) for tooth in LOST} <= findings_of(report)
    assert findings_of(report) <= {("bone_loss", tooth) for tooth in (46, *LOST, 31)}  # neighbours share a crest
    [finding] = (finding for finding in report.findings if finding.tooth == 44)
    assert finding.share_of_root == pytest.approx(share_of_root(CROWN_SHARE, 1 - LEVEL), abs=0.08)
    assert (finding.side, finding.loss_mm) == ("right", None)
    assert " mm" not in finding.explanation
    outlined = phantom.teeth[polygon2mask(phantom.teeth.shape, np.flip(finding.outline))] == 44
    assert outlined.mean() > 0.8
    assert 0.2 < outlined.sum() / (phantom.teeth == 44).sum() < 0.5
    levels = {one.tooth: one.value for one in report.measurements if one.name == "bone_level"}
    assert (levels[44], levels[34]) == pytest.approx((LEVEL, 0.6), abs=0.06)
    assert "Tooth 44: bone loss" in [tooth.description for tooth in tooth_diagram(report).teeth]


def test_a_tooth_whose_crest_was_not_made_out_is_not_passed_as_healthy(tmp_path, phantom, monkeypatch):
    def all_but_44(*arguments):
        return [loss for loss in measure_bone_loss(*arguments) if loss.site.number != 44]

    monkeypatch.setattr(bone_findings, "measure_bone_loss", all_but_44)

    report, _ = analyse(tmp_path, phantom.grey)

    assert ("bone_loss", 44) not in findings_of(report)
    sides = Counter(one.tooth for one in report.measurements if one.name == "bone_loss")
    lacking = report.details["teeth_found"] - list(sides.values()).count(2)
    assert lacking >= 1
    assert f"Bone loss is not ruled out at {lacking} of the teeth" in " ".join(report.warnings)


def test_a_calibrated_image_gives_millimetres_in_every_format(phantom):
    dataset = phantom.dataset()
    dataset.PixelSpacing, dataset.PixelSpacingCalibrationType = [0.14, 0.14], "FIDUCIAL"

    [result] = readroom.analyze(dataset, all_formats=True)

    [finding] = (finding for finding in result.report.findings if finding.tooth == 44)
    assert finding.loss_mm == pytest.approx(0.14 * LENGTH_OF_44_PX * (1 - LEVEL - CROWN_SHARE), abs=1.2)
    assert f"({finding.loss_mm:.0f} mm)".encode() in result.files["fhir.json"]
    first_page = PdfReader(io.BytesIO(result.files["report.pdf"])).pages[0].extract_text()
    assert f"{finding.share_of_root:.0%} of root, {finding.loss_mm:.0f} mm" in first_page


@pytest.mark.parametrize(
    ("tags", "spacing"),
    [
        ({"ImagerPixelSpacing": [0.1, 0.1]}, None),
        ({"PixelSpacing": [0.1, 0.1]}, None),
        ({"PixelSpacing": [0.1, 0.1], "ImagerPixelSpacing": ["0.10", "0.10"]}, None),
        ({"PixelSpacing": [0.08, 0.09], "ImagerPixelSpacing": [0.1, 0.1]}, (0.08, 0.09)),
        ({"PixelSpacing": [0.1, 0.1], "PixelSpacingCalibrationType": "GEOMETRY"}, (0.1, 0.1)),
        ({"ImagerPixelSpacing": [0.1, 0.1], "EstimatedRadiographicMagnificationFactor": 1.25}, (0.08, 0.08)),
        ({"PixelSpacing": [1, 1], "ImagerPixelSpacing": [0.1, 0.1]}, None),
        ({"PixelSpacing": [0.096, 0.096], "ImagerPixelSpacing": [0.0964, 0.0964]}, None),
        ({"PixelSpacing": [0.2, 0.2], "ImagerPixelSpacing": [0.1, 0.1]}, None),
        ({"PixelSpacing": [0.1, 0.1], "ImagerPixelSpacing": [0, 0]}, None),
        ({"ImagerPixelSpacing": [-0.1, -0.1], "EstimatedRadiographicMagnificationFactor": -1.25}, None),
        (
            {"PixelSpacing": [0.2, 0.2], "ImagerPixelSpacing": [0.1, 0.1]}
            | {"EstimatedRadiographicMagnificationFactor": 1.25},
            None,
        ),
        ({"PixelSpacing": 0.1, "PixelSpacingCalibrationType": "GEOMETRY"}, None),
    ],
)
def test_a_spacing_counts_only_if_it_holds_in_the_patient(tags, spacing):
    dataset = Dataset()
    dataset.update(tags)

    assert calibrated_spacing_mm(dataset) == spacing
