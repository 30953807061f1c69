"""Finds the patient of a file that names nobody, from the images that came with it. Its path may name a patient."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from shared.records.identity import Identity
from shared.records.images import ImageHeader
from shared.records.report import Skipped

UNNAMED = "a file from the same input"


@dataclass(frozen=True)
class Owner:
    """One patient's part of one study."""

    study_key: str
    patient: Identity

    @classmethod
    def of(cls, image: ImageHeader) -> "Owner":
        """Returns the study and patient that an image belongs to."""
        return cls(image.study_key, Identity.of(image))

    def is_same_patient(self, other: "Owner") -> bool:
        """Returns whether the two are one patient. Without an ID, that can be told only within a study."""
        can_tell = bool(self.patient.patient_id) or self.study_key == other.study_key
        return can_tell and self.patient.matches(other.patient)


class Neighbours:
    """The folders of one upload, or of one input of `readroom analyze`. A zip counts as a folder."""

    def __init__(self, images: Iterable[ImageHeader]) -> None:
        self._with_images: set[PurePosixPath] = set()
        self._under: dict[PurePosixPath, dict[Owner, None]] = defaultdict(dict)  # sets that keep their order
        self._numberings: Counter[str] = Counter()
        for image in images:
            owner = Owner.of(image)
            path = PurePosixPath(image.name)
            self._numberings.update(_numberings(path))
            self._with_images.add(path.parent)
            for folder in path.parents:
                self._under[folder][owner] = None

    def notes_for(self, left_out: Sequence[Skipped], study_key: str, patient: Identity) -> list[Skipped]:
        """Returns the notes on left-out files that may be this patient's, in a form that their case may keep.

        A file is named only if it lies among this patient's images and nobody else's. A damaged one may be another
        patient's only image, so it must also be numbered as they are.
        """
        owner = Owner(study_key, patient)
        notes = []
        for entry in left_out:
            path = PurePosixPath(entry.files[0])
            if not any(owner.is_same_patient(other) for other in self._nearest(path)):
                continue
            is_numbered_alike = any(self._numberings[numbering] > 1 for numbering in _numberings(path))
            is_theirs = self.lies_with(entry.files[0], owner) and (is_numbered_alike or not entry.is_lost)
            notes.append(entry if is_theirs else entry.replace(files=[UNNAMED]))
        return notes

    def lies_with(self, name: str, owner: Owner) -> bool:
        """Returns whether the file lies among this patient's images and nobody else's."""
        path = PurePosixPath(name)
        is_among_images = path.parent in self._with_images or path.name.upper() == "DICOMDIR"
        return is_among_images and all(map(owner.is_same_patient, self._nearest(path)))

    def sole_owner(self, name: str) -> Owner | None:
        """Returns the owner of the images nearest to this file, unless they are of several patients."""
        nearest = self._nearest(PurePosixPath(name))
        if nearest and all(map(nearest[0].is_same_patient, nearest)):
            return nearest[0]
        return None

    def _nearest(self, path: PurePosixPath) -> list[Owner]:
        """Returns the owners of the images in the innermost folder around `path` that holds any."""
        return next((list(self._under[folder]) for folder in path.parents if folder in self._under), [])


def _numberings(path: PurePosixPath) -> list[str]:
    """Returns the path with each number of its file's name blanked in turn: `s2/IM07` gives `s2/IM##`."""
    numberings = []
    for number in re.finditer(r"\d+", path.name):
        blanked = path.name[: number.start()] + "#" * len(number[0]) + path.name[number.end() :]
        numberings.append(f"{path.parent}/{blanked}")
    return numberings
