"""Eight validity indices of a clustering of grey levels. They measure compactness and separation, not correctness."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from services.clustering.fuzzy.alternation import Floats

HIGHER_IS_BETTER = {
    "PBM": True,
    "IFV": True,
    "DB": False,
    "SSWC": True,
    "VRC": True,
    "BH": False,
    "BR": False,
    "TRA": False,
}
MAX_CLUSTERS = 256
_EPSILON = 2.0**-52


def membership_sums(memberships: Floats, counts: NDArray[Any] | None = None) -> Floats:
    """Returns the sums of u^2 and of log2 u, as (2, clusters). They add up over blocks of pixels."""
    clipped = np.clip(memberships, _EPSILON, 1 - _EPSILON)
    if counts is not None:
        return np.stack([(np.square(clipped) * counts).sum(axis=1), (np.log2(clipped) * counts).sum(axis=1)])
    return np.stack([np.einsum("ij,ij->i", clipped, clipped), np.log2(clipped).sum(axis=1)])


def ifv(sums: Floats, values: Floats, counts: NDArray[Any], centres: Floats) -> float:
    """Returns the IFV index, from `membership_sums` over all pixels and their histogram; NaN for one cluster."""
    if len(centres) < 2:
        return np.nan
    squares, logarithms = sums / counts.sum()
    spread = np.average(np.square(values - centres[:, None]).mean(axis=0), weights=counts)
    return float((squares * (np.log2(len(centres)) - logarithms) ** 2).mean() * np.ptp(centres) ** 2 / spread)


def validity_indices(
    values: Floats, counts: NDArray[Any], labels: NDArray[Any], centres: Floats, fuzzy_index: float = np.nan
) -> dict[str, float]:
    """Returns the indices by name, for `counts[i]` pixels with grey level `values[i]` and label `labels[i]`.

    `fuzzy_index` is IFV, where it exists. An index that is undefined is NaN: with one cluster, an empty one, more than
    MAX_CLUSTERS, or a division by zero.
    """
    indices = dict.fromkeys(HIGHER_IS_BETTER, np.nan)
    clusters = len(centres)
    pixels = counts.sum()

    def by_cluster(per_pixel: Floats | float) -> Floats:
        return np.asarray(np.bincount(labels, counts * per_pixel, clusters))

    if not 2 <= clusters <= MAX_CLUSTERS:
        return indices
    sizes = by_cluster(1.0)
    if not sizes.all():
        return indices
    mean = np.average(values, weights=counts)
    means = by_cluster(values) / sizes
    scatter = by_cluster(np.square(values - means[labels]))
    scatter[scatter < 1e-18 * sizes] = 0  # rounding error in a cluster of one level
    own = np.abs(values - centres[labels])  # the distance to the value's own centre
    other = np.full(len(values), np.inf)  # and to the nearest other one
    for label, centre in enumerate(centres):
        np.minimum(other, np.abs(values - centre), out=other, where=labels != label)
    radii = np.sqrt(by_cluster(own * own) / sizes)
    with np.errstate(divide="ignore", invalid="ignore"):
        similarity = (radii + radii[:, None]) / np.abs(centres - centres[:, None])
        np.fill_diagonal(similarity, 0)
        indices |= {
            "PBM": (np.ptp(centres) * (counts * np.abs(values - mean)).sum() / (clusters * (counts * own).sum())) ** 2,
            "IFV": fuzzy_index,
            "DB": similarity.max(axis=1).mean(),
            "SSWC": np.average(np.nan_to_num((other - own) / np.maximum(other, own)), weights=counts),
            "VRC": (sizes * (means - mean) ** 2).sum() / (clusters - 1) / (scatter.sum() / (pixels - clusters)),
            "BH": (scatter / sizes).mean(),
            "BR": (sizes * np.log(scatter / sizes)).sum(),
            "TRA": scatter.sum(),
        }
    return {name: float(value) if np.isfinite(value) else np.nan for name, value in indices.items()}
