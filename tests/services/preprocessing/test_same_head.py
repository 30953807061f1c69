"""However a head is stored, it gives the same volume in HU; and where the slices differ, the same finding."""

import io
from functools import partial

import imagecodecs
import numpy as np
import pytest
from pydicom import Dataset, uid

from services.ingestion.head_ct import select
from services.ingestion.study import plan
from services.preprocessing import head_ct
from shared.errors import DeclinedError, OtherExamError
from shared.intake.files import File, Intake
from shared.records.images import Originals
from shared.settings import SeriesRules
from tests.support import storage_forms as forms
from tests.support.readroom import analyze
from tests.support.scans import BLEED, head
from tests.support.storage_forms import files_of

LOSSLESS = [*uid.UncompressedTransferSyntaxes, uid.RLELossless, *forms.ENCODERS]
CIRCLE = np.hypot(*np.ogrid[-1:1:256j, -1:1:256j]) <= 1


def slices():
    return head(heights_mm=(0.0, 5.0, 10.0))


def volume_of(files):
    intake = Intake()
    found = list(intake.images(File(name, len(data), partial(io.BytesIO, data)) for name, data in files.items()))
    [selection] = plan([image for image, _, _ in found], [select], SeriesRules(), intake.skipped)
    by_digest = {image.digest: data for image, _, data in found}
    return head_ct.run(selection, Originals(lambda image: by_digest[image.digest]))


@pytest.fixture(scope="module")
def expected():
    return volume_of(files_of(slices()))


def each(change, *arguments):
    return lambda scan: files_of([change(image, *arguments) for image in scan])


def tagged(**tags):
    return each(lambda image: image.update(tags) or image)


def bare(syntax):
    return lambda scan: {f"IM{at}": forms.without_file_meta(image, syntax) for at, image in enumerate(scan)}


def compressed_enhanced(scan):
    whole = forms.enhanced(scan)
    frames = map(forms.ENCODERS[uid.JPEGLosslessSV1], whole.pixel_array)
    return files_of([forms.with_codestream(whole, uid.JPEGLosslessSV1, *frames)])


def without_rescale(image):
    del forms.rescaled(image, 1, 0, np.int16).RescaleIntercept, image.RescaleSlope
    return image


FORMS = {
    "mirrored": each(forms.flipped, 1, -1),
    "prone": each(forms.flipped, -1, -1),
    "signed": each(forms.rescaled, 1, 0, np.int16),
    "another slope": each(forms.rescaled, 0.25, -2048, np.uint16),
    "a negative slope": each(forms.rescaled, -1, 3071, np.uint16),
    "in HU without rescale tags": each(without_rescale),
    "reverse order": lambda scan: files_of(scan[::-1]),
    "a thickness that is not the step": tagged(SliceThickness=7, SpacingBetweenSlices=-2.5),
    "shown inverted": tagged(PhotometricInterpretation="MONOCHROME1", PresentationLUTShape="INVERSE"),
    "a Korean name": each(forms.with_korean_name),
    "a misspelt character set": lambda scan: {
        name: data.replace(b"ISO_IR 192", b"ISO IR 192")
        for name, data in tagged(SpecificCharacterSet="ISO_IR 192", PatientName="Müller")(scan).items()
    },
    "zeros after the end": lambda scan: {name: data + bytes(100_000) for name, data in files_of(scan).items()},
    "implicit without file meta": bare(uid.ImplicitVRLittleEndian),
    "explicit without file meta": bare(uid.ExplicitVRLittleEndian),
    "big-endian without file meta": bare(uid.ExplicitVRBigEndian),
    "enhanced": lambda scan: files_of([forms.enhanced(scan[::-1])]),
    "enhanced and compressed": compressed_enhanced,
    "zipped on a Mac": lambda scan: forms.zipped_on_a_mac(files_of(scan)),
    "a zip in a zip": lambda scan: {"outer": forms.zipped({"inner": forms.zipped(files_of(scan))})},
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_same_volume(form, expected):
    volume = volume_of(FORMS[form](slices()))
    assert np.array_equal(volume.hu, expected.hu)
    assert (volume.thickness_mm, volume.spacing_mm, volume.gaps) == ([5, 5, 5], expected.spacing_mm, [])


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("syntax", LOSSLESS, ids=lambda syntax: syntax.keyword)
def test_every_lossless_syntax_equals_its_twin_whatever_lies_above_the_stored_bits(syntax, signed, expected):
    [image] = scan = slices()[1:2]
    if signed:
        forms.rescaled(image, 1, 0, np.int16)
    words = image.pixel_array.view(np.uint16) & 0x1FFF | 0xA000  # as an overlay in the high bits leaves them
    image.PixelData, image.BitsStored, image.HighBit = words.tobytes(), 13, 12
    forms.in_syntax(image, syntax)
    assert np.array_equal(volume_of(files_of(scan)).hu[0], expected.hu[1])


def test_signed_pixels_in_an_unsigned_13_bit_jpeg_2000(expected):
    image = forms.rescaled(slices()[1], 1, 0, np.int16)
    stream = imagecodecs.jpeg2k_encode(
        image.pixel_array.view(np.uint16) & 0x1FFF, codecformat="j2k", reversible=True, bitspersample=13
    )
    image.BitsStored, image.HighBit = 13, 12
    assert np.array_equal(
        volume_of(files_of([forms.with_codestream(image, uid.JPEG2000Lossless, stream)])).hu[0], expected.hu[1]
    )


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGExtended12Bit, partial(imagecodecs.jpeg8_encode, level=100, bitspersample=12)),
        (uid.JPEGLSNearLossless, partial(imagecodecs.jpegls_encode, level=2)),
        (uid.JPEG2000, partial(imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=False)),
    ],
)
def test_a_lossy_syntax_comes_close_to_its_twin(syntax, encode, expected):
    image = slices()[1]
    hu = volume_of(files_of([forms.with_codestream(image, syntax, encode(image.pixel_array))])).hu[0]
    assert np.abs(hu - expected.hu[1]).mean() < 2


@pytest.mark.parametrize("is_tagged", [False, True])
@pytest.mark.parametrize("value", [-32768, -2000, 0, 1024, 4095, 32767])
def test_padding_becomes_air(value, is_tagged, expected):
    hu = volume_of(each(forms.padded, value, is_tagged)(slices())).hu
    assert np.array_equal(hu, np.where(CIRCLE, expected.hu, -1024))


@pytest.mark.parametrize(("padding", "is_tagged"), [(-2000, False), (-2000, True), (0, True), (4000, True)])
def test_padding_does_not_pass_for_air_where_the_intercept_is_missing(padding, is_tagged):
    scan = [forms.padded(image, padding, is_tagged) for image in slices()]
    for image in scan:
        del image.RescaleIntercept
    with pytest.raises(DeclinedError, match="not Hounsfield units") as caught:
        volume_of(files_of(scan))
    assert not isinstance(caught.value, OtherExamError)


def test_one_slice_without_its_intercept_is_a_gap():
    scan = slices()
    del scan[1].RescaleIntercept
    [gap] = volume_of(files_of(scan)).gaps
    assert (gap.code, "001.dcm: it lacks the Rescale Intercept" in gap.message) == ("unreadable_slices", True)


def test_frames_that_are_not_parallel_are_not_stacked():
    whole = forms.enhanced(slices())
    whole.PerFrameFunctionalGroupsSequence[2].PlaneOrientationSequence = [Dataset()]
    whole.PerFrameFunctionalGroupsSequence[2].PlaneOrientationSequence[0].ImageOrientationPatient = [0, 1, 0, 0, 0, -1]
    with pytest.raises(DeclinedError, match="Image Orientation"):
        volume_of(files_of([whole]))


@pytest.mark.parametrize("tilt", [-30, 15, 30])
def test_a_tilted_bleed_keeps_its_volume(tilt):
    scan = head(heights_mm=np.arange(-16.0, 32, 4), tilt_degrees=tilt, thickness_mm=4)
    volume = volume_of(files_of(scan))
    around_the_bleed = volume.hu[:, 85:158, 140:180]
    ml = ((around_the_bleed > 45) & (around_the_bleed < 80)).sum((1, 2)) @ volume.thickness_mm * volume.pixel_mm2 / 1000
    assert ml == pytest.approx(BLEED.volume_ml, rel=0.05)


def thin():
    return files_of(head(heights_mm=np.arange(-15.0, 35), thickness_mm=1))


def uneven():
    return files_of(head(heights_mm=[*range(-18, 9, 3), *range(9, 40, 6)], thickness_mm=None))


def everything_at_once():
    scan = head(heights_mm=np.arange(-20.0, 40, 5), tilt_degrees=-15)
    for image in scan:
        forms.with_korean_name(forms.padded(forms.flipped(image, -1, 1), -2000))
        forms.in_syntax(image, uid.JPEGLosslessSV1)
    return forms.zipped_on_a_mac(files_of(scan[::-1]))


def enhanced():
    return files_of([forms.enhanced([forms.flipped(image, -1, -1) for image in head()[11:22]])])


@pytest.mark.parametrize("files", [thin, uneven, everything_at_once, enhanced])
def test_the_finding_has_the_same_side_and_volume(files, tmp_path):
    (tmp_path / "scan").mkdir()
    for name, data in files().items():
        (tmp_path / "scan" / name).write_bytes(data)
    code, [line] = analyze(tmp_path / "scan", out=tmp_path / "out")
    [finding] = line["report"]["findings"]
    assert (code, finding["side"]) == (0, "left")
    assert finding["volume_ml"] == pytest.approx(BLEED.volume_ml, rel=0.12)
    assert {entry["reason"]["code"] for entry in line["report"]["skipped"]} <= {"index_file"}
