"""Whose a mark is, what it is about, and how it is counted."""

import io
import json
import re

import pytest
from PIL import Image

from services.runtime.teacher import SiteTeacher
from shared.accounts import tokens
from shared.cases import learnt_models
from shared.cases.figures import site_figures
from shared.records.marks import LearningResult
from tests.mounts import drawn_films, grid, mounted
from tests.support.scans import head
from tests.support.sessions import signed_in
from tests.support.storage_forms import files_of

HEIGHTS_MM = (2.5, 7.5, 12.5)
CONFIRM, REJECT = ({"action": action, "finding": 0} for action in ("confirm", "reject"))


def read(doors, scan):
    [case] = doors.upload(files_of(scan)).json["cases"]
    doors.work()
    return f"/cases/{case['id']}"


@pytest.fixture
def case(doors):
    return read(doors, head(heights_mm=HEIGHTS_MM[1:2]))


def mark(browser, case, fields):
    answer = browser.call("POST", f"/api/v1{case}/marks", json=fields)
    assert answer.status_code == 201, answer.text
    return answer.json


def agreement(doors):
    share = site_figures(doors.database, "head_ct")[2].recent
    return share.count, share.of


def test_a_later_mark_replaces_its_authors_earlier_one_whatever_happens_to_the_case(doors, case):
    ann, bob = signed_in(doors, "Ann", "operator"), signed_in(doors, "Bob", "operator")
    mark(ann, case, REJECT)
    mark(bob, case, REJECT)
    mark(ann, case, CONFIRM)
    assert re.findall(r"(\w+ed) by (Ann|Bob)", ann.text_of(case)) == [("Rejected", "Bob"), ("Confirmed", "Ann")]
    assert agreement(doors) == (1, 2)

    doors.http.post(f"/api/v1{case}/force")
    doors.work()
    mark(bob, case, CONFIRM)
    assert "earlier revisions" not in ann.text_of(case)  # the same finding in the same images
    assert agreement(doors) == (2, 2)
    assert doors.http.post("/api/v1/deletions", json={"case_id": case.removeprefix("/cases/")}).status_code == 200
    assert agreement(doors) == (2, 2)


def test_after_a_new_read_a_mark_says_what_it_was_about_and_another_finding_does_not_replace_it(doors):
    ann, scan = signed_in(doors, "Ann", "operator"), head(heights_mm=HEIGHTS_MM[1:2])
    case = read(doors, scan)
    mark(ann, case, REJECT)
    scan[0].PixelData = scan[0].pixel_array[:, ::-1].tobytes()  # its first finding is now on the other side
    assert read(doors, scan) == case
    assert mark(ann, case, CONFIRM)["about"]["side"] == "right"
    assert re.search(r"earlier revisions \w+, left, [\d.]+ mL, image 1 Rejected by Ann", ann.text_of(case))
    assert agreement(doors) == (1, 2)


def test_an_added_finding_names_its_slice_and_adding_it_again_replaces_it(doors):
    ann, case = signed_in(doors, "Ann", "operator"), read(doors, head(heights_mm=HEIGHTS_MM))
    for label, column in (("subdural", 160), ("epidural", 162)):
        mark(ann, case, {"action": "missed", "label": label, "point": {"column": column, "row": 120, "slice": 1}})
    assert "Added findings Epidural, left, image 2 Added by Ann" in ann.text_of(case)
    assert agreement(doors) == (0, 1)


def test_a_mark_on_a_mount_names_its_image(doors):
    picture = io.BytesIO()
    Image.fromarray(mounted(drawn_films()[:2], grid(2, 1, gutter=10), card=0)).save(picture, "PNG")
    [uploaded] = doors.upload({"mount.png": picture.getvalue()}).json["cases"]
    doors.work()
    ann, case = signed_in(doors, "Ann", "operator"), f"/cases/{uploaded['id']}"
    about = mark(ann, case, CONFIRM)["about"]
    x0, y0, x1, y1 = about["box"]
    mark(ann, case, {"action": "missed", "label": "caries", "point": {"column": (x0 + x1) // 2, "row": (y0 + y1) // 2}})
    assert about["image"] == 2
    assert "Added findings Caries, image 2 Added by Ann" in ann.text_of(case)


def test_only_its_author_or_an_admin_withdraws_a_mark_and_a_token_is_never_a_user(doors, case):
    ann, bob = signed_in(doors, "Ann", "operator"), signed_in(doors, "Bob", "operator")
    ris, other = (
        {"Authorization": f"Bearer {tokens.add_token(doors.database, name, 'operator')}"} for name in ("ris", "Ann")
    )

    def by_token(headers, **fields):
        return doors.http.post(f"/api/v1{case}/marks", json=CONFIRM | fields, headers=headers)

    refused = [by_token(ris, by=name) for name in ("Ann", " aNN ", "\uff21nn")] + [
        by_token(other),
        by_token({}, by="Ann"),
    ]
    assert {answer.status_code for answer in refused} == {403}
    relayed, anns, bobs = by_token(ris, by="Dr Cox").json, mark(ann, case, REJECT), mark(bob, case, REJECT)
    assert (by_token(ris).json["by"], relayed["by"], relayed["token"]) == ("ris", "Dr Cox", "ris")
    assert "Confirmed by the API token “ris” for Dr Cox" in bob.text_of(case)
    assert re.findall(r'id="withdraw-(\w+)"', bob.client.get(case).text) == [bobs["id"]]

    relayed, anns, bobs = (f"/api/v1/marks/{one['id']}" for one in (relayed, anns, bobs))
    cox = signed_in(doors, "Dr Cox", "operator")
    assert by_token(ris, by="Dr  Cox").status_code == 403
    refused = [bob.call("DELETE", anns), cox.call("DELETE", relayed)]
    refused += [doors.http.delete(path, headers=other) for path in (anns, relayed)]
    assert {answer.status_code for answer in refused} == {403}
    done = [ann.call("DELETE", anns), doors.http.delete(relayed, headers=ris), doors.http.delete(bobs)]
    assert {answer.status_code for answer in done} == {204}
    entries = doors.http.get(f"/api/v1/audit?subject={case.removeprefix('/cases/')}").json["entries"]
    assert [one["result"] for one in entries if one["action"] == "Withdraw a mark"] == ["done"] * 3 + ["denied"] * 4


def test_a_candidate_that_loses_a_lesion_marked_since_is_shown_so_and_is_not_promoted(doors, case):
    admin, models = signed_in(doors, "Ann", "admin"), doors.settings.models
    file = SiteTeacher(doors.database, doors.store, models).file("head_ct")
    [finding] = doors.http.get(f"/api/v1{case}").json["report"]["findings"]
    volume_ml = finding["descriptors"][0]["volume_ml"]
    size = {"attribute": "volume_ml", "operator": "between", "value": [volume_ml - 1e-4, volume_ml]}
    rules = json.loads(models.read(file)) | {
        "taught": [{"conditions": [size], "label": "not_blood", "class_counts": {}}]
    }
    lesson = LearningResult(marks=12, replaces=models.version_of(file), removed=[], added=[], comparisons=[])
    version = learnt_models.add_candidate(doors.database, file, models, json.dumps(rules).encode(), lesson)
    assert "Candidate" in admin.text_of("/rules")

    confirmed = mark(admin, case, CONFIRM)
    assert re.search("Misses lesions.* 1 → 0 of 1 1 ", admin.text_of("/rules"))
    assert admin.call("POST", f"/api/v1/models/{version}/promote").status_code == 409
    admin.call("DELETE", f"/api/v1/marks/{confirmed['id']}")
    assert admin.call("POST", f"/api/v1/models/{version}/promote").status_code == 204
