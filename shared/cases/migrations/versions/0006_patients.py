"""A case gets its own patient, and a result apart from its latest read. A study keeps every copy of an image."""

from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

MOVED = ("patient_id", "patient_name", "accession_number", "skipped")


def _table(name: str, *columns: str, **typed: Any) -> sa.TableClause:
    return sa.table(name, *map(sa.column, columns), *(sa.column(key, kind) for key, kind in typed.items()))


def upgrade() -> None:
    """Adds each case's patient and result, and keys a study's images by their digests."""
    _label_cases()
    _key_images_by_digest()
    op.add_column("studies", sa.Column("came_with", sa.String))
    op.create_index(op.f("ix_studies_came_with"), "studies", ["came_with"])
    for table in ("cases", "revisions"):
        op.add_column(table, sa.Column("corrections", sa.Integer, nullable=False, server_default="0"))
    for name, kind in (("result", sa.Integer), ("request", sa.String), ("asked_at", sa.Double)):
        op.add_column("cases", sa.Column(name, kind))
    _name_results()
    op.add_column("deliveries", sa.Column("unconfirmed", sa.Boolean, nullable=False, server_default=sa.false()))
    op.execute("UPDATE deliveries SET unconfirmed = true WHERE state = 'waiting'")  # it may have been on its way
    op.execute(
        "UPDATE deliveries SET state = 'withdrawn' WHERE state IN ('failed', 'refused') AND revision_id NOT IN "
        "(SELECT r.id FROM revisions r JOIN cases c ON c.id = r.case_id AND c.result = r.number WHERE NOT c.retired)"
    )


def _label_cases() -> None:
    for name in ("name", "patient_id", "issuer", "patient_name", "birth_date", "sex", "accession_number", "studied_at"):
        op.add_column("cases", sa.Column(name, sa.String))
    op.add_column("cases", sa.Column("skipped", sa.JSON))
    copies = ", ".join(f"{name} = (SELECT {name} FROM studies WHERE studies.id = cases.study_id)" for name in MOVED)
    op.execute(f"UPDATE cases SET {copies}")
    of_pictures = "study_id IN (SELECT id FROM studies WHERE uid IS NULL) AND patient_id IS NULL"
    op.execute(f"UPDATE cases SET name = patient_name, patient_name = NULL WHERE {of_pictures}")
    for name in ("patient_id", "accession_number"):
        op.drop_index(f"ix_studies_{name}", "studies")
        op.create_index(op.f(f"ix_cases_{name}"), "cases", [name])
    for name in MOVED:
        op.drop_column("studies", name)


def _key_images_by_digest() -> None:
    """Takes a row's number for its time of arrival: rows are numbered in order, below any real time."""
    op.alter_column("images", "identity", new_column_name="digest")
    op.add_column("images", sa.Column("arrived_at", sa.Double, nullable=False, server_default="0"))
    op.add_column("images", sa.Column("superseded", sa.Boolean, nullable=False, server_default=sa.false()))
    images = _table("images", "id", "study_id", "digest", "arrived_at", header=sa.JSON)
    digest = images.c.header["digest"].as_string()
    last_copies = sa.select(sa.func.max(images.c.id)).group_by(images.c.study_id, digest)
    op.execute(images.delete().where(images.c.id.not_in(last_copies)))  # one file, read in two character sets
    op.execute(images.update().values(digest=digest, arrived_at=images.c.id))


def _name_results() -> None:
    """Sets each case's result, bringing back one that was hidden by a later read which found nothing out."""
    cases = _table("cases", "id", "revision", "result", "exam", "outcome", "created_at", retired=sa.Boolean)
    revisions = _table("revisions", "case_id", "number", report=sa.JSON).c
    outcomes = _table("outcomes", "case_id", "received_at", "exam", "outcome")
    op.execute(cases.update().where(cases.c.outcome.is_not(None)).values(result=cases.c.revision))
    said = [revisions.report[key].as_string().label(key) for key in ("exam", "outcome")]
    reports = (
        sa.select(revisions.case_id, revisions.number, revisions.report["reason", "code"].as_string().label("why"))
        .add_columns(*said, cases.c.created_at)
        .where(revisions.case_id == cases.c.id, cases.c.revision > 1, ~cases.c.retired, revisions.report.is_not(None))
        .order_by(revisions.case_id, revisions.number)
    )
    for case_id, its_reports in groupby(op.get_bind().execute(reports).all(), lambda report: report.case_id):
        result, *later = its_reports
        for report in later:
            if _replaces(report, result):
                result = report
        found = {"exam": result.exam, "outcome": result.outcome}
        op.execute(cases.update().where(cases.c.id == case_id).values(result=result.number, **found))
        op.execute(outcomes.delete().where(outcomes.c.case_id == case_id))
        op.execute(outcomes.insert().values(case_id=case_id, received_at=result.created_at, **found))


def _replaces(new: Any, current: Any) -> bool:
    if new.why in ("failed", "cancelled"):
        return current.why in ("failed", "cancelled")
    return not (new.outcome == "not_analysed" and (current.exam, current.outcome) == ("head_ct", "suspected"))
