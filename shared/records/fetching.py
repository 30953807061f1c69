"""Asking the PACS for a study, and what came of it."""

from typing import Annotated

from pydantic import ConfigDict, Field

from shared.records.base import Record


class ByAccessionNumber(Record):
    """A request for the studies that have this accession number."""

    model_config = ConfigDict(extra="forbid")

    # No wildcard or separator, with which one request could fetch a whole archive.
    accession_number: Annotated[str, Field(max_length=64, pattern=r"^[!-)+->@-\[\]-~]( ?[!-)+->@-\[\]-~])*$")]


class ByStudyUid(Record):
    """A request for the study that has this Study Instance UID."""

    model_config = ConfigDict(extra="forbid")

    study_uid: Annotated[str, Field(max_length=64, pattern=r"^[0-9]+(\.[0-9]+)*$")]


StudyQuery = ByAccessionNumber | ByStudyUid


class FetchedStudy(Record):
    """How many of a study's objects the PACS sent."""

    study_uid: str
    received: int = Field(description="Objects that the PACS sent.")
    failed: int = Field(description="Objects that it could not send, such as those of a private class.")


class FoundStudy(Record):
    """A study as the PACS lists it. What the PACS leaves out is empty."""

    study_uid: str
    day: str  # YYYY-MM-DD
    accession_number: str
    modalities: list[str]
    description: str
