"""A step of one component round the lead that it belongs to, which finds its own scale with no gradient."""

from itertools import accumulate

import jax.numpy as jnp
from jaxtyping import Array

from radjax.inference.guide.leads import log_leads
from radjax.inference.guide.mixture import Guide
from radjax.inference.moves.metropolis import Proposal, log_normal, one_component
from radjax.inference.moves.random_walk import crank_nicolson
from radjax.inference.target import Particle, Target
from radjax.runtime.arrays import fusion_barrier, pick, spread, take_rows
from radjax.runtime.random_numbers import Noise


@one_component
def lead_step(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """Pick a lead or the prior by its density at a live component, and step round it by Crank-Nicolson.

    That leaves their mixture invariant, so the ratio is the mixture's over the prior's, before over after.
    A third of the steps are fresh draws from the lead.
    """
    position, guide = particle.position, target.guide
    guide = guide._replace(
        lead_centre=jnp.pad(guide.lead_centre, ((0, 1), (0, 0))),
        lead_scale=jnp.pad(guide.lead_scale, ((0, 1), (0, 0)), constant_values=1),
    )
    slot, size = pick(noise.uniform[0], position.count), jnp.minimum(1.5 * noise.uniform[1], 1)
    start = position.take(slot)
    edges, log_before = _mixture(guide, start)
    lead = fusion_barrier(jnp.asarray(sum(edge < noise.uniform[2] * edges[-1] for edge in edges), jnp.int32))
    centre, scale = (take_rows(spread(rows, lead), lead) for rows in (guide.lead_centre, guide.lead_scale))
    end = fusion_barrier(centre + crank_nicolson(start - centre, scale * noise.normal[: len(start)], size))
    log_ratio = log_before - _mixture(guide, end)[1]
    return Proposal(position.put(slot, end), jnp.where(position.count > 0, log_ratio, -jnp.inf))


def _mixture(guide: Guide, component: Array) -> tuple[list[Array], Array]:
    """The running sum of the leads' densities over the largest, and the log of their sum over the prior."""
    logs = log_leads(guide, component)
    largest = logs.max(axis=0)
    edges = list(accumulate(fusion_barrier(jnp.exp(logs - largest))))
    return edges, largest + jnp.log(edges[-1]) - log_normal(component)
