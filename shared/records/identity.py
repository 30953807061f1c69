"""Who a patient is, and whether two images are of the same one."""

import re
from collections.abc import Iterable
from typing import Self

from anyascii import anyascii

from shared.records.base import Record
from shared.records.images import ImageHeader

LONGEST_TEXT = 256  # PostgreSQL cannot index a text of any length


class Identity(Record):
    """A patient, as far as the images tell. What they leave out is empty."""

    patient_id: str = ""
    issuer: str = ""
    patient_name: str = ""
    birth_date: str = ""

    @classmethod
    def of(cls, source: object) -> Self:
        """Returns the identity in an image's header, or in a row of the table of cases."""
        return cls(**{name: (getattr(source, name) or "")[:LONGEST_TEXT] for name in cls.model_fields})

    def matches(self, other: "Identity") -> bool:
        """Returns whether the two have one ID and contradict each other in nothing.

        Without an ID it takes the same name. Even then they are one patient only within one study.
        """
        if self == other:
            return True
        if self.patient_id != other.patient_id:
            return False
        if not self.patient_id and _name_parts(self.patient_name) != _name_parts(other.patient_name):
            return False
        details = [(self.issuer.casefold(), other.issuer.casefold()), (self.birth_date, other.birth_date)]
        if any(ours and theirs and ours != theirs for ours, theirs in details):
            return False
        return _names_agree(self.patient_name, other.patient_name)

    def completed_by(self, other: "Identity") -> Self:
        """Returns this identity with its gaps filled from another that matches it."""
        return self.replace(**{name: value for name, value in other if not getattr(self, name)})


def by_patient(images: Iterable[ImageHeader]) -> dict[Identity, list[ImageHeader]]:
    """Returns one study's images by patient, each patient's in the order given."""
    patients: list[Identity] = []
    groups: list[list[ImageHeader]] = []
    for image in images:
        identity = Identity.of(image)
        for index, patient in enumerate(patients):
            if patient.matches(identity):
                patients[index] = patient.completed_by(identity)
                groups[index].append(image)
                break
        else:
            patients.append(identity)
            groups.append([image])
    return dict(zip(patients, groups, strict=True))


def _names_agree(one: str, other: str) -> bool:
    """Returns whether two DICOM person names may be the same person's.

    A missing middle name, or a missing script, is no contradiction. Names in no common script are.
    """
    ours, theirs = _name_parts(one), _name_parts(other)
    if not (ours and theirs):
        return True
    if "".join(ours.values()) == "".join(theirs.values()):  # "DOE JOHN" is "Doe^John"
        return True
    common = ours.keys() & theirs.keys()
    return bool(common) and all(ours[place] == theirs[place] for place in common)


def _name_parts(name: str) -> dict[tuple[int, int], str]:
    """Returns a name's parts by (script, component), without case, punctuation or the accents of Latin letters."""
    parts = {}
    for script, components in enumerate(name.split("=")):
        for component, text in enumerate(components.split("^")):
            # Only Latin letters are simplified: different Chinese names share a spelling.
            plain = re.sub(r"[\u00c0-\u024f\u1e00-\u1eff]", lambda letter: anyascii(letter[0]), text)
            if letters := re.sub(r"[\W_]", "", plain).casefold():
                parts[script, component] = letters
    return parts
