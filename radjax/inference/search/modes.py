"""Climbing to a mode of the posterior at a fixed count, and the Laplace fit there."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from radjax.inference.information import Quadratic, local_quadratic
from radjax.model.model import StaticSpec, TracedModel
from radjax.model.position import Position
from radjax.runtime.arrays import apply, select, solve_positive
from radjax.runtime.devices import in_parallel, on_cpu
from radjax.runtime.programs import Program

TIED = 0.1  # A partial correlation between two components' parameters.
TOLERANCE = 0.02  # Nats still to gain; the Laplace fit cannot tell the difference.
STALLED = 0.15  # Nats from two steps in a row, at which a climb along a curved ridge ends too.
STEP_LENGTHS = (1.0, 0.3, 2.0, 4.0)  # Each step is tried at these, which is cheap beside its derivatives.


class Peak(NamedTuple):
    """The end of one climb. `log_height` is the log-likelihood plus the latent prior's exponent."""

    flat: Float[Array, " coordinate"]
    log_height: Float[Array, ""]
    local: Quadratic  # Of the posterior, not the likelihood.


class Spring(NamedTuple):
    """A normal factor on the posterior, which drags a climb away from the mode. No stiffness, no spring."""

    stiffness: np.ndarray
    rest: np.ndarray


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


def climb(model: TracedModel, candidates: np.ndarray, counts: np.ndarray, springs: Spring) -> Peak:
    """`climb_from_best`, in NumPy. XLA gives it one core of a CPU, so expensive climbs go in two halves."""
    parts = np.split(np.arange(len(counts)), 2 if on_cpu() and model.spec.is_costly else 1)

    def climb_part(rows: np.ndarray) -> Peak:
        own = Spring(springs.stiffness[rows], springs.rest[rows])
        return jax.device_get(climb_from_best(model, candidates[:, rows], counts[rows], own))

    return jax.tree.map(lambda *pieces: np.concatenate(pieces), *in_parallel(climb_part, parts, on_host=True))


@Program
def climb_from_best(
    model: TracedModel,
    candidates: Float[Array, "coordinate start try"],
    counts: Int[Array, " start"],
    springs: Spring,
) -> Peak:
    """For each start, climb from the best of its tries."""
    coordinates, starts, tries = candidates.shape
    flat = candidates.reshape(coordinates, starts * tries)
    heights = model.log_likelihood(model.spec.position(flat, counts.repeat(tries))).reshape(starts, tries)
    best = jnp.where(heights < jnp.inf, heights, -jnp.inf).argmax(axis=1)
    climbs = candidates[:, jnp.arange(starts), best].T, counts, springs
    if on_cpu():  # In turn, each fits the cache and stops as soon as it is done.
        return jax.lax.map(lambda own: _climb(model, *own), climbs)
    return jax.vmap(partial(_climb, model))(*climbs)


def _climb(model: TracedModel, start: Float[Array, " coordinate"], count: Array, spring: Spring) -> Peak:
    """Levenberg-Marquardt on the log posterior, with a line search."""
    spec, index = model.spec, jnp.arange(len(start))
    used = (index < count * len(spec.names)) | (index >= len(start) - spec.shared_size)
    identity = jnp.eye(len(start))
    lengths = jnp.array(STEP_LENGTHS, start.dtype)

    def log_height(flat: Array) -> Array:
        squares = jnp.where(used, flat, 0) ** 2 + spring.stiffness * (spring.rest - flat) ** 2
        height = model.log_likelihood(spec.position(flat, count)) - squares.sum() / 2
        return jnp.where(height < jnp.inf, height, -jnp.inf)

    def peak_at(flat: Array, height: Array) -> Peak:
        score, information, residuals = local_quadratic(model, lambda z: spec.position(z, count), flat)
        score = jnp.where(used, score - flat, 0) + spring.stiffness * (spring.rest - flat)
        information = jnp.where(used & used[:, None], information, 0) + identity * (1 + spring.stiffness)
        return Peak(flat, height, Quadratic(score, information, residuals))

    def is_blameless(here: Array, trial: Array) -> Array:
        """Of a step that the constraint forbids, the coordinates that need not be held back for it."""
        if (constraint := spec.allowed) is None:
            return jnp.zeros(len(here), bool)
        owners = jnp.arange(spec.slots)[:, None] == index // len(spec.names)
        steps = jnp.vstack([jnp.where(owners, trial, here), trial])  # Each component's alone, then all.
        allowed = jax.vmap(lambda flat: constraint(model.scene(spec.position(flat, count)), model.data))(
            steps
        )
        # Where no step is forbidden by itself, all components share the blame.
        is_blamed = ~allowed[:-1] | allowed[:-1].all()
        return ~allowed[-1] & ~jnp.any(owners & is_blamed[:, None], axis=0)

    def iterate(carry: tuple) -> tuple:
        iteration, last, step, damping, last_gain, _ = carry
        trials = last.flat + lengths[:, None] * step
        heights = jax.vmap(log_height)(trials)
        chosen, height = heights.argmax(), heights.max()
        peak = jax.lax.cond(height > last.log_height, peak_at, lambda *_: last, trials[chosen], height)
        is_better = (height > last.log_height) & jnp.isfinite(peak.local.information.trace())
        best, gain = select(is_better, (peak, height - last.log_height), (last, last_gain))
        eases = (is_better & (lengths[chosen] >= 1)) | is_blameless(best.flat, trials[0])
        damping = jnp.where(eases, damping / 5, jnp.maximum(damping * jnp.where(is_better, 2, 8), 0.02))
        score, information, _ = best.local
        # Scaling to a unit diagonal keeps the factorisation accurate in single precision.
        scale = jax.lax.rsqrt(information.diagonal())
        ridge = 5 * damping * scale + 1e-6  # Between Levenberg's damping and Marquardt's.
        step = scale * solve_positive(information * scale * scale[:, None] + ridge * identity, scale * score)
        done = (apply(step, score) / 2 < TOLERANCE) | (best.log_height == -jnp.inf)
        done |= is_better & (gain + last_gain < STALLED)
        return iteration + 1, best, step / jnp.maximum(1, jnp.abs(step).max()), damping, gain, done

    residuals = jax.eval_shape(
        spec.residuals or (lambda *_: jnp.zeros(0)), model.scene(spec.position(start, count)), model.data
    )
    infinity = jnp.full((), jnp.inf, start.dtype)
    nowhere = Peak(start, -infinity, Quadratic(0 * start, identity, jnp.zeros(residuals.size)))
    carry = 0, nowhere, 0 * start, jnp.full_like(start, 0.05), infinity, False
    # Where steps are expensive, a promising climb is left for the search's next round to finish.
    most = 24 if spec.work <= 2**16 else 14
    return jax.lax.while_loop(lambda carry: (carry[0] < most) & ~carry[-1], iterate, carry)[1]
