"""Fetching one study from the PACS, and waiting for the running system to read it."""

from collections.abc import Callable

from pydantic import ValidationError

from services.ingestion import fetching
from services.runtime.site import Site
from shared.cases.listing import CaseView, await_cases, of_studies
from shared.errors import InputError, UnavailableError
from shared.logs import configure_logging
from shared.printable import printable
from shared.records.fetching import ByAccessionNumber, ByStudyUid, StudyQuery
from shared.records.report import Report


def study_query(accession_number: str | None, study_uid: str | None) -> StudyQuery:
    """Returns the query for the one of the two that is given."""
    if (accession_number is None) == (study_uid is None):
        raise InputError("Give either an accession number or --study-uid.")
    try:
        if study_uid is not None:
            return ByStudyUid(study_uid=study_uid.strip())
        return ByAccessionNumber(accession_number=str(accession_number).strip())
    except ValidationError:
        raise InputError("A UID is digits and dots, and an accession number is ASCII without * ? or \\.") from None


def fetch_and_wait(site: Site, query: StudyQuery, wait_s: float, say: Callable[[str], None]) -> list[CaseView]:
    """Fetches a study, and returns its cases once they are finished or the time is up.

    `say` is given a sentence for each study that the PACS has sent.
    """
    configure_logging()
    try:
        studies = fetching.fetch(site.settings, site.database, site.store, query)
        if not studies:
            raise InputError("The PACS has no such study.")
        for study in studies:
            failed = f"; the PACS could not send {study.failed} more" if study.failed else ""
            say(f"Fetched {study.received} objects of study {printable(study.study_uid)}{failed}.")
        cases = await_cases(site.database, of_studies([study.study_uid for study in studies]), wait_s)
        for case in cases:
            site.record("Fetch a study from the PACS, and read it", case.id)
    except UnavailableError as error:
        raise InputError(f"{error}.") from None
    if not cases:
        raise InputError("None of its images has arrived here. Check where the PACS sends for this AE title.")
    return cases


def describe_case(case: CaseView) -> str:
    """Returns two lines: the case's outcome and id, then its summary or the state in which it waits."""
    if not (case.report and case.is_finished):
        return f"WAITING  case {case.id}\n  The running system has not finished it yet ({case.state})."
    report = Report.model_validate(case.report)
    outcome = report.outcome_in_words.upper()
    return f"{outcome}  case {case.id}\n  {report.summary} {report.not_assessed_in_words}".rstrip()
