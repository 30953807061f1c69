"""From slice positions: the holes, the thickness that each slice stands for, and slabs of about 5 mm."""

import statistics
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

SLAB_MM = 5.0  # as in the network's training data
LONGEST_STEP_MM = 11.0  # no head protocol steps further than 10 mm
LONGEST_UNSTATED_STEP_MM = 8.5  # further, and it is likelier that every other slice is missing
MOST_NUMBERS_SKIPPED = 4  # some scanners count in fives or tens
HOLE_RATIO = 1.6  # a missing slice doubles the step


def find_holes(heights_mm: NDArray[np.float64], stated_thickness_mm: Sequence[float | None]) -> NDArray[np.bool_]:
    """Returns for each step between slices whether it is a hole.

    A change of thickness is no hole: it holds for the steps that follow it.
    """
    steps = np.diff(heights_mm)
    holes = steps > LONGEST_STEP_MM
    for at, step in enumerate(steps):
        sides = [side for side in (steps[max(at - 3, 0) : at], steps[at + 1 : at + 4]) if len(side)]
        if sides:
            usual_step = max(statistics.median_low(side) for side in sides)
            holes[at] |= step > HOLE_RATIO * usual_step
    if len(steps) and all(stated_thickness_mm):
        stated = np.array(stated_thickness_mm)
        pitch = steps / np.maximum(stated[:-1], stated[1:])
        holes |= pitch > HOLE_RATIO * max(1.0, np.quantile(pitch, 0.25, method="lower"))
    return holes


def why_sparse(
    heights_mm: NDArray[np.float64], stated_thickness_mm: Sequence[float | None], instance_numbers: Sequence[int | None]
) -> str | None:
    """Returns why the steps, though even, leave tissue out, as when every other slice is missing; or None."""
    steps = np.diff(heights_mm)
    if not len(steps):
        return None
    if all(stated_thickness_mm):
        stated = np.array(stated_thickness_mm, np.float64)
        if np.median(steps / np.maximum(stated[:-1], stated[1:])) > HOLE_RATIO:
            return f"slices of {np.median(stated):g} mm lie {np.median(steps):.1f} mm apart"
        return None
    if np.median(steps) > LONGEST_UNSTATED_STEP_MM:
        return f"slices of unknown thickness lie {np.median(steps):.1f} mm apart"
    numbers = np.unique([number for number in instance_numbers if number is not None])
    if len(numbers) == len(heights_mm) and 1 < np.median(np.diff(numbers)) <= MOST_NUMBERS_SKIPPED:
        return "slices of unknown thickness have gaps between their instance numbers"
    return None


def slice_thickness(heights_mm: NDArray[np.float64], holes: NDArray[np.bool_], lone_mm: float) -> NDArray[np.float64]:
    """Returns each slice's thickness: half the way to each neighbour, or `lone_mm` if it has none.

    Beside a hole or an end, the slice's other step counts twice.
    """
    steps = np.where(holes, np.nan, np.diff(heights_mm))
    below, above = np.r_[np.nan, steps], np.r_[steps, np.nan]
    return np.asarray(np.nan_to_num((np.fmin(below, above) + np.fmax(below, above)) / 2, nan=lone_mm))


def group_into_slabs(thickness_mm: NDArray[np.float64], holes: NDArray[np.bool_]) -> list[int]:
    """Returns the slab of each slice. A slice joins the slab below if that brings it nearer to 5 mm."""
    slabs = [0]
    filled_mm = thickness_mm[0]
    for thickness, after_hole in zip(thickness_mm[1:], holes, strict=True):
        if not after_hole and filled_mm + thickness / 2 < SLAB_MM - 0.01:
            slabs.append(slabs[-1])
            filled_mm += thickness
        else:
            slabs.append(slabs[-1] + 1)
            filled_mm = thickness
    return slabs
