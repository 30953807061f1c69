"""Whose images these are, as plain text for the formats that are not DICOM."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from typing import NamedTuple, Self

from pydicom import Dataset
from pydicom.multival import MultiValue


class Name(NamedTuple):
    """The five components of a DICOM person name, in one script."""

    family: str = ""
    given: str = ""
    middle: str = ""
    prefix: str = ""
    suffix: str = ""

    def __str__(self) -> str:
        rest = " ".join(filter(None, (self.prefix, self.given, self.middle)))
        return ", ".join(filter(None, (self.family, rest, self.suffix)))


@dataclass(frozen=True)
class Patient:
    """The patient and the study that a source image names. What the source lacks, or has malformed, is empty."""

    id: str
    issuer: str
    names: dict[str, Name]  # by script: A alphabetic, I ideographic, P phonetic
    birth_date: date | None
    sex: str
    accession: str
    study_uid: str
    study_date: date | None
    study_time: str  # HHMM
    study_zone: tzinfo | None  # of the date and time, if the source states one
    study_description: str
    referrer: str

    @classmethod
    def of(cls, source: Dataset) -> Self:
        """Returns the patient and study in a DICOM header."""
        time = re.match(r"([01]\d|2[0-3])(?::?([0-5]\d)|$)", _text(source, "StudyTime"))  # minutes are optional
        sex = _text(source, "PatientSex")
        return cls(
            id=_text(source, "PatientID"),
            issuer=_text(source, "IssuerOfPatientID"),
            names=_names(_text(source, "PatientName")),
            birth_date=_date(_text(source, "PatientBirthDate")),
            sex=sex if sex in ("M", "F", "O") else "",
            accession=_text(source, "AccessionNumber"),
            study_uid=_text(source, "StudyInstanceUID"),
            study_date=_date(_text(source, "StudyDate")),
            study_time="".join(time.groups("00")) if time else "",
            study_zone=_zone(_text(source, "TimezoneOffsetFromUTC")),
            study_description=_text(source, "StudyDescription"),
            referrer=" / ".join(map(str, _names(_text(source, "ReferringPhysicianName")).values())),
        )

    @property
    def name(self) -> str:
        """Returns the name in all of its scripts, separated by slashes."""
        return " / ".join(map(str, self.names.values()))


def _text(source: Dataset, keyword: str) -> str:
    with suppress(Exception):  # pydicom raises many kinds when it first converts a malformed value
        value = source.get(keyword) or ""
        text = "\\".join(map(str, value if isinstance(value, MultiValue) else [value]))
        return re.sub(r"[\x00-\x1f\x7f]", " ", text).strip()
    return ""


def _names(text: str) -> dict[str, Name]:
    groups = zip("AIP", text.split("=", 2), strict=False)
    return {script: Name(*map(str.strip, group.split("^", 4))) for script, group in groups if group.strip("^ ")}


def _date(text: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(text.replace(".", ""))
    return None


def _zone(text: str) -> tzinfo | None:
    with suppress(ValueError):
        return datetime.strptime(text, "%z").tzinfo
    return None
