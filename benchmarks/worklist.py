"""The dashboard's pages and the API's lists, with 100,000 cases stored."""

import random
import statistics
import tempfile
import time
import uuid
from collections import defaultdict
from pathlib import Path

from benchmarks.figures import Figures, Table, with_unit
from benchmarks.inputs import Inputs
from benchmarks.timing import seconds_of
from services.runtime.roles import web_app
from shared.cases import arrivals, labels, queues, tables
from shared.cases.database import Database
from shared.records.report import Report, Source
from shared.settings import Settings

CASES = 100_000
WAITING = 10_000
DAYS = 90
REPEATS = 7
OUTCOME_PERCENTS = {"suspected": 8, "nothing_detected": 85, "inconclusive": 5, "not_analysed": 2}
PAGES = {
    "Worklist": "/",
    "Worklist, page 1,000": "/?offset=49950",
    "Search for a name": "/?text=family54321",
    "Search for a part of every name": "/?text=given",
    "Search for a part of the oldest tenth": "/?text=A000",
    "Search for an accession number": "/?text=A0000077",
    "Search for a UID": "/?text=1.2.3.777",
    "Search that finds nothing": "/?text=nobody",
    "Filter by exam and outcome": "/?exam=dental_xray&outcome=not_analysed",
    "Queues": "/queues",
    "The site's figures": "/figures",
    "API: cases": "/api/v1/cases",
    "API: cases, page 500": "/api/v1/cases?offset=49900",
    "API: cases by exam and outcome": "/api/v1/cases?exam=dental_xray&outcome=not_analysed",
    "API: finished cases": "/api/v1/cases?state=done",
    "API: failed cases, of which there are none": "/api/v1/cases?state=failed",
    "API: cases of a patient": "/api/v1/cases?patient_id=P777",
    "API: queues": "/api/v1/queues",
    "Metrics": "/metrics",
}


def fill(database: Database) -> None:
    """Writes the cases, with their jobs and deliveries, straight into the tables."""
    rng = random.Random(0)
    now = time.time()
    rows = defaultdict(list)
    common = {"source": Source(), "skipped": [], "revision": 1, "replaces": None, "timings": {}}
    reports = {
        (exam, outcome): Report(exam=exam, outcome=outcome, summary="x " * 1000, **common).model_dump(mode="json")
        for exam in ("head_ct", "dental_xray")
        for outcome in OUTCOME_PERCENTS
    }
    for number in range(CASES):
        at = now - DAYS * 86400 * (1 - number / CASES)
        case_id = uuid.UUID(int=rng.getrandbits(128)).hex
        exam = rng.choice(("head_ct", "dental_xray"))
        [outcome] = rng.choices(list(OUTCOME_PERCENTS), OUTCOME_PERCENTS.values())
        study_id, revision_id = arrivals.study_id_for(f"1.2.3.{number}"), f"{case_id}-1"
        is_waiting = number % (CASES // WAITING) == 0
        names = {"patient_name": f"Family{number}^Given", "patient_id": f"P{number}"}
        names["accession_number"] = f"A{number:07}"
        rows[tables.studies].append({"id": study_id, "last_image_at": at, "uploaded": False})
        state = {"state": "preprocessing" if is_waiting else "done", "changed_at": at}
        found = {"exam": None, "outcome": None} if is_waiting else {"exam": exam, "outcome": outcome}
        case = {"id": case_id, "study_id": study_id, "created_at": at, "revision": 1, "retired": False}
        case |= {"result": None if is_waiting else 1, **names}
        case["search_text"] = " ".join(labels.search_words("^".join(names.values())))
        rows[tables.cases].append(case | state | found)
        revision = {"id": revision_id, "case_id": case_id, "number": 1, "record": {}}
        rows[tables.revisions].append(revision | state | {"report": None if is_waiting else reports[exam, outcome]})
        if is_waiting:
            job = {"stage": "preprocessing", "subject": revision_id, "attempts": 0}
            rows[tables.jobs].append(job | {"due_at": at, "queued_at": at, "woken_at": now})
        else:
            rows[tables.outcomes].append({"case_id": case_id, "received_at": at, **found})
            delivery = {"id": case_id, "revision_id": revision_id, "destination": "pacs", "output": "overview"}
            sent = {"state": "sent", "by_hand": False, "failures": 0, "changed_at": at}
            rows[tables.deliveries].append(delivery | sent)
    for ago in range(0, queues.HISTORY_S, queues.SAMPLE_S):
        sample = {"at": now - ago, "depth": ago, "oldest_wait_s": ago, "workers": 1, "done": -ago, "failed": 0}
        rows[tables.queue_samples] += [sample | {"stage": stage} for stage in queues.QUEUES]
    with database.writing() as connection:
        for each in tables.metadata.sorted_tables:
            if rows[each]:
                connection.execute(each.insert(), rows[each])


def milliseconds(settings: Settings) -> dict[str, float]:
    """Returns the median time of each of PAGES."""
    client = web_app(settings).test_client()

    def get(path: str) -> None:
        assert client.get(path, headers={"Authorization": f"Bearer {settings.given_token}"}).status_code == 200

    return {
        name: 1000 * statistics.median(seconds_of(get, path) for _ in range(REPEATS)) for name, path in PAGES.items()
    }


def run(_: Inputs) -> Figures:
    """Returns the time of each page and list."""
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(data_dir=Path(folder), api_token="benchmark")
        database = Database(settings.database)
        database.migrate()
        fill(database)
        taken = milliseconds(settings)
    text = f"""
        With {CASES:,} cases on SQLite, {WAITING:,} of them waiting, the slowest page or list takes
        {with_unit(max(taken.values()), "ms")} (median of {REPEATS}, without the network)."""
    return Figures(text, {"worklist": Table(["Page", "ms"], list(taken.items()))})
