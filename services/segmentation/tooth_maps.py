"""Runs the two dental networks on part of a radiograph."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.special import expit, softmax

from shared.models.folder import Models
from shared.records.dental import ARCHES, CONDITIONS, LESION_NETWORK, TOOTH_NETWORK, Box

STRIDE = 32
OFFSET_UNIT_PX = 16
# The network's channels go by quadrant, then from the midline out.
CHANNELS = [8 * (number // 10 - 1) + number % 10 - 1 for number in ARCHES]
MIRRORED_CHANNELS = [channel ^ 8 for channel in CHANNELS]

Planes = NDArray[np.float32]


@dataclass(frozen=True)
class ToothMaps:
    """The tooth network's output for one view."""

    tooth: Planes  # probability, at half the resolution of the view
    border: Planes  # the same
    offsets: Planes  # down and across to the tooth's centre, in the view's pixels; at a quarter of the resolution
    numbers: Planes  # probabilities in the order of ARCHES, at a quarter
    conditions: Planes  # logits, at a quarter
    child: Planes  # the probability that a tooth is part of a mixed dentition, at a quarter

    def transposed(self) -> "ToothMaps":
        """Returns the maps with rows and columns swapped."""
        planes = self.tooth, self.border, self.offsets[::-1], self.numbers, self.conditions, self.child
        return ToothMaps(*(plane.swapaxes(-1, -2) for plane in planes))


def view_of(grey: NDArray[np.uint8], box: Box, zoom: float, enlarged: float = 1) -> NDArray[np.uint8]:
    """Returns the box, magnified by about `zoom` to sides that the tooth network takes, then by `enlarged`."""
    sides = box[2] - box[0], box[3] - box[1]
    width, height = (round(enlarged * STRIDE * max(1, round(zoom * side / STRIDE))) for side in sides)
    return cropped(grey, box, (height, width))


def cropped(grey: NDArray[np.uint8], box: Box, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """Returns the box, interpolated to `shape`, given as (rows, columns)."""
    return np.asarray(Image.fromarray(grey).resize((shape[1], shape[0]), Image.Resampling.BILINEAR, box))


def resized(plane: Planes, shape: tuple[int, ...]) -> Planes:
    """Returns the plane interpolated to `shape`, given as (rows, columns)."""
    return np.asarray(Image.fromarray(plane).resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def _outputs(models: Models, name: str, view: NDArray[np.uint8]) -> list[Planes]:
    session = models.network(name)
    feed = {session.get_inputs()[0].name: view[None, None].astype(np.float32) / 255}
    return [output[0] for output in session.run(None, feed)]


def tooth_maps(models: Models, view: NDArray[np.uint8], with_mirror: bool) -> ToothMaps:
    """Returns the tooth network's maps of a view; `with_mirror` averages them with its mirror image's."""
    outline, numbers, offsets, conditions = _outputs(models, TOOTH_NETWORK, view)
    numbers = softmax(numbers[CHANNELS], axis=0)
    if with_mirror:
        mirror = [planes[..., ::-1] for planes in _outputs(models, TOOTH_NETWORK, view[:, ::-1])]
        mirror[2][0] *= -1
        outline, offsets, conditions = (
            (outline + mirror[0]) / 2,
            (offsets + mirror[2]) / 2,
            (conditions + mirror[3]) / 2,
        )
        numbers = (numbers + softmax(mirror[1][MIRRORED_CHANNELS], axis=0)) / 2
    tooth, border = expit(outline)
    return ToothMaps(tooth, border, OFFSET_UNIT_PX * offsets[::-1], numbers, conditions[:-1], expit(conditions[-1]))


def lesion_logits(models: Models, view: NDArray[np.uint8], turns: int) -> tuple[Planes, Planes]:
    """Returns the logits of the conditions and of work, at a quarter of the resolution.

    They are averaged over mirror images and turns.
    """
    variants = [
        np.rot90(_outputs(models, LESION_NETWORK, np.rot90(view[:, ::step], turn))[0], -turn, (1, 2))[..., ::step]
        for step in (1, -1)
        for turn in range(turns)
    ]
    mean: Planes = np.mean(variants, axis=0)
    return mean[: len(CONDITIONS)], mean[len(CONDITIONS) :]
