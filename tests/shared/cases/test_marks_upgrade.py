"""Marks that version 0.1.0 stored, which knew a finding only by its index."""

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from shared.cases import tables
from shared.cases.database import MIGRATIONS, Database
from shared.cases.marks import count_marks, list_marks

SUBDURAL = {"label": "subdural", "side": "left", "key_slice": 4, "volume_ml": 2.0}
EPIDURAL = {"label": "epidural", "side": "right", "key_slice": 9, "volume_ml": 30.0}
REGION = {"patient": "a pseudonym", "label": None, "claimed": "subdural", "descriptors": {"volume_ml": 2.0}}
MARKS = [
    {"revision": 1, "finding": 0},
    {"revision": 2, "finding": 0},  # another finding at the same index
    {"revision": 2, "finding": 1, "by": "dr a"},  # the first one again
    {"revision": 2, "finding": 1, "by": "Dr B"},
    {"revision": 2, "action": "missed", "label": "subdural", "point": {"column": 1, "row": 2, "slice": 6}},
    {"revision": 1, "finding": 0, "case_id": "", "examples": [REGION]},  # of a deleted case
    {"revision": 1, "finding": 0, "case_id": "", "examples": [REGION]},
]


def test_they_say_what_they_were_about_and_later_ones_replace_earlier_ones(new_database):
    database = Database(new_database())
    usual = {"action": "confirm", "by": "Dr A", "finding": None, "label": None, "point": None, "case_id": "c"}
    usual |= {"at": "", "exam": "head_ct", "models": {}, "examples": []}
    with database.writing() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, "0005")
        connection.execute(sa.text("INSERT INTO studies (id, last_image_at, uploaded) VALUES ('s', 1, true)"))
        connection.execute(tables.cases.insert().values(id="c", study_id="s", created_at=1, revision=2, retired=False))
        for number, findings in ((1, [SUBDURAL]), (2, [EPIDURAL, SUBDURAL])):
            report = {"exam": "head_ct", "outcome": "suspected", "findings": findings}
            revision = {"id": f"c-{number}", "case_id": "c", "number": number, "state": "done", "changed_at": 1}
            connection.execute(tables.revisions.insert().values(**revision, record={}, report=report))
        for at, fields in enumerate(MARKS):
            mark = usual | fields | {"id": str(at)}
            connection.execute(tables.marks.insert().values((mark["id"], mark["case_id"], "head_ct", mark, at)))
    database.migrate()
    assert [(str(mark.about), mark.replaced_by) for mark in list_marks(database)] == [
        ("subdural, left, 2.0 mL, slice 5", "2"),
        ("epidural, right, 30.0 mL, slice 10", None),
        *[("subdural, left, 2.0 mL, slice 5", None)] * 2,
        ("subdural, slice 7", None),
        ("None", "6"),
        ("None", None),
    ]
    assert count_marks(database, "head_ct") == 5
    database.close()
