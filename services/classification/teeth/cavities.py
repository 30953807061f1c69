"""Gives a cavity to one tooth, names the surface that it lies on, and judges its depth."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage
from skimage.draw import polygon, polygon2mask
from skimage.measure import points_in_poly

from services.classification.teeth.shapes import ToothShape
from shared.records.dental import Outlines, Position, Surface, jaw_of, side_of

OWN_SHARE = 0.125  # of a neighbour's cavity, that must lie in a tooth for it to have a finding too; from tuning teeth
PROXIMAL_FROM = 0.3  # of the way from the tooth's axis to its side
FIRST_PREMOLAR = 4
# The network's outlines are wider than the lesions, so one that reaches half way has an outline between these depths.
DOUBTFUL_DEPTHS = (0.55, 0.72)


def one_per_cavity(
    suspects: list[int], scores: NDArray[np.float64], spots: NDArray[np.floating], outlines: Outlines
) -> list[int]:
    """Returns the suspect teeth, less those that owe their score to the cavity of one with a higher score.

    A lesion at a contact point raises the scores of both teeth. One that reaches well into both is two findings.
    """

    def is_owed(tooth: int, other: int) -> bool:
        # The weaker tooth's outline is drawn at a lower level, so it may be the only one that holds both spots.
        either = (outlines.cavities.get(other), outlines.cavities.get(tooth))
        shared = [cavity for cavity in either if cavity and points_in_poly(spots[[tooth, other]], cavity).all()]
        if not shared:
            return False
        x, y = np.transpose(shared[0])
        owners = outlines.teeth[polygon(y, x, outlines.teeth.shape)]
        barely_reaches = np.count_nonzero(owners == tooth + 1) < OWN_SHARE * len(owners)
        return bool(barely_reaches or np.array_equal(spots[tooth], spots[other]))

    kept: list[int] = []
    for tooth in sorted(suspects, key=lambda tooth: -scores[tooth]):
        if not any(is_owed(tooth, other) for other in kept):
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


def depth_of(cavity: NDArray[np.bool_], tooth: NDArray[np.bool_]) -> float:
    """Returns how far a cavity reaches from the surface, as a share of the way to the tooth's middle."""
    [window] = ndimage.find_objects((tooth | cavity).astype(np.uint8))
    below_surface = ndimage.distance_transform_edt(np.pad((tooth | cavity)[window], 1))[1:-1, 1:-1]
    return float(below_surface[cavity[window]].max(initial=0) / below_surface.max())


def reaches_inner_half(outline: list[Position], tooth: NDArray[np.bool_]) -> bool | None:
    """Returns whether a cavity reaches the inner half toward the pulp, or None if its outline leaves that in doubt."""
    depth = depth_of(polygon2mask(tooth.shape, np.flip(outline)), tooth)
    return None if DOUBTFUL_DEPTHS[0] < depth < DOUBTFUL_DEPTHS[1] else depth >= DOUBTFUL_DEPTHS[1]
