"""What an alert says besides the verdict: where to look, and how it follows the one before."""

from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, select

from shared.cases.deliveries import MAY_HAVE_ARRIVED, addressed_to
from shared.cases.tables import deliveries, revisions
from shared.destinations import Destination
from shared.settings import Settings

Kind = Literal["suspicion", "update", "correction", "retraction"]
FOLLOW_UPS: dict[Kind, str] = {
    "update": "This replaces the earlier alert for this study: the result has changed.",
    "correction": "This replaces an earlier alert for these images: their patient or order has been corrected.",
    "retraction": "This replaces the earlier alert for this study: a newer read no longer raises that suspicion.",
}


@dataclass(frozen=True)
class Alert:
    id: str
    link: str  # to the case's page
    kind: Kind = "suspicion"
    replaces: str | None = None  # the id of the alert before it


def alert_of(connection: Connection, delivery: Any, to: Destination, settings: Settings) -> Alert:
    """Return the alert that this delivery is, given what its destination may have had of the case."""
    link = f"{settings.site_url}/cases/{delivery.case_id}"
    before = connection.execute(
        select(deliveries.c.id, revisions.c.corrections)
        .join(revisions)
        .where(addressed_to(to, delivery.case_id, settings), revisions.c.number < delivery.number, MAY_HAVE_ARRIVED)
        .order_by(revisions.c.number.desc())
    ).first()
    if (delivery.verdict or delivery.report)["outcome"] != "suspected":
        return Alert(delivery.id, link, "retraction", before.id if before else None)
    if not before:
        return Alert(delivery.id, link)
    return Alert(delivery.id, link, "update" if before.corrections == delivery.corrections else "correction", before.id)
