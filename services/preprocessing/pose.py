"""How the head lies in the images, from its anatomy: where its front is, and which end is its top.

A small network sees each slab as rings about the head's centre. It scores every direction as the face's, and says how
high in the head the slab lies, or that it is no axial section at all.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.special import softmax

from services.preprocessing.outlines import Outlines
from shared.models.folder import Models

NETWORK = "head_ct_pose.onnx"
TURNS_DEGREES = np.arange(64) * 360 / 64  # clockwise, from face up
RINGS = np.linspace(0.05, 1.3, 24)  # in radii of the slab's own outline, so that the head's size plays no part
LEVELS = np.linspace(-1.6, 1.2, 15)  # above the brain's widest section, in radii of that section
CROWN_LEVEL = 0.3
SMALLEST_SECTION = 0.2  # of the largest; the very top of the head has no front
FURTHEST_RADII = 1.5  # from the widest section; further down lies the neck
MOST_SLABS = 24

USUAL_TURN_DEGREES = 57  # up to here the header is believed unless the anatomy speaks against it
INDEPENDENT_SLABS = 4  # neighbouring slabs err alike, so more of them add no evidence
SOME_EVIDENCE = 2.0  # a logarithm of odds
STRONG_EVIDENCE = 4.0  # likewise
FEWEST_SLABS_FOR_TOP = 5  # fewer cannot tell the top of the head from its base
LEAST_FALL = 0.8  # of the level, from the first slabs to the last, in a scan that is upside down
LEAST_CORRELATION = 0.8  # of the falling level with the slabs' heights, likewise
SURELY_NOT_AXIAL = 0.7


@dataclass(frozen=True)
class Pose:
    """How the head lies in the images. The defaults are a head that lies as the images are given."""

    turn_degrees: float = 0.0  # of the face, clockwise from the top of the image; from -180 to 180
    front_is_known: bool = True  # false if the head seems not to lie face up, but either end may be the face
    upside_down: bool = False  # the slabs run from head to foot
    is_axial: bool = True


def find_pose(outlines: Outlines, thickness_mm: list[float], models: Models) -> Pose:
    """Returns the head's pose. Where the anatomy does not tell, it is the pose that the images are given in."""
    heights_mm = np.cumsum(thickness_mm)
    slabs = _slabs_of_the_head(outlines, heights_mm)
    if not len(slabs):
        return Pose()
    turn_logits, level_logits = models.network(NETWORK).run(None, {"rings": rings_of(outlines, slabs)})
    if len(slabs) >= FEWEST_SLABS_FOR_TOP and softmax(level_logits, 1)[:, -1].mean() > SURELY_NOT_AXIAL:
        return Pose(is_axial=False)
    levels = softmax(level_logits[:, :-1], 1) @ LEVELS
    evidence = turn_logits.mean(0) * min(len(slabs), INDEPENDENT_SLABS)
    turn_degrees, front_is_known = _turn(evidence)
    if abs(turn_degrees) >= USUAL_TURN_DEGREES and levels.min() > CROWN_LEVEL:
        front_is_known = False  # the crown alone is too round to overrule a header
    return Pose(turn_degrees, front_is_known, _levels_fall(levels, heights_mm[slabs]))


def rings_of(outlines: Outlines, slabs: NDArray[np.intp]) -> NDArray[np.float32]:
    """Returns the network's input, shaped (slab, 3 x ring, direction): the outline, bone and air, and soft detail."""
    angles = np.radians(TURNS_DEGREES)
    offsets = np.array([-np.cos(angles), np.sin(angles)])[:, None] * RINGS[:, None]
    block_mm = np.reshape(outlines.sections.spacing_mm, (2, 1, 1))
    rings = []
    for slab in slabs:
        body = outlines.body[slab]  # without the head rest, which shows where the table is and not the face
        hu = np.where(body, outlines.sections.hu[slab].clip(-20, 100), -20)
        radius_mm = np.sqrt(body.sum() * block_mm.prod() / np.pi)
        points = np.argwhere(body).mean(0)[:, None, None] + offsets * radius_mm / block_mm
        soft = hu[(hu > 0) & (hu < 80)]
        detail = (hu - (np.median(soft) if soft.size else 30)).clip(-15, 15) / 15
        planes = (body.astype(np.float32), (hu + 20) / 60, (detail + 1) * body)
        rings.append(np.concatenate([ndimage.map_coordinates(plane, points, order=1) for plane in planes]))
    return np.asarray(rings, np.float32)


def _slabs_of_the_head(outlines: Outlines, heights_mm: NDArray[np.float64]) -> NDArray[np.intp]:
    body_cm2 = outlines.body_cm2
    widest = outlines.brain_cm2.argmax()
    radius_mm = 10 * np.sqrt(body_cm2[widest] / np.pi)
    near = np.abs(heights_mm - heights_mm[widest]) <= FURTHEST_RADII * radius_mm
    slabs = np.flatnonzero(near & (body_cm2 > SMALLEST_SECTION * body_cm2[widest]))
    return slabs[:: 1 + len(slabs) // MOST_SLABS]


def _turn(evidence: NDArray[np.float32]) -> tuple[float, bool]:
    """Returns the turn, and whether the face is told from the back, from the evidence for each of TURNS_DEGREES."""

    def best_near(degrees: float) -> int:
        near = np.abs(_signed(TURNS_DEGREES - degrees)) <= USUAL_TURN_DEGREES
        return int(np.where(near, evidence, -np.inf).argmax())

    best = int(evidence.argmax())
    usual = best_near(0)
    usual_degrees = _peak_degrees(evidence, usual)
    if evidence[best] - evidence[usual] < SOME_EVIDENCE and abs(usual_degrees) < USUAL_TURN_DEGREES:
        return usual_degrees, True
    opposite = best_near(TURNS_DEGREES[best] + 180)
    return _peak_degrees(evidence, best), bool(evidence[best] - evidence[opposite] >= STRONG_EVIDENCE)


def _peak_degrees(evidence: NDArray[np.float32], at: int) -> float:
    steps = np.arange(-2, 3)
    between = softmax(evidence.take(at + steps, mode="wrap") / INDEPENDENT_SLABS) @ steps
    return float(_signed(TURNS_DEGREES[at] + between * TURNS_DEGREES[1]))


def _signed(degrees: NDArray[np.float64]) -> NDArray[np.float64]:
    return (degrees + 180) % 360 - 180


def _levels_fall(levels: NDArray[np.float64], heights_mm: NDArray[np.float64]) -> bool:
    if len(levels) < FEWEST_SLABS_FOR_TOP or levels[:2].mean() - levels[-2:].mean() < LEAST_FALL:
        return False
    return bool(np.corrcoef(levels, heights_mm)[0, 1] < -LEAST_CORRELATION)
