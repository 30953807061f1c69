"""Air inside the skull: where it is found, what must not pass for it, and every form in which it is told."""

import io
import json

import numpy as np
import pydicom
import pypdf
import pytest
from PIL import Image

from services.classification.intracranial_air import find_pockets, with_intracranial_air
from services.reporting.alert import Alert
from services.reporting.formats.oru import oru
from services.reporting.head_ct_picture import LABEL_COLOURS
from services.reporting.overview import BANNER_COLOURS
from services.reporting.sending import webhook
from services.segmentation.skull import find_anatomy
from shared.cases.changes import differs_materially
from shared.destinations import Hl7Destination
from shared.phantoms.head_ct import FIELD_MM
from shared.records.head_ct import Diagnosis
from shared.records.report import Verdict
from tests.support.results import SINGLE_OBJECTS, finish, validator_errors
from tests.support.scans import HEIGHTS_MM, head, real_series, save, set_pixels, volume_of

STEPS_MM = (np.arange(256) - 127.5) * FIELD_MM / 256
AIR, FAT, BONE, METAL = -1000, -120, 900, 3071


def ball(left_mm, back_mm, up_mm, radius_mm):
    up = np.array(HEIGHTS_MM)[:, None, None]
    return (STEPS_MM - left_mm) ** 2 + (STEPS_MM[:, None] - back_mm) ** 2 + (up - up_mm) ** 2 < radius_mm**2


@pytest.fixture(scope="module")
def normal():
    return volume_of(head(None))


def read(volume, *painted, partial=False):
    hu = volume.hu.copy()
    for where, value in painted:
        hu[where] = value + np.random.default_rng(0).normal(0, 12, where.sum())
    volume = volume.replace(hu=hu)
    verdict = Verdict(outcome="nothing_detected", summary="No haemorrhage detected.", partial=partial)
    diagnosis = Diagnosis(verdict=verdict, mask=np.zeros(hu.shape, np.uint8), key_slabs=[])
    return with_intracranial_air(diagnosis, volume, find_anatomy(volume)).verdict


@pytest.mark.parametrize(
    ("air", "side"),
    [
        (ball(30, -20, 17.5, 2), "left"),
        (ball(-59, 0, 22.5, 4), "right"),  # against the inner table
        (ball(0, 40, 32.5, 3), "midline"),
        (ball(30, -30, 22.5, 8) | ball(-30, -30, 22.5, 8), None),
    ],
)
def test_a_bubble_is_found_with_its_side_and_volume(normal, air, side):
    verdict = read(normal, (air, AIR))
    [finding] = verdict.other_findings
    assert (finding.label, finding.side, finding.is_bilateral) == ("intracranial_air", side, side is None)
    assert finding.volume_ml == pytest.approx(air.sum() * 5 * normal.pixel_mm2 / 1000, rel=0.1)
    assert air[finding.key_slice].sum() == air.sum((1, 2)).max()
    assert (verdict.summary.startswith("Intracranial air suspected"), verdict.not_assessed) == (True, [])


@pytest.mark.parametrize("depth_mm", [5, 40])
def test_air_that_has_risen_under_the_forehead_is_found_whole(normal, depth_mm):
    up = np.array(HEIGHTS_MM)[:, None, None]
    in_skull = (STEPS_MM / 68) ** 2 + (STEPS_MM[:, None] / 84) ** 2 + (up / 70) ** 2 < 1
    air = in_skull & (STEPS_MM[:, None] < depth_mm - 84) & (up > -10)
    [finding] = read(normal, (air, AIR)).other_findings
    assert finding.volume_ml == pytest.approx(air.sum() * 5 * normal.pixel_mm2 / 1000, rel=0.15)


@pytest.mark.parametrize(
    "painted",
    [
        pytest.param([], id="nothing"),
        pytest.param([(ball(0, 0, 22.5, 10), FAT)], id="a lipoma"),
        pytest.param([(ball(0, -76, -2.5, 11), BONE), (ball(0, -76, -2.5, 8), AIR)], id="a frontal sinus"),
        pytest.param(
            [(ball(45, 10, -27.5, 11), BONE), (ball(45, 10, -27.5, 8), AIR), (ball(45, 10, -17.5, 4.9), -500)],
            id="a mastoid whose roof is blurred away",
        ),
        pytest.param([(ball(20, 0, 2.5, 4), METAL), (ball(28, 0, 2.5, 3), -600)], id="the streak of a clip"),
    ],
)
def test_what_is_no_air_in_the_cavity_raises_no_alarm(normal, painted):
    verdict = read(normal, *painted)
    assert (verdict.other_findings, verdict.not_assessed, verdict.summary) == ([], [], "No haemorrhage detected.")


def test_air_is_not_assessed_where_it_cannot_be_ruled_out(normal):
    for verdict in (read(normal, partial=True), read(normal.replace(bone_kernel=True))):
        assert verdict.not_assessed == ["intracranial air"]


@pytest.mark.parametrize("name", ["head-bleed", "head-jpeg-lossless", "head-tilt-uneven"])
def test_real_sinuses_and_mastoids_raise_no_alarm(real_data, name):
    volume = volume_of(real_series(real_data / "dicom" / name))
    assert find_pockets(volume, find_anatomy(volume).cavity) == []


def test_every_form_names_air_and_none_shows_a_negative(tmp_path):
    scan = head(None)
    for image, air in zip(scan, ball(30, -20, 17.5, 7), strict=True):
        set_pixels(image, np.where(air, 24, image.pixel_array)[:, ::-1])  # stored in a mirror
        image.ImageOrientationPatient = [-1, 0, 0, 0, 1, 0]
        image.ImagePositionPatient[0] = -image.ImagePositionPatient[0]
    save(scan, tmp_path)
    outputs = finish(tmp_path)
    report, alert = outputs.report, Alert("1", "https://readroom/cases/1")
    assert (report.outcome, report.findings, report.other_findings[0].side) == ("nothing_detected", [], "left")
    assert differs_materially(report, report.replace(other_findings=[]))

    page = pypdf.PdfReader(io.BytesIO(outputs["report.pdf"])).pages[0].extract_text()
    hl7 = oru(Hl7Destination(name="ris", host="ris", port=1), alert, outputs.finished).decode()
    assert "NOTHING" not in page
    assert "intracranial_air^Intracranial air^99READROOM|||A|" in hl7
    assert "Intracranial air suspected: left" in page
    assert webhook._payload(alert, outputs.finished, False)["other_findings"][0]["label"] == "intracranial_air"
    outcome, air = json.loads(outputs["fhir.json"])["contained"][1:]
    assert outcome["interpretation"][0]["coding"][0]["code"] == "A"
    assert air["valueCodeableConcept"]["coding"][0]["code"] == "intracranial_air"
    for output in SINGLE_OBJECTS:
        assert "intracranial air" in outputs.dicom(output).SeriesDescription
        assert validator_errors(outputs[f"{output}.dcm"]) == []

    overview = np.asarray(Image.open(io.BytesIO(outputs["overview.png"])))
    assert tuple(overview[0, 0]) == BANNER_COLOURS["inconclusive"]
    key_image = pydicom.dcmread(io.BytesIO(outputs.slices()[report.other_findings[0].key_slice])).pixel_array
    ring = np.argwhere((key_image[40:] == LABEL_COLOURS["intracranial_air"]).all(2)) + np.array([40, 0])
    assert STEPS_MM[np.rint(ring.mean(0)).astype(int)] == pytest.approx([-20, -30], abs=1.5)
