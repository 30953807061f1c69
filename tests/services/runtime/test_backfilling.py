"""Back-fills from a real Orthanc, which cuts its answers short at two studies."""

import json
import shutil
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from pynetdicom.association import Association
from sqlalchemy import select
from typer.testing import CliRunner

from services.cli.main import app
from services.ingestion import encoding, fetching
from services.runtime.admin import backfilling
from services.runtime.admin.study_lists import read_study_list
from shared.cases import arrivals, priority, tables
from shared.cases.listing import list_cases
from shared.cases.worklist import worklist
from shared.errors import InputError, UnavailableError
from shared.records.images import Selection
from shared.stages import STAGES
from tests.support.front_doors import FrontDoors
from tests.support.orthanc import PROGRAM, Orthanc
from tests.support.results import Site, bleed
from tests.support.scans import headers
from tests.support.waiting import until

TODAY = datetime.now(UTC).date()
DESTINATIONS = [
    {"name": "pacs", "address": "PACS@127.0.0.1:1"},
    {"name": "pager", "kind": "webhook", "url": "http://127.0.0.1:1", "secret": "s" * 16},
]


def day(ago):
    return (TODAY - timedelta(days=ago)).isoformat()


@pytest.fixture(scope="module")
def orthanc():
    if not PROGRAM:
        pytest.skip("needs Orthanc")
    with Orthanc(LimitFindResults=2) as server:
        server.start().studies = {}
        for name, ago, tags in [
            ("STAT", 0, {"StudyDescription": "CT HEAD", "RequestedProcedurePriority": "STAT"}),
            ("B", 1, {"StudyDescription": "Head [plain]"}),
            ("C", 2, {"StudyDescription": "Thorax"}),
            ("MR", 2, {"Modality": "MR"}),
            ("OLD", 40, {}),
        ]:
            scan = bleed(AccessionNumber=name, StudyDate=day(ago).replace("-", ""), **tags)
            server.studies[name] = scan if name == "STAT" else scan[:2]
            server.hold(server.studies[name])
        yield server


@pytest.fixture
def site(orthanc, tmp_path, monkeypatch):
    monkeypatch.setenv("READROOM_FETCH_FROM", orthanc.address)
    monkeypatch.setenv("READROOM_QUIET_S", "0")
    monkeypatch.setattr(backfilling, "configure_logging", lambda: None)
    return Site(tmp_path, *DESTINATIONS)


def fetch(site, *options, exit_code=0):
    arguments = ["fetch", "--data-dir", site.settings.data_dir, "--json", "--rate", "6000", *options]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code
    steps = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]  # the rest is the log
    return [(step["result"], step["study"]["accession_number"] if step["study"] else step["detail"]) for step in steps]


@pytest.mark.parametrize(
    ("options", "found"),
    [
        (["--since", day(60)], ["STAT", "B", "C", "OLD"]),
        (["--since", day(2), "--until", day(1)], ["B", "C"]),
        (["--until", day(2)], ["C", "OLD"]),
        (["--modality", "mr"], ["MR"]),
        (["--since", day(2), "--description", "head"], ["STAT", "B"]),
        (["--since", day(2), "--description", "[plain]"], ["B"]),
    ],
)
def test_a_dry_run_lists_every_study_that_fits_and_changes_nothing(site, options, found):
    assert fetch(site, "--dry-run", *options) == [("to fetch", name) for name in found]
    with site.database.reading() as connection:
        assert [connection.execute(select(table)).all() for table in (tables.studies, tables.backfills)] == [[], []]


def test_no_answer_is_lost_to_the_librarys_own_thread(site, monkeypatch):
    """That thread is never paused here, as happens by chance when one query follows another at once."""
    monkeypatch.setattr(fetching, "PACS_TIMEOUT_S", 10)
    with fetching.pacs_association(site.settings) as association:
        monkeypatch.setattr(association._reactor_checkpoint, "clear", lambda: None)
        monkeypatch.setattr(Association, "_is_paused", property(lambda _: True, lambda *_: None), raising=False)
        answers = association.send_c_find(fetching.study_keys(AccessionNumber="B"), fetching.FIND)
        until(lambda: association.dimse.msg_queue.qsize() == 2, "the match and the final status", seconds=10)
        assert [status.Status for status, _ in answers] == [0xFF00, 0]


@pytest.mark.parametrize("fetch_by", ["get", "move"])
def test_a_back_fill_pages_nobody_and_goes_last_until_the_study_comes_live(site, orthanc, monkeypatch, fetch_by):
    monkeypatch.setenv("READROOM_FETCH_BY", fetch_by)
    with FrontDoors(site.settings.data_dir, dicom_port=orthanc.readroom_port) as doors:
        assert doors.listener
        assert fetch(site, "--since", day(0)) == [("fetched", "STAT")]
    assert site.work(STAGES).report["outcome"] == "suspected"
    assert {destination for destination, _ in site.states()} == {"pacs"}
    live_radiograph = Selection(exam="dental_xray", images=[headers(bleed())[0].replace(urgency="bulk")])
    with site.database.reading() as connection:
        its_priority = connection.scalar(select(tables.revisions.c.priority))
    assert (its_priority > priority.of_selection(live_radiograph), priority.made_urgent(its_priority)) == (True, 0)
    site.read(bleed()[:1], [])
    assert worklist(site.database)[0][0].case.report is None  # the newer case: the bleed is not pinned
    site.read(orthanc.studies["STAT"], ["ingestion"])
    assert {each.destination for each in worklist(site.database)[0][0].case.deliveries} == {"pacs", "pager"}


@pytest.mark.parametrize("fetch_by", ["get", "move"])
@pytest.mark.parametrize("retrieval", ["follows", "is killed"])
def test_a_study_that_comes_live_during_its_retrieval_is_live(site, orthanc, monkeypatch, fetch_by, retrieval):
    def send_live_first(*arguments, retrieve=fetching.retrieve):
        study_id = orthanc.hold(orthanc.studies["STAT"])
        orthanc.rest("POST", "/modalities/readroom/store", json={"Resources": [study_id], "Synchronous": True})
        if retrieval == "is killed":
            raise KeyboardInterrupt
        return retrieve(*arguments)

    monkeypatch.setenv("READROOM_FETCH_BY", fetch_by)
    monkeypatch.setattr(fetching, "retrieve", send_live_first)
    with FrontDoors(site.settings.data_dir, dicom_port=orthanc.readroom_port) as doors, suppress(InputError):
        assert doors.listener
        fetch(site, "--since", day(0), "--no-deliver", exit_code=130 if retrieval == "is killed" else 0)
    assert site.work(["ingestion"]).delivery_scope == "all"
    with site.database.reading() as connection:
        assert connection.scalar(select(tables.revisions.c.priority)) == 0


def test_a_pacs_that_names_no_move_originator_can_back_fill_only_old_studies(site, orthanc, monkeypatch):
    monkeypatch.setenv("READROOM_FETCH_BY", "move")
    monkeypatch.setattr(encoding, "_move_originator", lambda _: None)
    with FrontDoors(site.settings.data_dir, dicom_port=orthanc.readroom_port) as doors:
        assert doors.listener
        assert fetch(site, "--since", day(60), "--until", day(15)) == [("fetched", "OLD")]
        with pytest.raises(InputError, match=f"counts as a live one.* before {day(14)}"):
            fetch(site, "--since", day(60))
    site.work(["ingestion"])
    scopes = {case.accession_number: case.delivery_scope for case in list_cases(site.database)}
    assert scopes == {"OLD": "no_alerts", "STAT": "all"}


def test_it_keeps_its_pace_leaves_live_studies_alone_and_goes_on_where_it_stopped(site, orthanc, monkeypatch):
    site.read(orthanc.studies["STAT"], [])
    store_original = arrivals.store_original

    def fail_on_the_second_image_of_c(store, image, data):
        if image.instance_uid == orthanc.studies["C"][1].SOPInstanceUID:
            raise UnavailableError("The store is full")
        store_original(store, image, data)

    def stop_at_the_last(*arguments, retrieve=fetching.retrieve):
        if arguments[-1] == orthanc.studies["OLD"][0].StudyInstanceUID:
            raise KeyboardInterrupt
        return retrieve(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(arrivals, "store_original", fail_on_the_second_image_of_c)
        patch.setattr(fetching, "retrieve", stop_at_the_last)
        first = fetch(site, "--since", day(60), "--no-deliver", exit_code=130)
    assert first[:2] == [("already here", "STAT"), ("fetched", "B")]
    assert first[2] in [("incomplete", "C"), ("failed", "C")]
    started = time.monotonic()
    again = fetch(site, "--since", day(60), "--no-deliver", "--rate", "120")
    assert time.monotonic() - started >= 0.5
    assert again == [("already here", "STAT"), ("already here", "B"), ("fetched", "C"), ("fetched", "OLD")]
    site.work(["ingestion"])
    scopes = {case.accession_number: case.delivery_scope for case in list_cases(site.database)}
    assert scopes == {"STAT": "all", "B": "none", "C": "none", "OLD": "none"}


def test_a_list_is_fetched_and_its_unknown_lines_are_named(site, orthanc, tmp_path):
    (tmp_path / "list.txt").write_text(f"B\nNO SUCH\n{orthanc.studies['OLD'][0].StudyInstanceUID}\n")
    steps = fetch(site, "--list", tmp_path / "list.txt", exit_code=1)
    assert steps == [("not found", "line 2, NO SUCH"), ("fetched", "B"), ("fetched", "OLD")]


def test_it_leaves_the_last_of_the_disk_to_live_studies(site, monkeypatch):
    usage = shutil.disk_usage(site.settings.data_dir)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    with pytest.raises(InputError, match="nearly full"):
        fetch(site, "--since", day(0))


@pytest.mark.parametrize(
    "saved",
    [
        "007\n1.2.840.1\n",
        "\ufeff007\r\n\r\n 1.2.840.1 \r\n007",
        '"007",\r"1.2.840.1",\r',
        "Name;Accession Number;Study Instance UID\nDoe, J;007;\nRoe;;1.2.840.1\n;;\n",
        "accession\tstudy_uid\n007\nignored\t1.2.840.1\n",
        "sep=;\nHeads, March\n\nAccession;Study UID\n'007;\n;1.2.840.1\n",
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "list").write_bytes(saved.encode())
    queries = [query.model_dump() for query in read_study_list(tmp_path / "list").values()]
    assert queries == [{"accession_number": "007"}, {"study_uid": "1.2.840.1"}]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"accession\n", "lists no study"),
        (b"1\nA*\n", "line 2: .* without"),
        (b"name,order\nDoe,1\n", "line 1: it has several columns"),
        (b"accession\n1.23457E+11\n", "line 2: a spreadsheet has rounded"),
        ("1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_unclear_list_is_refused_with_its_line(tmp_path, saved, cause):
    (tmp_path / "list").write_bytes(saved)
    with pytest.raises(InputError, match=cause):
        read_study_list(tmp_path / "list")
