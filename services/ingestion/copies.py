"""An image that comes again: as it was, changed, or under a corrected identity. Pixels tell which."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from shared.errors import InputError, MissingObjectError
from shared.imaging.dicom import frame_value, read_dataset, stored_frames
from shared.records.identity import Identity, by_patient
from shared.records.images import ImageHeader, Originals, Selection

# These fields of a header describe the file, and not the image in it.
FILE_FIELDS = {
    "name",
    "folder",
    "digest",
    "instance_uid",
    "encoding",
    "urgency",
    "site_rules",
    "delivery_scope",
    "reference",
}
# A copy that has lost any of these on its way is still the same image.
LOSABLE_FIELDS = {"issuer", "patient_name", "birth_date", "sex", "age_years", "accession_number", "studied_at"}
RESCALE_SEQUENCE = "PixelValueTransformationSequence"
ZEROED_BLOCK_VALUES = 64  # a disk's sector of zeros covers at least one such block, wherever it begins


@dataclass(frozen=True)
class Correction:
    """Images that have been sent again, with the same pixels, under another patient's identity."""

    before: Identity
    after: Identity
    images: list[ImageHeader]  # the copies under the identity `before`, which no longer count

    def pass_options_on(self, images: list[ImageHeader]) -> list[ImageHeader]:
        """Returns the images, each corrected one with what was asked for of the copy that it replaces."""
        by_instance = {image.instance_key: image for image in self.images}
        by_place = {_place(image): image for image in self.images}
        passed_on = []
        for image in images:
            replaced = by_instance.get(image.instance_key) or by_place.get(_place(image))
            if replaced and self.after.matches(Identity.of(image)):
                image = image.with_options_of([replaced, image])
            passed_on.append(image)
        return passed_on


@dataclass
class Copies:
    """Tells which of one study's files are copies of one image. Pixels are decoded only where two files may be."""

    originals: Originals
    arrived_at: dict[str, float]  # by digest, when it last came
    in_use: Collection[str]  # the digests of the images that the study's cases read
    _pixels: dict[str, str | None] = field(default_factory=dict)

    def newest(self, images: list[ImageHeader]) -> list[ImageHeader]:
        """Returns one copy of each of a patient's images, in the order given. It is urgent if any copy is."""
        kept: dict[str, ImageHeader] = {}
        for patient_images in by_patient(images).values():
            instances = [self._best_copy(copies) for copies in _grouped(patient_images, attrgetter("instance_key"))]
            for neighbours in _grouped(instances, _place):  # some converters give a copy a new UID
                alike = _grouped(neighbours, self._pixels_or_bytes) if len(neighbours) > 1 else [neighbours]
                kept |= {best.digest: best for best in map(self._best_copy, alike)}
        urgent = {image.instance_key for image in images if image.urgency == "urgent"}
        newest = [kept[image.digest] for image in images if image.digest in kept]
        return [image.replace(urgency="urgent") if image.instance_key in urgent else image for image in newest]

    def corrections(
        self, images: list[ImageHeader], select: Callable[[list[ImageHeader]], list[Selection]]
    ) -> list[Correction]:
        """Returns the corrections among `newest` images. A case moves once all that it reads has come again.

        When a patient's last case has moved, their other images, such as a localizer, no longer count either.
        """
        patients = by_patient(images)
        found = []
        for before, patient_images in patients.items():
            others = {after: theirs for after, theirs in patients.items() if after != before}
            selections = select(patient_images) if others else []
            moves = []
            for selection in selections:
                if after := self._sent_again_under(selection.images, others):
                    moves.append(Correction(before, after, [*selection.images, *selection.alternatives]))
            found += moves
            if moves and len(moves) == len(selections):
                found.append(Correction(before, moves[0].after, patient_images))
        return found

    def _sent_again_under(
        self, images: list[ImageHeader], others: dict[Identity, list[ImageHeader]]
    ) -> Identity | None:
        for patient, theirs in others.items():
            by_instance = {image.instance_key: image for image in theirs}
            by_place = {_place(image): image for image in theirs}
            copies = [by_instance.get(image.instance_key) or by_place.get(_place(image)) for image in images]
            pairs = list(zip(images, filter(None, copies), strict=False))
            if len(pairs) == len(images) and all(self._came_again(image, copy) for image, copy in pairs):
                return patient
        return None

    def _came_again(self, image: ImageHeader, copy: ImageHeader) -> bool:
        if self.arrived_at[copy.digest] <= self.arrived_at[image.digest]:
            return False
        if self._pixels_of(image) is None:  # there is nothing else to go by
            return image.instance_key == copy.instance_key
        return self._pixels_of(image) == self._pixels_of(copy)

    def _best_copy(self, copies: list[ImageHeader]) -> ImageHeader:
        """Returns the last sound copy, or the one that has been read if the last only repeats it."""
        if len(copies) == 1:
            return copies[0]
        sound = [copy for copy in copies if self._is_sound(copy, copies)] or copies
        last = max(reversed(sound), key=lambda copy: self.arrived_at[copy.digest])
        kept = next((copy for copy in copies if copy.digest in self.in_use and self._repeats(last, copy)), last)
        in_order = sorted(copies, key=lambda copy: self.arrived_at[copy.digest])
        self.arrived_at[kept.digest] = self.arrived_at[last.digest]
        return kept.with_options_of(in_order)

    def _is_sound(self, image: ImageHeader, copies: list[ImageHeader]) -> bool:
        """Returns whether the copy decodes and has no zeroed stretch, which shows only beside another copy."""
        pixels = self._pixels_of(image)
        if not pixels:
            return False
        others = [copy for copy in copies if self._pixels_of(copy) not in (None, pixels)]
        return not any(is_partly_zeroed(self.originals.read(image), self.originals.read(other)) for other in others)

    def _repeats(self, new: ImageHeader, old: ImageHeader) -> bool:
        changed = {name for name, value in new if value != getattr(old, name)} - FILE_FIELDS
        lost = {name for name in LOSABLE_FIELDS if not getattr(new, name)}
        if old.patient_name:
            lost.add("patient_name")  # they are one patient's, so it is only spelt otherwise
        return changed <= lost and self._pixels_of(new) == self._pixels_of(old)

    def _pixels_or_bytes(self, image: ImageHeader) -> str:
        return self._pixels_of(image) or image.digest

    def _pixels_of(self, image: ImageHeader) -> str | None:
        if image.digest not in self._pixels:
            self._pixels[image.digest] = None
            if image.shape and not image.damage:
                with suppress(MissingObjectError):  # it came while its study was being deleted; another copy is better
                    self._pixels[image.digest] = pixel_digest(self.originals.read(image))
        return self._pixels[image.digest]


def pixel_digest(data: bytes) -> str | None:
    """Returns a hash of what a DICOM file shows, however it is encoded, or None if it cannot be decoded."""
    try:
        dataset = read_dataset(data)
        is_inverted = dataset.get("PhotometricInterpretation") == "MONOCHROME1"
        digest = hashlib.sha256(str((is_inverted, dataset.get("PatientOrientation") or "")).encode())
        for index, frame in enumerate(stored_frames(dataset)):
            slope = float(frame_value(dataset, index, RESCALE_SEQUENCE, "RescaleSlope") or 1)
            intercept = float(frame_value(dataset, index, RESCALE_SEQUENCE, "RescaleIntercept") or 0)
            digest.update((frame.astype(np.float32) * slope + intercept).tobytes())
    except (InputError, TypeError, ValueError):  # the last two for a rescale that is no number
        return None
    return digest.hexdigest()


def is_partly_zeroed(data: bytes, original: bytes) -> bool:
    """Returns whether a DICOM file's stored values are the original's but for stretches of zeros. Both must decode."""
    values, originals = (np.ravel(list(stored_frames(read_dataset(each), raw=True))) for each in (data, original))
    if values.shape != originals.shape:
        return False
    changed = values != originals
    zero = values == 0
    if not changed.any() or np.any(changed & ~_with_neighbours(zero)):  # a stretch's last value may keep one byte
        return False
    blocks = np.arange(0, len(values), ZEROED_BLOCK_VALUES)
    in_a_stretch = _with_neighbours(np.logical_and.reduceat(zero, blocks))
    return bool(in_a_stretch[np.logical_or.reduceat(changed, blocks)].all())


def _with_neighbours(flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return flags | np.roll(flags, 1) | np.roll(flags, -1)


def _place(image: ImageHeader) -> Hashable:
    return image.series_uid or image.digest, image.acquisition_number, image.instance_number, *image.positions_mm


def _grouped(images: Iterable[ImageHeader], key: Callable[[ImageHeader], Hashable]) -> list[list[ImageHeader]]:
    groups = defaultdict(list)
    for image in images:
        groups[key(image)].append(image)
    return list(groups.values())
