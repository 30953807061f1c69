"""The case page says what was not assessed, and what was seen but rejected."""

import re

from shared.phantoms.head_ct import Head
from tests.support.scans import head, set_pixels
from tests.support.storage_forms import files_of


def test_a_case_says_what_was_not_assessed_and_what_was_rejected(doors, monkeypatch):
    monkeypatch.setattr("shared.cases.listing.SORTING_WAIT_S", 0)
    monkeypatch.setattr("services.classification.bleeds.rules.BleedRules.score", lambda *_: 0.1)
    [case] = doors.upload(files_of(head(heights_mm=[7.5]))).json["cases"]
    doors.work()
    text = " ".join(re.sub(r"<[^>]+>", " ", doors.http.get(f"/cases/{case['id']}").text).split())
    assert "Not assessed: infarct, fracture" in text
    assert re.search(
        r"Seen, but rejected 1 region, not outlined Image 1, left · \d\.\d mL · score \S+ Rejected because", text
    )


def test_air_or_a_shift_without_blood_is_named_and_is_not_green(doors, monkeypatch):
    monkeypatch.setattr("shared.cases.listing.SORTING_WAIT_S", 0)
    scan = head(None, head=Head(shift_mm=6))
    pixels = scan[20].pixel_array.copy()
    pixels[90:96, 90:96] = 24  # -1000 HU
    set_pixels(scan[20], pixels)
    [case] = doors.upload(files_of(scan)).json["cases"]
    doors.work()
    for path in ("/", f"/cases/{case['id']}"):
        page = doors.http.get(path).text
        assert re.findall(r'class="tag (warn|nothing_detected)">([^<]+)', page) == [
            ("warn", "Intracranial air"),
            ("warn", "Midline shift"),
        ]
    assert "Intracranial air, right</button>" in page
