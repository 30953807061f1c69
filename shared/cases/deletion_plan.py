"""What a deletion would remove. The preview and the deletion are both made from it."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import PurePosixPath
from typing import Any

from pydantic import Field
from sqlalchemy import ColumnElement, Connection, Row, select, union

from shared.cases.labels import searchable
from shared.cases.tables import cases, images, revisions, studies
from shared.errors import InputError
from shared.records.base import Record
from shared.records.identity import Identity, by_patient
from shared.records.images import ImageHeader

SHORTEST_IDENTIFYING_WORD = 3


class NothingToDeleteError(InputError):
    """No study is that patient's, or there is no such case."""


class StudyToDelete(Record):
    """One patient's study that a deletion would remove."""

    patient: Identity
    study_uid: str | None
    accession_number: str | None
    studied_at: str | None
    picture: str | None = Field(description="The file's name, if it is no DICOM and so names no patient.")
    images: int
    case_ids: list[str]


class Preview(Record):
    """What a deletion would remove."""

    studies: list[StudyToDelete]
    previewed: str = Field(description="Give it to the deletion, which is then refused if it would take any other.")


@dataclass(frozen=True)
class PatientPart:
    """One patient's part of a study, which is all of it unless patients share its UID."""

    study_id: str
    patient: Identity
    images: list[ImageHeader]
    case_ids: list[str]
    is_whole_study: bool

    def as_it_stands(self, connection: Connection) -> "PatientPart":
        """Returns the same patient's part of the same study, with whatever has come since."""
        return _part(connection, self.study_id, self.patient)


@dataclass(frozen=True)
class OfCase:
    """A case's study, or every study of its patient."""

    case_id: str
    whole_patient: bool = False


Target = Identity | OfCase


def parts_of(connection: Connection, target: Target) -> list[PatientPart]:
    """Returns what the target names, with the pictures that came as previews of it."""
    parts = _of_patient(connection, target) if isinstance(target, Identity) else _of_case(connection, target)
    pictures = [picture for part in parts for picture in _previews_of(connection, part)]
    return parts + pictures


def preview_of(parts: Sequence[PatientPart]) -> Preview:
    """Returns the parts as a person is shown them."""
    named = sorted(f"{part.study_id} {part.patient.model_dump_json()}" for part in parts)
    return Preview(
        studies=list(map(_study_to_delete, parts)), previewed=hashlib.sha256(str(named).encode()).hexdigest()[:32]
    )


def _study_to_delete(part: PatientPart) -> StudyToDelete:
    first = part.images[0] if part.images else ImageHeader(name="", digest="", format="dicom")
    return StudyToDelete(
        patient=part.patient,
        study_uid=first.study_uid,
        accession_number=first.accession_number or None,
        studied_at=first.studied_at or None,
        picture=None if first.format == "dicom" else first.name,
        images=len({image.instance_key for image in part.images}),
        case_ids=part.case_ids,
    )


def _of_case(connection: Connection, target: OfCase) -> list[PatientPart]:
    this = select(cases).where(cases.c.id == target.case_id)
    row = connection.execute(this).first() if target.case_id.isalnum() else None
    if not row:
        raise NothingToDeleteError("There is no such case.")
    patient = Identity.of(row)
    if target.whole_patient and patient.patient_id:  # without an ID, no other study is known to be theirs
        return _of_patient(connection, patient)
    return [_part(connection, row.study_id, patient)]


def _of_patient(connection: Connection, wanted: Identity) -> list[PatientPart]:
    if not wanted.patient_id or "\0" in wanted.patient_id:
        raise NothingToDeleteError("Give the Patient ID.")
    has_image = select(images.c.study_id).where(images.c.header["patient_id"].as_string() == wanted.patient_id)
    has_case = select(cases.c.study_id).where(cases.c.patient_id == wanted.patient_id)
    with_id = [
        (study_id, patient)
        for study_id in sorted(connection.scalars(union(has_image, has_case)))
        for patient in _patients_in(connection, study_id)
        if patient.patient_id == wanted.patient_id
    ]
    others = [patient for _, patient in with_id if not patient.matches(wanted)]
    # A study that says too little to tell this patient from another of that ID is left alone.
    theirs = [
        (study_id, patient)
        for study_id, patient in with_id
        if patient == wanted or (patient.matches(wanted) and not any(map(patient.matches, others)))
    ]
    if not theirs:
        raise NothingToDeleteError("No study has that patient.")
    if not all(one.matches(other) for one, other in combinations({patient for _, patient in theirs}, 2)):
        raise InputError("Several patients have that ID. Give the issuer, name or birth date too, or name a case.")
    return [_part(connection, study_id, patient) for study_id, patient in theirs]


def _patients_in(connection: Connection, study_id: str) -> list[Identity]:
    """Returns the study's patients, including those from before a correction for as long as anything names them."""
    patients = list(by_patient(_images_of(connection, study_id)))
    for row in connection.execute(select(cases).where(cases.c.study_id == study_id)):
        if not any(map(Identity.of(row).matches, patients)):
            patients.append(Identity.of(row))
    return patients


def _part(connection: Connection, study_id: str, patient: Identity) -> PatientPart:
    patient_images = [image for image in _images_of(connection, study_id) if Identity.of(image).matches(patient)]
    study_cases = connection.execute(
        select(cases).where(cases.c.study_id == study_id).order_by(cases.c.created_at)
    ).all()
    theirs = [row.id for row in study_cases if _involves_patient(connection, row, patient)]
    others_images = by_patient(_images_of(connection, study_id, ~images.c.superseded))
    is_shared = not all(map(patient.matches, others_images)) or any(
        row.id not in theirs and not row.retired for row in study_cases
    )
    case_ids = theirs if is_shared else [row.id for row in study_cases]
    return PatientPart(study_id, patient, patient_images, case_ids, is_whole_study=not is_shared)


def _involves_patient(connection: Connection, case: Row[Any], patient: Identity) -> bool:
    """Returns whether the case is listed under the patient, or any of its revisions has an image of theirs."""
    if Identity.of(case).matches(patient):
        return True
    records = connection.scalars(select(revisions.c.record).where(revisions.c.case_id == case.id))
    headers = (ImageHeader.model_validate(header) for record in records for header in record["selection"]["images"])
    return any(Identity.of(header).matches(patient) for header in headers)


def _previews_of(connection: Connection, part: PatientPart) -> list[PatientPart]:
    """Returns the pictures that came with the study as previews of it.

    A picture that is itself a radiograph may be anybody's, so it counts only if its path points to this patient.
    """
    if not part.is_whole_study:
        return []
    came_with = (
        select(*cases.c["study_id", "exam", "outcome"]).join(studies).where(studies.c.came_with == part.study_id)
    )
    previews = []
    for study_id, exam, outcome in connection.execute(came_with.where(~cases.c.retired)).all():
        picture = _part(connection, study_id, Identity())
        if (outcome and not exam) or _is_named_after(picture.images[0].name, part):
            previews.append(picture)
    return previews


def _is_named_after(name: str, part: PatientPart) -> bool:
    if any(PurePosixPath(image.name).stem == PurePosixPath(name).stem for image in part.images):
        return True
    family_name = part.patient.patient_name.split("^")[0]
    path = searchable(name)
    identifying = [text for text in (part.patient.patient_id, family_name) if len(text) >= SHORTEST_IDENTIFYING_WORD]
    return any(re.search(rf"(?<![a-z0-9]){re.escape(searchable(text))}(?![a-z0-9])", path) for text in identifying)


def _images_of(connection: Connection, study_id: str, *where: ColumnElement[bool]) -> list[ImageHeader]:
    query = select(images.c.header).where(images.c.study_id == study_id, *where).order_by(images.c.id)
    return [ImageHeader.model_validate(header) for header in connection.scalars(query)]
