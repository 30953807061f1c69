"""From a picture and parsed options to labels, for each method. Each imports only what it needs, to start quickly."""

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
GROWING_TOLERANCE = 3


@dataclass(frozen=True)
class Labelled:
    labels: NDArray[Any]
    classes: int  # some may be empty
    partition: "Partition | None" = None
    iterations: int = 0
    details: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def _partitioned(partition: "Partition") -> Labelled:
    warnings = []
    if partition.details.get("acceptable") is False:
        warnings.append("no weights met theta and the limits; this is the best of those tried")
    return Labelled(
        partition.labels, len(partition.centres), partition, partition.iterations, partition.details, warnings
    )


def by_level(name: str) -> Callable[..., Labelled]:
    def run(picture: Picture, **options: Any) -> Labelled:
        from services.clustering.fuzzy import by_level

        return _partitioned(getattr(by_level, name)(picture, **options))

    return run


def by_pixel(name: str) -> Callable[..., Labelled]:
    def run(picture: Picture, **options: Any) -> Labelled:
        from services.clustering.fuzzy import by_pixel

        return _partitioned(getattr(by_pixel, name)(picture, **options))

    return run


def satisficing(name: str) -> Callable[..., Labelled]:
    def run(picture: Picture, **options: Any) -> Labelled:
        preferences = _take_preferences(options)
        return by_pixel(name)(picture, preferences=preferences, **options)

    return run


def _take_preferences(options: dict[str, Any]) -> "Preferences":
    from services.clustering.fuzzy.satisficing import Preferences

    fields = {"weights": "importances", "limits": "limits", "theta": "theta", "choose": "by_ifv"}
    return Preferences(**{field: options.pop(name) for name, field in fields.items() if name in options})


def sobel(picture: Picture, threshold: float | None = None) -> Labelled:
    from services.segmentation.toolbox.edges import sobel_edges

    return Labelled(sobel_edges(picture.levels, None if threshold is None else threshold * picture.step), 2)


def laplace(picture: Picture, threshold: float = 0) -> Labelled:
    from services.segmentation.toolbox.edges import laplace_edges

    return Labelled(laplace_edges(picture.levels, threshold * picture.step), 2)


def otsu(picture: Picture, clusters: int = 3) -> Labelled:
    from services.segmentation.toolbox import thresholds

    return Labelled(thresholds.otsu(picture.levels, clusters), clusters)


def valley(picture: Picture, clusters: int | None = None) -> Labelled:
    from services.segmentation.toolbox import thresholds

    labels = thresholds.valley(binned(picture), clusters)
    return Labelled(labels, clusters or int(labels.max()) + 1)


def local(picture: Picture, offset: float = 0, **options: Any) -> Labelled:
    from services.segmentation.toolbox import thresholds

    return Labelled(thresholds.local(picture.levels, offset=offset * picture.step, **options), 2)


def dynamic(picture: Picture, tile: int | None = None) -> Labelled:
    from services.segmentation.toolbox import thresholds

    return Labelled(thresholds.dynamic(picture.levels, tile), 2)


def grow(
    picture: Picture,
    marks: "Marks | None" = None,
    start: list[tuple[int, int]] | None = None,
    tolerance: float | None = None,
    against: bool = False,
    connectivity: bool = False,
) -> Labelled:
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

    return _few_enough(picture, grown, "tolerance", tolerance, GROWING_TOLERANCE)


def merge(picture: Picture, block: int | None = None) -> Labelled:
    from services.segmentation.toolbox.merging import BLOCK, merge_regions

    bins = binned(picture)
    return _few_enough(picture, lambda side: merge_regions(bins, side), "block", block, BLOCK)


def _few_enough(
    picture: Picture, find: Callable[[Any], NDArray[np.int32]], name: str, given: float | None, default: int
) -> Labelled:
    """An option that the user left alone is doubled until the regions fit a PNG."""
    value = default if given is None else given
    while (regions := find(value)).max() >= MAX_LABELS:
        if given is not None:
            raise InputError(f"{regions.max() + 1:,} regions are more than a PNG holds ({MAX_LABELS:,}); raise {name}")
        value *= 2
    found = _darkest_first(picture, regions)
    raised = given is None and value != default
    warnings = [f"{name} was raised to {value}, for the regions to fit a PNG"] if raised else []
    return Labelled(found.labels, found.classes, details={name: value}, warnings=warnings)


def _darkest_first(picture: Picture, regions: NDArray[Any], keep_zero: bool = False) -> Labelled:
    """Renumbered by mean grey level, empty ones last. With `keep_zero`, 0 is no region and stays 0."""
    count = int(regions.max()) + 1
    if count <= 1 + keep_zero:
        return Labelled(regions.astype(np.uint8), count)
    means = label_means(picture, regions, count)
    if len(means) > MAX_LABELS:
        raise InputError(f"{len(means):,} regions are more than a PNG holds ({MAX_LABELS:,})")
    if keep_zero:
        means[0] = -1
    ranks = np.argsort(np.argsort(means, kind="stable")).astype(np.uint8 if len(means) <= 256 else np.uint16)
    return Labelled(ranks[regions], len(means))


def label_means(picture: Picture, labels: NDArray[Any], classes: int) -> NDArray[np.float64]:
    """On the scale 0 to 255; NaN for a label that no pixel has."""
    flat, levels, block = labels.ravel(), picture.levels.ravel(), 1 << 18
    sums, sizes = np.zeros((2, classes))
    for start in range(0, len(flat), block):  # bincount widens its inputs to 64 bits
        part = flat[start : start + block].astype(np.intp)
        sums += np.bincount(part, levels[start : start + block], classes)
        sizes += np.bincount(part, minlength=classes)
    return np.asarray(np.divide(sums, sizes * (picture.white / 255), out=np.full(classes, np.nan), where=sizes > 0))


def mutual_information(picture: Picture, clusters: int = 3, regions: int | None = None) -> Labelled:
    from services.segmentation.toolbox import information

    return Labelled(information.mutual_information(binned(picture), clusters, regions), clusters)


def bayes(picture: Picture, clusters: int = 3, marks: "Marks | None" = None, features: bool = False) -> Labelled:
    from services.segmentation.toolbox.pixel_classifiers import Bayes

    return _classified(picture, clusters, marks, Bayes.fit, features)


def neural(
    picture: Picture, clusters: int = 3, marks: "Marks | None" = None, features: bool = False, variant: bool = False
) -> Labelled:
    from services.segmentation.toolbox.pixel_classifiers import FUZZY_WEIGHT, Examples, Network

    networks = []

    def fit(examples: Examples) -> Network:
        networks.append(Network.fit(examples, FUZZY_WEIGHT if variant else 0))
        return networks[0]

    return Labelled(_classified(picture, clusters, marks, fit, features).labels, clusters, iterations=networks[0].steps)


def _classified(
    picture: Picture, clusters: int, marks: "Marks | None", fit: Callable[..., Any], five_features: bool
) -> Labelled:
    from services.segmentation.toolbox.pixel_classifiers import classify

    if marks and marks.count != clusters:
        raise InputError(f"the prior must mark each of the {clusters} classes in its own colour; it has {marks.count}")
    taught = marks.classes if marks else otsu(picture, clusters).labels + 1
    return Labelled(_darkest_first(picture, classify(picture, taught, fit, five_features)).labels, clusters)
