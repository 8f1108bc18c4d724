"""A mode of the posterior, as the Laplace fit at the end of a climb."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from radjax.inference.search.climbing import Peak
from radjax.model.model import StaticSpec
from radjax.model.position import Position

TIED = 0.2  # A partial correlation between two components' parameters.


@dataclass(frozen=True, eq=False)
class Mode:
    """A normal fit to the posterior at one count, in NumPy, with its sharpest component first."""

    components: np.ndarray
    shared: np.ndarray
    spreads: np.ndarray  # The marginal sd of each parameter of each component.
    covariance: np.ndarray
    log_height: float
    log_mass: float  # Laplace's estimate of its share of the evidence, given the count.
    residuals: np.ndarray

    @property
    def count(self) -> int:
        return len(self.components)

    @property
    def centre(self) -> np.ndarray:
        return np.concatenate([self.components.ravel(), self.shared])

    def least_certain_first(self) -> np.ndarray:
        """The coordinates of the components in reverse, then the shared ones."""
        cut = self.components.size
        return np.concatenate([np.arange(cut)[::-1], np.arange(cut, len(self.covariance))])

    def factor(self) -> np.ndarray:
        """A root of the covariance whose first axes move the least certain component, the rest following."""
        order = self.least_certain_first()
        return np.linalg.cholesky(self.covariance[order][:, order])[order][:, order]

    def coordinates(self, spec: StaticSpec) -> np.ndarray:
        """Where this mode's coordinates lie in a flat position."""
        return used_coordinates(spec, self.count)

    def has_twins(self) -> bool:
        """Whether two components cannot be told apart. Laplace's estimate then overrates the mode."""
        gaps = np.abs(self.components[:, None] - self.components) / np.minimum(
            self.spreads[:, None], self.spreads
        )
        return bool(np.sum(gaps.max(axis=-1, initial=0) < 1) > self.count)

    def crowded(self) -> int:
        """How many components share their data with another, so that the two can trade against each other."""
        precision, (count, size) = self.precision, self.components.shape
        scale = np.diag(precision) ** -0.5
        ties = np.abs(precision * scale * scale[:, None])[: count * size, : count * size]
        pairs = ties.reshape(count, size, count, size).max(axis=(1, 3), initial=0) - np.eye(count)
        return int(np.sum(pairs.max(axis=1, initial=0) > TIED))

    def distance(self, other: "Mode | Position") -> float:
        """The squared Mahalanobis distance of `other` from this fit, whatever its labels."""
        if other.count != self.count:
            return math.inf
        components, order = np.asarray(other.components)[: self.count], []
        distances = (((components - self.components[:, None]) / self.spreads[:, None]) ** 2).sum(-1)
        for row in distances:
            order.append(row.argmin())
            distances[:, order[-1]] = np.inf
        offset = np.concatenate([components[order].ravel(), other.shared]) - self.centre
        return float(offset @ self.precision @ offset)

    @cached_property
    def precision(self) -> np.ndarray:
        return np.linalg.inv(self.covariance)


def used_coordinates(spec: StaticSpec, count: int) -> np.ndarray:
    parameters = len(spec.names)
    return np.concatenate(
        [np.arange(count * parameters), spec.slots * parameters + np.arange(spec.shared_size)]
    )


def laplace_fit(spec: StaticSpec, count: int, peaks: Peak, row: int, log_height: float) -> Mode:
    """The fit at the end of one of a batch of climbs, which are in NumPy."""
    used, parameters = used_coordinates(spec, count), len(spec.names)
    curvatures, axes = np.linalg.eigh(np.asarray(peaks.local.information[row], float)[used][:, used])
    # The prior alone gives 1; anything less is rounding.
    curvatures = np.maximum(curvatures, 1)
    covariance = (axes / curvatures) @ axes.T
    cut = count * parameters
    spreads = np.sqrt(np.diag(covariance))[:cut].reshape(count, parameters)
    rank = np.argsort(spreads.prod(axis=1))
    order = np.concatenate(
        [np.arange(cut).reshape(count, parameters)[rank].ravel(), np.arange(cut, len(used))]
    )
    centre = np.asarray(peaks.flat[row], float)[used[order]]
    return Mode(
        components=centre[:cut].reshape(count, parameters),
        shared=centre[cut:],
        spreads=spreads[rank],
        covariance=covariance[order][:, order],
        log_height=log_height,
        log_mass=log_height - np.log(curvatures).sum() / 2 + math.lgamma(count + 1),
        residuals=np.asarray(peaks.local.residuals[row]),
    )
