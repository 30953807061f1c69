import contextlib

from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.uid import RLELossless

from shared.errors import InputError
from shared.intake.headers import identify
from tests.support.scans import encoded, head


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
