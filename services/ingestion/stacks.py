"""Groups CT images into stacks of parallel slices, and tells whether two stacks come from one pass of the scanner."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shared.imaging.geometry import SAME_POSITION_MM, slice_normal
from shared.records.images import ImageHeader, by_series

SAME_PASS_S = 15
MOST_PASSES = 4
SAME_GRID_TOLERANCE = 0.005  # of each direction cosine, and of the pixel spacing in mm


@dataclass(frozen=True)
class Stack:
    """Parallel slices of one series that share a pixel grid."""

    images: list[ImageHeader]

    @property
    def first(self) -> ImageHeader:
        """Returns the first image, whose tags stand for all."""
        return self.images[0]

    @cached_property
    def heights_mm(self) -> list[float]:
        """Returns each slice's position along the slice normal, ascending; none if the orientation is unknown."""
        if not self.first.orientation:
            return []
        normal = slice_normal(self.first.orientation)
        return sorted(float(normal @ position) for image in self.images for position in image.positions_mm)

    @property
    def length_mm(self) -> float:
        """Returns the distance from the lowest slice to the highest."""
        return self.heights_mm[-1] - self.heights_mm[0] if self.heights_mm else 0.0

    @property
    def step_mm(self) -> float:
        """Returns the mean distance between neighbouring slices."""
        return self.length_mm / max(len(self.heights_mm) - 1, 1)

    @property
    def repeats(self) -> int:
        """Returns the number of slices that lie in the same place as the one before."""
        return int(np.sum(np.diff(self.heights_mm) < SAME_POSITION_MM))

    @property
    def is_time_series(self) -> bool:
        """Returns whether the same place is scanned over and over, as in perfusion and bolus tracking."""
        spans = np.subtract(self.heights_mm[MOST_PASSES:], self.heights_mm[:-MOST_PASSES])
        return bool(np.any(spans < SAME_POSITION_MM))


def stacks_of(images: list[ImageHeader]) -> list[Stack]:
    """Returns the images as stacks: one for each series, grid and pass of the scanner."""
    stacks = []
    for series in by_series(images):
        for group in _by_grid(series):
            stacks += _passes(Stack(group))
    return stacks


def _by_grid(series: list[ImageHeader]) -> list[list[ImageHeader]]:
    groups: list[list[ImageHeader]] = []
    for image in series:
        for group in groups:
            if _same_grid(group[0], image):
                group.append(image)
                break
        else:
            groups.append([image])
    return groups


def _same_grid(one: ImageHeader, other: ImageHeader) -> bool:
    first, second = ([*(image.orientation or ()), *(image.spacing_mm or ())] for image in (one, other))
    if len(first) != len(second) or one.shape != other.shape:
        return False
    return all(abs(a - b) < SAME_GRID_TOLERANCE for a, b in zip(first, second, strict=True))


def _passes(stack: Stack) -> list[Stack]:
    """Splits a series that covers the same ground twice into the scanner's passes.

    An acquisition number alone means nothing: many scanners raise it every few slices.
    """
    if stack.repeats <= 1 or stack.is_time_series:  # two ranges of one scan may meet in a slice
        return [stack]
    acquisitions = defaultdict(list)
    for image in stack.images:
        acquisitions[image.acquisition_number or 0].append(image)
    passes: list[list[ImageHeader]] = []
    for _, images in sorted(acquisitions.items()):
        if passes and _shared_mm(Stack(passes[-1]), Stack(images)) < -SAME_POSITION_MM:
            passes[-1] += images
        else:
            passes.append(images)
    return [part for images in passes for part in _by_visit(Stack(images))]


def _by_visit(stack: Stack) -> list[Stack]:
    """Splits passes that acquisition numbers do not tell apart: one starts where the scanner returns to a place."""
    numbers = {image.instance_number for image in stack.images} - {None}
    if stack.repeats <= 1 or len(numbers) < len(stack.images) or len(stack.heights_mm) != len(stack.images):
        return [stack]
    passes: list[list[ImageHeader]] = [[]]
    visited: list[float] = []
    for image in sorted(stack.images, key=lambda image: image.instance_number or 0):
        [height] = Stack([image]).heights_mm
        if np.any(np.abs(np.subtract(visited, height)) < SAME_POSITION_MM):
            passes.append([])
            visited.clear()
        passes[-1].append(image)
        visited.append(height)
    return [Stack(images) for images in passes] if len(passes) <= MOST_PASSES else [stack]


def _shared_mm(one: Stack, other: Stack) -> float:
    """Returns how far the stacks overlap along the first one's normal, or minus the gap between them."""
    if not (one.heights_mm and other.heights_mm and one.first.orientation):
        return 0.0
    normal = slice_normal(one.first.orientation)
    heights = [float(normal @ position) for image in other.images for position in image.positions_mm]
    return min(one.heights_mm[-1], max(heights)) - max(one.heights_mm[0], min(heights))


def lie_apart(one: Stack, other: Stack) -> bool:
    """Returns whether the stacks are known to show different parts of the body."""
    reference = one.first.frame_of_reference_uid
    return bool(reference) and reference == other.first.frame_of_reference_uid and _shared_mm(one, other) < 0


def same_acquisition(one: Stack, other: Stack) -> bool:
    """Returns whether the stacks are reconstructions of one pass of the scanner.

    In doubt the answer is no: reading a scan twice is safer than leaving one unread.
    """
    a, b = one.first, other.first
    if a.series_uid == b.series_uid or a.frame_of_reference_uid != b.frame_of_reference_uid:
        return False
    if _shared_mm(one, other) < 0.5 * min(one.length_mm, other.length_mm):
        return False
    times = [[image.acquired_at_s for image in stack.images if image.acquired_at_s] for stack in (one, other)]
    if all(times):
        return max(map(min, times)) - min(map(max, times)) <= SAME_PASS_S
    numbers = [{image.acquisition_number for image in stack.images} - {None} for stack in (one, other)]
    if all(numbers) and not numbers[0] & numbers[1]:
        return False
    return (a.kernel, a.thickness_mm, a.spacing_mm) != (b.kernel, b.thickness_mm, b.spacing_mm)
