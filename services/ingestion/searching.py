"""Listing the PACS's studies of some days and modalities, by C-FIND."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta

from pydicom import Dataset
from pydicom.multival import MultiValue
from pynetdicom.association import Association

from services.ingestion.fetching import FIND, PENDING, check_status, matching_studies, pacs_association, study_keys
from shared.errors import InputError
from shared.records.fetching import FoundStudy, StudyQuery
from shared.settings import Settings

DAYS_A_QUERY = 32
EARLIEST_DAY = date(1980, 1, 1)
# A PACS may cut a long answer short, and not all say so. One of this length is asked for again, in halves.
SUSPECT_LENGTH = 100
CUT_SHORT_STATUSES = (0xA700, 0xFE00)  # the statuses "out of resources" and "cancelled"
RETURNED_KEYS = ("StudyInstanceUID", "StudyDate", "AccessionNumber", "ModalitiesInStudy", "StudyDescription")


def search(settings: Settings, modalities: Sequence[str], since: date | None, until: date | None) -> list[FoundStudy]:
    """Returns the studies that have any of these modalities, newest first. Both days are included."""
    found: dict[str, FoundStudy] = {}
    with pacs_association(settings) as association:
        for modality in modalities:  # not every PACS can match a list
            for study in _of_modality(association, modality, since, until):
                if _fits(study, modality, since, until):  # some PACS ignore a key
                    found[study.study_uid] = study
    return sorted(found.values(), key=lambda study: (study.day, study.study_uid), reverse=True)


def look_up(settings: Settings, queries: Iterable[StudyQuery]) -> list[list[FoundStudy] | InputError]:
    """Returns each query's studies, or else why they cannot be told from other patients'."""
    answers: list[list[FoundStudy] | InputError] = []
    with pacs_association(settings) as association:
        for query in queries:
            try:
                answers.append([_described(match) for match in matching_studies(association, query, RETURNED_KEYS)])
            except InputError as error:
                answers.append(error)
    return answers


def _of_modality(
    association: Association, modality: str, since: date | None, until: date | None
) -> Iterator[FoundStudy]:
    if not since:  # one query may do, and finds undated studies too
        studies, is_cut_short = _ask(association, modality, f"-{until:%Y%m%d}" if until else "")
        yield from studies
        if not is_cut_short and len(studies) < SUSPECT_LENGTH:
            return
    tomorrow = datetime.now(UTC).date() + timedelta(days=1)  # it may be that already at the scanner
    last = min(until or tomorrow, tomorrow)
    first = since or EARLIEST_DAY
    for offset in range(0, (last - first).days + 1, DAYS_A_QUERY):
        start = first + timedelta(days=offset)
        yield from _between(association, modality, start, min(last, start + timedelta(days=DAYS_A_QUERY - 1)))


def _between(association: Association, modality: str, first: date, last: date) -> list[FoundStudy]:
    studies, is_cut_short = _ask(association, modality, f"{first:%Y%m%d}-{last:%Y%m%d}")
    if first == last and is_cut_short:
        raise InputError(
            f"The PACS will not list all its {modality} studies of {first}. Raise its limit, or use --list."
        )
    ignores_dates = any(study.day and not _fits(study, modality, first, last) for study in studies)
    if is_cut_short or (first < last and len(studies) >= SUSPECT_LENGTH and not ignores_dates):
        middle = first + (last - first) // 2
        earlier = _between(association, modality, first, middle)
        return earlier + _between(association, modality, middle + timedelta(days=1), last)
    return studies


def _ask(association: Association, modality: str, days: str) -> tuple[list[FoundStudy], bool]:
    """Returns the answers to one query, and whether the PACS says that it has left some out."""
    keys = study_keys(**dict.fromkeys(RETURNED_KEYS, "") | {"ModalitiesInStudy": modality, "StudyDate": days})
    studies = []
    final = Dataset()  # a PACS that has hung up gives no status
    if association.is_established:
        for status, match in association.send_c_find(keys, FIND):
            if status.get("Status") not in PENDING:
                final = status
            elif match and match.get("StudyInstanceUID"):
                studies.append(_described(match))
    is_cut_short = final.get("Status") in CUT_SHORT_STATUSES
    if not is_cut_short:
        check_status(final, "search")
    return studies, is_cut_short


def _described(match: Dataset) -> FoundStudy:
    modalities = match.get("ModalitiesInStudy") or ""
    day = re.sub(r"\D", "", str(match.get("StudyDate") or ""))  # old files have 1999.12.31
    return FoundStudy(
        study_uid=str(match.StudyInstanceUID),
        day=f"{day[:4]}-{day[4:6]}-{day[6:8]}" if day else "",
        accession_number=str(match.get("AccessionNumber") or ""),
        modalities=list(modalities) if isinstance(modalities, MultiValue) else re.findall(r"\w+", modalities),
        description=str(match.get("StudyDescription") or ""),
    )


def _fits(study: FoundStudy, modality: str, since: date | None, until: date | None) -> bool:
    if study.modalities and modality not in study.modalities:
        return False
    if not (since or until):
        return True
    return (since or date.min).isoformat() <= study.day <= (until or date.max).isoformat()
