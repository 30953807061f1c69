"""Gives a cavity to one tooth, and names the surface that it lies on."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray
from skimage.measure import points_in_poly

from services.classification.teeth.shapes import ToothShape
from shared.records.dental import Position, Surface, jaw_of, side_of

PROXIMAL_FROM = 0.3  # of the way from the tooth's axis to its side
FIRST_PREMOLAR = 4


def one_per_cavity(
    suspects: list[int],
    scores: NDArray[np.float64],
    spots: NDArray[np.floating],
    cavities: Mapping[int, list[Position]],
) -> list[int]:
    """Returns the suspect teeth, less those whose spot lies in the cavity of one with a higher score.

    A lesion at a contact point raises the score of both teeth that touch there.
    """
    kept: list[int] = []
    for tooth in sorted(suspects, key=lambda tooth: -scores[tooth]):
        if not any(points_in_poly(spots[[tooth]], cavities[other])[0] for other in kept if other in cavities):
            kept.append(tooth)
    return kept


def surface_of(centre: ArrayLike, tooth: NDArray[np.bool_], shape: ToothShape, number: int) -> Surface | None:
    """Returns the surface of a panoramic's numbered tooth that a cavity's centre lies on.

    The middle of a tooth is occlusal only in the crown of a premolar or molar; elsewhere it may be any surface.
    """
    rightwards = np.array([shape.axis[1], -shape.axis[0]])
    towards_bite = shape.axis if jaw_of(number) == "upper" else -shape.axis
    points = np.argwhere(tooth)[:, ::-1] - shape.centre
    crown = points[points @ towards_bite >= 0] @ rightwards
    offset = np.subtract(centre, shape.centre)
    across = np.interp(offset @ rightwards, (crown.min(), crown.max()), (-1, 1))
    if abs(across) >= PROXIMAL_FROM:
        return "mesial" if (across > 0) == (side_of(number) == "right") else "distal"
    return "occlusal" if number % 10 >= FIRST_PREMOLAR and offset @ towards_bite > shape.length / 5 else None
