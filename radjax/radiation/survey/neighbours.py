"""Which readings are near each other, and how far apart they are."""

from typing import NamedTuple

import numpy as np

from radjax.results.chunks import over_chunks


class Spacing(NamedTuple):
    """The lengths, in metres, that set a survey's default priors. Neither grows with a track's length."""

    step: float  # From a reading to the nearest other place.
    gap: float  # From a point among or beside the readings to the nearest of them.


def nearest(places: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row of (x, y), the distances to the `most` nearest other rows, and their indices."""
    from scipy.spatial import KDTree

    tree, shape = KDTree(places), (len(places), min(most, len(places) - 1))
    distances, rows = np.empty(shape), np.empty(shape, np.int32)

    def fill(some: slice) -> None:
        gaps, near = tree.query(places[some], range(1, shape[1] + 2))
        is_other = near != some.start + np.arange(len(near))[:, None]
        is_other[:, -1] &= ~is_other.all(axis=1)  # Among many rows at one place, a row may not list itself.
        distances[some], rows[some] = (own[is_other].reshape(len(near), -1) for own in (gaps, near))

    over_chunks(fill, len(places))
    return distances, rows


def connected_groups(adjacent: np.ndarray, is_member: np.ndarray) -> list[np.ndarray]:
    """The member rows, split into groups within which `adjacent`, from `nearest`, links them."""
    if not is_member.any():
        return []
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    members = np.flatnonzero(is_member)
    rows, ranks = np.nonzero(is_member[adjacent[members]])
    others = np.searchsorted(members, adjacent[members[rows], ranks])
    links = coo_array((np.ones(len(rows)), (rows, others)), shape=(len(members),) * 2)
    labels = connected_components(links, directed=False)[1]
    return np.split(members[np.argsort(labels, kind="stable")], np.bincount(labels).cumsum()[:-1])


def typical_spacing(x: np.ndarray, y: np.ndarray, size: float) -> Spacing:
    """The median step and gap. `size` is that of the region, and serves if all readings are at one place."""
    from scipy.spatial import KDTree

    # Probes are scattered round the readings by a rule that turns and scales with the survey.
    points = np.unique(x - x.mean() + 1j * (y - y.mean()))
    tree, rng = KDTree(np.column_stack([points.real, points.imag])), np.random.default_rng(0)
    hosts = points[np.argsort(np.abs(points))[np.arange(256) * len(points) // 256]]
    step, eighth = np.median(tree.query(np.column_stack([hosts.real, hosts.imag]), [2, 9])[0], axis=0)
    scatter = (rng.normal(size=256) + 1j * rng.normal(size=256)) * np.exp(1j * np.angle(hosts))
    probes = hosts + scatter * min((max(np.ptp(x), np.ptp(y)) or size) / 8, eighth)
    gap = float(np.median(tree.query(np.column_stack([probes.real, probes.imag]))[0]))
    return Spacing(float(step), gap)
