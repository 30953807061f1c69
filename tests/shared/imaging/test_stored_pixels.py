import gzip
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import nibabel
import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.data import get_testdata_file
from pydicom.encaps import generate_frames
from pydicom.pixels import get_decoder, iter_pixels
from pydicom.uid import RLELossless

from shared.errors import InputError
from shared.imaging import codecs
from shared.imaging.dicom import stored_frames
from shared.imaging.nifti import nifti_header, stored_voxels
from shared.imaging.sections import BONE_MIN_HU, sections_of
from tests.support.storage_forms import with_codestream


def shipped(name):
    return pydicom.dcmread(get_testdata_file(name, download=False))


@pytest.mark.parametrize(
    "name", ["MR_small_RLE.dcm", "SC_rgb_rle_2frame.dcm", "SC_rgb_rle_16bit.dcm", "rtdose_rle.dcm"]
)
def test_run_lengths_decode_as_pydicoms_own_decoder_has_them(name):
    image = shipped(name)
    assert np.array_equal(list(stored_frames(image)), list(iter_pixels(image, decoding_plugin="pydicom")))


def test_run_lengths_may_be_padded_but_neither_cut_short_nor_far_too_long():
    image = shipped("MR_small_RLE.dcm")
    [whole], [frame] = stored_frames(image), generate_frames(image.PixelData)
    assert np.array_equal(next(stored_frames(with_codestream(image, RLELossless, frame + bytes(6)))), whole)
    for damaged in (frame[:-200], frame[:40], b"\1" + frame[1:], frame + b"\x81\0" * 1000):
        with pytest.raises(InputError, match="damaged or cut short"):
            next(stored_frames(with_codestream(image, RLELossless, damaged)))


def test_threads_may_decode_their_first_slices_at_once():
    together, interval = Barrier(4), sys.getswitchinterval()

    def decoded(image):
        together.wait(30)
        return next(stored_frames(image))

    image = shipped("MR_small_RLE.dcm")
    [expected] = stored_frames(image)
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            for _ in range(200):
                for syntax in codecs.DECODERS:
                    get_decoder(syntax).remove_plugin(codecs.PLUGIN)
                assert np.array_equal(list(pool.map(decoded, [image] * 4)), [expected] * 4)
    finally:
        sys.setswitchinterval(interval)


def test_a_nifti_file_that_has_shrunk_since_intake_is_not_filled_from_memory():
    data = nibabel.Nifti1Image(np.ones((5, 4, 3), np.int16), np.eye(4)).to_bytes()
    with pytest.raises(InputError, match="cut short"):
        stored_voxels(nifti_header(data[:-2]))


@pytest.mark.parametrize("shape", [(5, 4), (5, 4, 3), (5, 4, 3, 1)])
@pytest.mark.parametrize("dtype", ["<i2", ">i2", "<f4"])
def test_nifti_voxels_are_read_as_stored(shape, dtype):
    voxels = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    image = nibabel.Nifti1Image(voxels, np.eye(4), nibabel.Nifti1Header(endianness=dtype[0]), dtype=dtype)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"before the voxels"))
    for data in (image.to_bytes(), gzip.compress(image.to_bytes())):
        assert np.array_equal(stored_voxels(nifti_header(data)), voxels.reshape(5, 4, -1))


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(1, 5), st.integers(1, 5), st.integers(0, 99))
def test_sections_hold_the_means_of_whole_blocks(rows, columns, seed):
    hu = np.random.default_rng(seed).choice(np.array([0, 40, BONE_MIN_HU, 32767], np.int16), (2, 23, 17))
    sections = sections_of(hu, (6 / rows, 6 / columns), block_mm=6)
    blocks = hu[:, : 23 - 23 % rows, : 17 - 17 % columns].reshape(2, -1, rows, 17 // columns, columns)
    assert np.array_equal(sections.hu, blocks.mean((2, 4)).astype(np.float32))
    assert np.array_equal(sections.bone, blocks.max((2, 4)) > BONE_MIN_HU)
