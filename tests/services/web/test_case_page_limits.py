"""The case page says what was not assessed, and what was seen but rejected."""

import re

from tests.support.scans import head
from tests.support.storage_forms import files_of


def test_a_case_says_what_was_not_assessed_and_what_was_rejected(doors, monkeypatch):
    monkeypatch.setattr("shared.cases.listing.SORTING_WAIT_S", 0)
    monkeypatch.setattr("services.classification.bleeds.rules.BleedRules.score", lambda *_: 0.1)
    [case] = doors.upload(files_of(head(heights_mm=[7.5]))).json["cases"]
    doors.work()
    text = " ".join(re.sub(r"<[^>]+>", " ", doors.http.get(f"/cases/{case['id']}").text).split())
    assert "Not assessed: infarct, fracture" in text
    assert re.search(
        r"Seen, but rejected 1 region, not outlined Slice 1, left · \d\.\d mL · score \S+ Rejected because", text
    )
