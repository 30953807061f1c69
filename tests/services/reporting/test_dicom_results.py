"""The DICOM objects, read back with pydicom and checked by dciodvfy."""

import copy
import gzip
import io

import nibabel
import numpy as np
import pydicom
import pytest
from highdicom import sr
from pydicom.data import get_charset_files
from pydicom.dataset import Dataset
from pydicom.uid import EnhancedCTImageStorage, ExplicitVRLittleEndian
from scipy import ndimage
from skimage.draw import polygon2mask

from services.reporting import head_ct
from shared.charting.tooth_codes import tooth_code
from shared.imaging.nifti import open_nifti
from shared.records.dental import ARCHES
from shared.records.report import Reason
from tests.support.results import SINGLE_OBJECTS, bleed, finish, radiograph, read_bleed, validator_errors
from tests.support.scans import encoded, head, real_series, save, set_pixels


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def enhanced(scan):
    image = copy.deepcopy(scan[0])
    set_pixels(image, np.stack([frame.pixel_array for frame in scan]))
    image.SOPClassUID = image.file_meta.MediaStorageSOPClassUID = EnhancedCTImageStorage
    groups = {
        "PlaneOrientationSequence": ["ImageOrientationPatient"],
        "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness"],
        "PixelValueTransformationSequence": ["RescaleIntercept", "RescaleSlope"],
    }
    shared = {group: [item(**{tag: image.pop(tag).value for tag in tags})] for group, tags in groups.items()}
    image.SharedFunctionalGroupsSequence = [item(**shared)]
    image.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=[item(ImagePositionPatient=frame.ImagePositionPatient)]) for frame in scan
    ]
    del image.ImagePositionPatient
    return image


def mirrored_and_bare():
    scan = bleed(ImageOrientationPatient=[-1, 0, 0, 0, 1, 0])
    for image in scan:
        set_pixels(image, image.pixel_array[:, ::-1])
        image.ImagePositionPatient[0] = -image.ImagePositionPatient[0]
        for keyword in ("FrameOfReferenceUID", "SliceThickness", "PatientID", "PatientName", "AccessionNumber"):
            del image[keyword]
    return scan[::-1]


def two_enhanced_images():
    scan = head(heights_mm=(12.5, 7.5, 2.5, -2.5))
    return [enhanced(scan[:2]), enhanced(scan[2:])]


SCANS = {
    "tilted and uneven, numbered from the top": lambda: head(heights_mm=(19, 13, 7, 4, 1, -2), tilt_degrees=20),
    "thin": lambda: head(heights_mm=np.arange(3.0, 13), thickness_mm=1),
    "mirrored, head first, without optional tags": mirrored_and_bare,
    "enhanced": two_enhanced_images,
    "one slice": lambda: head(heights_mm=[7.5]),
}


def source_frame(scan, reference):
    """The pixels in HU and the position of the frame that a reference names."""
    [image] = [image for image in scan if image.SOPInstanceUID == reference.ReferencedSOPInstanceUID]
    assert reference.ReferencedSOPClassUID == image.SOPClassUID
    if "ReferencedFrameNumber" not in reference:
        return image.pixel_array - 1024.0, image.ImagePositionPatient
    at = reference.ReferencedFrameNumber - 1
    position = image.PerFrameFunctionalGroupsSequence[at].PlanePositionSequence[0].ImagePositionPatient
    return image.pixel_array[at] - 1024.0, position


def frames(segmentation):
    pixels = segmentation.pixel_array.reshape(-1, segmentation.Rows, segmentation.Columns).astype(bool)
    for frame, groups in zip(pixels, segmentation.PerFrameFunctionalGroupsSequence, strict=True):
        holder = groups if "SegmentIdentificationSequence" in groups else segmentation.SharedFunctionalGroupsSequence[0]
        segment = segmentation.SegmentSequence[holder.SegmentIdentificationSequence[0].ReferencedSegmentNumber - 1]
        yield frame, segment, groups


def content(outputs):
    return sr.srread(io.BytesIO(outputs["measurements.dcm"])).content


def inside(region, shape):
    return polygon2mask(shape, region.value[:, ::-1] - 0.5)


@pytest.mark.parametrize("kind", SCANS)
def test_outlines_lie_on_the_blood_of_the_frames_that_they_name(tmp_path, kind):
    scan = SCANS[kind]()
    save(scan, tmp_path)
    outputs = finish(tmp_path)
    mask, segmentation = np.asarray(open_nifti(outputs["mask.nii.gz"]).dataobj).T, outputs.dicom("segmentation")
    assert (segmentation.SegmentationType, segmentation.file_meta.TransferSyntaxUID) == (
        "BINARY",
        ExplicitVRLittleEndian,
    )
    assert segmentation.pixel_array.sum() == np.count_nonzero(mask) > 0
    for frame, _, groups in frames(segmentation):
        hu, position = source_frame(scan, groups.DerivationImageSequence[0].SourceImageSequence[0])
        assert groups.PlanePositionSequence[0].ImagePositionPatient == pytest.approx(list(position))
        assert mask[outputs.report.details["slice_positions_mm"].index(tuple(position))][frame].all()
        assert hu[frame].mean() > 45

    findings, marked = outputs.report.findings, content(outputs).get_planar_roi_measurement_groups()
    assert [group.get_measurements()[0].value for group in marked] == [finding.volume_ml for finding in findings]
    hu, _ = source_frame(scan, marked[0].roi.ContentSequence[0].ReferencedSOPSequence[0])
    assert hu[inside(marked[0].roi, hu.shape)].mean() == pytest.approx(64, abs=4)
    assert marked[0].finding_sites[0].laterality.meaning == "Left"
    assert [error for output in SINGLE_OBJECTS for error in validator_errors(outputs[f"{output}.dcm"])] == []

    files = outputs.slices()
    assert validator_errors(files[0]) == []
    check_slices([pydicom.dcmread(io.BytesIO(data)) for data in files], scan, mask)


def check_slices(slices, scan, mask):
    """Each lies where its source frame does, with that frame's grey levels, and is coloured beside the blood."""
    assert (
        len({image.SOPInstanceUID for image in slices}) == len({image.InstanceNumber for image in slices}) == len(mask)
    )
    assert len({(image.SeriesInstanceUID, image.FrameOfReferenceUID) for image in slices}) == 1
    for image, blood in zip(slices, mask > 0, strict=True):
        [reference] = image.SourceImageSequence
        hu, position = source_frame(scan, reference)
        assert image.ImagePositionPatient == pytest.approx(list(position))
        assert image.FrameOfReferenceUID == scan[0].get("FrameOfReferenceUID", image.FrameOfReferenceUID)
        if "ReferencedFrameNumber" not in reference:
            [source] = [one for one in scan if one.SOPInstanceUID == reference.ReferencedSOPInstanceUID]
            for keyword in ("InstanceNumber", "ImageOrientationPatient", "PixelSpacing", "SliceThickness"):
                assert image[keyword].value == source.get(keyword)
        between_the_texts = np.s_[40:-40]
        pixels = image.pixel_array[between_the_texts].astype(int)
        is_coloured = np.ptp(pixels, axis=2) > 0
        assert np.array_equal(is_coloured, (ndimage.binary_dilation(blood) & ~blood)[between_the_texts])
        assert np.abs(pixels[..., 0] - hu[between_the_texts].clip(0, 80) * 255 / 80)[~is_coloured].max() <= 1
        assert image.pixel_array[-30:, :40].max() > 150  # the notice, on air


def test_the_report_names_the_segments_and_calls_a_partial_volume_a_lower_bound():
    outputs = read_bleed()
    segmentation, group = outputs.dicom("segmentation"), content(outputs).get_volumetric_roi_measurement_groups()[0]
    assert group.referenced_segment.referenced_sop_instance_uid == segmentation.SOPInstanceUID
    assert group.tracking_uid == segmentation.SegmentSequence[0].TrackingUID
    assert group.get_measurements()[0].derivation.meaning == "Lower bound"
    assert outputs.dicom("measurements").CompletionFlag == "PARTIAL"


@pytest.mark.parametrize("right_width", [10, 30])
@pytest.mark.parametrize("across", [1, -1])
def test_each_side_of_a_bilateral_bleed_gets_its_own_outline(across, right_width):
    outputs = read_bleed()
    images = [image.replace(orientation=[across, 0, 0, 0, 1, 0]) for image in outputs.finished.case.selection.images]
    sides = {"right": np.zeros((3, 256, 256), bool), "left": np.zeros((3, 256, 256), bool)}
    sides["right"][1, 100:140, 50 : 50 + right_width] = sides["left"][1, 100:140, 190:200] = True
    sides = {side: blood[..., ::across] for side, blood in sides.items()}
    findings = [
        outputs.report.findings[0].replace(label="subdural", side=side, key_slice=1, lesions=[lesion])
        for side, blood in sides.items()
        for lesion in [
            outputs.report.findings[0].lesions[0].replace(volume_ml=blood.sum() * 5 * (240 / 256) ** 2 / 1000)
        ]
    ]
    mask = nibabel.Nifti1Image((2 * sum(sides.values())).astype(np.uint8).T, np.eye(4)).to_bytes()
    regions = head_ct.locate(outputs.report.replace(findings=findings), images, gzip.compress(mask))
    for mark, blood in zip(regions.outlines, sides.values(), strict=True):
        assert np.array_equal(polygon2mask((256, 256), mark.points[:, ::-1] - 0.5), blood[1])


def test_a_radiograph_with_no_study_id_spacing_or_frame_of_reference():
    outputs, source, teeth = radiograph(LossyImageCompression="01")
    assert outputs.dicom("segmentation").LossyImageCompression == "01"
    numbers = {"Tooth 16 (FDI)": 16, "Tooth 32 (FDI)": 32, "Unnumbered teeth": 255}
    for frame, segment, groups in frames(outputs.dicom("segmentation")):
        assert np.array_equal(frame, teeth == numbers.pop(segment.SegmentLabel))
        assert (
            groups.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
        )
    assert not numbers
    caries, missing, _ = content(outputs).get_planar_roi_measurement_groups()
    assert np.array_equal(inside(caries.roi, teeth.shape), teeth == 16)
    assert missing.finding_sites[0].value.meaning == "Mandibular left first molar tooth"
    assert [error for output in SINGLE_OBJECTS for error in validator_errors(outputs[f"{output}.dcm"])] == []


def test_a_source_of_a_private_class_is_referred_to_by_that_class():
    outputs = radiograph(SOPClassUID="2.25.1234")[0]
    for result in map(outputs.dicom, ("segmentation", "measurements")):
        assert {tag.value for tag in result.iterall() if tag.keyword == "ReferencedSOPClassUID"} == {"2.25.1234"}


def test_every_tooth_has_its_own_code_on_its_own_side():
    assert len({tooth_code(number).value for number in ARCHES}) == 32
    assert all(("right" in tooth_code(number).meaning.lower()) == (number // 10 in (1, 4)) for number in ARCHES)


def named(sample):
    if sample.endswith(".dcm"):
        source = pydicom.dcmread(get_charset_files(sample)[0])
        return {"SpecificCharacterSet": source.SpecificCharacterSet, "PatientName": source.PatientName}
    return {"SpecificCharacterSet": sample, "PatientName": "Müller^Jörg"}


# Korean, Japanese with an empty first value, and a lone ISO 2022 set are those that highdicom would refuse.
@pytest.mark.parametrize("sample", ["chrKoreanMulti.dcm", "chrH31.dcm", "ISO 2022 IR 100", "chrRuss.dcm", "chrX1.dcm"])
def test_patient_and_study_are_the_sources_byte_for_byte(sample):
    tags = named(sample) | {"PatientID": "0|1^2", "IssuerOfPatientID": "H", "AccessionNumber": "A 7", "PatientSex": "F"}
    outputs, source, _ = radiograph(**tags)
    source = pydicom.dcmread(io.BytesIO(encoded(source)))
    for result in map(outputs.dicom, SINGLE_OBJECTS):
        assert result.get_item("PatientName").value == source.get_item("PatientName").value
        assert {keyword: result.get(keyword) for keyword in tags} == tags
        assert (result.StudyInstanceUID, result.Manufacturer) == (source.StudyInstanceUID, "Readroom")
    assert "Drawn, 3 mm2." in str(outputs.dicom("measurements"))


def test_malformed_optional_tags_stop_no_format():
    source = bleed()[0]
    for keyword, kind, value in (
        ("PatientBirthDate", "DA", "19xx"),
        ("StudyTime", "TM", "9 pm"),
        ("PatientSex", "CS", "U"),
    ):
        source[keyword] = pydicom.DataElement(keyword, kind, value, validation_mode=pydicom.config.IGNORE)
    outputs = read_bleed().but(source)
    assert {outputs.dicom(output).PatientBirthDate for output in SINGLE_OBJECTS[1:]} == {"19xx"}
    assert b"birthDate" not in outputs["fhir.json"]


def test_an_object_made_twice_is_the_same_and_each_has_its_own_series():
    outputs = read_bleed()
    assert [name for name in outputs.names if outputs[name] != outputs.but()[name]] == []
    results = [outputs.dicom(output) for output in SINGLE_OBJECTS]
    assert (
        len({result.SeriesInstanceUID for result in results}) == len({result.SeriesNumber for result in results}) == 4
    )


@pytest.mark.parametrize(
    ("outcome", "detections"),
    [("nothing_detected", "Succeeded"), ("inconclusive", "Partially Succeeded"), ("not_analysed", "Failed")],
)
def test_a_failure_never_looks_like_a_negative(outcome, detections):
    reason = None if outcome == "nothing_detected" else Reason(code="why", message="Why.")
    outputs = read_bleed().but(outcome=outcome, summary="Why.", reason=reason, findings=[], partial=False)
    assert "segmentation.dcm" not in outputs.names
    [group] = content(outputs).get_image_measurement_groups()
    assert [entry.value.meaning.lower() for entry in group.get_qualitative_evaluations()] == [
        outcome.replace("_", " "),
        detections.lower(),
    ]
    report = outputs.dicom("measurements")
    assert (report.CompletionFlag == "COMPLETE") == (reason is None)
    assert (b"This is not a negative result." in outputs["measurements.dcm"]) == (reason is not None)
    assert all(outcome.replace("_", " ") in outputs.dicom(name).SeriesDescription for name in ("measurements", "pdf"))
    assert validator_errors(outputs["measurements.dcm"]) == []


@pytest.mark.parametrize("name", ["head-bleed", "head-tilt-uneven"])
def test_real_scans_give_no_error_but_their_own_invalid_uids(real_data, name):
    outputs, scan = finish(real_data / "dicom" / name), real_series(real_data / "dicom" / name)
    for file in (file for file in outputs.names if file.endswith(".dcm")):
        errors = validator_errors(outputs[file])
        assert [error for error in errors if "ID_" not in error and "contains invalid data values" not in error] == []
        assert pydicom.dcmread(io.BytesIO(outputs[file])).StudyInstanceUID == scan[0].StudyInstanceUID
