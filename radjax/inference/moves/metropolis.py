"""The accept test that all moves share, and any move as a BlackJAX sampling algorithm."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from radjax.inference.target import Particle, Target
from radjax.model.position import Position
from radjax.runtime.arrays import fusion_barrier, select, total
from radjax.runtime.late_imports import blackjax
from radjax.runtime.random_numbers import Noise, draw_noise

if TYPE_CHECKING:
    from blackjax.base import SamplingAlgorithm


class Proposal(NamedTuple):
    """Where a move wants to go.

    `log_ratio` is all of the log acceptance ratio but the likelihood and the guide:
    prior_change + log_reverse - log_forward + log_jacobian. NaN or minus infinity withdraws the
    proposal. With `keeps_match` it is also withdrawn if it plays other anchors of the guide.
    With `is_from_guide` the guide's density, which is evaluated anyway, is the proposal's.
    """

    position: Position
    log_ratio: Float[Array, "*batch"]
    keeps_match: Array | bool = False
    is_from_guide: Array | bool = False


class MoveInfo(NamedTuple):
    """What happened in one step."""

    is_proposed: Bool[Array, "*batch"]
    is_accepted: Bool[Array, "*batch"]
    is_nan: Bool[Array, "*batch"]  # The likelihood was NaN, and the proposal was rejected.


Move = Callable[[Noise, Particle, Target], Proposal]


def step(
    key: PRNGKeyArray, particle: Particle, target: Target, moves: Sequence[Move], which: Array | int = 0
) -> tuple[Particle, MoveInfo]:
    """Apply `moves[which]` to a particle or a population."""
    position = particle.position
    local = all(getattr(move, "moves_one_component", False) for move in moves)
    noise = draw_noise(
        key, len(target.model.spec.names if local else target.model.spec.rows), position.count.shape
    )
    proposal = jax.lax.switch(which, [lambda move=move: move(noise, particle, target) for move in moves])
    proposal = fusion_barrier(proposal)
    proposed = fusion_barrier(target.evaluate(proposal.position))
    same_match = (proposed.match.mode == particle.match.mode) & jnp.all(
        proposed.match.anchor == particle.match.anchor, 0
    )
    is_proposed = (proposal.log_ratio > -jnp.inf) & jnp.where(proposal.keeps_match, same_match, True)
    target_change = blackjax().mcmc.proposal.safe_energy_diff(
        -target.log_density(particle), -target.log_density(proposed)
    )
    guide_change = jnp.where(proposal.is_from_guide, proposed.match.log_ratio - particle.match.log_ratio, 0)
    log_accept = target_change - guide_change + proposal.log_ratio
    is_nan = is_proposed & ~(proposed.log_likelihood < jnp.inf)
    is_accepted = fusion_barrier(is_proposed & ~is_nan & (jnp.log(noise.accept) < log_accept))
    return select(is_accepted, proposed, particle), MoveInfo(is_proposed, is_accepted, is_nan)


def as_sampling_algorithm(target: Target, move: Move) -> "SamplingAlgorithm":
    """One move with BlackJAX's `init(position)` and `step(key, state)`."""
    return blackjax().base.SamplingAlgorithm(
        lambda position, rng_key=None: target.evaluate(position),
        lambda rng_key, state: step(rng_key, state, target, [move]),
    )


def one_component(move: Move) -> Move:
    """Mark a move that needs only one component's worth of normal numbers."""
    move.moves_one_component = True  # type: ignore[attr-defined]
    return move


def log_normal(latent: Array) -> Array:
    """The log density of independent standard normals along the first axis, less its constant."""
    return -total(latent**2) / 2
