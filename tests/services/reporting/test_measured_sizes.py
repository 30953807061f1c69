"""One read of a drawn collection with a shifted midline, and its figures in every format."""

import io
import json
import math
import re

import hl7
import pypdf
import pytest

from services.classification.bleeds.measurement_errors import FILE, LOG_VOLUME, THICKNESS, MeasurementErrors, Spread
from services.evaluation.head_ct_sizes import Comparison
from services.reporting.alert import Alert
from services.reporting.formats.oru import oru
from shared.destinations import Hl7Destination
from shared.models.folder import SHIPPED, Models
from shared.phantoms.head_ct import Collection, Head
from shared.records.report import Report
from tests.support.results import bleed, finish, validator_errors
from tests.support.scans import head, save
from training.head_ct.measurement_errors import fit_spread

SHIPPED_ERRORS = MeasurementErrors.model_validate_json((SHIPPED / FILE).read_bytes())
SPREADS = {name: Spread(factor=2, measurements=9, patients=7) for name in (LOG_VOLUME, THICKNESS)}


def models_with(errors):
    return Models(threads=1, promoted={FILE: errors.model_dump_json().encode()})


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    drawn = Head(shift_mm=-6, collection=Collection(12, reach_degrees=35))
    save(head(None, head=drawn), folder := tmp_path_factory.mktemp("scan"))
    return finish(folder, models_with(SHIPPED_ERRORS.replace(spreads=SPREADS)))


def test_the_report_gives_each_figure_with_its_error(outputs):
    report = json.loads(outputs["report.json"])
    finding, [shift] = report["findings"][0], report["measurements"]
    assert finding["label"] in ("epidural", "subdural")
    for size in (finding, finding["lesions"][0]):
        assert (size["thickness_mm"], size["thickness_error_mm"]) == (pytest.approx(12, abs=2), 2)
        low, high = size["volume_range_ml"]
        assert high / size["volume_ml"] == pytest.approx(size["volume_ml"] / low, abs=0.01)
        assert size["volume_error_ml"] == pytest.approx(high - size["volume_ml"], abs=0.02)
    assert (
        f"{math.floor(finding['thickness_mm'] - 2)} to {math.ceil(finding['thickness_mm'] + 2)} mm)"
        in finding["explanation"]
    )
    assert report["details"]["total_volume_range_ml"] == finding["volume_range_ml"]
    assert (shift["name"], shift["toward"], shift["value"]) == ("midline_shift", "right", pytest.approx(6, abs=1))


def test_every_format_has_them(outputs):
    finding, [shift] = outputs.report.findings[0], outputs.report.measurements
    expected = {
        "thickness": finding.thickness_mm,
        "thickness_error": 2,
        "volume_error": finding.volume_error_ml,
        "midline_shift": -shift.value,
    }

    def in_sr(item):
        if "MeasuredValueSequence" in item:
            yield item.ConceptNameCodeSequence[0].CodeValue, float(item.MeasuredValueSequence[0].NumericValue)
        for child in item.get("ContentSequence", []):
            yield from in_sr(child)

    parts = [part for one in json.loads(outputs["fhir.json"])["contained"] for part in one.get("component", [])]
    fhir = [(part["code"]["coding"][0]["code"], part.get("valueQuantity", {}).get("value")) for part in parts]
    message = hl7.parse(
        oru(
            Hl7Destination(name="ris", kind="hl7", host="ris", port=1),
            Alert("1", "https://readroom/cases/1"),
            outputs.finished,
        ).decode()
    )
    alert = [(str(row[3][0][0]), float(str(row[5]))) for row in message.segments("OBX") if str(row[2]) == "NM"]
    for numbers in (list(in_sr(outputs.dicom("measurements"))), fhir, alert):
        assert set(expected.items()) <= set(numbers)
    page = " ".join(pypdf.PdfReader(io.BytesIO(outputs["report.pdf"])).pages[0].extract_text().split())
    assert re.search(rf"{finding.thickness_mm:.0f} mm \(\d+ to \d+ mm\)", page)
    for text in (page, str(message), outputs["fhir.json"].decode(), outputs["measurements.dcm"].decode("latin-1")):
        assert "This measurement is not validated" in text
    assert validator_errors(outputs["measurements.dcm"]) == []


def test_a_stored_report_without_them_is_still_written(outputs):
    stored = json.loads(outputs["report.json"])
    for size in (part for finding in stored["findings"] for part in (finding, *finding["lesions"])):
        for name in ("volume_error_ml", "thickness_mm", "thickness_error_mm", "thickness_slice"):
            del size[name]
    details = {name: stored["details"][name] for name in ("total_volume_ml", "slice_positions_mm")}
    old = outputs.but(findings=Report.model_validate(stored).findings, details=details, measurements=[])
    assert b"thickness_error" not in old["fhir.json"] + old["measurements.dcm"]
    assert old["report.pdf"].startswith(b"%PDF")


def test_another_networks_errors_are_not_claimed(tmp_path):
    save(bleed(), tmp_path)
    report = finish(tmp_path, models_with(MeasurementErrors(networks={"head_ct_blood": "0"}, spreads=SPREADS))).report
    assert (report.findings[0].volume_error_ml, report.details["total_volume_error_ml"]) == (None, None)
    assert "The error of a volume has not been measured for this network." in report.details["method_notes"]


def test_the_shipped_errors_are_those_of_the_shipped_network():
    assert SHIPPED_ERRORS.networks
    assert SHIPPED_ERRORS.networks == Models().networks(SHIPPED_ERRORS.networks)


@pytest.mark.parametrize(("patients", "factor"), [(3, None), (4, 4), (9, 8), (11, 10), (14, 12)])
def test_few_patients_give_a_wider_error_or_none(patients, factor):
    spread = fit_spread([[Comparison("thickness", 20, 20 - error, None)] for error in range(1, patients + 1)])
    assert (spread and spread.factor) == factor
