import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import examples

from shared.errors import InputError
from shared.imaging.marks import read_marks
from shared.imaging.pictures import LOWEST_HU, read_picture
from tests.three_levels import as_dicom, encoded

GREY = (np.arange(320).reshape(16, 20) % 256).astype(np.uint8)
DEEP = GREY.astype(np.uint16) * 257
TWELVE_BITS = np.rint(GREY * (4095 / 255)).astype(np.uint16)


def turned():
    exif = Image.Exif()
    exif[274] = 6
    return {"pixels": np.rot90(GREY), "exif": exif}


def palette():
    image = Image.fromarray(255 - GREY)
    image.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    return image


SAME_PICTURE = {
    "png": encoded(GREY),
    "webp": encoded(GREY, "WEBP", lossless=True),
    "16-bit png": encoded(DEEP),
    "12 bits in 16": encoded(TWELVE_BITS),
    "big-endian tiff": encoded(DEEP.astype(">u2"), "TIFF"),
    "float tiff": encoded(GREY.astype(np.float32) / 255, "TIFF"),
    "white-is-zero tiff": encoded(65535 - DEEP, "TIFF", tiffinfo={262: 0}),
    "tiff with a thumbnail": encoded(GREY, "TIFF", save_all=True, append_images=[Image.new("L", (4, 4))]),
    "palette": encoded(palette()),
    "colour": encoded(np.dstack([GREY] * 3)),
    "alpha": encoded(np.dstack([np.full_like(GREY, 255), GREY])),
    "turned png": encoded(**turned()),
    "turned tiff": encoded(format="TIFF", **turned()),
    "dicom": as_dicom(GREY),
    "dicom without preamble": as_dicom(GREY)[132:],
    "colour dicom": as_dicom(np.dstack([GREY] * 3), "RGB"),
    "monochrome1": as_dicom(4095 - TWELVE_BITS, "MONOCHROME1", 12),
    "monochrome1 and inverse": as_dicom(65535 - DEEP, "MONOCHROME1", PresentationLUTShape="INVERSE"),
    "inverse": as_dicom(255 - GREY, PresentationLUTShape="INVERSE"),
    "window, then inverted": as_dicom(1255 - DEEP // 257, "MONOCHROME1", WindowCenter=[1128, 5], WindowWidth=[256, 5]),
    "rescale and window": as_dicom(
        DEEP // 257 * 2, RescaleSlope=0.5, RescaleIntercept=-9, WindowCenter=119, WindowWidth=256
    ),
    "signed": as_dicom(GREY.astype(np.int16) - 100),
}


@pytest.mark.parametrize("kind", SAME_PICTURE)
def test_however_it_is_saved_it_is_the_same_picture(kind):
    picture = read_picture(SAME_PICTURE[kind])
    assert np.array_equal(np.rint(picture.grey), GREY)
    assert picture.colour is None


def test_ct_keeps_its_hounsfield_units_whatever_the_window():
    stored = np.array([[-2000, 24, 1059, 5024]], np.int16)
    tags = {"Modality": "CT", "RescaleIntercept": -1024, "RescaleSlope": 1, "WindowCenter": 40, "WindowWidth": 80}
    picture = read_picture(as_dicom(stored, **tags))
    assert (picture.levels.astype(int) + LOWEST_HU).tolist() == [[-1000, -1000, 35, 4000]]
    assert picture.grey.max() == pytest.approx(255)


def test_a_dicom_palette_gives_colour():
    assert read_picture(examples.get_path("palette_color").read_bytes()).colour.shape == (350, 800, 3)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"hello, this is text", "not a readable"),
        (encoded(np.random.default_rng(0).integers(0, 255, (30, 30), np.uint8))[:400], "cut short"),
        (as_dicom(GREY)[:-50], "cut short"),
        (as_dicom(np.stack([GREY] * 2)), "2 frames"),
        (encoded(GREY, "TIFF", save_all=True, append_images=[Image.fromarray(GREY)]), "several pages"),
        (encoded(np.full((2, 2), np.nan, np.float32), "TIFF"), "not finite"),
        (encoded(np.zeros((40, 40), np.uint8)), "more than 1,000 pixels"),
        (as_dicom(np.zeros((40, 40), np.uint8)), "more than 1,000 pixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        read_picture(data, max_pixels=1000)


@pytest.mark.filterwarnings("ignore")
@given(st.integers(0, 10**6))
def test_a_damaged_file_is_read_or_refused(seed):
    random = np.random.default_rng(seed)
    for whole in SAME_PICTURE.values():
        data = bytearray(whole)
        data[random.integers(min(len(data), 700))] = random.integers(256)
        try:
            picture = read_picture(bytes(data), max_pixels=10**5)
        except InputError:
            continue
        assert picture.levels.ndim == 2
        assert picture.levels.max() <= picture.white


CLASSES = np.array([[0, 0, 0, 1], [0, 0, 2, 2]], np.uint8)


@pytest.mark.parametrize(
    "colours",
    [
        np.array([0, 1, 2], np.uint8),
        np.array([0, 300, 65535], np.uint16),
        np.array([255, 0, 1], np.uint8),
        np.array([(0, 0, 0), (0, 0, 255), (255, 0, 0)], np.uint8),
        np.array([(255, 255, 255), (0, 0, 0), (255, 0, 0)], np.uint8),
        np.array([(9, 9, 9, 0), (0, 0, 0, 255), (255, 255, 255, 255)], np.uint8),
    ],
)
def test_scribbles_in_any_colours(colours):
    assert np.array_equal(read_marks(encoded(colours[CLASSES]), CLASSES.shape).classes, CLASSES)
