"""Deleting studies from the command line, with an entry in the audit trail for each case."""

from typing import Any

from services.runtime.site import Site, command_event
from shared.cases import deletion
from shared.cases.deletion import Deleted
from shared.cases.deletion_plan import Preview, Target
from shared.errors import InputError

AUDITED_ACTION = "Delete a case"


def preview_rows(preview: Preview) -> list[dict[str, Any]]:
    """Returns a row for each study that would be deleted, keyed by the columns' headings."""
    return [
        {
            "patient": study.picture or study.patient.patient_name,
            "ID": study.patient.patient_id,
            "issuer": study.patient.issuer,
            "born": study.patient.birth_date,
            "study date": (study.studied_at or "").partition("T")[0],
            "accession": study.accession_number or "",
            "images": study.images,
            "cases": " ".join(study.case_ids),
        }
        for study in preview.studies
    ]


def delete_previewed(site: Site, target: Target, preview: Preview) -> Deleted:
    """Deletes exactly the previewed studies, or none if they have changed since."""
    return deletion.delete(site.database, site.store, target, command_event(AUDITED_ACTION), preview.previewed)


def delete_expired(site: Site, days: float | None) -> Deleted:
    """Deletes the finished studies that are older than `days`, or else than the setting `keep_days`."""
    keep_days = days or site.settings.keep_days
    if not keep_days:
        raise InputError("Give --days, or set keep_days.")
    return deletion.delete_expired(site.database, site.store, keep_days, command_event(AUDITED_ACTION))
