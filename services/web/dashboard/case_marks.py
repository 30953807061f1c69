"""Where on a case's page each of its marks belongs."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache

from shared.cases import revisions, tables
from shared.cases.database import Database
from shared.cases.listing import CaseView
from shared.cases.marks import STANDS, list_marks
from shared.records.marks import Mark, MarkedFinding


@dataclass(frozen=True)
class CaseMarks:
    """A case's marks, sorted by where its page shows them."""

    on_finding: defaultdict[int, list[Mark]] = field(default_factory=lambda: defaultdict(list))
    added: list[Mark] = field(default_factory=list)  # missed lesions
    earlier: list[Mark] = field(default_factory=list)  # on other images, or on a finding that is gone


def marks_of(database: Database, case: CaseView) -> CaseMarks:
    """Returns the marks in force. One made before a new read keeps its place only if the same images were read."""
    placed = CaseMarks()
    report = case.report
    if not report:
        return placed

    @cache
    def images_of(revision: int) -> list[str]:
        return [image.digest for image in revisions.load(database, f"{case.id}-{revision}")[0].selection.images]

    findings = {MarkedFinding.model_validate(finding).identity: at for at, finding in enumerate(report["findings"])}
    for mark in list_marks(database, tables.marks.c.case_id == case.id, STANDS):
        is_current = mark.revision == report["revision"]
        has_same_images = is_current or images_of(mark.revision or 1) == images_of(report["revision"])
        if is_current and mark.finding is not None:
            placed.on_finding[mark.finding].append(mark)
        elif has_same_images and mark.point:
            placed.added.append(mark)
        elif has_same_images and mark.about and mark.about.identity in findings:
            placed.on_finding[findings[mark.about.identity]].append(mark)
        else:
            placed.earlier.append(mark)
    return placed
