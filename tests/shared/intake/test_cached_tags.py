"""A header is the same whether or not its tags' values come from the cache."""

from contextlib import suppress
from pathlib import Path

import pydicom.data

from shared.errors import InputError
from shared.intake import headers

SAMPLES = Path(pydicom.data.__file__).parent


def test_pydicoms_sample_files_give_the_same_headers_in_any_character_set(monkeypatch):
    files = [path.read_bytes() for path in sorted(SAMPLES.glob("*_files/*.dcm"))]

    def identify_all():
        found = []
        for data in files:
            for encoding in (None, "cp1251"):
                with suppress(InputError):
                    found.append(headers.identify("sample", data, encoding))
        return found

    cached = identify_all()
    monkeypatch.setattr(headers, "with_cached_tags", lambda dataset: dataset)
    assert cached == identify_all()
    assert len({header.patient_name for header in cached}) > 30
