import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.uid import RLELossless

from services.pipeline.reading import read, readings_of
from shared.errors import DamagedDicomError, DamagedImageError, InputError
from shared.intake.headers import identify
from shared.models.folder import Models
from tests.support.damage import png_of_rows
from tests.support.scans import encoded, head
from tests.three_levels import as_dicom


def slice_bytes(compressed):
    [dataset] = head(heights_mm=[0.0])
    if compressed:
        dataset.compress(RLELossless)
    return encoded(dataset)


@settings(max_examples=80)
@given(st.booleans(), st.one_of(st.integers(0, 1200), st.integers(0, 60_000)))
def test_no_cut_of_a_file_passes_as_a_whole_image(compressed, length):
    with contextlib.suppress(InputError):
        assert identify("cut", slice_bytes(compressed)[:length]).damage


@settings(max_examples=150)
@given(st.dictionaries(st.integers(132, 1000), st.integers(0, 255), max_size=6))
def test_a_corrupt_header_is_read_or_refused_but_never_a_crash(changes):
    data = bytearray(slice_bytes(compressed=False))
    for at, value in changes.items():
        data[at] = value
    with contextlib.suppress(InputError):
        assert identify("corrupt", bytes(data)).study_uid


@pytest.mark.parametrize("form", ["png", "dicom"])
@pytest.mark.parametrize("side", [10_500, 60_000])
def test_a_radiograph_of_too_many_pixels_is_too_large(tmp_path, form, side):
    radiograph = as_dicom(np.zeros((8, 8), np.uint8), Modality="PX", StudyInstanceUID="1.2", Rows=side, Columns=side)
    (tmp_path / "huge").write_bytes(png_of_rows(side, side, []) if form == "png" else radiograph)
    [reading] = readings_of([str(tmp_path / "huge")])
    assert read(reading, Models(threads=1)).report.reason.code == "too_large"


@pytest.mark.parametrize(
    ("name", "error"), [("a.dcm", DamagedDicomError), ("IM0001", DamagedDicomError), ("a.JPG", DamagedImageError)]
)
def test_a_file_of_zeros_counts_as_what_its_name_says(name, error):
    with pytest.raises(error, match="starts with zeros"):
        identify(name, bytes(5000))
