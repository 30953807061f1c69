import time

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import select

from services.web.cases_api import Search
from shared.cases import arrivals, tables, worklist
from shared.cases.database import MIGRATIONS, Database
from shared.cases.figures import WEEK_S, site_figures
from shared.cases.listing import list_cases
from shared.records.images import ImageHeader


@pytest.fixture
def database(new_database):
    database = Database(new_database())
    database.migrate()
    yield database
    database.close()


def add(database, name, exam=None, outcome=None, days_ago=0, **tags):
    image = ImageHeader(name="", digest=name, format="dicom", patient_name=name, **tags)
    [study_id], at = arrivals.record_upload(database, [image]), time.time() - days_ago * 86400
    with database.writing() as connection:
        case_id = connection.scalar(select(tables.cases.c.id).where(tables.cases.c.study_id == study_id))
        connection.execute(tables.cases.update().where(tables.cases.c.id == case_id).values(created_at=at))
        if outcome:
            connection.execute(tables.outcomes.insert().values((case_id, at, exam, outcome)))


def names(database, **search):
    return [row.patient_name for row in worklist.worklist(database, **search)[0]]


@pytest.mark.parametrize("page", [1, 2, 3])
def test_recent_bleeds_come_first_and_pages_hold_each_case_once(database, monkeypatch, page):
    monkeypatch.setattr(worklist, "PAGE", page)
    add(database, "old bleed", "head_ct", "suspected", 30)
    add(database, "bleed 2", "head_ct", "suspected", 5)
    add(database, "normal", "head_ct", "nothing_detected", 4)
    add(database, "bleed 1", "head_ct", "suspected", 3)
    add(database, "caries", "dental_xray", "suspected", 2)
    add(database, "arriving")
    listed = [name for offset in range(0, 9, page) for name in names(database, offset=offset)]
    assert listed == ["bleed 1", "bleed 2", "arriving", "caries", "normal", "old bleed"]
    assert [worklist.worklist(database, offset=offset)[1] for offset in range(7)] == [at + page < 6 for at in range(7)]
    assert names(database, exam="dental_xray", outcome="suspected") == ["caries"]


def test_search_takes_parts_of_names_in_any_spelling_and_whole_uids(database):
    add(database, "Müller^Zoë", patient_id="P-100", accession_number="A_7", study_uid="1.2.3")
    add(database, "Иванов^Иван", patient_id="P-200", accession_number="AB7", study_uid="1.2.34")
    for text in ("muller", "ZOË mül", "Müller, Zoe", "p-1", "A_7", " 1.2.3 "):
        assert names(database, text=text) == ["Müller^Zoë"], text
    assert names(database, text="иванов") == ["Иванов^Иван"]
    assert names(database, text="ivanov ab7") == ["Иванов^Иван"]
    assert names(database, text="%") == names(database, text="^") == names(database, text="' OR 1=1") == []


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("O'Brien^Mary-Jane", ["obrien", "o'brien", "O\u2019BRIEN", "o brien", "maryjane obrien", "mary jane"]),
        ("O Brien^Seán", ["obrien", "O'Brien, Sean"]),
        ("van den Berg^J.P.", ["vandenberg", "van den berg jp"]),
        ("Yamada^Taro=山田^太郎", ["山田", "taro"]),
    ],
)
def test_search_minds_no_punctuation_or_space_in_a_name(database, name, texts):
    add(database, name, patient_id="12", accession_number="34")
    assert [text for text in texts if names(database, text=text) != [name]] == []
    assert names(database, text="23") == []


def test_an_exact_id_comes_before_bleeds_and_newer_cases_that_only_contain_it(database, monkeypatch):
    add(database, "exact, old", "head_ct", "nothing_detected", 90, patient_id="AB12")
    add(database, "exact bleed", "head_ct", "suspected", 5, patient_id="ab12")
    add(database, "exact accession", days_ago=50, patient_id="X", accession_number="AB12")
    add(database, "longer bleed", "head_ct", "suspected", 3, patient_id="Ab123")
    add(database, "newest", patient_id="ab-12")
    monkeypatch.setattr(worklist, "PAGE", 2)
    listed = [name for offset in (0, 2, 4, 6) for name in names(database, text="ab12", offset=offset)]
    assert listed == ["exact bleed", "exact accession", "exact, old", "longer bleed", "newest"]
    [row] = worklist.worklist(database, text="newest")[0]
    assert names(database, text=row.case.id[:8].upper()) == ["newest"]


def test_cases_from_before_the_worklist_are_found_after_an_upgrade(new_database):
    database, report = Database(new_database()), {"exam": "head_ct", "outcome": "suspected"}
    with database.writing() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, "0003")
        study = "INSERT INTO studies (id, last_image_at, uploaded, patient_id) VALUES ('s', 1, true, 'P-7')"
        connection.exec_driver_sql(study)
        connection.execute(tables.cases.insert().values(id="c", study_id="s", created_at=1, revision=1, retired=False))
        revision = {"id": "c-1", "case_id": "c", "number": 1, "state": "done", "changed_at": 1}
        connection.execute(tables.revisions.insert().values(**revision, record={}, report=report))
        connection.execute(tables.cases.insert().values(id="r", study_id="s", created_at=1, revision=1, retired=True))
        retired = revision | {"id": "r-1", "case_id": "r"}
        connection.execute(tables.revisions.insert().values(**retired, record={}, report=report))
    database.migrate()
    assert [row.case.id for row in worklist.worklist(database, text="p7", **report)[0]] == ["c"]
    assert [case.id for case in list_cases(database, *Search(state="done", **report).conditions())] == ["c"]
    with database.reading() as connection:
        assert connection.scalars(select(tables.outcomes.c.case_id)).all() == ["c"]
    database.close()


@pytest.mark.parametrize(("positives", "cases", "drifts"), [(5, 40, False), (20, 40, True), (10, 10, None)])
def test_drift_is_flagged_only_on_enough_evidence(database, positives, cases, drifts):
    now = time.time() - 1
    rows = [(now - 2 * WEEK_S, "suspected" if at < 20 else "nothing_detected") for at in range(200)]
    rows += [(now, "suspected" if at < positives else "inconclusive") for at in range(cases)] + [(now, "not_analysed")]
    marks = [("reject", "1"), ("confirm", None), ("relabel", None), ("missed", None), ("missed", None)]
    with database.writing() as connection:
        for number, (at, outcome) in enumerate(rows):
            connection.execute(tables.outcomes.insert().values((str(number), at, "head_ct", outcome)))
        for number, (action, replaced_by) in enumerate(marks):
            record = {"action": action, "replaced_by": replaced_by}
            connection.execute(tables.marks.insert().values((str(number), "0", "head_ct", record, now - 9 + number)))
    positive, not_analysed, agreement = site_figures(database, "head_ct")
    assert (positive.before.percent, positive.recent.percent, positive.drifts) == (10, 100 * positives / cases, drifts)
    assert (not_analysed.recent.count, not_analysed.recent.of) == (1, cases + 1)
    assert agreement.recent.percent == 25  # the rejection was replaced
