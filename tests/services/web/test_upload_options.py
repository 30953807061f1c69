"""A caller's reference, an upload that is not delivered, and webhooks that hear of every result."""

import io
import json

import pytest
from pydantic import ValidationError
from pydicom import dcmread, uid

from services.runtime.roles import web_app
from shared.cases import actions, listing
from shared.cases.deliveries import repeat_deliveries
from shared.cases.transfers import Transfer
from shared.settings import Settings
from shared.stages import STAGES
from tests.dental import diseased
from tests.support.receivers import http_receiver
from tests.support.results import Site, bleed
from tests.support.scans import encoded, headers

PACS = {"name": "pacs", "address": "PACS@127.0.0.1:1", "send": ["overview"]}
AWKWARD = "<b>100%_ 'Öl' & \"=1+1\"</b>"


def hook(name, url="http://127.0.0.1:1", **settings):
    return {"name": name, "kind": "webhook", "url": url, "secret": "s" * 16, **settings}


@pytest.fixture
def open_site(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "SORTING_WAIT_S", 0)

    def opened(*destinations):
        site = Site(tmp_path, *destinations, api_token="t")
        site.http = web_app(site.settings).test_client()
        site.http.environ_base["HTTP_AUTHORIZATION"] = "Bearer t"
        return site

    return opened


def upload(site, scan, **query):
    files = [(io.BytesIO(encoded(image)), f"{number}.dcm") for number, image in enumerate(scan)]
    return site.http.post("/api/v1/cases", query_string=query, data={"file": files})


def push(site, scan):
    transfer = Transfer(site.database, site.store, quiet_s=0)
    for header, image in zip(headers(scan), scan, strict=True):
        transfer.add(header, encoded(image))
    transfer.end()


def served(site):
    return {destination for destination, _ in site.states()}


def test_a_reference_is_shown_and_found_as_text_and_the_latest_counts(open_site):
    site, scan = open_site(), bleed()
    upload(site, bleed(), reference="100 times")
    [case] = upload(site, scan, reference=AWKWARD).json["cases"]
    assert case["reference"] == site.work(["ingestion"]).reference == AWKWARD
    assert [
        each["id"] for each in site.http.get("/api/v1/cases", query_string={"reference": AWKWARD}).json["cases"]
    ] == [case["id"]]
    for text in (AWKWARD, "100%_"):
        page = site.http.get("/", query_string={"text": text}).text
        assert (page.count('class="row"'), case["id"] in page, "<b>" in page) == (1, True, False)
    assert "&lt;b&gt;100%_ &#39;Öl&#39;" in site.http.get(f"/cases/{case['id']}").text
    upload(site, scan, reference="order 2")
    upload(site, scan)
    assert site.work(["ingestion"]).reference == "order 2"
    push(site, scan)
    assert site.work(["ingestion"]).reference == "order 2"
    assert [upload(site, scan, reference=text).status_code for text in ("x" * 257, "\0")] == [400, 400]


@pytest.mark.parametrize("comes_again_as", ["the same bytes", "another encoding"])
def test_an_undelivered_upload_reaches_nobody_until_the_pacs_sends_it(open_site, comes_again_as):
    site, scan = open_site(PACS, hook("pager"), hook("all", events="results")), bleed()
    upload(site, scan, deliver="false")
    actions.force(site.database, site.case.id)
    assert (site.work(STAGES).report["outcome"], served(site)) == ("suspected", set())
    assert "but not delivered" in site.http.get(f"/cases/{site.case.id}").text
    if comes_again_as == "another encoding":
        for image in scan:
            image.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    push(site, scan)
    assert (site.work(["ingestion"]).state, site.case.report["revision"]) == ("done", 1)
    assert served(site) == {"pacs", "pager", "all"}


def test_an_undelivered_upload_keeps_no_live_study_from_anyone(open_site):
    site, scan = open_site(PACS, hook("pager")), bleed()
    push(site, scan)
    upload(site, scan, deliver="false")  # before ingestion has seen the live images
    site.work(STAGES)
    assert served(site) == {"pacs", "pager"}


def test_an_undelivered_result_can_be_sent_by_hand(open_site):
    site = open_site(PACS, hook("pager"))
    upload(site, bleed(), deliver="false")
    repeat_deliveries(site.database, site.settings, site.work(STAGES).id, None)
    assert served(site) == {"pacs"}


def test_webhooks_hear_of_every_finished_case_or_of_those_of_one_exam(open_site):
    with http_receiver() as web:
        site = open_site(
            hook("pager", f"{web.url}/pager"),
            hook("all", f"{web.url}/all", events="results"),
            hook("dental", f"{web.url}/dental", events="results", exams=["dental_xray"]),
        )
        studies = {
            "old bleed": bleed(StudyDate="20010101"),
            "teeth": [diseased().dataset()],
            "cancelled": bleed(),
            "report": bleed(Modality="SR", SOPClassUID=uid.XRayRadiationDoseSRStorage)[:1],
        }
        for reference, images in studies.items():
            upload(site, images, reference=reference)
            if reference == "cancelled":
                actions.cancel(site.database, site.case.id)
            site.work(STAGES)
            site.send_all()
        actions.retry(site.database, listing.list_cases(site.database)[1].id)
        site.work(STAGES)
        site.send()
    heard = [(request.path, json.loads(request.body)) for request in web.received]
    assert [(path, body["reference"], body["kind"], body["outcome"]) for path, body in heard] == [
        ("/all", "old bleed", "result", "suspected"),
        ("/all", "teeth", "result", "suspected"),
        ("/dental", "teeth", "result", "suspected"),
        ("/all", "cancelled", "result", "not_analysed"),
        ("/all", "report", "result", "not_analysed"),
        ("/pager", "cancelled", "suspicion", "suspected"),
        ("/all", "cancelled", "result", "suspected"),
    ]
    assert heard[-1][1]["replaces"] == heard[3][1]["id"]
    assert ("caries", 46) in [(finding["label"], finding["tooth"]) for finding in heard[2][1]["findings"]]


def test_a_webhook_that_names_an_exam_but_takes_only_alerts_is_refused():
    with pytest.raises(ValidationError, match="exams needs"):
        Settings(destinations=[hook("dental", exams=["dental_xray"])])


def test_a_picture_with_a_patient_gets_dicom_results_and_nothing_else_takes_a_patient(open_site):
    site = open_site(PACS)
    patient = {"patient_id": "D-17", "patient_name": "Öl^Žofia"}

    def send(**query):
        return site.http.post(
            "/api/v1/cases", query_string=query, data={"file": (io.BytesIO(diseased().png()), "a.png")}
        )

    assert send(patient_name="Öl").status_code == 422
    assert upload(site, [diseased().dataset()], **patient).status_code == 422
    assert send(**patient).json["cases"][0]["id"] == send(**patient).json["cases"][0]["id"]
    case = site.work(STAGES)

    overview = dcmread(io.BytesIO(site.http.get(f"/api/v1/cases/{case.id}/files/overview.dcm").data))
    assert (overview.PatientID, overview.PatientName) == ("D-17", "Öl^Žofia")
    assert len(case.report["findings"]) == 4
    assert ("pacs", "overview") in site.states()
