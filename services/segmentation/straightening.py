"""Turns a slab straight for the networks, which have seldom seen a head turned far, and turns their output back."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shared.records.head_ct import Anatomy, Volume

STRAIGHTENED_FROM_DEGREES = 25  # twice the standard deviation of the turns in their training
FEWEST_SLABS_FOR_TURN = 3  # one or two show the turn too poorly


@dataclass(frozen=True)
class Straightening:
    """A turn about the centre of the networks' field of view. Sizes are (columns, rows)."""

    turn: float  # of the head, clockwise, in radians
    size: tuple[int, int]
    straight_size: tuple[int, int]

    @classmethod
    def of(cls, volume: Volume, anatomy: Anatomy, size: tuple[int, int]) -> Self:
        """Returns the straightening that this head needs, which for most is none."""
        turn = float(np.arctan2(*anatomy.leftward))
        if abs(np.degrees(turn)) < STRAIGHTENED_FROM_DEGREES or len(volume.hu) < FEWEST_SLABS_FOR_TURN:
            return cls(0.0, size, size)
        return cls(turn, size, (min(size), max(size)))

    def straighten(self, image: NDArray[np.float32], outside: float) -> NDArray[np.float32]:
        """Returns an image of `size` with its face up, at `straight_size`."""
        if not self.turn:
            return image
        return _turned(image, self.turn, self.straight_size, Image.Resampling.BICUBIC, outside)

    def turn_back(self, planes: NDArray[np.float32], outside: float) -> NDArray[np.float32]:
        """Returns a network's output as the head lies. Its last two axes may be coarser than the image's."""
        if not self.turn:
            return planes
        coarseness = self.straight_size[0] // planes.shape[-1]
        columns, rows = (length // coarseness for length in self.size)
        each = planes.reshape(-1, *planes.shape[-2:])
        turned = [_turned(plane, -self.turn, (columns, rows), Image.Resampling.BILINEAR, outside) for plane in each]
        return np.reshape(turned, (*planes.shape[:-2], rows, columns))


def _turned(
    plane: NDArray[np.float32], turn: float, size: tuple[int, int], resampling: Image.Resampling, outside: float
) -> NDArray[np.float32]:
    """Returns the plane turned anticlockwise about its centre, in the middle of an image of `size`."""
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    shift = np.divide(plane.shape[::-1], 2) - rotation @ np.divide(size, 2)
    to_source = np.column_stack([rotation, shift]).ravel().tolist()
    image = Image.fromarray(plane).transform(size, Image.Transform.AFFINE, to_source, resampling, fillcolor=outside)
    return np.array(image, np.float32)
