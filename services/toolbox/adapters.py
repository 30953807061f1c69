"""One function per method, from a picture and parsed options to labels.

Each imports its algorithm when it runs, so that the command starts quickly.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from shared.errors import InputError
from shared.imaging.histogram import binned
from shared.imaging.pictures import Picture

if TYPE_CHECKING:
    from services.clustering.fuzzy.by_level import Partition
    from services.clustering.fuzzy.satisficing import Preferences
    from shared.imaging.marks import Marks

MAX_LABELS = 65536  # what a PNG can hold
GROWING_TOLERANCE = 3  # grey levels or HU
_PIXELS_PER_PASS = 1 << 18  # bincount widens its inputs to 64 bits, so a large picture goes in parts


@dataclass(frozen=True)
class Labelling:
    """What a method returns: labels of shape (rows, columns), which count from 0, darkest first."""

    labels: NDArray[Any]
    classes: int  # some may be empty
    partition: "Partition | None" = None
    iterations: int = 0
    details: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def _from_partition(partition: "Partition") -> Labelling:
    warnings = []
    if partition.details.get("acceptable") is False:
        warnings.append("no weights met theta and the limits; this is the best of those tried")
    return Labelling(
        partition.labels, len(partition.centres), partition, partition.iterations, partition.details, warnings
    )


def by_level(name: str) -> Callable[..., Labelling]:
    """Returns the adapter of the fuzzy method of this name that works on the histogram."""

    def run(picture: Picture, **options: Any) -> Labelling:
        from services.clustering.fuzzy import by_level

        return _from_partition(getattr(by_level, name)(picture, **options))

    return run


def by_pixel(name: str) -> Callable[..., Labelling]:
    """Returns the adapter of the fuzzy method of this name that works on every pixel."""

    def run(picture: Picture, **options: Any) -> Labelling:
        from services.clustering.fuzzy import by_pixel

        return _from_partition(getattr(by_pixel, name)(picture, **options))

    return run


def satisficing(name: str) -> Callable[..., Labelling]:
    """Returns the adapter of the fuzzy satisficing method of this name."""

    def run(picture: Picture, **options: Any) -> Labelling:
        preferences = _take_preferences(options)
        return by_pixel(name)(picture, preferences=preferences, **options)

    return run


def _take_preferences(options: dict[str, Any]) -> "Preferences":
    from services.clustering.fuzzy.satisficing import Preferences

    fields = {"weights": "importances", "limits": "limits", "theta": "theta", "choose": "by_ifv"}
    return Preferences(**{field: options.pop(name) for name, field in fields.items() if name in options})


def sobel(picture: Picture, threshold: float | None = None) -> Labelling:
    """Labels 1 the pixels whose gradient is above `threshold`, in grey levels or HU."""
    from services.segmentation.toolbox.edges import sobel_edges

    return Labelling(sobel_edges(picture.levels, None if threshold is None else threshold * picture.step), 2)


def laplace(picture: Picture, threshold: float = 0) -> Labelling:
    """Labels 1 the pixels where the Laplacian changes sign by more than `threshold`."""
    from services.segmentation.toolbox.edges import laplace_edges

    return Labelling(laplace_edges(picture.levels, threshold * picture.step), 2)


def otsu(picture: Picture, clusters: int = 3) -> Labelling:
    """Labels the pixels by Otsu's global thresholds."""
    from services.segmentation.toolbox import thresholds

    return Labelling(thresholds.otsu(picture.levels, clusters), clusters)


def valley(picture: Picture, clusters: int | None = None) -> Labelling:
    """Labels the pixels by thresholds between the histogram's peaks."""
    from services.segmentation.toolbox import thresholds

    labels = thresholds.valley(binned(picture), clusters)
    return Labelling(labels, clusters or int(labels.max()) + 1)


def local(picture: Picture, offset: float = 0, **options: Any) -> Labelling:
    """Labels 1 the pixels above a threshold that comes from the window round each."""
    from services.segmentation.toolbox import thresholds

    return Labelling(thresholds.local(picture.levels, offset=offset * picture.step, **options), 2)


def dynamic(picture: Picture, tile: int | None = None) -> Labelling:
    """Labels 1 the pixels above Otsu's threshold per tile, interpolated between the tiles."""
    from services.segmentation.toolbox import thresholds

    return Labelling(thresholds.dynamic(picture.levels, tile), 2)


def grow(
    picture: Picture,
    marks: "Marks | None" = None,
    start: list[tuple[int, int]] | None = None,
    tolerance: float | None = None,
    against: bool = False,
    connectivity: bool = False,
) -> Labelling:
    """Labels the regions that grow from the marks or start pixels, or from everywhere if there are none.

    `against` compares a pixel with its region's start instead of its neighbour; `connectivity` adds diagonals.
    """
    from shared.imaging import growing

    if marks and start:
        raise InputError("give start pixels or a prior, not both")
    rule: dict[str, Any] = {"from_start": against, "diagonal": connectivity}
    if marks or start:
        seeds = marks.classes if marks else growing.start_marks(picture.levels.shape, start or [])
        step = GROWING_TOLERANCE if tolerance is None else tolerance
        regions = growing.grow(picture.levels, seeds, step * picture.step, **rule)
        return _darkest_first(picture, regions, keep_zero=True)

    from services.segmentation.toolbox.seeds import peak_pixels

    # Regions grown by adjacent pixels are the same wherever they start.
    first = peak_pixels(binned(picture)) if against else np.empty(0, np.intp)

    def grown(step: float) -> NDArray[np.int32]:
        return growing.grow_everywhere(picture.levels, first, step * picture.step, **rule) - 1

    return _regions_that_fit(picture, grown, "tolerance", tolerance, GROWING_TOLERANCE)


def merge(picture: Picture, block: int | None = None) -> Labelling:
    """Labels the regions that Chang-Li merging makes of squares of `block` pixels a side."""
    from services.segmentation.toolbox.merging import BLOCK, merge_regions

    bins = binned(picture)
    return _regions_that_fit(picture, lambda side: merge_regions(bins, side), "block", block, BLOCK)


def _regions_that_fit(
    picture: Picture, find: Callable[[Any], NDArray[np.int32]], name: str, given: float | None, default: int
) -> Labelling:
    """Returns the regions that `find` gives. Its option, unless given, is doubled until they fit a PNG."""
    value = default if given is None else given
    regions = find(value)
    while regions.max() >= MAX_LABELS:
        if given is not None:
            raise InputError(f"{regions.max() + 1:,} regions are more than a PNG holds ({MAX_LABELS:,}); raise {name}")
        value *= 2
        regions = find(value)
    found = _darkest_first(picture, regions)
    raised = given is None and value != default
    warnings = [f"{name} was raised to {value}, for the regions to fit a PNG"] if raised else []
    return Labelling(found.labels, found.classes, details={name: value}, warnings=warnings)


def _darkest_first(picture: Picture, regions: NDArray[Any], keep_zero: bool = False) -> Labelling:
    """Renumbers regions by mean grey level, empty ones last. With `keep_zero`, 0 is no region and stays 0."""
    count = int(regions.max()) + 1
    first_region = 1 if keep_zero else 0
    if count - first_region <= 1:
        return Labelling(regions.astype(np.uint8), count)
    means = label_means(picture, regions, count)
    if len(means) > MAX_LABELS:
        raise InputError(f"{len(means):,} regions are more than a PNG holds ({MAX_LABELS:,})")
    if keep_zero:
        means[0] = -1
    ranks = np.argsort(np.argsort(means, kind="stable")).astype(np.uint8 if len(means) <= 256 else np.uint16)
    return Labelling(ranks[regions], len(means))


def label_means(picture: Picture, labels: NDArray[Any], classes: int) -> NDArray[np.float64]:
    """Returns each label's mean grey level on the scale 0 to 255, or NaN for a label that no pixel has."""
    flat_labels, levels = labels.ravel(), picture.levels.ravel()
    sums, sizes = np.zeros((2, classes))
    for start in range(0, len(levels), _PIXELS_PER_PASS):
        part = flat_labels[start : start + _PIXELS_PER_PASS].astype(np.intp)
        sums += np.bincount(part, levels[start : start + _PIXELS_PER_PASS], classes)
        sizes += np.bincount(part, minlength=classes)
    return np.asarray(np.divide(sums, sizes * (picture.white / 255), out=np.full(classes, np.nan), where=sizes > 0))


def mutual_information(picture: Picture, clusters: int = 3, regions: int | None = None) -> Labelling:
    """Labels the pixels by the thresholds that keep the most information about position."""
    from services.segmentation.toolbox import information

    return Labelling(information.mutual_information(binned(picture), clusters, regions), clusters)


def bayes(picture: Picture, clusters: int = 3, marks: "Marks | None" = None, features: bool = False) -> Labelling:
    """Labels the pixels by a Gaussian classifier, trained on the marks or else on Otsu's labels."""
    from services.segmentation.toolbox.pixel_classifiers import Bayes

    return _classify(picture, clusters, marks, Bayes.fit, features)


def neural(
    picture: Picture, clusters: int = 3, marks: "Marks | None" = None, features: bool = False, variant: bool = False
) -> Labelling:
    """Labels the pixels by a small neural network, trained on the marks or else on Otsu's labels."""
    from services.segmentation.toolbox.pixel_classifiers import FUZZY_WEIGHT, Examples, Network

    networks = []

    def fit(examples: Examples) -> Network:
        networks.append(Network.fit(examples, FUZZY_WEIGHT if variant else 0))
        return networks[0]

    labels = _classify(picture, clusters, marks, fit, features).labels
    return Labelling(labels, clusters, iterations=networks[0].steps)


def _classify(
    picture: Picture, clusters: int, marks: "Marks | None", fit: Callable[..., Any], five_features: bool
) -> Labelling:
    from services.segmentation.toolbox.pixel_classifiers import classify

    if marks and marks.count != clusters:
        raise InputError(f"the prior must mark each of the {clusters} classes in its own colour; it has {marks.count}")
    training_labels = marks.classes if marks else otsu(picture, clusters).labels + 1
    return Labelling(_darkest_first(picture, classify(picture, training_labels, fit, five_features)).labels, clusters)
