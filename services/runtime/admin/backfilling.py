"""A back-fill: fetching many earlier studies from the PACS at a set pace, for the running system to read.

It pages nobody, and its cases are read after all others. The database knows which studies have come whole, so the
same command goes on where it stopped.
"""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from sqlalchemy import select

from services.ingestion import fetching, searching
from services.runtime.admin.study_lists import read_study_list
from services.runtime.site import Site
from shared.cases import backfills
from shared.cases.arrivals import study_id_for
from shared.cases.disk import disk_of
from shared.cases.tables import cases
from shared.errors import InputError, UnavailableError
from shared.logs import configure_logging
from shared.printable import printable
from shared.records.base import Record
from shared.records.fetching import FoundStudy
from shared.records.images import DeliveryScope

DEFAULT_MODALITIES = ("CT", "PX", "IO")

Result = Literal["to fetch", "already here", "fetched", "incomplete", "not found", "failed"]


@dataclass(frozen=True)
class Wanted:
    """Which studies a back-fill is for: those of a list, or those that pass every filter that is given."""

    since: date | None = None
    until: date | None = None
    modalities: list[str] = field(default_factory=list)
    description: str | None = None  # a pattern with * and ? for the Study Description, or any part of it
    list_file: Path | None = None

    @property
    def has_filters(self) -> bool:
        """Returns whether any day, modality or description is given."""
        return bool(self.since or self.until or self.modalities or self.description)


class Step(Record):
    """What a back-fill has done, or would do, about one study or one line of its list."""

    result: Result
    study: FoundStudy | None = None
    detail: str = ""
    number: int = 0  # among the studies that this run has to fetch, from 1
    of: int = 0

    def __str__(self) -> str:
        parts = [f"{self.result:12}"]
        if self.number:
            parts.append(f"{self.number}/{self.of}")
        if study := self.study:
            parts += [study.day, "/".join(study.modalities), study.accession_number, study.study_uid, study.description]
        return printable("  ".join(filter(None, [*parts, self.detail])))


def backfill(site: Site, wanted: Wanted, *, per_minute: float, deliver: bool, dry_run: bool) -> Iterator[Step]:
    """Yields a step for each wanted study as it is dealt with. A dry run asks the PACS, and changes nothing."""
    if not per_minute > 0:
        raise InputError("--rate must be above 0.")
    configure_logging()
    scope: DeliveryScope = "no_alerts" if deliver else "none"
    studies, faults = _find(site, wanted)
    yield from faults
    needed = []
    for study in studies:
        if backfills.is_needed(site.database, study_id_for(study.study_uid), scope):
            needed.append(study)
        else:
            yield Step(result="already here", study=study)
    next_at = time.monotonic()
    for number, study in enumerate(needed, 1):
        step = Step(result="to fetch", study=study)
        if not dry_run:
            time.sleep(max(0.0, next_at - time.monotonic()))
            next_at = time.monotonic() + 60 / per_minute
            step = _fetch(site, study, scope)
        yield step.replace(number=number, of=len(needed))
        if step.result == "failed" and not _pacs_answers(site):
            raise UnavailableError("The PACS no longer answers. The same command goes on from here.")


def describe_totals(totals: Counter[Result], per_minute: float) -> str:
    """Returns the last line of a back-fill: how many studies had each result, and what to do next."""
    if not totals:
        return "The PACS has no such studies."
    line = ", ".join(f"{count:,} {result}" for result, count in totals.items()) + "."
    if totals["to fetch"]:
        line += f" Nothing was fetched. It would take at least {totals['to fetch'] / per_minute:,.1f} min."
    if totals["fetched"]:
        line += " The running system reads them after all other cases."
    if totals["failed"] or totals["incomplete"]:
        line += " The same command tries the failed and incomplete ones again."
    return line


def _find(site: Site, wanted: Wanted) -> tuple[list[FoundStudy], list[Step]]:
    """Returns the wanted studies, and a step for each line of a list that leads to none."""
    if wanted.list_file:
        if wanted.has_filters:
            raise InputError("--list names the studies, so it takes no --since, --until, --modality or --description.")
        return _look_up_list(site, wanted.list_file)
    if wanted.since and wanted.until and wanted.since > wanted.until:
        raise InputError("--since is after --until.")
    modalities = [name.strip().upper() for text in wanted.modalities for name in text.split(",")]
    if not all(name.isascii() and name.isalnum() for name in modalities):
        raise InputError("A modality is a DICOM code, such as CT, PX, IO or DX.")
    studies = searching.search(site.settings, modalities or DEFAULT_MODALITIES, wanted.since, wanted.until)
    pattern = f"*{wanted.description or ''}*".casefold().replace("[", "[[]")
    return [study for study in studies if fnmatchcase(study.description.casefold(), pattern)], []


def _look_up_list(site: Site, path: Path) -> tuple[list[FoundStudy], list[Step]]:
    queries = read_study_list(path)
    studies: dict[str, FoundStudy] = {}
    faults = []
    for line, answer in zip(queries, searching.look_up(site.settings, queries.values()), strict=True):
        [name] = queries[line].model_dump().values()
        if isinstance(answer, InputError):
            faults.append(Step(result="failed", detail=f"line {line}, {name}: {answer}"))
        elif not answer:
            faults.append(Step(result="not found", detail=f"line {line}, {name}"))
        else:
            studies |= {study.study_uid: study for study in answer}
    return list(studies.values()), faults


def _fetch(site: Site, study: FoundStudy, scope: DeliveryScope) -> Step:
    disk = disk_of(site.database, site.settings)
    if disk and disk.is_nearly_full:
        raise InputError("The disk is nearly full, and live studies need the rest. Make room, and run this again.")
    study_id = study_id_for(study.study_uid)
    if not backfills.is_needed(site.database, study_id, scope):  # it has come live since it was listed
        return Step(result="already here", study=study)
    is_moved = site.settings.fetch_by == "move"
    first_paging_day = datetime.now(UTC).date() - timedelta(days=site.settings.alert_within_days)
    is_too_old_to_page = "" < study.day < first_paging_day.isoformat()
    backfills.expect(site.database, study_id, scope, takes_unmarked=is_moved and is_too_old_to_page)
    try:
        fetched = fetching.retrieve(site.settings, site.database, site.store, scope, study.study_uid)
    except UnavailableError as error:
        return Step(result="failed", study=study, detail=str(error))
    finally:
        _audit(site, study_id)
    stored = fetching.count_stored(site.database, study.study_uid)
    if is_moved and not stored:
        return Step(result="failed", study=study, detail="none of its images has arrived here")
    # Some PACS answer a C-MOVE before they have sent it all.
    has_ended = not is_moved or stored >= fetched.received
    backfills.record_answer(site.database, study_id, is_complete=stored > 0 and not fetched.failed, has_ended=has_ended)
    if is_moved and fetched.received and backfills.has_only_live_images(site.database, study_id):
        raise InputError(
            f"The study {study.study_uid} counts as a live one, and may raise an alert: either it came live just "
            "now, or the PACS does not say which C-MOVE it answers. If this happens again, set `fetch_by` to `get`, "
            f"or give an --until before {first_paging_day}."
        )
    if not fetched.received:
        return Step(result="failed", study=study, detail="the PACS sent nothing")
    if fetched.failed:
        return Step(result="incomplete", study=study, detail=f"the PACS could not send {fetched.failed} of its objects")
    return Step(result="fetched", study=study)


def _audit(site: Site, study_id: str) -> None:
    with site.database.reading() as connection:
        case_ids = connection.scalars(select(cases.c.id).where(cases.c.study_id == study_id, ~cases.c.retired)).all()
    for case_id in case_ids:
        site.record("Back-fill a study from the PACS", case_id)


def _pacs_answers(site: Site) -> bool:
    try:
        with fetching.pacs_association(site.settings):
            return True
    except UnavailableError:
        return False
