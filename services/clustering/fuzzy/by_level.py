"""Whole pictures by FCM, eSFCM and the hybrid of Otsu, FCM and eSFCM. All three work on the histogram."""

from collections.abc import Callable
from dataclasses import dataclass, field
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
    labels: NDArray[np.uint8]  # darkest centre first
    centres: Floats  # rising, on the scale 0 to 255
    iterations: int
    ifv: Callable[[], float]  # only worked out when asked for
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Opening:
    """The FCM that every method starts from."""

    occupied: NDArray[np.intp]
    levels: Levels
    solution: Solution

    @classmethod
    def of(cls, picture: Picture, counts: NDArray[Any], clusters: int, m: float) -> "Opening":
        occupied = occupied_levels(counts, clusters)
        levels = Levels(occupied / (picture.white / 255), counts[occupied].astype(np.float64))
        return cls(occupied, levels, solve.fcm(levels, levels.even_centres(clusters), m))

    def table(self, per_level: NDArray[Any], dtype: type[np.generic]) -> NDArray[Any]:
        """One entry per occupied level, spread out so that a picture's levels index it."""
        table = np.zeros(self.occupied[-1] + 1, dtype)
        table[self.occupied] = per_level
        return table


def fcm(picture: Picture, clusters: int = 3, m: float = 2) -> Partition:
    opening = Opening.of(picture, level_counts(picture.levels), clusters, m)
    centres = opening.solution.centres
    midpoints = (centres[:-1] + centres[1:]) / 2 * (picture.white / 255)  # the nearest centre has the most membership
    labels = threshold_labels(picture.levels, midpoints.astype(int).tolist())
    return Partition(labels, centres, opening.solution.iterations, lambda: _ifv(opening.levels, opening.solution))


def esfcm(
    picture: Picture, clusters: int = 3, m: float = 2, alpha: float = ALPHA, marks: Marks | None = None
) -> Partition:
    """The prior is `alpha` on the marks, or else FCM's memberships without each pixel's smallest."""
    opening = Opening.of(picture, level_counts(picture.levels), clusters, m)
    start = opening.solution.centres
    groups = _Groups.of(picture, marks, start)
    if marks:
        prior = on_winner(groups.marked, np.where(groups.marked >= 0, alpha, 0.0), clusters)
    else:
        prior = without_smallest(opening.solution.memberships)
    solution = solve.esfcm(groups.levels, prior, start, solve.prior_variance(groups.levels, prior))
    labels, centres = groups.painted(solution.memberships.argmax(axis=0), solution.centres)
    return Partition(labels, centres, solution.iterations, lambda: _ifv(groups.levels, solution))


def esfcm_otsu(
    picture: Picture,
    clusters: int = 3,
    m: float = 2,
    alpha: float = ALPHA,
    marks: Marks | None = None,
    background: bool | None = None,
) -> Partition:
    """A dark background, found by Otsu's method, is label 0 and the rest gets one cluster fewer. IFV is of the rest.

    Marks replace the prior where they lie, and decide whether their pixels are background.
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
    dark = counts * (np.arange(len(counts)) <= limit) * background
    opening = Opening.of(picture, counts - dark, clusters - background, m)
    start = opening.solution.centres
    behind = [np.average(np.arange(len(dark)), weights=dark) / (picture.white / 255)] if background else []

    groups = _Groups.of(picture, marks, np.concatenate([behind, start]))
    kept = np.where(groups.marked >= 0, groups.marked >= background, dark[groups.level] == 0)
    levels, marked = Levels(groups.levels.values[kept], groups.levels.counts[kept]), groups.marked[kept]
    if not kept.any():
        raise InputError("the prior marks everything as background")
    automatic = without_smallest(opening.solution.memberships)
    prior = np.where(
        marked >= 0,
        on_winner(marked - background, np.full(len(marked), alpha), len(start)),
        automatic[:, np.searchsorted(opening.occupied, groups.level[kept])],
    )
    solution = solve.esfcm(levels, prior, start, solve.prior_variance(levels, prior))
    winners = np.zeros(len(kept), np.intp)
    winners[kept] = solution.memberships.argmax(axis=0) + background
    labels, centres = groups.painted(winners, np.concatenate([behind, solution.centres]))
    details = {"background_removed": background}
    return Partition(labels, centres, solution.iterations, lambda: _ifv(levels, solution), details)


def _has_background(picture: Picture, limit: int) -> bool:
    """Two peaks or more, the darkest at or below `limit`."""
    from shared.imaging.peaks import histogram_peaks  # loads SciPy, which FCM does without

    bins = binned(picture)
    peaks = histogram_peaks(level_counts(bins))
    return len(peaks) >= 2 and min(peaks) <= int((bins * (picture.levels <= limit)).max())


def _ifv(levels: Levels, solution: Solution) -> float:
    return ifv(membership_sums(solution.memberships, levels.counts), levels.values, levels.counts, solution.centres)


@dataclass(frozen=True)
class _Groups:
    """Pixels that share a grey level and a mark have the same memberships."""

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

    def painted(self, winners: NDArray[Any], centres: Floats) -> tuple[NDArray[np.uint8], Floats]:
        table = np.zeros(self.occupied[-1] + 1, np.uint8)
        darkest_first = np.argsort(centres, kind="stable")
        table[self.occupied] = np.argsort(darkest_first)[winners]
        return table[self.keys], centres[darkest_first]
