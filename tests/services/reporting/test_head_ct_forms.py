"""A bleed's window, site, shape, density and ranges, as the pictures and the formats give them."""

import io
import json

import numpy as np
import pydicom
import pytest
from highdicom import sr
from pypdf import PdfReader

from services.reporting.alert import Alert
from services.reporting.formats.oru import oru
from services.reporting.head_ct_picture import CANDIDATE_COLOUR, choose_tiles, draw_tile, legend
from services.reporting.sending import webhook
from shared.destinations import Hl7Destination
from shared.records.head_ct import Bleed, Caliper, Diagnosis
from tests.support.results import bleed, finish, read_bleed, validator_errors
from tests.support.scans import head, save, volume_of

ALERT = Alert("1", "https://readroom/cases/1")
RIS = Hl7Destination(name="ris", host="ris", port=1)


def finding(**changes):
    return Bleed.of(read_bleed().report.findings[0]).replace(volume_is_lower_bound=False, **changes)


def diagnosis_of(volume, findings, **more):
    verdict = read_bleed().report.replace(findings=findings)
    return Diagnosis(verdict=verdict, mask=np.zeros(volume.hu.shape, np.uint8), key_slabs=[0, 1], **more)


@pytest.fixture(scope="module")
def volume():
    return volume_of(bleed())


@pytest.mark.parametrize(
    ("label", "thickness_mm", "density", "window"),
    [
        ("subdural", 4, "hyperdense", "subdural"),
        ("epidural", 6, "mixed", "subdural"),
        ("subdural", 15, "hyperdense", "brain"),
        ("subdural", 4, "hypodense", "brain"),
        ("intraparenchymal", None, "hyperdense", "brain"),
    ],
)
def test_only_thin_dense_blood_against_the_skull_gets_the_subdural_window(volume, label, thickness_mm, density, window):
    found = finding(label=label, thickness_mm=thickness_mm, density=density, key_slice=1)
    assert choose_tiles(volume, diagnosis_of(volume, [found])) == [(0, "brain"), (1, window)]


def test_a_candidate_is_boxed_and_not_painted_over(volume):
    box = Caliper(kind="candidate", slab=1, ends_px=[(110, 150), (130, 170)], text="")
    tile = np.asarray(draw_tile(volume, diagnosis_of(volume, [], rulers=[box]), 1, "brain", 400))
    drawn = np.argwhere((tile == CANDIDATE_COLOUR).all(2))
    row, column = np.rint(drawn.mean(0)).astype(int)
    assert tile[row, column].tolist() == [pytest.approx(64 * 255 / 80, abs=30)] * 3


def test_every_format_has_site_shape_density_range_and_image_number():
    found = finding(site="frontal", further_lobes=["parietal"], shape="rounded", density="hyperdense", key_slice=1)
    found = found.replace(volume_ml=14, volume_range_ml=(12, 17))
    outputs = read_bleed().but(findings=[found], details=read_bleed().report.details | {"image_numbers": [43, 42, 41]})
    snomed = {"83251001", "16630005", "42700002", "129744006"}  # the two lobes, round, high density

    [group] = sr.srread(io.BytesIO(outputs["measurements.dcm"])).content.get_planar_roi_measurement_groups()
    assert {item.value.value for item in (*group.finding_sites, *group.get_qualitative_evaluations())} == snomed
    assert {("volume_low", 12), ("volume_high", 17)} < {(one.name.value, one.value) for one in group.get_measurements()}
    assert validator_errors(outputs["measurements.dcm"]) == []
    observation = json.loads(outputs["fhir.json"])["contained"][-1]
    coded = [part["valueCodeableConcept"] for part in observation["component"] if "valueCodeableConcept" in part]
    assert snomed < {concept["coding"][0]["code"] for concept in coded}
    assert observation["bodySite"]["text"] == "left frontal and parietal"
    message = oru(RIS, ALERT, outputs.finished).decode()
    assert [text for text in (*snomed, "volume_high", "image 42") if text not in message] == []
    page = " ".join(PdfReader(io.BytesIO(outputs["report.pdf"])).pages[0].extract_text().split())
    assert "left frontal and parietal hyperdense 14 mL (12 to 17 mL) image 42" in page
    [told] = webhook._payload(ALERT, outputs.finished, False)["findings"]
    assert (told["site"], told["volume_range_ml"], told["key_image"]) == ("frontal", (12, 17), "image 42")


def test_fluid_is_not_called_a_haemorrhage_and_is_not_flagged_as_critical():
    fluid = finding(label="subdural", density="hypodense", mean_hu=12, explanation="Fluid.")
    outputs = read_bleed().but(findings=[fluid], summary="Fluid.", details={"non_urgent": True})
    message = oru(RIS, ALERT, outputs.finished).decode()
    assert "Subdural low-density collection^99READROOM|||A|" in message
    assert "|AA|" not in message
    assert "aemorrhage" not in message + outputs["fhir.json"].decode()
    assert legend(outputs.report) == {"subdural": "low-density collection"}


def test_a_damaged_slice_keeps_its_place_in_the_series(tmp_path):
    damaged = save(head(heights_mm=(-2.5, 2.5, 7.5, 12.5)), tmp_path)[1]
    damaged.write_bytes(damaged.read_bytes()[:-9000])
    slices = [pydicom.dcmread(io.BytesIO(data)) for data in finish(tmp_path).slices()]
    assert [image.InstanceNumber for image in slices] == [1, 2, 3, 4]
    assert [bool(image.pixel_array[60:200].any()) for image in slices] == [True, False, True, True]
