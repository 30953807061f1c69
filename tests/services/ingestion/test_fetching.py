"""Fetching from a scripted PACS. The system tests fetch from a real one."""

import json
import ssl
import threading

import pytest
import trustme
from pydicom import Dataset, uid
from pynetdicom import AE, evt
from pynetdicom.dimse import DIMSEServiceProvider
from typer.testing import CliRunner

from services.cli.main import app
from services.ingestion import fetching
from shared import logs
from shared.cases import listing
from shared.errors import InputError
from tests.support.front_doors import FrontDoors
from tests.support.scans import another_series, head
from tests.support.waiting import free_port


class Archive:
    """Answers every search with all that it has, as a PACS that ignores a key does."""

    def __init__(self, studies, fault=None, tls=None):
        self.studies, self.fault, self.over = studies, fault, threading.Event()
        self.entity = AE("PACS")
        self.entity.require_calling_aet = ["SOMEONE_ELSE"] if fault == "rejects" else []
        for service in (fetching.FIND, fetching.MOVE, *([] if fault == "has no C-GET" else [fetching.GET])):
            self.entity.add_supported_context(service)
        self.entity.add_supported_context(uid.CTImageStorage, scu_role=False, scp_role=True)
        handlers = [(evt.EVT_C_FIND, self.find), (evt.EVT_C_GET, self.get), (evt.EVT_C_MOVE, self.move)]
        server = self.entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers, ssl_context=tls)
        self.address = f"PACS@127.0.0.1:{free_port() if fault == 'is down' else server.server_address[1]}"

    def find(self, _):
        if self.fault == "stalls":
            self.over.wait(60)
        for first, *_ in self.studies:
            match = Dataset()
            match.update({key: first[key].value for key in ("StudyInstanceUID", "AccessionNumber", "PatientID")})
            yield (0xC000, None) if self.fault == "fails" else (0xFF00, match)

    def get(self, event):
        [study] = [study for study in self.studies if study[0].StudyInstanceUID == event.identifier.StudyInstanceUID]
        yield len(study)
        for image in study:
            yield 0xFF00, image
            if self.fault == "aborts":
                event.assoc.abort()

    def move(self, _):
        yield None, None


@pytest.fixture
def connect(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "SORTING_WAIT_S", 0)
    opened = []

    def connect(*arguments, tls=None, **settings):
        archive = Archive(*arguments, tls=tls)
        opened.append((archive, FrontDoors(tmp_path, fetch_from=archive.address, **settings)))
        return opened[-1][1]

    yield connect
    for archive, doors in opened:
        archive.over.set()
        archive.entity.shutdown()
        doors.close()


def study(**tags):
    return another_series(head(heights_mm=[0.0, 5.0]), **{"AccessionNumber": "A 1"} | tags)


def ask(doors, **query):
    return doors.http.post("/api/v1/fetch", json=query or {"accession_number": "A 1"})


def test_exactly_the_studies_asked_for_are_fetched_and_what_failed_is_counted(connect):
    wanted, second, other = study(), study(), study(AccessionNumber="A 10")
    second[1].SOPClassUID = "1.3.12.2.1107.5.9.1"
    doors = connect([wanted, other, second])
    assert [(entry["received"], entry["failed"]) for entry in ask(doors).json["studies"]] == [(2, 0), (1, 1)]
    assert [len(case.selection.images) for case in doors.chosen()] == [2, 1]
    assert [case["accession_number"] for case in ask(doors, study_uid=other[0].StudyInstanceUID).json["cases"]] == [
        "A 10"
    ]
    assert ask(doors, accession_number="A").status_code == 404


@pytest.mark.parametrize("also_omitted", ["nothing", "pending replies", "pending replies and the list of failures"])
def test_a_pacs_that_leaves_out_the_optional_counts_is_counted_all_the_same(connect, monkeypatch, also_omitted):
    send = DIMSEServiceProvider.send_msg

    def send_tersely(dimse, reply, context_id):
        if hasattr(reply, "NumberOfFailedSuboperations") and reply.Status is not None:
            if reply.Status in fetching.PENDING:
                return send(dimse, reply, context_id) if also_omitted == "nothing" else None
            for kind in ("Remaining", "Completed", "Warning", "Failed"):
                setattr(reply, f"NumberOf{kind}Suboperations", None)
            if "list" in also_omitted:
                reply.Identifier = None
        return send(dimse, reply, context_id)

    monkeypatch.setattr(DIMSEServiceProvider, "send_msg", send_tersely)
    whole, half, lost = study(), study(), study(AccessionNumber="LOST")
    for image in (half[1], *lost):
        image.SOPClassUID = "1.3.12.2.1107.5.9.1"
    doors = connect([whole, half, lost])
    assert [(entry["received"], entry["failed"]) for entry in ask(doors).json["studies"]] == [(2, 0), (1, 1)]
    assert "could send none" in ask(doors, accession_number="LOST").json["detail"]


@pytest.mark.parametrize(
    ("fault", "settings", "cause"),
    [
        ("is down", {}, "cannot be reached"),
        ("rejects", {}, "rejected READROOM"),
        ("has no C-GET", {}, "does not offer C-GET"),
        ("fails", {}, "failed the search with status 0xC000"),
        ("stalls", {}, "broke off the search, or stopped answering"),
        ("aborts", {}, "broke off the retrieval"),
        (None, {"fetch_by": "move"}, "has no destination READROOM"),
    ],
)
def test_a_failing_pacs_is_explained(connect, monkeypatch, fault, settings, cause):
    if fault == "stalls":
        monkeypatch.setattr(fetching, "PACS_TIMEOUT_S", 1)
    answer = ask(connect([study()], fault, **settings))
    assert (answer.status_code, cause in answer.json["detail"]) == (503, True), answer.json


def test_an_accession_number_of_two_patients_fetches_nothing(connect):
    doors = connect([study(), study(PatientID="OTHER")])
    assert (ask(doors).status_code, listing.list_cases(doors.database)) == (409, [])


@pytest.mark.parametrize(
    "query", [{"accession_number": text} for text in ("", " ", "*", "A?", "A\\B", "A\n")] + [{"study_uid": "1.2\\1.3"}]
)
def test_no_wildcard_reaches_the_pacs(tmp_path, query):
    with FrontDoors(tmp_path) as doors:
        assert ask(doors, **query).status_code == 400


@pytest.mark.parametrize(("name", "status"), [("127.0.0.1", 200), ("another-host", 503)])
def test_over_tls_the_pacs_must_be_who_it_says(connect, tmp_path, name, status):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    assert ask(connect([study()], tls=tls, fetch_tls=True, dicom_tls_ca_file=tmp_path / "ca.pem")).status_code == status


def test_the_command(connect, tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "configure_logging", lambda: None)  # it would outlast the runner's streams
    scan = study()
    (tmp_path / "site.toml").write_text(f'data_dir = "."\nfetch_from = "{connect([scan]).settings.fetch_from}"')

    def run(*arguments):
        options = ["--config", str(tmp_path / "site.toml"), "--wait", "0"]
        return CliRunner().invoke(app, ["fetch", *arguments, *options], catch_exceptions=False).stdout

    assert "Fetched 2 objects" in run("--study-uid", scan[0].StudyInstanceUID)
    assert json.loads(run(" A 1", "--json"))["study_uid"] == scan[0].StudyInstanceUID
    for arguments, cause in (
        ([], "either"),
        (["*"], "without"),
        (["B"], "no such"),
        (["A", "--data-dir", "x"], "no Readroom data"),
    ):
        with pytest.raises(InputError, match=cause):
            run(*arguments)
