"""Climbing to a mode of the posterior at a fixed count."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from radjax.inference.information import Quadratic, local_quadratic
from radjax.model.model import TracedModel
from radjax.runtime.arrays import apply, join, map_over, select, solve_positive
from radjax.runtime.devices import in_parallel, on_cpu
from radjax.runtime.programs import Program

TOLERANCE = 0.02  # Nats still to gain; the Laplace fit cannot tell the difference.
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


class Climbs(NamedTuple):
    """Where climbs begin, with a first axis over them.

    A constraint can wall off a mode that it allows. A climb that `may_cross` it is checked only at its end.
    """

    tries: Float[np.ndarray, "climb try coordinate"]  # Each begins at the highest of its own.
    counts: Int[np.ndarray, " climb"]
    spring: Spring
    may_cross: Bool[np.ndarray, " climb"]


def climb(model: TracedModel, climbs: Climbs) -> Peak:
    """Their ends, in NumPy. XLA gives them one core of a CPU, so expensive climbs go in two halves."""
    parts = np.split(np.arange(len(climbs.counts)), 2 if on_cpu() and model.spec.is_costly else 1)

    def climb_part(rows: np.ndarray) -> Peak:
        return jax.device_get(climb_all(model, jax.tree.map(lambda array: array[rows], climbs)))

    return join(in_parallel(climb_part, parts, on_host=True), axis=0)


@Program
def climb_all(model: TracedModel, climbs: Climbs) -> Peak:
    return map_over(partial(_climb, model), climbs)


def _climb(model: TracedModel, own: Climbs) -> Peak:
    """One climb: Levenberg-Marquardt on the log posterior, with a line search."""
    spec, (tries, count, spring, may_cross), size = model.spec, own, own.tries.shape[-1]
    index, identity = jnp.arange(size), jnp.eye(size)
    used = (index < count * len(spec.names)) | (index >= size - spec.shared_size)
    lengths = jnp.array(STEP_LENGTHS, tries.dtype)
    unconstrained = replace(model, spec=spec._replace(allowed=None))

    def is_allowed(flat: Array) -> Array:
        return model.allows(spec.position(flat, count))

    def log_height(flat: Array) -> Array:
        squares = jnp.where(used, flat, 0) ** 2 + spring.stiffness * (spring.rest - flat) ** 2
        height = unconstrained.log_likelihood(spec.position(flat, count)) - squares.sum() / 2
        return jnp.where((height < jnp.inf) & (may_cross | is_allowed(flat)), height, -jnp.inf)

    def heights_of(trials: Array, groups: Array) -> Array:
        """Those of the first groups. As turns of one loop, tries and steps compile the likelihood once."""
        grouped = trials.reshape(-1, len(lengths), size)

        def fill(group: Array, heights: Array) -> Array:
            return heights.at[group].set(jax.vmap(log_height)(grouped[group]))

        return jax.lax.fori_loop(0, groups, fill, jnp.full(grouped.shape[:2], -jnp.inf, tries.dtype)).ravel()

    def peak_at(flat: Array, height: Array) -> Peak:
        score, information, residuals = local_quadratic(model, lambda z: spec.position(z, count), flat, used)
        score = jnp.where(used, score - flat, 0) + spring.stiffness * (spring.rest - flat)
        information = jnp.where(used & used[:, None], information, 0) + identity * (1 + spring.stiffness)
        return Peak(flat, height, Quadratic(score, information, residuals))

    def is_blameless(here: Array, trial: Array) -> Array:
        """Of a step that the constraint forbids, the coordinates that need not be held back for it."""
        owners = jnp.arange(spec.slots)[:, None] == index // len(spec.names)
        steps = jnp.vstack([jnp.where(owners, trial, here), trial])  # Each component's alone, then all.
        allowed = may_cross | jax.vmap(is_allowed)(steps)
        # Where no step is forbidden by itself, all components share the blame.
        is_blamed = ~allowed[:-1] | allowed[:-1].all()
        return ~allowed[-1] & ~jnp.any(owners & is_blamed[:, None], axis=0)

    def iterate(carry: tuple) -> tuple:
        iteration, last, trials, damping, _ = carry
        heights = heights_of(trials, jnp.where(iteration, 1, len(trials) // len(lengths)))
        chosen, height = heights.argmax(), heights.max()
        peak = jax.lax.cond(height > last.log_height, peak_at, lambda *_: last, trials[chosen], height)
        is_better = (height > last.log_height) & jnp.isfinite(peak.local.information.trace())
        best = select(is_better, peak, last)
        eases = (iteration == 0) | (is_better & (lengths[chosen] >= 1)) | is_blameless(best.flat, trials[0])
        damping = jnp.where(eases, damping / 5, jnp.maximum(damping * jnp.where(is_better, 2, 8), 0.02))
        score, information, _ = best.local
        # Scaling to a unit diagonal keeps the factorisation accurate in single precision.
        scale = jax.lax.rsqrt(information.diagonal())
        ridge = 5 * damping * scale + 1e-6  # Between Levenberg's damping and Marquardt's.
        step = scale * solve_positive(information * scale * scale[:, None] + ridge * identity, scale * score)
        done = (apply(step, score) / 2 < TOLERANCE) | (best.log_height == -jnp.inf)
        steps = lengths[:, None] * step / jnp.maximum(1, jnp.abs(step).max())
        return iteration + 1, best, trials.at[: len(lengths)].set(best.flat + steps), damping, done

    start, lowest = tries[0], jnp.full((), -jnp.inf, tries.dtype)
    residuals = jax.eval_shape(
        spec.residuals or (lambda *_: jnp.zeros(0)), model.scene(spec.position(start, count)), model.data
    )
    nowhere = Peak(start, lowest, Quadratic(0 * start, identity, jnp.zeros(residuals.size)))
    carry = 0, nowhere, tries, jnp.full_like(start, 0.05), False
    # Where steps are expensive, a promising climb is left for the search's next round to finish.
    most = 24 if spec.work <= 2**16 else 14
    end = jax.lax.while_loop(lambda carry: (carry[0] < most) & ~carry[-1], iterate, carry)[1]
    return end._replace(log_height=jnp.where(is_allowed(end.flat), end.log_height, -jnp.inf))
