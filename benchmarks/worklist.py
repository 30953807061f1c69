"""How long the dashboard's pages take with 100,000 cases stored in SQLite: `python -m benchmarks.worklist`."""

import random
import statistics
import tempfile
import time
import uuid
from pathlib import Path

from services.cli.running.roles import web_app
from shared.cases import arrivals, tables
from shared.cases.database import Database
from shared.records.report import Report, Source
from shared.settings import Settings

CASES, DAYS, REPEATS = 100_000, 90, 7
SHARES = {"suspected": 8, "nothing_detected": 85, "inconclusive": 5, "not_analysed": 2}
PAGES = {
    "Worklist": "/",
    "Worklist, page 1,000": "/?offset=49950",
    "Search for a name": "/?text=family54321",
    "Search for a part of every name": "/?text=given",
    "Search for an accession number": "/?text=A0000077",
    "Search for a UID": "/?text=1.2.3.777",
    "Search that finds nothing": "/?text=nobody",
    "Filter by exam and outcome": "/?exam=dental_xray&outcome=not_analysed",
    "The site's figures": "/figures",
}


def fill(database: Database) -> None:
    rng, now = random.Random(0), time.time()
    common = {"source": Source(), "skipped": [], "revision": 1, "replaces": None, "timings": {}}
    rows = {table: [] for table in (tables.studies, tables.cases, tables.revisions, tables.outcomes)}
    reports = {
        (exam, outcome): Report(exam=exam, outcome=outcome, summary="x " * 1000, **common).model_dump(mode="json")
        for exam in ("head_ct", "dental_xray")
        for outcome in SHARES
    }
    for number in range(CASES):
        at, case_id = now - DAYS * 86400 * (1 - number / CASES), uuid.UUID(int=rng.getrandbits(128)).hex
        exam, [outcome] = rng.choice(("head_ct", "dental_xray")), rng.choices(list(SHARES), SHARES.values())
        study_id = arrivals.study_id_for(f"1.2.3.{number}")
        names = {
            "patient_name": f"Family{number}^Given",
            "patient_id": f"P{number}",
            "accession_number": f"A{number:07}",
        }
        study = {"id": study_id, "last_image_at": at, "uploaded": False, **names}
        rows[tables.studies].append(study | {"search_text": arrivals.searchable(" ".join(names.values()))})
        rows[tables.cases].append(
            {"id": case_id, "study_id": study_id, "created_at": at, "revision": 1, "retired": False}
        )
        revision = {"id": f"{case_id}-1", "case_id": case_id, "number": 1, "state": "done", "changed_at": at}
        rows[tables.revisions].append(revision | {"record": {}, "report": reports[exam, outcome]})
        rows[tables.outcomes].append({"case_id": case_id, "received_at": at, "exam": exam, "outcome": outcome})
    with database.writing() as connection:
        for table, its_rows in rows.items():
            connection.execute(table.insert(), its_rows)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(data_dir=Path(folder), api_token="benchmark")
        database = Database(settings.database)
        database.migrate()
        fill(database)
        client = web_app(settings).test_client()
        print(f"| Page, with {CASES:,} cases | Median, ms | Of which CPU, ms |\n|---|---|---|")
        for name, path in PAGES.items():
            taken = []
            for _ in range(REPEATS):
                wall, cpu = time.perf_counter(), time.process_time()
                assert client.get(path, headers={"Authorization": "Bearer benchmark"}).status_code == 200
                taken.append((time.perf_counter() - wall, time.process_time() - cpu))
            wall_ms, cpu_ms = (1000 * statistics.median(column) for column in zip(*taken, strict=True))
            print(f"| {name} | {wall_ms:.0f} | {cpu_ms:.0f} |", flush=True)


if __name__ == "__main__":
    main()
