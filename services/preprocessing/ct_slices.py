"""A DICOM series as slices in HU, ordered from foot to head and decoded when asked for."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from shared.errors import DeclinedError, InputError
from shared.imaging.ct_frames import frame_hu
from shared.imaging.dicom import read_dataset
from shared.imaging.geometry import SAME_POSITION_MM, Geometry, slice_normal
from shared.records.images import ImageHeader, Originals


@dataclass(frozen=True)
class Slices:
    """A series' slices from foot to head: their geometry, and a function that decodes one."""

    geometry: Geometry
    shape: tuple[int, int]
    stated_thickness_mm: list[float | None]
    unplaced: list[str]  # images left out for want of a position, with that cause
    repeated: int  # images left out because another lies in the same place
    hu: Callable[[int], NDArray[np.float32]]  # a new array, in any thread; raises InputError naming the file
    warnings: list[str] = field(default_factory=list)
    sides_known: bool = True
    image_numbers: list[int] = field(default_factory=list)  # as a PACS shows them; empty if there are none

    def reversed(self) -> "Slices":
        """Returns the same slices in the opposite order."""
        last = len(self.stated_thickness_mm) - 1
        return replace(
            self,
            geometry=self.geometry.replace(positions_mm=self.geometry.positions_mm[::-1]),
            stated_thickness_mm=self.stated_thickness_mm[::-1],
            image_numbers=self.image_numbers[::-1],
            hu=lambda index: self.hu(last - index),
        )


def dicom_slices(images: list[ImageHeader], originals: Originals) -> Slices:
    """Returns the slices of a DICOM series. Raises DeclinedError if it lacks its geometry."""
    first = images[0]
    if not (first.shape and first.orientation and first.spacing_mm and any(image.positions_mm for image in images)):
        raise DeclinedError(
            "no_geometry",
            f"{first.name}: the series lacks Image Position, Image Orientation or Pixel Spacing, "
            "without which side and size cannot be told.",
        )
    normal = slice_normal(first.orientation)
    frames = [
        (float(normal @ position), image, frame)
        for image in images
        for frame, position in enumerate(image.positions_mm)
    ]
    frames.sort(key=lambda entry: (entry[0], bool(entry[1].damage), entry[1].digest))
    kept = [entry for at, entry in enumerate(frames) if at == 0 or entry[0] - frames[at - 1][0] >= SAME_POSITION_MM]
    by_digest = {image.digest: image for image in images}
    rescaled = any(image.has_rescale for image in images)

    def parsed(digest: str) -> Dataset:
        return read_dataset(originals.read(by_digest[digest]))

    last_parsed = lru_cache(maxsize=1)(parsed)
    parsing = threading.Lock()

    def dataset(image: ImageHeader) -> Dataset:
        if image.frames == 1:
            return parsed(image.digest)
        with parsing:  # the threads share an enhanced image
            return last_parsed(image.digest)

    def hu(index: int) -> NDArray[np.float32]:
        _, image, frame = kept[index]
        try:
            if image.damage:
                raise InputError(image.damage)
            if rescaled and not image.has_rescale:
                raise InputError("it lacks the Rescale Intercept that other slices have")
            return frame_hu(dataset(image), frame, rescaled)
        except InputError as error:
            raise InputError(f"{image.name}: {error}") from error

    positions = [image.positions_mm[frame] for _, image, frame in kept]
    geometry = Geometry(orientation=first.orientation, spacing_mm=first.spacing_mm, positions_mm=positions)
    unplaced = [f"{image.name}: it lacks Image Position" for image in images if not image.positions_mm]
    stated_thickness_mm = [image.thickness_mm for _, image, _ in kept]
    numbers = _image_numbers([(image, frame) for _, image, frame in kept])
    repeated = len(frames) - len(kept)
    return Slices(geometry, first.shape, stated_thickness_mm, unplaced, repeated, hu, image_numbers=numbers)


def _image_numbers(frames: list[tuple[ImageHeader, int]]) -> list[int]:
    """Returns each slice's Instance Number, or its frame's within one file; none unless they tell the slices apart."""
    if len({image.digest for image, _ in frames}) == 1 and frames[0][0].frames > 1:
        return [frame + 1 for _, frame in frames]
    numbers = [image.instance_number for image, _ in frames if image.instance_number is not None]
    return numbers if len(set(numbers)) == len(frames) else []
