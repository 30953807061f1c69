"""Gives a cavity to one tooth, and names the surface that it lies on."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from skimage.measure import points_in_poly

from shared.records.dental import Position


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
