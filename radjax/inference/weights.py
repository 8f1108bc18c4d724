"""The next temperature and resampling, shared by the samplers."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from blackjax.smc.solver import dichotomy
from jaxtyping import Array, Float, Int, PRNGKeyArray

Rule = Callable[[Array], Array]
"""Takes weights of mean one; is positive while they are even enough."""


def keeps_effective(share: Array | float) -> Rule:
    """The usual rule: an effective sample size of at least this share of the particles."""
    return lambda weights: 1 / jnp.nanmean(weights**2) - share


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
    found = dichotomy(margin, top - 70, top, eps=1e-3, max_iter=30)
    return jnp.where(found < top, jnp.exp(found), most)


def reweight(
    key: PRNGKeyArray, log_weights: Float[Array, " particle"]
) -> tuple[Int[Array, " particle"], Array]:
    """Systematic resampling: the index of each survivor, and the log of the mean weight."""
    largest = log_weights.max()
    weights = jnp.exp(log_weights - largest)
    offset = jax.random.uniform(key, minval=1e-7)
    # A running sum in float32 is not monotone, and would pick particles of no weight. BlackJAX's
    # resampler draws its offset in the weights' type, which Philox cannot do in a float32 program.
    with jax.enable_x64(True):
        running = jnp.cumsum(weights.astype(jnp.float64))
        copies_so_far = jnp.floor(running * (len(weights) / running[-1]) + offset).astype(jnp.int32)
    survivors = jnp.searchsorted(copies_so_far, jnp.arange(len(weights), dtype=jnp.int32), side="right")
    return survivors, largest + jnp.log(weights.mean())
