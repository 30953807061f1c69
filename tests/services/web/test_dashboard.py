"""The dashboard in Chromium and Firefox. Jobs run when a test says so."""

import io
import re
import threading
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import expect
from werkzeug.serving import make_server

from shared.cases import learnt_models, listing
from shared.cases.marks import list_marks
from shared.cases.queues import queues
from shared.phantoms.dental import Dentition, draw_panoramic
from shared.phantoms.head_ct import Collection, Head
from shared.records.marks import LearningResult, ModelComparison, ModelCounts
from tests.support.browser import open_page
from tests.support.front_doors import TOKEN, FrontDoors
from tests.support.scans import another_series, head, save, set_pixels
from tests.support.storage_forms import files_of
from tests.support.waiting import until

USER, PASSWORD = "Dr Example", "a long enough password"
MARKUP = "<script>alert(1)</script>"
BLEED_HEIGHTS_MM = (2.5, 7.5, 12.5)


@pytest.fixture(scope="module")
def doors(browser, tmp_path_factory):
    """A new site for each browser."""
    folder = tmp_path_factory.mktemp("site")
    with pytest.MonkeyPatch.context() as patch, FrontDoors(folder, send_to=["PACS@127.0.0.1:1"]) as doors:
        patch.setattr(listing, "SORTING_WAIT_S", 0)
        yield doors


@pytest.fixture(scope="module")
def first_visit(browser, doors):
    server = make_server("127.0.0.1", 0, doors.http.application, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    page, faults = open_page(browser, f"http://127.0.0.1:{server.port}")
    page.goto("/")
    for label, text in (("API token", TOKEN), ("Name", USER), ("New password", PASSWORD)):
        page.get_by_label(label).fill(text)
    page.keyboard.press("Enter")
    expect(page.get_by_text("No cases yet")).to_be_visible()
    yield page, faults
    server.shutdown()


@pytest.fixture
def page(first_visit):
    page, faults = first_visit
    yield page
    found, faults[:] = faults[:], []  # the next test starts clean
    assert found == []


def open_afresh(page, path):
    """A page that is reloading itself would swallow a click, and can cut a navigation short."""

    def arrived():
        with suppress(PlaywrightError):
            return page.goto(path)

    until(arrived, "the page")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def confirm(page, name):
    press(page, name)
    page.locator("#confirm [value=yes]").click()


def double_click(page, x, y, between):
    """In Chromium the second click waits until what the first has brought up is there, as on a quick server."""
    if page.context.browser.browser_type.name == "firefox":  # which counts clicks by their times alone
        page.mouse.dblclick(x, y)
    else:
        page.mouse.click(x, y)
        expect(between).to_be_visible()
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
    expect(between).to_be_visible()
    expect(page.locator(".settling, [aria-busy]")).to_have_count(0)


def centre_of(locator):
    locator.hover()  # which waits until it takes clicks
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def drop(page, path):
    if page.context.browser.browser_type.name == "firefox":  # which cannot be made to drop a file, so it chooses them
        page.locator("#files").set_input_files(sorted(path.iterdir()))
        return
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 250, "data": data})


def read(doors, datasets):
    [case] = doors.upload(files_of(datasets)).json["cases"]
    doors.work()
    return case["id"]


def test_an_upload_is_listed_at_once_and_its_result_appears_by_itself(doors, page, tmp_path):
    page.get_by_role("link", name="Upload images").click()
    page.wait_for_load_state()
    page.locator("#files").set_input_files({"name": "notes.txt", "mimeType": "text/plain", "buffer": b"no image"})
    expect(page.locator("#uploads")).to_contain_text("holds no readable image")
    save(another_series(head(heights_mm=BLEED_HEIGHTS_MM), PatientName=MARKUP, AccessionNumber="A77"), tmp_path)
    drop(page, tmp_path)
    expect(page.get_by_role("link", name="accession A77")).to_be_visible()

    page.goto("/")
    expect(page.locator("tbody tr")).to_contain_text([re.compile("Receiving.*" + re.escape(MARKUP), re.DOTALL)])
    doors.work()
    expect(page.locator("tbody tr")).to_contain_text(["Suspected bleed"])
    page.keyboard.press("/")
    page.keyboard.type("nobody\n")
    expect(page.get_by_text("No case matches")).to_be_visible()
    page.goto("/?text=a77")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text(MARKUP)


def test_a_scan_stored_mirrored_is_shown_upright_and_marked_in_its_own_pixels(doors, page):
    scan = head(heights_mm=BLEED_HEIGHTS_MM)
    for dataset in scan:
        set_pixels(dataset, dataset.pixel_array[:, ::-1])
        dataset.ImageOrientationPatient = [-1, 0, 0, 0, 1, 0]
    page.goto(f"/cases/{read(doors, scan)}")
    expect(page.locator("#place")).to_have_text("Image 2")
    outline, picture = page.locator("#source path").first, page.locator("#picture image").bounding_box()
    box = outline.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    assert x > picture["x"] + picture["width"] / 2  # the bleed is on the patient's left

    def grey_at(x):
        shot = page.screenshot(clip={"x": x - 5, "y": y - 5, "width": 10, "height": 10})
        return np.mean(Image.open(io.BytesIO(shot)).convert("L"))

    assert grey_at(x) > 170 > grey_at(2 * picture["x"] + picture["width"] - x)
    page.keyboard.press("o")
    expect(outline).to_be_hidden()
    page.keyboard.press("o")
    page.keyboard.press("ArrowUp")
    expect(page.locator("#place")).to_have_text("Image 3")

    press(page, "Reject")
    expect(page.locator(".finding").first).to_contain_text(f"Rejected by {USER}")
    press(page, "Withdraw")
    expect(page.locator(".finding .said")).to_have_count(0)
    press(page, "Relabel…")
    press(page, "Subdural")
    expect(page.locator(".finding").first).to_contain_text("Relabelled as subdural")
    page.keyboard.press("a")
    page.mouse.click(x, y)
    press(page, "Epidural")
    expect(page.locator("#source circle")).to_be_visible()
    point = list_marks(doors.database)[-1].point
    assert (point.slice, point.column) == (2, pytest.approx(95, abs=4))


@pytest.mark.chromium_only
def test_a_mark_carries_the_name_of_whoever_is_signed_in(doors, page):
    case_id = read(doors, head(heights_mm=BLEED_HEIGHTS_MM[1:2]))
    page.goto(f"/cases/{case_id}")
    headers = {"X-CSRF-Token": page.locator("meta[name=csrf]").get_attribute("content")}
    mark = {"action": "confirm", "finding": 0, "by": "someone else"}
    assert page.request.post(f"/api/v1/cases/{case_id}/marks", headers=headers, data=mark).json()["by"] == USER


def test_a_radiograph_has_its_tooth_chart_and_zooms_to_a_tooth(doors, page):
    radiograph = draw_panoramic(Dentition(missing=[36]))
    doors.upload({"folder/drawn.png": radiograph.png()})
    doors.work()
    page.goto("/?text=drawn")
    page.get_by_role("link", name="folder/drawn.png", exact=True).click()
    expect(page.locator(".tooth")).to_have_count(32)
    expect(page.locator("[data-tooth='36']")).to_have_accessible_name("Tooth 36: missing tooth")
    expect(page.locator("#charted polyline")).to_have_count(2)  # the gap's cross
    tooth = page.locator("#source [data-label='11']")
    before = tooth.bounding_box()["height"]
    page.locator("[data-tooth='11']").click()
    assert tooth.bounding_box()["height"] > 1.5 * before
    with page.expect_download() as download:
        page.get_by_role("link", name="teeth.png").click()
    assert Image.open(download.value.path()).size == radiograph.grey.shape[::-1]


def test_an_operator_pauses_cancels_retries_forces_resends_and_deletes(doors, page):
    page.goto("/queues")
    page.locator("#switch-ingestion").click()
    expect(page.locator("#queue-ingestion")).to_contain_text("Paused")
    case_id = read(doors, another_series(head(heights_mm=BLEED_HEIGHTS_MM[1:2]), PatientID="TO DELETE"))
    expect(page.locator("#queue-ingestion dd").first).to_have_text("1")
    page.locator("#switch-ingestion").click()
    expect(page.locator("#queue-ingestion")).not_to_contain_text("Paused")

    for act, name, shown in [
        (confirm, "Cancel the read", "This is not a negative result"),
        (press, "Retry", "Suspected bleed"),
        (confirm, "Force a new read", "Revision 3"),
        (press, "Resend", "Overview to PACS"),
    ]:
        open_afresh(page, f"/cases/{case_id}")
        with page.expect_response(lambda response: response.request.method == "POST") as answer:
            act(page, name)
        assert answer.value.ok
        doors.work()
        expect(page.locator("main")).to_contain_text(shown)
    open_afresh(page, f"/cases/{case_id}")
    page.get_by_role("link", name="Delete this patient").click()
    expect(page.locator("tbody")).to_contain_text("TO DELETE")
    confirm(page, "Delete it")
    expect(page.locator("h1")).to_have_text("Worklist")
    page.goto(f"/cases/{case_id}")
    expect(page.get_by_text("There is no such case.")).to_be_visible()
    page.goto("/nowhere")
    expect(page.locator("h1")).to_have_text("Not Found")
    page.goto(f"/audit?subject={case_id}")
    expect(page.locator("tbody tr").first).to_contain_text("Delete a patient")


@pytest.mark.chromium_only
def test_a_learnt_model_is_compared_promoted_and_rolled_back(doors, page):
    page.goto("/rules")
    press(page, "Learn from the marks")
    expect(page.locator("#toast")).to_contain_text("Too few marks")
    models, file = doors.settings.models, "head_ct_rules.json"
    old, new = (ModelCounts(found=5, named_rightly=5, false_alarms=alarms) for alarms in (7, 1))
    comparison = ModelComparison(source="this site", patients=9, lesions=5, other_regions=8, old=old, new=new, lost=0)
    lesson = LearningResult(
        marks=30, replaces=models.version_of(file), removed=["a"], added=["b"], comparisons=[comparison]
    )
    version = learnt_models.add_candidate(doors.database, file, models, models.read(file) + b"\n", lesson)
    page.reload()
    expect(page.locator("tbody")).not_to_contain_text("7 → 1 of 8")  # it is compared anew
    expect(page.locator("tbody tr").last).to_contain_text(re.compile(r"Shipped.*?(\d+) → \1 of", re.S))
    confirm(page, "Promote")
    expect(page.locator("h2").first).to_contain_text(version)
    confirm(page, "Roll back")
    expect(page.locator("h2").first).to_contain_text("As installed")


def test_a_live_page_says_when_it_is_stale_and_signing_in_leads_back(page):
    page.goto("/queues")
    page.context.set_offline(True)
    expect(page.locator("#offline")).to_be_visible()
    page.context.set_offline(False)
    expect(page.locator("#offline")).to_be_hidden()
    press(page, "Sign out")
    expect(page.locator("h1")).to_have_text("Sign in")
    page.goto("/figures")
    page.get_by_label("Name").fill(USER)
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_text("Too few to judge")).to_have_count(6)


@pytest.mark.chromium_only
def test_a_case_shows_thickness_and_midline_shift(doors, page):
    case = read(doors, head(None, head=Head(shift_mm=-6, collection=Collection(12, reach_degrees=35))))
    open_afresh(page, f"/cases/{case}")
    expect(page.locator(".finding .facts").first).to_contain_text(re.compile(r"\(\d+ to \d+ mL\).* mm\) thick", re.S))
    expect(page.locator("#findings")).to_contain_text(
        re.compile(r"Midline shift [5-7]\.\d mm toward the patient's right")
    )


def test_a_double_click_does_one_thing(doors, page):
    open_afresh(page, "/queues")
    double_click(page, *centre_of(page.locator("#switch-reporting")), page.get_by_role("button", name="Resume"))
    assert [queue.stage for queue in queues(doors.database) if queue.paused] == ["reporting"]
    doors.http.post("/api/v1/queues/reporting/resume")

    case_id = read(doors, head(heights_mm=BLEED_HEIGHTS_MM[1:2]))
    marks = f"/api/v1/cases/{case_id}/marks"
    for by in ("Dr A", "Dr B"):
        doors.http.post(marks, json={"action": "confirm", "finding": 0, "by": by})
    page.goto(f"/cases/{case_id}")
    withdraw = page.get_by_role("button", name="Withdraw").first
    double_click(page, *centre_of(withdraw), page.locator(".finding .said").first.filter(has_text="Dr B"))

    dialog = page.locator("#labelling")
    press(page, "Relabel…")
    over_a_label = centre_of(dialog.get_by_role("button", name="Subdural"))
    page.keyboard.press("Escape")
    press(page, "Add a missed finding")
    double_click(page, *over_a_label, dialog)
    page.keyboard.press("Escape")
    assert [mark["by"] for mark in doors.http.get(marks).json["marks"]] == ["Dr B"]


def test_going_to_a_finding_shows_it_however_the_viewer_was_left_and_keys_work_after_the_window_list(doors, page):
    case_id = read(doors, head(heights_mm=BLEED_HEIGHTS_MM))
    added = {"action": "missed", "label": "subdural", "point": {"column": 100, "row": 170, "slice": 0}}
    doors.http.post(f"/api/v1/cases/{case_id}/marks", json=added)
    open_afresh(page, f"/cases/{case_id}")
    expect(page.locator("#place")).to_have_text("Image 2")
    page.locator("#window").focus()
    page.locator("#window").select_option("subdural")
    page.keyboard.press("ArrowUp")
    expect(page.locator("#place")).to_have_text("Image 3")
    expect(page.locator("#window")).to_have_value("subdural")

    wide = page.viewport_size
    page.set_viewport_size({"width": 500, "height": 700})
    for button, shape, place in [("#show-0", "path", "Image 2"), ("[data-point]", "circle", "Image 1")]:
        page.keyboard.type("++++++o")
        page.locator(button).evaluate("button => button.scrollIntoView()")
        page.locator(button).click()
        expect(page.locator("#place")).to_have_text(place)
        expect(page.locator(f"#source {shape}").first).to_be_visible()
        expect(page.locator(f"#source {shape}").first).to_be_in_viewport(ratio=0.9)
    page.set_viewport_size(wide)


@pytest.mark.chromium_only  # a driven Firefox answers that question itself
def test_the_browser_asks_before_an_upload_is_left(page):
    open_afresh(page, "/upload")
    page.get_by_role("heading", name="Upload").click()  # it asks only on a page that has been used
    held = []
    page.route("**/api/v1/cases", lambda route: held.append(route))
    with page.expect_request("**/api/v1/cases"):
        page.locator("#files").set_input_files({"name": "notes.txt", "mimeType": "text/plain", "buffer": b"no image"})
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.assign('/'))")
    assert asked.value.type == "beforeunload"
    asked.value.dismiss()
    held[0].continue_()
    page.unroute("**/api/v1/cases")
    expect(page.locator("#uploads")).to_contain_text("holds no readable image")
    page.get_by_role("link", name="Worklist").click()
    expect(page.locator("h1")).to_have_text("Worklist")


def test_a_tab_goes_on_working_after_a_sign_in_in_another(page):
    open_afresh(page, "/rules")
    with page.context.expect_page() as opened:
        page.evaluate("open('/sign-in', '_blank', 'noopener')")
    other = opened.value
    other.get_by_label("Name").fill(USER)
    other.get_by_label("Password").fill(PASSWORD)
    other.keyboard.press("Enter")
    token = other.locator("meta[name=user]").evaluate("async () => (await import('/static/page.js')).csrf")
    until(lambda: page.evaluate("async () => (await import('/static/page.js')).csrf") == token, "the new token")
    other.close()
    press(page, "Learn from the marks")
    expect(page.locator("#toast")).to_contain_text("Too few marks")
