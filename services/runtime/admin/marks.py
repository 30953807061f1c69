"""Listing, making and withdrawing experts' marks from the command line."""

from pydantic import ValidationError

from services.runtime.marking import make_mark
from services.runtime.site import Site
from shared.cases.listing import list_cases
from shared.cases.marks import find_mark, list_marks, withdraw_mark
from shared.errors import InputError
from shared.records.marks import Mark, MarkRequest

FINDING_COLUMNS = ("case", "outcome", "finding", "label", "side", "study_uid")
MARK_COLUMNS = ("id", "at", "by", "case_id", "action", "finding", "label", "revision", "about", "token", "replaced_by")


def finding_rows(site: Site, limit: int) -> list[dict[str, str]]:
    """Returns a row for each finding of the latest `limit` cases. A case without findings gets one row."""
    rows = []
    for case in list_cases(site.database, limit=limit):
        if not case.report:
            continue
        for index, finding in enumerate(case.report["findings"] or [{}]):
            rows.append(
                {
                    "case": case.id,
                    "outcome": case.report["outcome"],
                    "finding": str(index) if finding else "",
                    "label": finding.get("label") or "",
                    "side": finding.get("side") or "",
                    "study_uid": case.report["source"]["study_uid"] or "",
                }
            )
    return rows


def mark_rows(site: Site) -> list[dict[str, str]]:
    """Returns a row for each mark that has not been withdrawn."""
    rows = []
    for mark in list_marks(site.database):
        fields = mark.model_dump() | {"about": mark.about}
        rows.append({name: "" if fields[name] is None else str(fields[name]) for name in MARK_COLUMNS})
    return rows


def mark_request(**fields: object) -> MarkRequest:
    """Returns the request with these fields, or raises an `InputError` that names each wrong one."""
    try:
        return MarkRequest.model_validate(fields)
    except ValidationError as error:
        raise InputError("; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())) from None


def add_mark(site: Site, case_id: str, request: MarkRequest) -> Mark:
    """Stores a mark on a case, and returns it."""
    mark = make_mark(site.database, site.store, site.settings.models, case_id, request)
    site.record("Mark a case", case_id, mark.by)
    return mark


def withdraw(site: Site, mark_id: str) -> None:
    """Withdraws a mark, so that nothing is learnt from it."""
    mark = find_mark(site.database, mark_id)
    if not mark:
        raise InputError(f"There is no mark {mark_id}.")
    withdraw_mark(site.database, mark)
    site.record("Withdraw a mark", mark.case_id or mark.id)
