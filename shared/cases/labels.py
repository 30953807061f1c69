"""What lists show of a case beside its result: whose it is, and of which order and day.

All of it comes from the case's own images, never from others in its study.
"""

import re
import time
import uuid
from pathlib import PurePosixPath
from typing import Any

from anyascii import anyascii
from sqlalchemy import Connection

from shared.cases.tables import cases
from shared.records.case import Case
from shared.records.identity import LONGEST_TEXT
from shared.records.images import ImageHeader, Selection

LISTED_FIELDS = ("patient_id", "issuer", "patient_name", "birth_date", "sex", "accession_number", "studied_at")
SEARCHED_FIELDS = ("patient_name", "patient_id", "accession_number")


def searchable(text: str) -> str:
    """Returns the text in small ASCII letters, so that a search finds a name whatever its case and accents."""
    return anyascii(text).replace("^", " ").replace(",", " ").lower()


def search_words(text: str) -> list[str]:
    """Returns each component of a name, or an ID, in small letters and digits alone, so that "obrien" is O'Brien."""
    words = (re.sub(r"[^a-z0-9]", "", searchable(component)) for component in re.split(r"[\^=,]", text))
    return [word for word in words if word]


def add_case(connection: Connection, study_id: str, first: ImageHeader) -> str:
    """Adds a case that has no revision yet, and returns its id."""
    case_id = uuid.uuid4().hex
    row = {"id": case_id, "study_id": study_id, "created_at": time.time(), "revision": 0, "retired": False}
    row |= {"reference": first.reference or None, "delivery_scope": first.delivery_scope}
    connection.execute(cases.insert(), row | _labels(Selection(exam=None, images=[first])))
    return case_id


def label_case(connection: Connection, case: Case) -> None:
    """Lists the case under the patient and study of this revision's images."""
    values = _labels(case.selection) | {"corrections": case.corrections}
    connection.execute(cases.update().where(cases.c.id == case.id), values)


def note_skipped(connection: Connection, case: Case, selection: Selection) -> None:
    """Updates the case's list of the study's other files, unless the case is still listed under another patient."""
    if case.selection.first_choice:  # ingestion does not know which of the scan's series proved unfit
        own = {image.series_uid for image in (*selection.images, *selection.alternatives)}
        of_others = [entry for entry in selection.skipped if entry.series_uid not in own]
        of_this_scan = [entry for entry in case.selection.skipped if entry.series_uid in own]
        selection = selection.replace(skipped=of_others + of_this_scan)
    as_listed = (cases.c.id == case.id) & (cases.c.corrections == case.corrections)
    connection.execute(cases.update().where(as_listed), {"skipped": _labels(selection)["skipped"]})


def _labels(selection: Selection) -> dict[str, Any]:
    """Returns the columns of the table of cases that describe these images."""
    labels: dict[str, Any] = {"name": selection.name, "skipped": [entry.model_dump() for entry in selection.skipped]}
    images = [selection.typical_image, *selection.images]
    for name in LISTED_FIELDS:
        known = (getattr(image, name)[:LONGEST_TEXT] for image in images)
        labels[name] = next(filter(None, known), None)
    first = selection.images[0]
    terms = [labels[name] for name in SEARCHED_FIELDS] if first.format == "dicom" else [PurePosixPath(first.name).name]
    components = "^".join(term[:LONGEST_TEXT] for term in terms if term)
    return labels | {"search_text": " ".join(search_words(components))}
