"""The temperature schedule of every sampler: how far β may rise, resampling, and the evidence so far."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from radjax.errors import SamplingError
from radjax.inference.target import Particle
from radjax.runtime.late_imports import blackjax

Rule = Callable[[Array], Array]
"""Takes weights of mean one; is positive while they are even enough."""


def keeps_effective(share: Array | float) -> Rule:
    """The usual rule: an effective sample size of at least this share of the particles."""
    return lambda weights: 1 / jnp.nanmean(weights**2) - share


def keeps_close(distance: Array | float) -> Rule:
    """Equation 3.14 of Yee et al. (2011): the weights lie this far from one on average."""
    return lambda weights: distance - jnp.nanmean(jnp.abs(weights - 1))


def next_step(log_weights: Float[Array, " particle"], most: Array, rule: Rule) -> Array:
    """The largest rise of the inverse temperature, up to `most`, that `rule` permits.

    Particles of no weight are lost at any rise, so the rule sees them as NaN and must skip them.
    The search runs on the logarithm: a first rise can be 1e-12.
    """
    centred = jnp.where(log_weights > -jnp.inf, jnp.maximum(log_weights - log_weights.max(), -1e25), jnp.nan)

    def margin(log_step: Array) -> Array:
        weights = jnp.exp(jnp.exp(log_step) * centred)
        return rule(weights / jnp.nanmean(weights))

    top = jnp.log(most)
    found = blackjax().smc.solver.dichotomy(margin, top - 70, top, eps=1e-3, max_iter=30)
    return jnp.where(found < top, jnp.exp(found), most)


def reweight(
    key: PRNGKeyArray, log_weights: Float[Array, " particle"], size: Array | int | None = None
) -> tuple[Int[Array, " particle"], Array]:
    """Systematic resampling: the index of each survivor, and the log of the mean weight.

    With `size`, only that many places are in use, before and after. The rest must have no weight.
    """
    size = len(log_weights) if size is None else size
    largest = log_weights.max()
    weights = jnp.exp(log_weights - largest)
    offset = jax.random.uniform(key, minval=1e-7)
    # A running sum in float32 is not monotone, and would pick particles of no weight. BlackJAX's
    # resampler draws its offset in the weights' type, which Philox cannot do in a float32 program.
    with jax.enable_x64(True):
        running = jnp.cumsum(weights.astype(jnp.float64))
        copies_so_far = jnp.floor(running * (size / running[-1]) + offset).astype(jnp.int32)
    survivors = jnp.searchsorted(copies_so_far, jnp.arange(len(weights), dtype=jnp.int32), side="right")
    return survivors, largest + jnp.log(weights.sum() / size)


def effective_size(weights: np.ndarray) -> float:
    """The effective sample size, (Σw)² / Σw²."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def copies(weights: np.ndarray, size: int, offset: float) -> np.ndarray:
    """Systematic resampling on the host: how often each is kept, of `size`. `offset` is uniform."""
    running = np.cumsum(weights, dtype=float)
    return np.diff((running / running[-1] * size + offset).astype(int).clip(max=size), prepend=0)


class Schedule(NamedTuple):
    """How far one population has been tempered, and what that has shown of the evidence."""

    beta: Float[Array, ""]
    log_evidence: Float[Array, ""]
    stages: Int[Array, ""]
    ancestor: Int[Array, " particle"]  # From which first draw each particle descends.

    @classmethod
    def begin(cls, places: int) -> "Schedule":
        return cls(
            jnp.zeros(()), jnp.zeros(()), jnp.zeros((), jnp.int32), jnp.arange(places, dtype=jnp.int32)
        )

    def advance(
        self, key: PRNGKeyArray, particles: Particle, rule: Rule, size: Array | int, most: Array | float = 1.0
    ) -> tuple["Schedule", Particle, Array]:
        """Raise β as far as `rule` permits and by `most` at most, and resample the first `size` particles.

        Also returns about how many copies the heaviest particle has left.
        """
        log_weights = particles.log_weight
        is_usable = (jnp.arange(len(log_weights)) < size) & (log_weights < jnp.inf)
        log_weights = jnp.where(is_usable, log_weights, -jnp.inf)
        rise = next_step(log_weights, jnp.minimum(most, 1 - self.beta), rule)
        survivors, log_mean_weight = reweight(key, rise * log_weights, size)
        particles, ancestor = jax.tree.map(
            lambda array: array.take(survivors, axis=-1, mode="clip"), (particles, self.ancestor)
        )
        beta = jnp.where(rise < 1 - self.beta, self.beta + rise, 1)
        schedule = Schedule(beta, self.log_evidence + log_mean_weight, self.stages + 1, ancestor)
        return schedule, particles, jnp.exp(rise * log_weights.max() - log_mean_weight)

    def is_running(self, most_stages: Array | int) -> Array:
        return (self.beta < 1) & (self.stages < most_stages) & jnp.isfinite(self.log_evidence)

    def evidence_error(self, size: int) -> float:
        """The log evidence's standard error, from how unevenly the first draws left descendants.

        Each of 25 families estimates the evidence by its share of the survivors (after Chan and
        Lai, 2013). The error cannot exceed 1, which means that one family is all that is left.
        """
        families = min(size, 25)
        shares = np.bincount(np.asarray(self.ancestor[:size], int) * families // size, minlength=families)
        first = np.bincount(np.arange(size) * families // size)
        return float(min((shares / first).std(ddof=1) / np.sqrt(families), 1))

    def check_stages(self, most: int) -> None:
        """Refuse a run that has used up its stages on the way."""
        if self.stages > most or (self.stages == most and self.beta < 1):
            raise SamplingError(
                f"tempering did not finish within {most} stages, so there is no answer; "
                "raise `max_stages`, or check the model's noise level."
            )
