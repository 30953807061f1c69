from pathlib import Path

import pydicom
import pytest
from pydicom.data import get_charset_files

from tests.support.readroom import analyze
from tests.support.scans import head, save


@pytest.mark.parametrize("sample", ["chrKoreanMulti.dcm", "chrH31.dcm", "chrRuss.dcm", "chrX1.dcm", "chrGerm.dcm"])
def test_the_patient_is_named_exactly_as_in_the_source(tmp_path, sample):
    named, scan = pydicom.dcmread(get_charset_files(sample)[0]), head(heights_mm=[5.0])
    scan[0].SpecificCharacterSet, scan[0].PatientName = named.SpecificCharacterSet, named.PatientName
    [path] = save(scan, tmp_path)
    _, [line] = analyze(path, out=tmp_path / "out")
    source, result = (pydicom.dcmread(file) for file in (path, Path(line["output"]) / "overview.dcm"))
    assert result.get_item("PatientName").value == source.get_item("PatientName").value
    assert result.PatientName == named.PatientName
