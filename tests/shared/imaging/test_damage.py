"""Cut or zeroed at any place, an image is refused or gives the same pixels. A sound one is never refused."""

import contextlib
import gzip
import io
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from pydicom import uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate

from services.pipeline.reading import read, readings_of
from shared.errors import InputError
from shared.imaging.dicom import read_dataset, stored_frames
from shared.imaging.nifti import open_nifti
from shared.imaging.pictures import read_picture
from shared.models.folder import Models
from tests.dental import diseased
from tests.support import damage, scans
from tests.support.damage import ENCAPSULATED, HARMS, PICTURE_FORMS, radiograph_pixels, slice_pixels
from tests.three_levels import as_dicom, encoded

ROWS, COLUMNS = np.ogrid[:96, :200]
FILM = np.rint(120 + 50 * np.sin(COLUMNS / 9) + ROWS / 3 + np.random.default_rng(0).normal(0, 4, (96, 200)))
FILM = FILM.astype(np.uint8)
SLICE = np.where(np.hypot(ROWS - 48, COLUMNS / 2 - 50) < 44, FILM.astype(np.uint16) * 9, 0).astype(np.uint16)
SECTOR_BYTES = 512  # a shorter stretch of zeros can pass for data


def assert_refused_or_unchanged(decode, whole, parts=None, wrap=bytes):
    """Each harm is done at a dozen places of `parts`, which `wrap` makes a file of."""
    expected, parts, random = decode(whole), parts or whole, np.random.default_rng(len(whole))
    for harm in HARMS:
        for at in random.integers(1, len(parts) - 16, 12):
            try:
                pixels = decode(wrap(harm(parts, at, SECTOR_BYTES * random.integers(1, 5))))
            except InputError:
                continue
            assert np.array_equal(pixels, expected), (harm.__name__, at)


@pytest.mark.parametrize("syntax", [*ENCAPSULATED, uid.DeflatedExplicitVRLittleEndian], ids=lambda each: each.keyword)
def test_a_damaged_dicom_file(syntax):
    whole = damage.dicom_file(SLICE, syntax, fragments=3 if syntax in ENCAPSULATED[1:] else 1)
    assert np.array_equal(slice_pixels(whole + bytes(4096)), slice_pixels(whole))
    assert_refused_or_unchanged(slice_pixels, whole)


@pytest.mark.parametrize("syntax", ENCAPSULATED, ids=lambda each: each.keyword)
def test_a_damaged_stream_in_a_well_formed_file(syntax):
    whole = damage.dicom_file(SLICE, syntax)
    stream = damage.codestream_of(whole)
    assert np.array_equal(slice_pixels(damage.rewrapped(whole, stream + bytes(64))), slice_pixels(whole))
    assert_refused_or_unchanged(slice_pixels, whole, stream, lambda harmed: damage.rewrapped(whole, harmed))


@pytest.mark.parametrize("syntax", ENCAPSULATED, ids=lambda each: each.keyword)
def test_a_damaged_frame_costs_no_other(syntax):
    whole = damage.dicom_file(SLICE, syntax)
    image, stream = pydicom.dcmread(io.BytesIO(whole)), damage.codestream_of(whole)
    frames = [stream, damage.cut_and_closed(stream, len(stream) // 4 * 2), stream]
    image.NumberOfFrames, image.PixelData = 3, encapsulate(frames, 1 if syntax == uid.RLELossless else 2)
    image = read_dataset(scans.encoded(image))
    assert np.array_equal(list(stored_frames(image, [0, 2])), [slice_pixels(whole)] * 2)
    with pytest.raises(InputError, match="damaged or cut short"):
        next(stored_frames(image, [1]))


@pytest.mark.parametrize("syntax", ENCAPSULATED, ids=lambda each: each.keyword)
@pytest.mark.parametrize("padding", [0, 1, 2048, 4095])
def test_a_slice_whose_last_rows_are_padding_is_sound(syntax, padding):
    pixels = np.pad(SLICE, [(0, 416), (156, 156)], constant_values=padding)
    assert slice_pixels(damage.dicom_file(pixels, syntax)).shape == (512, 512)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless], ids=lambda each: each.keyword)
def test_zeros_anywhere_in_the_tags_are_no_crash(syntax):
    whole = damage.dicom_file(SLICE, syntax)
    for at in range(128, whole.index(b"\xe0\x7f\x10\0") + 12):
        with contextlib.suppress(InputError):
            assert slice_pixels(damage.zeroed(whole, at, 16)).ndim == 2


@pytest.mark.parametrize("name", ["JPEG2000.dcm", "JPGExtended.dcm", "SC_rgb_jpeg_gdcm.dcm", "image_dfl.dcm"])
def test_other_writers_streams_are_sound(name):
    image = read_dataset(Path(get_testdata_file(name, download=False)).read_bytes())
    assert next(stored_frames(image)).shape[:2] == (image.Rows, image.Columns)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", [form for form in PICTURE_FORMS if form != "tiff"])
@pytest.mark.parametrize("colour", [False, True])
def test_a_damaged_picture(form, colour):
    whole = damage.picture_file(np.dstack([FILM, FILM, FILM - 30]) if colour else FILM, form)
    assert_refused_or_unchanged(radiograph_pixels, whole)


def test_a_progressive_jpeg_that_is_closed_between_two_scans():
    whole = damage.picture_file(FILM, "progressive jpeg")
    with pytest.raises(InputError, match="damaged"):
        read_picture(damage.cut_and_closed(whole, whole.rindex(b"\xff\xc4")))


def test_a_png_whose_rows_end_early():
    assert np.array_equal(read_picture(damage.png_of_rows(200, 96, FILM)).levels, FILM)
    with pytest.raises(InputError, match="damaged"):
        read_picture(damage.png_of_rows(200, 96, FILM[:60]))


UNCOMPRESSED = {
    "tiff": lambda pixels: encoded(pixels, "TIFF"),
    "colour tiff": lambda pixels: encoded(np.dstack([pixels] * 3), "TIFF"),
    "dicom": lambda pixels: as_dicom(pixels.astype(np.uint16) * 16),
    "inverse dicom": lambda pixels: as_dicom(255 - pixels, "MONOCHROME1", WindowCenter=128, WindowWidth=200),
}


@pytest.mark.parametrize("form", UNCOMPRESSED)
@given(st.integers(10, 70), st.integers(0, 199), st.one_of(st.just(1.0), st.floats(0.06, 0.2)))
def test_zeros_in_uncompressed_pixels(form, row, column, share):
    whole = UNCOMPRESSED[form](FILM)
    pixel_bytes = len(whole) // FILM.size
    at = len(whole) - pixel_bytes * (FILM.size - row * 200 - column)
    with pytest.raises(InputError, match="damaged"):
        read_picture(damage.zeroed(whole, at, int(share * FILM.size) * pixel_bytes))


def test_a_sector_of_zeros_within_one_row():
    pixels = np.tile(FILM, 3)
    pixels[40, 100:356] = 0
    with pytest.raises(InputError, match="damaged"):
        read_picture(UNCOMPRESSED["dicom"](pixels))


def labelled(level):
    image = Image.fromarray(np.pad(np.tile(FILM, 2), [(0, 40), (0, 0)], constant_values=level))
    draw = ImageDraw.Draw(image)
    draw.text((10, 118), "DOE^JANE  R", fill=255 - level)
    draw.rectangle((20, 20, 380, 60), outline=level)
    return np.asarray(image)


@pytest.mark.parametrize("form", PICTURE_FORMS)
@pytest.mark.parametrize("level", [0, 255])
def test_borders_labels_mounts_and_trailers_are_sound(form, level):
    framed = Image.fromarray(np.pad(FILM, 40, constant_values=level))
    pictures = [
        framed,
        *(framed.rotate(degrees, fillcolor=level) for degrees in (0.4, 2, 10)),
        np.pad(FILM, [(0, 16), (0, 0)], constant_values=level),
        np.tile(np.pad(FILM, 5, constant_values=level), (2, 2)),
        labelled(level),
        np.full((500, 500), level, np.uint8),
    ]
    for picture in pictures:
        whole = damage.picture_file(picture, form)
        for trailer in (bytes(4096), b"\xff\xd8 made by \xff\xda a camera"):
            assert np.array_equal(radiograph_pixels(whole + trailer), radiograph_pixels(whole))


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 100), st.integers(0, 2), st.booleans(), st.integers(0, 3))
def test_a_jpeg_of_any_size_and_layout_is_sound(rows, columns, quality, subsampling, progressive, restarts):
    pixels = np.dstack([FILM, FILM[::-1], FILM[:, ::-1]])[:rows, :columns]
    options = {"quality": quality, "subsampling": subsampling, "progressive": progressive}
    data = encoded(pixels, "JPEG", restart_marker_blocks=restarts, **options)
    assert read_picture(data).levels.shape == (rows, columns)


def test_a_jpeg_may_leave_out_the_standard_tables():
    whole = bytes(imagecodecs.jpeg8_encode(FILM, optimize=False))
    bare = whole[: whole.index(b"\xff\xc4")] + whole[whole.index(b"\xff\xda") :]
    assert np.array_equal(read_picture(bare).levels, read_picture(whole).levels)


def test_a_damaged_gzipped_nifti():
    whole = gzip.compress(nibabel.Nifti1Image(np.dstack([SLICE] * 3), np.eye(4)).to_bytes(), mtime=0)
    assert np.array_equal(open_nifti(whole + bytes(4096)).dataobj[..., 2], SLICE)
    assert_refused_or_unchanged(lambda data: np.asarray(open_nifti(data).dataobj), whole)


@pytest.mark.parametrize(
    ("form", "harm"), [("jpeg", damage.cut_and_closed), ("webp", damage.zeroed), ("tiff", damage.ending_in_zeros)]
)
def test_a_damaged_panoramic_is_not_analysed(tmp_path, form, harm):
    whole = damage.picture_file(diseased().grey, form)
    (tmp_path / "panoramic").write_bytes(harm(whole, len(whole) * 3 // 5, 4096))
    [reading] = readings_of([str(tmp_path / "panoramic")])
    report = read(reading, Models(threads=1)).report
    assert (report.outcome, report.reason.code, report.findings) == ("not_analysed", "unreadable", [])
    assert "damaged or cut short" in report.reason.message
