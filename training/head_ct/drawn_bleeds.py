"""Bleeds drawn into normal slices. Outlined examples are few, and fewest of the thin kinds."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from shared.records.head_ct import SUBTYPES
from training.head_ct.slices import COLUMNS, PIXEL_MM, ROWS, SIZE_PX, Picture, View, blur, smooth_noise

SMALLEST_CAVITY_PX = 2800 / PIXEL_MM**2
SMALLEST_BLEED_PX = 22


@dataclass
class Head:
    """The cranial cavity of one view."""

    hu: Picture
    cavity: NDArray[np.bool_]
    depth_mm: Picture  # below the skull
    centre: tuple[float, float]  # row, column
    brain_hu: float


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Returns a random number whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def find_head(hu: Picture) -> Head | None:
    """Returns the view's cavity, or None unless a closed ring of bone holds a large piece of brain."""
    _, parts, sizes, _ = cv2.connectedComponentsWithStats(
        np.pad(hu < 80, 1, constant_values=1).astype(np.uint8), connectivity=4
    )
    areas = sizes[:, cv2.CC_STAT_AREA]
    areas[[0, parts[0, 0]]] = 0  # bone, and all that lies outside it
    cavity = parts[1:-1, 1:-1] == areas.argmax()
    if areas.max() < SMALLEST_CAVITY_PX or np.mean(hu[cavity] < -10) > 0.02:
        return None
    edges, _ = cv2.findContours(cavity.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    filled = cv2.fillPoly(np.zeros(hu.shape, np.uint8), edges, 1)
    depth_mm = np.asarray(cv2.distanceTransform(filled, cv2.DIST_L2, 5) * PIXEL_MM, np.float32)
    centre = float(ROWS[cavity].mean()), float(COLUMNS[cavity].mean())
    return Head(hu, cavity, depth_mm, centre, float(np.median(hu[cavity])))


def _along_skull(head: Head, rng: np.random.Generator, *, lens: bool) -> Picture:
    """Returns the opacity of a lens or a crescent, and pushes the brain inward."""
    rows, columns = ROWS - head.centre[0], COLUMNS - head.centre[1]
    span = rng.uniform(0.15, 0.55) if lens else rng.uniform(0.4, 1.4)
    greatest_mm = max(3.0, span * log_uniform(rng, 10, 45)) if lens else log_uniform(rng, 2.2, 16)
    along = ((np.arctan2(rows, columns) + rng.uniform(0, 2 * np.pi)) % (2 * np.pi) - np.pi) / span
    profile = np.clip(1 - along**2, 0, 1) ** (0.9 if lens else 0.6)
    thickness_mm = greatest_mm * profile * (1 + (0.06 if lens else 0.18) * smooth_noise(rng, 14))
    radius = np.hypot(rows, columns) + 1
    push = thickness_mm / PIXEL_MM * np.clip(1 - (head.depth_mm - thickness_mm) / 50, 0, 1) * rng.uniform(0.5, 1)
    push = push * np.minimum(radius / 30, 1) / radius
    brain = np.where(head.depth_mm > 2, head.hu, head.brain_hu).astype(np.float32)
    source = ((COLUMNS + push * columns).astype(np.float32), (ROWS + push * rows).astype(np.float32))
    head.hu = np.where((head.depth_mm > 2) & (profile > 0), cv2.remap(brain, *source, cv2.INTER_CUBIC), head.hu)
    return np.asarray(
        np.clip((thickness_mm - head.depth_mm) / rng.uniform(1, 2.5) + 0.7, 0, 1) * np.minimum(4 * profile, 1)
    )


def _along_falx(head: Head, rng: np.random.Generator) -> Picture:
    """Returns the opacity of a band beside the brightest straight line near the head's long axis."""
    ridge = blur(head.hu, 0.8) - blur(head.hu, 2.5)
    ridge[head.depth_mm < 6] = 0
    steps = np.arange(-90, 90, 2)
    angles, offsets = np.meshgrid(np.linspace(-0.45, 0.45, 61), np.arange(-7, 8), indexing="ij")
    rows = head.centre[0] + steps * np.cos(angles)[..., None]
    columns = head.centre[1] + offsets[..., None] + steps * np.sin(angles)[..., None]
    strength = ridge[tuple(np.clip(np.rint(axis).astype(int), 0, SIZE_PX - 1) for axis in (rows, columns))].mean(-1)
    if strength.max() < 1.0:
        return np.zeros_like(head.hu)
    angle, offset = angles.flat[strength.argmax()], offsets.flat[strength.argmax()]
    rows, columns = ROWS - head.centre[0], COLUMNS - head.centre[1] - offset
    across_mm = (columns * np.cos(angle) - rows * np.sin(angle)) * PIXEL_MM
    profile = np.clip(1 - ((rows - rng.choice((-1, 1)) * rng.uniform(40, 80)) / rng.uniform(25, 70)) ** 2, 0, 1)
    half_mm = log_uniform(rng, 1.5, 3.5) * np.sqrt(profile) * (1 + 0.25 * smooth_noise(rng, 24))
    return np.asarray(
        np.clip(half_mm - np.abs(across_mm - rng.uniform(-0.8, 0.8) * half_mm) + 0.5, 0, 1) * (profile > 0)
    )


def blob(rng: np.random.Generator, where: NDArray[np.bool_], radius_mm: float, roughness: float) -> Picture:
    """Returns the signed distance in mm from the edge of an irregular shape, centred somewhere in `where`."""
    if not where.any():
        return np.full(where.shape, -100, np.float32)
    at = rng.choice(np.flatnonzero(where))
    rows, columns = ROWS - ROWS.flat[at], COLUMNS - COLUMNS.flat[at]
    angle, stretch = rng.uniform(0, np.pi), rng.uniform(1, 1.4)
    long, short = rows * np.cos(angle) + columns * np.sin(angle), columns * np.cos(angle) - rows * np.sin(angle)
    edge_mm = radius_mm * (1 + roughness * (smooth_noise(rng, 18) + 0.6 * smooth_noise(rng, 45)))
    return np.asarray(edge_mm - np.hypot(long / stretch, short * stretch) * PIXEL_MM, np.float32)


def _in_brain(head: Head, rng: np.random.Generator) -> Picture:
    """Returns the opacity of a haematoma or a patchy contusion, and darkens a ring of oedema."""
    contusion = rng.random() < 0.5
    where = (head.depth_mm > 4) & (head.depth_mm < (16 if contusion else 100)) & (head.hu > head.brain_hu - 6)
    inside_mm = blob(rng, where, log_uniform(rng, 3, 10 if contusion else 20), 0.45 if contusion else 0.18)
    oedema = np.clip(1 + inside_mm / rng.uniform(3, 10), 0, 1) * (head.depth_mm > 2)
    head.hu = head.hu - oedema * rng.uniform(2, 14)
    return np.asarray(np.clip(inside_mm / rng.uniform(1.2, 3.5) + 0.5, 0, 1))


def _in_fluid(head: Head, rng: np.random.Generator, *, ventricles: bool) -> Picture:
    """Returns the opacity of blood in cerebrospinal fluid: in wide deep spaces, or else in sulci and fissures."""
    smooth = blur(head.hu, 0.8)
    wide = cv2.morphologyEx((smooth < head.brain_hu - 12).astype(np.uint8), cv2.MORPH_OPEN, np.ones((4, 4), np.uint8))
    deep = cv2.dilate(wide * (head.depth_mm > 27), np.ones((5, 5), np.uint8)) > 0
    if ventricles:
        fluid = np.clip((head.brain_hu - 5 - smooth) / 9, 0, 1) * deep
        if rng.random() < 0.4 and deep.any():  # it settles in the occipital horns
            return np.asarray(fluid * np.clip((ROWS - ROWS[deep].max() + rng.uniform(7, 16)) / 2, 0, 1))
    else:
        groove = blur(np.where(head.cavity, np.minimum(head.hu, head.brain_hu + 8), head.brain_hu), 3) - smooth
        fluid = np.clip((groove - 1.8) / 4, 0, 1) * np.clip((head.brain_hu - smooth) / 5, 0, 1) * ~deep
        fluid = np.clip(1.6 * blur(fluid * (head.depth_mm > 2), 0.7), 0, 1)
    radius_mm = log_uniform(rng, 7, 30) if ventricles else log_uniform(rng, 14, 50)
    return np.asarray(fluid * np.clip(blob(rng, (fluid > 0.8) & head.cavity, radius_mm, 0.25) / 4, 0, 1))


def _draw(head: Head, rng: np.random.Generator) -> tuple[str, Picture, float]:
    """Returns a random subtype, its opacity per pixel, and its density above the brain's."""
    kind = rng.choice(6, p=(0.10, 0.30, 0.12, 0.28, 0.10, 0.10))
    if kind == 0:
        return "epidural", _along_skull(head, rng, lens=True), rng.uniform(18, 42)
    if kind == 1:
        opacity = _along_skull(head, rng, lens=False)
        chronic = (opacity * head.depth_mm).max() > 5 and rng.random() < 0.45
        return "subdural", opacity, rng.uniform(-10, 12) if chronic else rng.uniform(14, 42)
    if kind == 2:
        return "subdural", _along_falx(head, rng), rng.uniform(24, 42)
    if kind == 3:
        return "subarachnoid", _in_fluid(head, rng, ventricles=False), rng.uniform(13, 30)
    if kind == 4:
        return "intraparenchymal", _in_brain(head, rng), rng.uniform(17, 40)
    return "intraventricular", _in_fluid(head, rng, ventricles=True), rng.uniform(16, 38)


def draw_bleed(view: View, rng: np.random.Generator) -> None:
    """Adds a bleed to a normal view, with its mask and labels, if the view has room for one."""
    for _ in range(3):
        head = find_head(view.hu)
        if head is None:
            return
        subtype, opacity, contrast_hu = _draw(head, rng)
        opacity = opacity * head.cavity
        if np.count_nonzero(opacity > 0.5) >= SMALLEST_BLEED_PX:
            break
    else:
        return
    # The slice's own grain, from a little way off, so that the bleed is no smoother than its surroundings.
    grain = np.roll(np.clip(view.hu - blur(view.hu, 1.0), -4, 4) * (head.depth_mm > 4), 9, axis=0)
    clots = rng.uniform(0.5, 6) * smooth_noise(rng, int(rng.integers(12, 50)))
    blood_hu = head.brain_hu + contrast_hu + clots + grain + rng.uniform(0, 2) * smooth_noise(rng, 170)
    bone_edge = np.clip((head.hu - head.brain_hu - 5) / (95 - head.brain_hu), 0, 1) * (head.depth_mm < 2.5)
    view.hu = (head.hu + opacity * (blood_hu + bone_edge * (100 - blood_hu) - head.hu)).astype(np.float32)
    label = 1 + SUBTYPES.index(subtype)
    view.mask[opacity > 0.45] = label
    view.labels[[0, label]] = 1
