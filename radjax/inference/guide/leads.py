"""Leads: normal fits to single components, which propose births and shape steps.

A search for modes supplies them on the host. A run that stays inside one compiled program instead fits them
to the particles of a pilot.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from radjax.inference.guide.mixture import Guide
from radjax.model.position import Position
from radjax.runtime.arrays import apply, fusion_barrier, pick, spread

ROUNDS = 3  # Of expectation and maximisation.
FIRST_SCALE = 0.2  # In standard deviations of the prior.
FEWEST = 3  # A lead with fewer components than this keeps its scale.
WIDTH = 1.15  # A proposal is better too wide than too narrow.


def log_leads(guide: Guide, component: Float[Array, "parameter *batch"]) -> Float[Array, "lead *batch"]:
    """Each lead's log density at a component, less the constant of a standard normal."""
    centres, scales = spread(guide.lead_centre.T, component[0]), spread(guide.lead_scale.T, component[0])
    terms = ((component[:, None] - centres) / scales) ** 2 / 2 + jnp.log(scales)
    return fusion_barrier(-sum(terms))


def fit_leads(key: PRNGKeyArray, guide: Guide, position: Position) -> Guide:
    """The guide with its leads fitted, as a mixture of equal shares, to one component of each particle."""
    points = position.take(pick(jax.random.uniform(key, position.count.shape), position.count))
    is_live, leads = position.count > 0, len(guide.lead_centre)
    ranks = jnp.cumsum(is_live)
    seeds = jnp.searchsorted(ranks, (jnp.arange(leads) + 0.5) / leads * ranks[-1], method="compare_all")

    def refit(_: Array, guide: Guide) -> Guide:
        shares = jax.nn.softmax(log_leads(guide, points), axis=0) * is_live
        size = shares.sum(axis=1, keepdims=True)
        centre = jnp.where(size > 0.5, apply(shares, points.T) / size, guide.lead_centre)
        scatter = jnp.sum(shares[:, None] * (points - centre[..., None]) ** 2, axis=-1)
        scale = jnp.where(size > FEWEST, jnp.sqrt(scatter / (size - 1) + 1e-12), guide.lead_scale)
        return guide._replace(lead_centre=centre, lead_scale=scale)

    guide = guide._replace(
        lead_centre=points.T[seeds], lead_scale=jnp.full_like(guide.lead_scale, FIRST_SCALE)
    )
    guide = jax.lax.fori_loop(0, ROUNDS, refit, guide)
    return guide._replace(lead_scale=WIDTH * guide.lead_scale)


def tempered_leads(guide: Guide, beta: Array) -> Guide:
    """The guide with each lead widened to prior^(1-β) × lead^β, which is again a normal."""
    pull = beta / guide.lead_scale**2
    precision = 1 - beta + pull
    return guide._replace(
        lead_centre=guide.lead_centre * pull / precision, lead_scale=jax.lax.rsqrt(precision)
    )
