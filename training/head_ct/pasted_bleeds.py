"""Real bleeds moved into other heads, so that a network learns the blood and not the patient around it."""

import cv2
import numpy as np

from shared.records.head_ct import SUBTYPES
from training.head_ct.drawn_bleeds import SMALLEST_BLEED_PX, Head, find_head
from training.head_ct.slices import COLUMNS, ROWS, UNKNOWN, Picture, View, blur

ANGLES = np.linspace(-np.pi, np.pi, 180, endpoint=False)
VENTRICULAR = 1 + SUBTYPES.index("intraventricular")


def _radii(head: Head) -> Picture:
    """Returns the distance in pixels from the centre to the inner table, at each of ANGLES."""
    rays = cv2.warpPolar(
        (head.depth_mm > 0).astype(np.float32),
        (200, len(ANGLES)),
        head.centre[::-1],
        200,
        cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS,
    )
    return np.roll(rays.sum(1), len(ANGLES) // 2) + 1


def paste_bleed(view: View, donor: View, rng: np.random.Generator) -> None:
    """Lays the donor's cavity over the normal view's, skull on skull, and copies its blood and nearby tissue."""
    head, other = find_head(view.hu), find_head(donor.hu)
    outlined = (donor.mask > 0) & (donor.mask != UNKNOWN)
    if head is None or other is None or not 0.5 < head.cavity.sum() / other.cavity.sum() < 2 or not outlined.any():
        return
    # Blood in the ventricles or along the falx makes sense only where it is.
    central = donor.labels[VENTRICULAR] != 0 or np.median(np.abs(COLUMNS[outlined] - other.centre[1])) < 20
    turn = rng.normal(0, 0.05) if central else rng.uniform(-np.pi, np.pi)
    rows, columns = ROWS - head.centre[0], COLUMNS - head.centre[1]
    angle = np.arctan2(rows, columns)
    stretch = np.interp(ANGLES + turn, ANGLES, _radii(other), period=2 * np.pi) / _radii(head)
    radius = np.hypot(rows, columns) * np.interp(angle, ANGLES, stretch, period=2 * np.pi)
    source = [
        (centre + radius * side(angle + turn)).astype(np.float32)
        for centre, side in zip(other.centre[::-1], (np.cos, np.sin), strict=True)
    ]
    mask = cv2.remap(donor.mask, *source, cv2.INTER_NEAREST) * head.cavity
    blood = (mask > 0) & (mask != UNKNOWN)
    if blood.sum() < SMALLEST_BLEED_PX:
        return
    excess_hu = cv2.remap(donor.hu, *source, cv2.INTER_CUBIC) - other.brain_hu
    excess_hu = np.where(excess_hu + other.brain_hu < 85, excess_hu * rng.uniform(0.7, 1.1), excess_hu)
    opacity = np.clip(4 * blur(blood, 4) + 2 * blur(blood, 1.5), 0, 1) * head.cavity
    view.hu = (view.hu + opacity * (head.brain_hu + excess_hu - view.hu)).astype(np.float32)
    view.mask = np.where(opacity > 0.3, mask, 0).astype(np.uint8)
    view.labels = donor.labels.copy()
