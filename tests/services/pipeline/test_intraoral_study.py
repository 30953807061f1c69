"""A study's intraoral images, from their tags to what the PACS gets."""

import io

import numpy as np
import pytest
from pydicom import Dataset, dcmread, uid

from services.pipeline.exams import coding_of
from services.preprocessing.intraoral_tags import intraoral_tags
from services.reporting.on_demand import StoredResults
from shared.charting.tooth_codes import tooth_code
from tests.dental import diseased
from tests.support.results import Site, validator_errors

# Of the drawn panoramic, in which 46 has caries.
RIGHT_BITEWING = np.s_[270:530, 405:635]
UPPER_LEFT = np.s_[200:400, 830:1075]


def coded(value, scheme="SCT"):
    item = Dataset()
    item.CodeValue, item.CodingSchemeDesignator, item.CodeMeaning = value, scheme, "a code"
    return item


def intraoral(study, part, teeth=(), **tags):
    image = diseased().dataset()
    image.set_pixel_data(np.ascontiguousarray(image.pixel_array[part]), "MONOCHROME2", 12)
    image.SOPClassUID = image.file_meta.MediaStorageSOPClassUID = uid.DigitalIntraOralXRayImageStorageForPresentation
    image.update({"Modality": "IO", "StudyInstanceUID": study, "ImagerPixelSpacing": [0.12, 0.12], **tags})
    image.PrimaryAnatomicStructureSequence = [coded(tooth_code(number).value) for number in teeth]
    return image


def test_images_that_come_one_by_one_are_one_mount_in_the_same_series(tmp_path):
    study, site = uid.generate_uid(), Site(tmp_path)
    bitewing = intraoral(study, RIGHT_BITEWING, [16, 15, 14, 13, 12, 46, 45, 44, 43], PatientOrientation=["A", "F"])
    upper = intraoral(study, UPPER_LEFT, [24, 25, 26, 27])
    blank = intraoral(study, np.s_[:1, :1])
    stored = StoredResults(site.database, site.store, coding_of)

    case_id = site.read([bitewing]).id
    case = site.read([upper, blank])

    images = case.report["details"]["images"]
    assert (case.id, case.report["revision"]) == (case_id, 2)
    assert [image["view"] for image in images] == ["upper left periapical", "right bitewing", "intraoral image"]
    assert [bool(image["not_read"]) for image in images] == [False, False, True]
    caries, *others = case.report["findings"]
    # The stump of 15 may count as decayed. The cavity of 46 must not be given to 45 as well.
    assert [(other["jaw"], other["image"]) for other in others] in ([], [("upper", 2)])
    assert (caries["tooth"], caries["side"], caries["jaw"], caries["image"]) == (46, "right", "lower", 2)
    x0, y0, x1, y1 = caries["box_in_file"]
    assert diseased().teeth[RIGHT_BITEWING][(y0 + y1) // 2 - 20, (x0 + x1) // 2] == 46
    assert "segmentation.dcm" not in case.files
    first, second = (dcmread(io.BytesIO(stored.file(f"{case_id}-{number}", "overview.dcm"))) for number in (1, 2))
    assert first.SeriesInstanceUID == second.SeriesInstanceUID
    assert (first.InstanceNumber, second.InstanceNumber) == (1, 2)
    report = stored.file(f"{case_id}-2", "measurements.dcm")
    region, *_ = [each for each in dcmread(io.BytesIO(report)).iterall() if each.keyword == "GraphicData"]
    assert region.value[:2] == [x0, y0]
    assert not validator_errors(report)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (
            {"PrimaryAnatomicStructureSequence": [coded("T-54390", "SRT")]},
            {"teeth": [36], "side": "left", "jaw": "lower"},
        ),
        ({"PrimaryAnatomicStructureSequence": [coded("5140004")]}, {"teeth": [16], "side": "right", "jaw": "upper"}),
        ({"PrimaryAnatomicStructureSequence": [coded("5140004")], "ImageLaterality": "L"}, {}),
        ({"PrimaryAnatomicStructureSequence": [coded("5140004"), coded("88824007")]}, {}),  # with a primary tooth
        ({"AnatomicRegionSequence": [coded("91609006")], "ImageLaterality": "R"}, {"jaw": "lower", "side": "right"}),
        ({"SeriesDescription": "Bite-wing", "ImagerPixelSpacing": [1, 1]}, {"is_bitewing": True}),
        (
            {"PatientOrientation": ["AL", "F"], "PixelSpacing": [0.02, 0.02]},
            {"directions": ("A", "F"), "spacing_mm": 0.02},
        ),
        ({"PatientOrientation": "A", "PixelSpacing": 0.02}, {}),
    ],
)
def test_tags_count_unless_they_are_malformed_or_disagree(tags, expected):
    dataset = Dataset()
    dataset.update(tags)
    assert intraoral_tags(dataset).model_dump(exclude_defaults=True) == expected
