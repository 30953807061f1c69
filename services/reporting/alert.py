"""What an alert says besides the verdict: where to look, and how it follows the one before."""

from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, Row, select

from shared.cases.deliveries import MAY_HAVE_ARRIVED, RESULT, addressed_to
from shared.cases.tables import deliveries, revisions
from shared.destinations import Destination
from shared.settings import Settings

Kind = Literal["suspicion", "update", "correction", "retraction", "result"]
FOLLOW_UPS: dict[Kind, str] = {
    "update": "This replaces the earlier alert for this study: the result has changed.",
    "correction": "This replaces an earlier alert for these images: their patient or order has been corrected.",
    "retraction": "This replaces the earlier alert for this study: a newer read no longer raises that suspicion.",
}


@dataclass(frozen=True)
class Alert:
    """Identifies one alert, and says how it relates to the case's earlier ones."""

    id: str
    link: str  # to the case's page
    kind: Kind = "suspicion"
    replaces: str | None = None  # the id of the alert before it
    reference: str | None = None  # the uploader's own, for the case


def alert_of(connection: Connection, delivery: Row[Any], to: Destination, settings: Settings) -> Alert:
    """Returns the alert to send for a delivery, given the case's earlier alerts that may have reached `to`."""
    link = f"{settings.site_url}/cases/{delivery.case_id}"
    before = connection.execute(
        select(deliveries.c.id, revisions.c.corrections)
        .join(revisions)
        .where(addressed_to(to, delivery.case_id, settings), revisions.c.number < delivery.number, MAY_HAVE_ARRIVED)
        .order_by(revisions.c.number.desc())
    ).first()
    kind: Kind
    if delivery.output == RESULT:
        kind = "result"
    elif (delivery.verdict or delivery.report)["outcome"] != "suspected":
        kind = "retraction"
    elif not before:
        kind = "suspicion"
    else:
        kind = "update" if before.corrections == delivery.corrections else "correction"
    return Alert(delivery.id, link, kind, before.id if before else None, delivery.reference)
