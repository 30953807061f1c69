"""Labelled radiographs from any source, in the one form that training needs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from typing_extensions import override

from services.evaluation.dental_labels import LabelledImage
from services.pipeline.reading import readings_of
from services.preprocessing import dental as preprocessing
from shared.errors import DeclinedError, InputError
from shared.imaging.contrast import stretched
from shared.models.folder import Models
from shared.records.dental import CONDITIONS, Box, Kind, Radiograph

ABSENT, PRESENT, UNKNOWN = 0, 1, 2  # what is known of a condition in a tooth or a pixel
OTHER_SOURCE = "other"  # any set but those of the picture collection

Lesion = tuple[int, Box]  # the index of its condition, and its box on the picture


class Picture(ABC):
    """One labelled radiograph. It is decoded only when its pixels are asked for."""

    source: str

    @property
    @abstractmethod
    def patient(self) -> str:
        """The name by which the picture is dealt to a split."""

    @property
    @abstractmethod
    def kind(self) -> Kind:
        """Whether it is a panoramic or an intraoral image."""

    @property
    @abstractmethod
    def lesions(self) -> list[Lesion]:
        """The boxes of the scored conditions."""

    @property
    @abstractmethod
    def unboxed(self) -> tuple[int, ...]:
        """For each condition, what its set says of a tooth without a box: ABSENT or UNKNOWN."""

    @property
    def is_child(self) -> bool | None:
        """Whether the dentition is mixed, or None if that is unknown."""
        return None

    @property
    def work(self) -> list[tuple[str, Box]] | None:
        """The labels and boxes of the existing work, or None if nobody has looked for it."""
        return None

    @abstractmethod
    def grey(self) -> np.ndarray:
        """Returns the picture, upright, in 8-bit grey."""

    def in_own_tones(self) -> np.ndarray:
        """Returns the picture as people see it."""
        return stretched(self.grey())


@dataclass(frozen=True)
class BoxedPicture(Picture):
    """A radiograph in any format, as the product's preprocessing stands it upright in standard tones."""

    image: LabelledImage
    source = OTHER_SOURCE

    @property
    @override
    def patient(self) -> str:
        return self.image.group

    @property
    @override
    def kind(self) -> Kind:
        return self._radiograph.kind

    @property
    @override
    def lesions(self) -> list[Lesion]:
        return [
            (index, _upright_box(box, self._radiograph))
            for index, condition in enumerate(CONDITIONS)
            for box in self.image.boxes.get(condition, [])
        ]

    @property
    @override
    def unboxed(self) -> tuple[int, ...]:
        return tuple(ABSENT if condition in self.image.boxes else UNKNOWN for condition in CONDITIONS)

    @override
    def grey(self) -> np.ndarray:
        return self._radiograph.standard

    @override
    def in_own_tones(self) -> np.ndarray:
        return self._radiograph.grey

    @cached_property
    def _radiograph(self) -> Radiograph:
        radiograph = _read_radiograph(self.image.path)
        self.image.check_boxes_lie_within(*radiograph.source_shape)
        return radiograph


def _read_radiograph(path: Path) -> Radiograph:
    reading = next(readings_of([str(path)]))
    selection = reading.case.selection
    try:
        if selection.reason or selection.exam != "dental_xray":
            raise InputError(selection.reason.message if selection.reason else "It is not a dental radiograph.")
        radiograph = preprocessing.run(selection, reading.originals, Models(threads=1))
        if radiograph.mounted:
            raise InputError("It is a mount of several images; label each on its own.")
    except (DeclinedError, InputError) as error:
        raise DeclinedError("not_read", f"{path}: {error}") from error
    return radiograph


def _upright_box(box: Box, radiograph: Radiograph) -> Box:
    """Returns a box in the source's pixels as one in the upright image's: the inverse of `Radiograph.source_box`."""
    corners = np.clip(np.reshape(box, (2, 2)) / radiograph.source_shape[::-1], 0, 1)
    for _ in range(radiograph.quarter_turns):
        corners = np.column_stack([corners[:, 1], 1 - corners[:, 0]])
    if radiograph.mirrored:
        corners[:, 0] = 1 - corners[:, 0]
    x0, y0, x1, y1 = (np.sort(corners, axis=0) * radiograph.grey.shape[::-1]).ravel().tolist()
    return x0, y0, x1, y1
