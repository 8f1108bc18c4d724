"""Normal fits to clusters of points of any size, by cutting a cluster in two wherever that fits much better.

The gain of a cut is a ratio of determinants, so a mode a millionth as wide as the prior is found like any
other.
"""

import numpy as np

from radjax.inference.chains.library import Entries

BINS = 12  # Cuts are tried between so many even parts of a cluster's range, along each parameter.
PENALTY = 2.0  # Nats for each number that a cut adds to the fit. Draws of a chain are not independent.
MOST_LEVELS = 24
NARROWEST = 1e-7  # About what single precision resolves.


def cluster(points: np.ndarray, most: int, crowded: float = np.inf) -> Entries:
    """Up to `most` fits to point × parameter, each with its share of the points.

    A cluster of more than `crowded` points is cut in any case: hundreds of specks can look like one normal.
    """
    if len(points) <= points.shape[1]:
        return Entries.none(points.shape[1])
    labels, is_open, clusters = np.zeros(len(points), int), np.arange(most) == 0, 1
    for _ in range(MOST_LEVELS):
        rows = np.flatnonzero(is_open[labels])
        if clusters == most or not len(rows):
            break
        rows = rows[np.argsort(labels[rows], kind="stable")]
        names, own = np.unique(labels[rows], return_inverse=True)
        gains, is_above = _best_cuts(points[rows], own, np.bincount(own) > crowded)
        is_open[names[gains <= 0]] = False
        # Only the best cuts are made at once, so that the room lasts for those that they uncover.
        chosen = np.argsort(-gains)[: min(np.sum(gains > 0), max((most - clusters) // 3, 1))]
        new = np.full(len(names), -1)
        new[chosen] = clusters + np.arange(len(chosen))
        is_moved = is_above & (new[own] >= 0)
        labels[rows[is_moved]], is_open[new[chosen]] = new[own[is_moved]], True
        clusters += len(chosen)
    return fit_groups(points, labels)


def fit_groups(points: np.ndarray, labels: np.ndarray) -> Entries:
    """A fit to the points of each label from 0 up. Correlations are shrunk where points are few."""
    sizes, size = np.bincount(labels)[:, None], points.shape[1]
    centre = _sums(points, labels, len(sizes)) / sizes
    offsets = points - centre[labels]
    scatter = np.stack([_sums(offsets * column[:, None], labels, len(sizes)) for column in offsets.T], axis=1)
    variances = np.diagonal(scatter, axis1=1, axis2=2) / sizes
    covariance = (scatter + (size / 2 * variances)[:, None] * np.eye(size)) / (sizes[..., None] + size / 2)
    return Entries(centre, covariance + NARROWEST**2 * np.eye(size), sizes[:, 0] / len(points))


def _best_cuts(
    points: np.ndarray, labels: np.ndarray, is_crowded: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's gain from its best cut, and which points lie above that cut. `labels` are sorted."""
    size, starts = points.shape[1], np.flatnonzero(np.diff(labels, prepend=-1))
    low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    unit = (points - low[labels]) / (high - low + 1e-300)[labels]
    bins, extended = np.minimum((unit * BINS).astype(int), BINS - 1), np.c_[np.ones(len(unit)), unit]
    upper = np.triu_indices(size + 1)
    products = extended[:, upper[0]] * extended[:, upper[1]]
    sums = np.stack([_sums(products, labels * BINS + own, len(starts) * BINS) for own in bins.T])
    moments = np.zeros((size, len(starts), BINS, size + 1, size + 1))
    moments[..., *upper] = moments[..., *upper[::-1]] = sums.reshape(*moments.shape[:3], -1).cumsum(axis=2)
    below, whole = moments[:, :, :-1], moments[:, :, -1:]
    fits = [_log_fit(own, ~is_crowded[:, None]) for own in (below, whole - below, whole)]
    gains = fits[0] + fits[1] - fits[2] - PENALTY * len(upper[0])
    gains = gains.swapaxes(0, 1).reshape(len(starts), -1)
    axis, last = np.divmod(gains.argmax(axis=1), BINS - 1)
    return np.nan_to_num(gains.max(axis=1), nan=-1), bins[np.arange(len(bins)), axis[labels]] > last[labels]


def _log_fit(moments: np.ndarray, with_share: np.ndarray) -> np.ndarray:
    """The log-likelihood of points under their own normal, from the sums of (1, x)(1, x)ᵀ."""
    size, number = moments.shape[-1] - 1, np.maximum(moments[..., 0, 0], 1)
    ridge = np.diag([1e-12, *[1e-9] * size])
    volume = np.linalg.slogdet(moments / number[..., None, None] + ridge)[1]
    with np.errstate(invalid="ignore"):
        return np.where(number >= 2 * size + 3, number * (with_share * np.log(number) - volume / 2), -1e30)


def _sums(values: np.ndarray, labels: np.ndarray, groups: int) -> np.ndarray:
    return np.stack([np.bincount(labels, column, groups) for column in values.T], axis=1)
