"""`readroom analyze` keeps patients apart as the server does."""

import pytest

from services.pipeline.reading import readings_of
from tests.support.tiny import tiny_scan

ABARA = {"PatientID": "", "PatientName": "Abara^Alice"}
BRANDT = {"PatientID": "", "PatientName": "Brandt^Berta"}


def write(folder, pattern, files):
    for at, data in enumerate(files):
        (path := folder / pattern.format(at)).parent.mkdir(exist_ok=True)
        path.write_bytes(data)


def selections_of(*paths):
    return [reading.case.selection for reading in readings_of(list(map(str, paths)))]


def test_two_patients_without_ids_under_one_study_uid_are_not_merged(tmp_path):
    write(tmp_path, "Abara/{}.dcm", tiny_scan(30, **ABARA))
    write(tmp_path, "Brandt/{}.dcm", tiny_scan(0, **BRANDT))
    abara, brandt = selections_of(tmp_path)
    assert abara.reason.code == brandt.reason.code == "identity_conflict"
    assert ("Brandt" in str(abara), "Abara" in str(brandt)) == (False, False)


@pytest.mark.parametrize("is_loose", [False, True])
@pytest.mark.parametrize(("separator", "sound_files"), [("/", 2), ("/", 0), ("-", 2)])
def test_a_damaged_file_is_named_but_never_in_another_patients_case(tmp_path, separator, sound_files, is_loose):
    scan = tiny_scan(study=1, **ABARA)
    write(tmp_path, f"Abara{separator}Abara{{}}.dcm", [scan[2][:200], *scan[:sound_files]])
    write(tmp_path, f"Brandt{separator}{{}}.dcm", tiny_scan(study=2, **BRANDT))
    selections = selections_of(*(sorted(tmp_path.rglob("*.dcm")) if is_loose else [tmp_path]))
    [brandt] = [selection for selection in selections if "Brandt" in str(selection)]
    assert "Abara" not in str(brandt)
    assert "Abara0.dcm" in str(selections)
    assert bool(brandt.lost_slices) == (is_loose or separator == "-" or not sound_files)


@pytest.mark.parametrize("is_loose", [False, True])
@pytest.mark.parametrize(
    ("pattern", "damaged", "is_quoted"),
    [
        ("IM{}.dcm", "IM3.dcm", True),
        ("P4711-{}.dcm", "P4711-3.dcm", True),
        ("IM{}.dcm", "Abara.dcm", False),
        ("P4711-{}.dcm", "P4712-1.dcm", False),
        ("{}.dcm", "4712.dcm", False),
    ],
)
def test_a_damaged_file_among_a_patients_own_is_quoted_only_if_numbered_as_they_are(
    tmp_path, pattern, damaged, is_quoted, is_loose
):
    write(tmp_path, pattern, tiny_scan(**BRANDT))
    write(tmp_path, damaged, [tiny_scan(study=2, **ABARA)[0][:200]])
    *by_itself, reading = readings_of(list(map(str, sorted(tmp_path.iterdir()) if is_loose else [tmp_path])))
    assert len(by_itself) == is_loose
    assert reading.case.selection.lost_slices
    assert (damaged in str(reading.case), damaged in str(reading.unnamed)) == (is_quoted, not is_quoted)
