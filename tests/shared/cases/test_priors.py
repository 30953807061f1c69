"""Which scan is a case's prior, and what becomes of the comparison when that scan changes or goes."""

import time
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import numpy as np
import pytest
from sqlalchemy import select

from services.classification.comparison import changes
from services.pipeline import prior as comparing
from shared.cases import actions, deletion, jobs, tables
from shared.cases.deletion_plan import OfCase
from shared.records.comparable_scan import ComparableScan
from shared.records.comparison import Comparison, MatchedSlice, MatchedSlices
from shared.records.images import ImageHeader
from shared.records.report import Report
from shared.records.scan_times import seconds_between
from shared.stages import STAGES
from tests.support.tiny import EVENT, Judged, Nothing, TinySite, tiny_scan

NOW = datetime.now(UTC)
ALICE = {"PatientID": "1", "PatientName": "Alice"}


def always_larger(scan, prior, source):
    pair = MatchedSlice(
        hu=np.zeros((2, 8, 8), np.int16),
        outlined=np.zeros((2, 8, 8), bool),
        spacing_mm=(1, 1),
        names=("", ""),
        caption="larger",
    )
    comparison = Comparison(change="larger", summary=f"Larger than {source.in_words}.", prior=source)
    return comparison, MatchedSlices(pairs=[pair])


def stand_in_site(folder, **settings):
    tiny = TinySite(folder, **settings)
    tiny.enter_context(patch.object(comparing, "reduced", lambda records: records.take(Judged)))
    tiny.enter_context(patch.object(ComparableScan, "from_bytes", Nothing.from_bytes))
    tiny.enter_context(patch.object(changes, "compare", always_larger))
    return tiny


@pytest.fixture
def tiny(tmp_path):
    with stand_in_site(tmp_path) as site:
        yield site


@pytest.fixture
def on_either_database(tmp_path, new_database):
    with stand_in_site(tmp_path, database_url=new_database()) as site:
        yield site


def send(tiny, study, hours_ago, patient=ALICE, slices=slice(None), **tags):
    made = NOW - timedelta(hours=hours_ago)
    dated = {"StudyDate": f"{made:%Y%m%d}", "StudyTime": f"{made:%H%M%S}", "TimezoneOffsetFromUTC": "+0000"}
    return tiny.upload(tiny_scan(9, study=study, **dated | patient | tags)[slices])


def case_of(tiny, study):
    return [case for case in tiny.cases if case.report["source"]["study_uid"] == f"1.2.{study}"][-1]


def report_of(tiny, study):
    return Report.model_validate(case_of(tiny, study).report)


def prior_of(tiny, study):
    comparison = report_of(tiny, study).comparison
    return comparison and int(comparison.prior.study_uid.split(".")[-1])


def traces(tiny):
    """The rows and objects that hold a comparison."""
    with tiny.database.reading() as connection:
        rows = [row for table in (tables.revisions, tables.deliveries) for row in connection.execute(select(table))]
    files = [path for path in tiny.site.settings.data_dir.rglob("*-*/*") if path.is_file()]
    return [
        *(row.id for row in rows if "h earlier" in str(row._asdict())),
        *(path.name for path in files if b"h earlier" in path.read_bytes()),
        *(path.name for path in files if path.name in ("comparison.png", "MatchedSlices.npz")),
    ]


@pytest.mark.parametrize("scope", ["none", "no_alerts"])
def test_a_back_filled_prior_pages_nobody_about_a_live_case(tiny, scope):
    send(tiny, 3, hours_ago=0).finish()
    earlier = tiny_scan(9, study=1, StudyDate=f"{NOW - timedelta(days=2):%Y%m%d}", **ALICE)
    tiny.upload(earlier, delivery_scope=scope).finish()
    assert [alert["kind"] for alert in tiny.alerts] == ["suspicion"]
    actions.force(tiny.database, case_of(tiny, 3).id)
    assert prior_of(tiny.finish(), 3) == 1


def test_the_prior_is_the_latest_earlier_scan_whatever_the_order_of_arrival(on_either_database):
    tiny = on_either_database
    send(tiny, 3, hours_ago=0).finish()
    send(tiny, 1, hours_ago=20).finish()
    assert (prior_of(tiny, 1), prior_of(tiny, 3)) == (None, 1)
    send(tiny, 2, hours_ago=5).finish()
    assert [prior_of(tiny, study) for study in (1, 2, 3)] == [None, 1, 2]
    alerts = [(alert["kind"], alert["summary"]) for alert in tiny.alerts if alert["case"] == case_of(tiny, 3).id]
    assert alerts == [
        ("suspicion", "9.0 mL"),
        ("update", "9.0 mL Larger than the CT 20 h earlier."),
        ("update", "9.0 mL Larger than the CT 5 h earlier."),
    ]
    assert report_of(tiny, 3).revision == 3  # a new read of the prior's same images causes none here


@pytest.mark.parametrize("stages", [1, 5])
def test_scans_that_are_read_at_the_same_time_end_up_compared(tiny, stages):
    send(tiny, 2, hours_ago=0).work(STAGES[:stages])
    send(tiny, 1, hours_ago=5).finish()
    assert (prior_of(tiny, 1), prior_of(tiny, 2)) == (None, 1)


PAIRS = [  # the hours between them, the earlier scan's tags, the later one's, and whether it is the prior
    (30 * 24, {}, {}, True),
    (30 * 24 + 1, {}, {}, False),
    (0, {}, {}, False),
    (5, {"PatientID": "another"}, {}, False),
    (5, {"PatientName": "Berta"}, {}, False),
    (5, {"IssuerOfPatientID": "NORTH"}, {"IssuerOfPatientID": "SOUTH"}, False),
    (5, {"PatientBirthDate": "19500101"}, {"PatientBirthDate": "19500102"}, False),
    (5, {"PatientName": "ALICE^"}, {}, True),
    (5, {"PatientID": ""}, {"PatientID": ""}, False),
    (5, {"StudyDate": ""}, {}, False),
    (5, {"TimezoneOffsetFromUTC": "-0800"}, {}, False),
]


def test_a_prior_is_the_same_patients_within_30_days(tiny):
    for number, (hours_ago, earlier, later, _) in enumerate(PAIRS):
        patient = ALICE | {"PatientID": str(number)}
        send(tiny, 2 * number + 1, hours_ago, patient | earlier).work()
        send(tiny, 2 * number + 2, 0, patient | later).work()
    assert [bool(prior_of(tiny, 2 * number + 2)) for number in range(len(PAIRS))] == [pair[-1] for pair in PAIRS]


def test_within_one_study_a_follow_up_has_a_prior_and_a_repeat_for_motion_has_none():
    first = ImageHeader(name="", digest="", format="dicom", study_uid="1", studied_at="2026-03-01", acquired_at_s=0)
    assert seconds_between(first, first.replace(acquired_at_s=5 * 3600)) == 5 * 3600
    assert seconds_between(first, first.replace(acquired_at_s=120)) == 0
    assert seconds_between(first, first.replace(study_uid="2", acquired_at_s=None)) is None


def test_a_scan_that_may_be_of_either_of_two_patients_has_no_prior(tiny):
    send(tiny, 1, 9)
    send(tiny, 2, 5, ALICE | {"PatientName": "Berta"}).finish()
    send(tiny, 3, 0, ALICE | {"PatientName": ""}).finish()
    assert prior_of(tiny, 3) is None


def test_a_failed_read_and_a_key_image_are_passed_over(tiny):
    send(tiny, 1, 9).finish()
    send(tiny, 2, 7).work(STAGES[:1]).exhaust("preprocessing").finish()
    send(tiny, 3, 5, slices=slice(1)).finish()
    send(tiny, 4, 0).finish()
    assert prior_of(tiny, 4) == 1


@pytest.mark.parametrize("stages", [5, 6])
def test_a_deleted_prior_leaves_no_trace_in_a_later_case(on_either_database, stages):
    tiny = on_either_database
    send(tiny, 1, 5).finish()
    deleted = case_of(tiny, 1).id
    send(tiny, 2, 0).work(STAGES[:stages]).deliver()
    assert traces(tiny)
    deletion.delete(tiny.database, tiny.store, OfCase(deleted), EVENT)
    assert not traces(tiny)
    tiny.finish()
    assert not traces(tiny)
    assert (prior_of(tiny, 2), tiny.alerts[-1]["summary"]) == (None, "9.0 mL")


def test_a_prior_that_is_deleted_during_the_comparison_is_withdrawn_afterwards(tiny):
    send(tiny, 1, 5).finish()
    deleted = case_of(tiny, 1).id

    def overtaken(*scans):
        deletion.delete(tiny.database, tiny.store, OfCase(deleted), EVENT)
        return always_larger(*scans)

    with patch.object(changes, "compare", overtaken):
        send(tiny, 2, 0).finish()
    assert not traces(tiny)
    assert tiny.alerts[-1]["summary"] == "9.0 mL"


def test_an_expired_prior_is_taken_out_without_a_new_read_or_alert(tiny):
    send(tiny, 1, 5).finish()
    with patch.object(time, "time", lambda now=time.time: now() + 3 * deletion.DAY_S):
        send(tiny, 2, 0).finish()
        assert deletion.delete_expired(tiny.database, tiny.store, 2, EVENT).studies == 1
        tiny.finish()
    assert not traces(tiny)
    assert (report_of(tiny, 2).revision, report_of(tiny, 2).summary, len(tiny.alerts)) == (1, "9.0 mL", 2)


@pytest.mark.parametrize("corrected", [1, 2])
def test_a_correction_of_either_scan_to_another_patient_withdraws_the_comparison(tiny, corrected):
    for study in (1, 2):
        send(tiny, study, 10 - 5 * study).finish()
    assert traces(tiny)
    send(tiny, corrected, 10 - 5 * corrected, {"PatientID": "2", "PatientName": "Berta"}).finish()
    assert not traces(tiny)
    assert [alert["summary"] for alert in tiny.alerts if alert["case"] == case_of(tiny, 2).id][-1] == "9.0 mL"


@pytest.mark.parametrize("fault", ["raises", "kills the worker"])
def test_a_comparison_that_fails_costs_neither_the_read_nor_its_alert(tiny, fault):
    send(tiny, 1, 5).finish()
    send(tiny, 2, 0).work(STAGES[:4])
    with patch.object(changes, "compare", side_effect=RuntimeError if fault == "raises" else SystemExit):
        if fault == "kills the worker":
            tiny.change(tables.jobs.update().values(attempts=jobs.MAX_ATTEMPTS - 2))
        tiny.finish()
    report = report_of(tiny, 2)
    assert (report.outcome, report.comparison.change, report.revision) == ("suspected", "not_compared", 1)
    assert tiny.alerts[-1]["summary"].startswith("9.0 mL Not compared with the CT 5 h earlier")
