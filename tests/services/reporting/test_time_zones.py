"""Readroom's clock runs in UTC here, as in a container, and the scanner's does not."""

import io

import hl7
import pydicom
import pytest
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message
from PIL import Image
from pydicom.valuerep import DT

from services.reporting.alert import Alert
from services.reporting.formats.oru import oru
from services.reporting.formats.secondary_capture import secondary_capture
from shared.destinations import Hl7Destination
from tests.support.results import MADE_AT, bleed, read_bleed, validator_errors

RIS = Hl7Destination(name="ris", host="127.0.0.1", port=1)


def studied_in(zone, time="223000"):
    tags = {} if zone is None else {"TimezoneOffsetFromUTC": zone}
    return read_bleed().but(bleed(StudyDate="20260303", StudyTime=time, **tags)[0])


def dicom_files(outputs):
    overview = secondary_capture(Image.new("RGB", (8, 8)), outputs.finished)
    return [overview, *(outputs[f"{output}.dcm"] for output in ("segmentation", "measurements", "pdf"))]


@pytest.mark.parametrize(
    ("zone", "time", "sent_at", "studied_at"),
    [
        ("-0600", "223000", "20260304050607+0000", "202603032230-0600"),
        ("+0545", "223000", "20260304050607+0000", "202603032230+0545"),
        ("+0000", "223000", "20260304050607+0000", "202603032230+0000"),
        ("-0600", "22", "20260304050607+0000", "202603032200-0600"),
        ("-0600", "", "20260304050607+0000", "20260303"),
        (None, "223000", "20260304050607", "202603032230"),
        ("CET", "223000", "20260304050607", "202603032230"),
    ],
)
def test_hl7_never_lends_the_study_readrooms_zone(zone, time, sent_at, studied_at):
    text = oru(RIS, Alert("ID1", "https://readroom/cases/1"), studied_in(zone, time).finished).decode()
    assert parse_message(text, validation_level=VALIDATION_LEVEL.STRICT).validate()
    message = hl7.parse(text)
    assert [message["MSH.F7"], message["OBR.F7"], message["OBR.F22"]] == [sent_at, studied_at, "20260304050607+0000"]


def test_dicom_results_are_dated_in_the_zone_of_their_study():
    for data in dicom_files(studied_in("-0600")):
        result = pydicom.dcmread(io.BytesIO(data))
        assert (result.StudyDate, result.StudyTime, result.TimezoneOffsetFromUTC) == ("20260303", "223000", "-0600")
        assert (result.ContentDate, result.ContentTime) == (result.SeriesDate, result.SeriesTime)
        assert DT(result.ContentDate + result.ContentTime + result.TimezoneOffsetFromUTC) == MADE_AT
        assert result.get("TimeOfSecondaryCapture", "230607") == result.InstanceCreationTime == "230607"
        assert validator_errors(data) == []


def test_without_the_studys_zone_a_result_states_only_its_own():
    for data in dicom_files(studied_in(None)):
        result = pydicom.dcmread(io.BytesIO(data))
        assert "TimezoneOffsetFromUTC" not in result
        assert DT(result.ContributingEquipmentSequence[0].ContributionDateTime) == MADE_AT
