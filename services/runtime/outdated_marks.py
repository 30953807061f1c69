"""Describes marks' regions again from the stored images, after the networks or the rules have been replaced.

A mark's descriptors hold the networks' scores, and are those that the rules of its day tested.
"""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from sqlalchemy import select

from services.classification.teaching.earlier_finding import EarlierFinding
from services.pipeline.exams import PIPELINES
from services.runtime.marking import describing_versions, read_again, teachable_model_of
from shared.cases import learnt_models, revisions, tables
from shared.cases.database import Database
from shared.cases.marks import STANDS, list_marks, replace_examples
from shared.errors import InputError, MissingObjectError
from shared.models.folder import Models
from shared.objects import ObjectStore
from shared.records.marks import Example, Mark
from shared.records.report import Report
from shared.stages import CaseRecords


def describe_outdated_marks(database: Database, store: ObjectStore, installed: Models, exam: str) -> None:
    """Brings an exam's marks up to date with the installed models, reading each of their cases once.

    A mark whose images are gone, or whose region cannot be found in them, stays as it is.
    """
    by_revision = defaultdict(list)
    for mark in _outdated(database, installed, exam):
        by_revision[f"{mark.case_id}-{mark.revision}"].append(mark)
    for revision_id, marks in by_revision.items():
        report = _report_of(database, revision_id)
        if report is None:
            continue
        try:
            records = read_again(revisions.load(database, revision_id)[0], store, installed)
        except InputError:
            continue
        for mark in marks:
            with suppress(InputError, MissingObjectError):
                if examples := _examples_now(mark, report, records, store, revision_id):
                    replace_examples(database, mark, examples, describing_versions(exam, mark.models, installed))


def _outdated(database: Database, installed: Models, exam: str) -> list[Mark]:
    file = teachable_model_of(exam).FILE
    basis = installed.version_of(file)
    # A model that a site has learnt tests the same descriptors as the one that it grew from.
    alike = {basis, *(model.version for model in learnt_models.list_learnt(database) if model.basis == basis)}

    def is_current(mark: Mark) -> bool:
        has_same_networks = installed.networks(mark.models).items() <= mark.models.items()
        return has_same_networks and mark.models.get(Path(file).stem) in alike

    marks = list_marks(database, tables.marks.c.exam == exam, STANDS)
    return [mark for mark in marks if mark.case_id and mark.examples and not is_current(mark)]


def _report_of(database: Database, revision_id: str) -> Report | None:
    with database.reading() as connection:
        report = connection.scalar(select(tables.revisions.c.report).where(tables.revisions.c.id == revision_id))
    return Report.model_validate(report) if report else None


def _examples_now(
    mark: Mark, report: Report, records: CaseRecords, store: ObjectStore, revision_id: str
) -> list[Example]:
    """Returns the mark's answer on the regions that a new read has in its place."""
    pipeline = PIPELINES[mark.exam]
    if mark.point:
        regions = [pipeline.describe_point(records, mark.point)[1]]
    else:
        mask_file = store.get(revisions.result_key(revision_id, str(pipeline.coding().mask_file)))
        earlier = EarlierFinding(report.findings, mark.finding or 0, mask_file, is_rejected=mark.action == "reject")
        regions = pipeline.describe_again(records, earlier)
    answer = mark.examples[0]
    return [answer.replace(descriptors=region.descriptors, offered=region.offered) for region in regions]
