"""A mark says what it is about, and which later mark has replaced it."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

marks = sa.table("marks", *map(sa.column, ("id", "made_at", "withdrawn_at")), sa.column("record", sa.JSON))
revisions = sa.table("revisions", sa.column("id"), sa.column("report", sa.JSON))


def upgrade() -> None:
    """Adds to each stored mark what it is about, and which mark has replaced it."""
    connection = op.get_bind()
    latest: dict[object, str] = {}
    newest_first = sa.select(marks.c.record).where(marks.c.withdrawn_at.is_(None)).order_by(marks.c.made_at.desc())
    for mark in connection.scalars(newest_first).all():
        its_revision = revisions.c.id == f"{mark['case_id']}-{mark['revision']}"
        mark["about"] = _about(mark, connection.scalar(sa.select(revisions.c.report).where(its_revision)))
        standing = latest.setdefault((mark["by"].casefold(), _marked_thing(mark)), mark["id"])
        mark["replaced_by"] = None if standing == mark["id"] else standing
        connection.execute(marks.update().where(marks.c.id == mark["id"]).values(record=mark))


def _about(mark: dict[str, Any], report: dict[str, Any] | None) -> dict[str, Any] | None:
    if mark["point"]:
        return {"label": mark["label"], "key_slice": mark["point"]["slice"] if mark["exam"] == "head_ct" else None}
    if not report:
        return None
    finding = report["findings"][mark["finding"]]
    return {name: finding.get(name) for name in ("label", "side", "tooth", "key_slice", "volume_ml", "box")}


def _marked_thing(mark: dict[str, Any]) -> str:
    """Returns a key for what a mark is on. A deleted case's marks are told apart by their first region alone."""
    if mark["case_id"] and not mark["point"] and (about := mark["about"]):
        return repr((mark["case_id"], about["label"], about["side"], about["tooth"] or about["box"]))
    if mark["examples"]:
        region = mark["examples"][0]
        return repr((mark["case_id"], region["patient"], region["claimed"], sorted(region["descriptors"].items())))
    return str(mark["id"])
