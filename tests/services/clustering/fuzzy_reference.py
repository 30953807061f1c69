"""The fuzzy family as plainly as it can be written, pixel by pixel, in float64. Arrays are (clusters, pixels)."""

import numpy as np
from scipy.optimize import brentq


def share(costs, m):
    zero = costs == 0
    powers = np.where(zero.any(axis=0), zero, np.where(zero, 1, costs) ** (-1 / (m - 1)))
    return powers / powers.sum(axis=0)


def distances(x, v):
    return (x - v[:, None]) ** 2


def centre(weights, x):
    return weights @ x / weights.sum(axis=1)


def iterate(memberships, weights, x, v):
    for _ in range(150):
        old, v = v, centre(weights(memberships(v)), x)
        if np.abs(v - old).max() < 0.005:
            break
    return v, memberships(v)


def fcm(x, clusters, m):
    start = x.min() + (np.arange(clusters) + 0.5) * np.ptp(x) / clusters
    return iterate(lambda v: share(distances(x, v), m), lambda u: u**m, x, start)


def esfcm(x, p, start):
    scale = (p**2 * distances(x, centre(p**2, x))).sum() / len(x)

    def memberships(v):
        closeness = np.exp(-(distances(x, v) - distances(x, v).min(axis=0)) / scale)
        return p + (1 - p.sum(axis=0)) * closeness / closeness.sum(axis=0)

    return iterate(memberships, lambda u: u, x, start)


def guided_memberships(x, p, spatial, v, c, m):
    d = distances(x, v)
    if m == 2:
        a = (c[0] + c[2]) * d + c[1] * spatial
        q = c[2] * d * p / a
        return q + (1 - q.sum(axis=0)) * share(a, 2)
    own, guided = c[0] * d + c[1] * spatial, c[2] * d
    return np.transpose([_by_roots(*pixel, m - 1) for pixel in zip(own.T, guided.T, p.T, strict=True)])


def _by_roots(own, guided, p, exponent):
    def excess(u, j, t):
        return own[j] * u**exponent + guided[j] * np.sign(u - p[j]) * abs(u - p[j]) ** exponent - t

    def roots(t):
        return [1 if excess(1, j, t) <= 0 else brentq(excess, 0, 1, (j, t), 1e-15, maxiter=999) for j in range(len(p))]

    highest = min(excess(1, j, 0) for j in range(len(p))) * 1.01
    return roots(
        highest * brentq(lambda s: sum(roots(highest * s**exponent)) - 1, 0, 1, xtol=1e-15, maxiter=999) ** exponent
    )


def guided(x, p, spatial, start, c):
    return iterate(
        lambda v: guided_memberships(x, p, spatial, v, c, 2), lambda u: c[0] * u**2 + c[2] * (u - p) ** 2, x, start
    )


def goals(x, p, spatial, v, u):
    d = distances(x, v)
    return np.array([(u**2 * d).sum(), (u**2 * spatial).sum(), ((u - p) ** 2 * d).sum()])


def ifv(x, v, u):
    u = np.clip(u, 2.0**-52, 1 - 2.0**-52)
    terms = (u**2).mean(axis=1) * (np.log2(len(v)) - np.log2(u).mean(axis=1)) ** 2
    return terms.mean() * np.ptp(v) ** 2 / distances(x, v).mean()


def windows(image, radius):
    return np.lib.stride_tricks.sliding_window_view(np.pad(image, radius, "edge"), (2 * radius + 1,) * 2)


def neighbour_means(image, u):
    """(clusters, pixels), over each pixel's self-adjusting window."""
    variances = {radius: windows(image, radius).var(axis=(2, 3)) for radius in (1, 2, 3)}
    calm = {radius: variances[radius] <= 2 * np.median(variances[1]) for radius in (2, 3)}
    radii = 1 + calm[2] + (calm[2] & calm[3])
    means = np.zeros((len(u), *image.shape))
    for radius in (1, 2, 3):
        lengths = np.hypot(*np.mgrid[-radius : radius + 1, -radius : radius + 1])
        weights = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
        for mean, plane in zip(means, u.reshape(means.shape), strict=True):
            mean[radii == radius] = (windows(plane, radius) * weights).sum(axis=(2, 3))[radii == radius] / weights.sum()
    return means.reshape(u.shape)
