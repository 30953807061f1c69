"""Clusters whole pictures by FCM, eSFCM and the hybrid of Otsu, FCM and eSFCM. All three work on the histogram."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from services.clustering.fuzzy import levels as solve
from services.clustering.fuzzy.alternation import Floats
from services.clustering.fuzzy.indices import ifv, membership_sums
from services.clustering.fuzzy.levels import Levels, Solution
from services.clustering.fuzzy.priors import marked_clusters, on_winner, without_smallest
from shared.errors import InputError
from shared.imaging.histogram import binned, level_counts, occupied_levels, threshold_labels
from shared.imaging.marks import Marks
from shared.imaging.pictures import Picture

ALPHA = 0.9


@dataclass(frozen=True)
class Partition:
    """A picture's pixels divided into clusters."""

    labels: NDArray[np.uint8]  # darkest centre first
    centres: Floats  # rising, on the scale 0 to 255
    iterations: int
    ifv: Callable[[], float]  # only worked out when asked for, like the next
    memberships: Callable[[], NDArray[np.float32]]  # (clusters, rows, columns), in the order of `centres`
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class InitialFcm:
    """The FCM solution that every method starts from."""

    occupied: NDArray[np.intp]
    levels: Levels
    solution: Solution

    @classmethod
    def of(cls, picture: Picture, counts: NDArray[Any], clusters: int, m: float) -> "InitialFcm":
        """Runs FCM on a histogram, `counts`, of the picture's levels."""
        occupied = occupied_levels(counts, clusters)
        levels = Levels(occupied / (picture.white / 255), counts[occupied].astype(np.float64))
        return cls(occupied, levels, solve.fcm(levels, levels.even_centres(clusters), m))

    def table(self, per_level: NDArray[Any], dtype: type[np.generic]) -> NDArray[Any]:
        """Returns a lookup table for a picture's levels, from one value for each occupied level."""
        table = np.zeros(self.occupied[-1] + 1, dtype)
        table[self.occupied] = per_level
        return table


def fcm(picture: Picture, clusters: int = 3, m: float = 2) -> Partition:
    """Returns the partition by fuzzy c-means, with fuzzifier `m`."""
    initial = InitialFcm.of(picture, level_counts(picture.levels), clusters, m)
    centres = initial.solution.centres
    midpoints = (centres[:-1] + centres[1:]) / 2 * (picture.white / 255)  # the nearest centre has the most membership
    labels = threshold_labels(picture.levels, midpoints.astype(int).tolist())

    def memberships() -> NDArray[np.float32]:
        return np.stack([initial.table(row, np.float32)[picture.levels] for row in initial.solution.memberships])

    index = partial(_ifv, initial.levels, initial.solution)
    return Partition(labels, centres, initial.solution.iterations, index, memberships)


def esfcm(
    picture: Picture, clusters: int = 3, m: float = 2, alpha: float = ALPHA, marks: Marks | None = None
) -> Partition:
    """Returns the partition by entropy-regularised semi-supervised FCM.

    The prior is `alpha` on the marks. Without marks, it is FCM's memberships less each pixel's smallest.
    """
    initial = InitialFcm.of(picture, level_counts(picture.levels), clusters, m)
    start = initial.solution.centres
    groups = _Groups.of(picture, marks, start)
    if marks:
        prior = on_winner(groups.marked, np.where(groups.marked >= 0, alpha, 0.0), clusters)
    else:
        prior = without_smallest(initial.solution.memberships)
    solution = solve.esfcm(groups.levels, prior, start, solve.prior_variance(groups.levels, prior))
    labels, centres = groups.labels_and_centres(solution.memberships.argmax(axis=0), solution.centres)
    memberships = partial(groups.memberships, solution.memberships, solution.centres)
    return Partition(labels, centres, solution.iterations, lambda: _ifv(groups.levels, solution), memberships)


def esfcm_otsu(
    picture: Picture,
    clusters: int = 3,
    m: float = 2,
    alpha: float = ALPHA,
    marks: Marks | None = None,
    background: bool | None = None,
) -> Partition:
    """Returns the partition by eSFCM, after Otsu's method has taken out a dark background.

    The background is label 0. The rest gets one cluster fewer, and IFV is measured on it alone. Marks replace the prior
    where they lie, and decide whether their pixels are background.
    """
    from shared.imaging.otsu import otsu_thresholds  # loads Numba, which FCM does without

    counts = level_counts(picture.levels)
    occupied = occupied_levels(counts, clusters)
    limit = otsu_thresholds(counts, min(3, len(occupied)))[0]
    enough_left = (occupied > limit).sum() >= clusters - 1
    if background and not enough_left:
        raise InputError(f"without its background the image has too few grey levels for {clusters - 1} clusters")
    if background is None:
        background = bool(enough_left) and _has_background(picture, limit)
    first_label = 1 if background else 0
    dark = np.zeros_like(counts)
    background_centre = []
    if background:
        dark[: limit + 1] = counts[: limit + 1]
        background_centre = [np.average(np.arange(len(dark)), weights=dark) / (picture.white / 255)]
    initial = InitialFcm.of(picture, counts - dark, clusters - first_label, m)
    start = initial.solution.centres

    groups = _Groups.of(picture, marks, np.concatenate([background_centre, start]))
    kept = np.where(groups.marked >= 0, groups.marked >= first_label, dark[groups.level] == 0)
    levels = Levels(groups.levels.values[kept], groups.levels.counts[kept])
    marked = groups.marked[kept]
    if not kept.any():
        raise InputError("the prior marks everything as background")
    automatic = without_smallest(initial.solution.memberships)
    prior = np.where(
        marked >= 0,
        on_winner(marked - first_label, np.full(len(marked), alpha), len(start)),
        automatic[:, np.searchsorted(initial.occupied, groups.level[kept])],
    )
    solution = solve.esfcm(levels, prior, start, solve.prior_variance(levels, prior))
    winners = np.zeros(len(kept), np.intp)
    winners[kept] = solution.memberships.argmax(axis=0) + first_label
    all_centres = np.concatenate([background_centre, solution.centres])
    labels, centres = groups.labels_and_centres(winners, all_centres)

    def memberships() -> NDArray[np.float32]:
        """Returns the memberships, in which a pixel is wholly background or not at all."""
        by_group = np.zeros((clusters, len(kept)))
        by_group[first_label:, kept] = solution.memberships
        by_group[0, ~kept] = 1
        return groups.memberships(by_group, all_centres)

    details = {"background_removed": background}
    return Partition(labels, centres, solution.iterations, lambda: _ifv(levels, solution), memberships, details)


def _has_background(picture: Picture, limit: int) -> bool:
    """Returns whether the histogram has two peaks or more, the darkest at or below `limit`."""
    from shared.imaging.peaks import histogram_peaks  # loads SciPy, which FCM does without

    bins = binned(picture)
    peaks = histogram_peaks(level_counts(bins))
    return len(peaks) >= 2 and min(peaks) <= int((bins * (picture.levels <= limit)).max())


def _ifv(levels: Levels, solution: Solution) -> float:
    return ifv(membership_sums(solution.memberships, levels.counts), levels.values, levels.counts, solution.centres)


@dataclass(frozen=True)
class _Groups:
    """Pixels grouped by grey level and mark. Those of one group have the same memberships."""

    keys: NDArray[Any]  # (rows, columns)
    occupied: NDArray[np.intp]  # the keys that occur; the fields below have one entry for each
    levels: Levels
    level: NDArray[np.intp]
    marked: NDArray[np.intp]  # a cluster, or -1

    @classmethod
    def of(cls, picture: Picture, marks: Marks | None, centres: Floats) -> "_Groups":
        size = picture.white + 1
        keys = marks.classes * np.uint32(size) + picture.levels if marks else picture.levels
        counts = level_counts(keys)
        occupied = np.flatnonzero(counts)
        mark, level = np.divmod(occupied, size)
        clusters = marked_clusters(marks, picture.grey, centres).astype(np.intp)[mark] if marks else mark
        levels = Levels(level / (picture.white / 255), counts[occupied].astype(np.float64))
        return cls(keys, occupied, levels, level, np.where(mark > 0, clusters, -1))

    def labels_and_centres(self, winners: NDArray[Any], centres: Floats) -> tuple[NDArray[np.uint8], Floats]:
        """Returns each pixel's label, from each group's winning cluster, and the centres, darkest first."""
        table = np.zeros(self.occupied[-1] + 1, np.uint8)
        darkest_first = np.argsort(centres, kind="stable")
        table[self.occupied] = np.argsort(darkest_first)[winners]
        return table[self.keys], centres[darkest_first]

    def memberships(self, by_group: Floats, centres: Floats) -> NDArray[np.float32]:
        """Returns each pixel's memberships, darkest cluster first, from those of shape (clusters, groups)."""
        darkest_first = by_group[np.argsort(centres, kind="stable")].astype(np.float32)
        return darkest_first[:, np.searchsorted(self.occupied, self.keys)]
