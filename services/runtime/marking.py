"""Stores an expert's mark on a case, with the descriptors of the regions that it concerns."""

import hashlib
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime

from services.classification.teaching.candidates import TeachableModel
from services.pipeline.exams import PIPELINES, pipeline_of
from shared.cases import revisions, tables
from shared.cases.arrivals import originals_in
from shared.cases.database import Database
from shared.cases.listing import list_cases
from shared.cases.marks import add_mark
from shared.errors import DeclinedError, InputError, MissingObjectError
from shared.exams import TAUGHT
from shared.models.folder import Models
from shared.objects import ObjectStore
from shared.records.case import Case
from shared.records.marks import Example, Mark, MarkedFinding, MarkRequest
from shared.records.report import Finding, Report
from shared.stages import IMAGE_STAGES, CaseRecords


def teachable_model_of(exam: str) -> TeachableModel:
    """Returns the model that learns from this exam's marks."""
    return PIPELINES[exam].teachable_model()


def make_mark(
    database: Database, store: ObjectStore, models: Models, case_id: str, request: MarkRequest, token: str | None = None
) -> Mark:
    """Stores and returns the mark. `token` is the name of the API token that sent it, if one did."""
    report = _report_to_mark(database, case_id, request)
    exam = str(report.exam)
    versions = report.models
    case, _ = revisions.load(database, f"{case_id}-{report.revision}")
    if request.label is not None:
        _check_label(exam, request.label)
    if request.point:
        place, example = pipeline_of(case).describe_point(read_again(case, store, models), request.point)
        about = place.replace(label=request.label)
        examples = [example.replace(label=request.label, claimed=request.label)]
        versions = describing_versions(exam, versions, models)
    else:
        finding = report.findings[request.finding or 0]
        about = MarkedFinding.model_validate(finding.model_dump())
        examples = _examples_of_finding(finding, request)
    first = case.selection.images[0]
    patient = hashlib.sha256((first.patient_id or first.study_key).encode(errors="replace")).hexdigest()[:16]
    mark = Mark(
        **dict(request.replace(revision=report.revision)),
        token=token,
        about=about,
        id=uuid.uuid4().hex[:12],
        case_id=case_id,
        at=datetime.now(UTC).isoformat(timespec="seconds"),
        exam=exam,
        models=versions,
        examples=[example.replace(patient=patient) for example in examples],
    )
    add_mark(database, mark)
    return mark


def _check_label(exam: str, label: str) -> None:
    if exam not in TAUGHT:
        raise InputError("This exam's findings can only be confirmed or rejected.")
    if label not in teachable_model_of(exam).LABELS:
        raise InputError(f"The label must be one of {', '.join(teachable_model_of(exam).LABELS)}.")


def _report_to_mark(database: Database, case_id: str, request: MarkRequest) -> Report:
    found = list_cases(database, tables.cases.c.id == case_id)
    if not found:
        raise InputError(f"There is no case {case_id}.")
    if not found[0].report or found[0].report["outcome"] == "not_analysed":
        raise InputError("The case has not been analysed, so there is nothing to mark.")
    report = Report.model_validate(found[0].report)
    if request.revision not in (None, report.revision):
        raise InputError(f"The case is now at revision {report.revision}; look at that before marking it.")
    if request.finding is not None and request.finding >= len(report.findings):
        raise InputError(f"There is no finding {request.finding}: the case has {len(report.findings)}, counted from 0.")
    return report


def _examples_of_finding(finding: Finding, request: MarkRequest) -> list[Example]:
    """Returns what a mark on a finding teaches.

    A rejection covers all of its regions. Agreement covers only the largest, since a speck beside it may be wrong.
    """
    if request.action == "reject":
        return [
            Example(patient="", label=None, claimed=finding.label, descriptors=each) for each in finding.descriptors
        ]
    label = request.label or finding.label
    return [
        Example(patient="", label=label, claimed=finding.label, descriptors=each) for each in finding.descriptors[:1]
    ]


def describing_versions(exam: str, names: Iterable[str], installed: Models) -> dict[str, str]:
    """Returns the versions of the installed models that descriptors depend on. `names` are a report's `models`."""
    return installed.networks(names) | installed.version(teachable_model_of(exam).FILE)


def read_again(case: Case, store: ObjectStore, models: Models) -> CaseRecords:
    """Returns the records of a new read of a case's stored images, since those of its own read are not kept."""
    pipeline = pipeline_of(case)
    records = CaseRecords(case.selection, originals_in(store), models)
    try:
        for stage in IMAGE_STAGES:
            records.put(pipeline.image_stage(stage).run(records))
    except MissingObjectError:
        raise InputError("The case's images have been deleted, so no region can be grown in them.") from None
    except DeclinedError as error:  # an earlier version read it
        raise InputError(str(error)) from None
    return records
