"""The tempered target, q^(1-β) (prior × likelihood)^β, and a particle with its cached terms."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from radjax.inference.guide.mixture import Guide, Match, match
from radjax.model.model import TracedModel
from radjax.model.position import Position


class Particle(NamedTuple):
    """One particle, or with trailing axes a whole population."""

    position: Position
    log_likelihood: Float[Array, "*batch"]
    match: Match

    @property
    def log_weight(self) -> Float[Array, "*batch"]:
        """log(prior × likelihood / q): what tempering brings in."""
        return jnp.where(self.log_likelihood > -jnp.inf, self.log_likelihood - self.match.log_ratio, -jnp.inf)


# Any particle's structure, by which a checkpoint knows how to put its arrays together again.
PARTICLE_STRUCTURE = Particle(Position(0, 0, 0), 0, Match(0, 0, 0, 0))  # type: ignore[arg-type]


class Target(NamedTuple):
    """What a move leaves invariant, with the one scale that the moves adapt."""

    model: TracedModel
    guide: Guide
    beta: Array | float = 1.0
    smallest_step: Array | float = 1e-3

    def with_data(self, data: Any) -> "Target":
        """For other data of the same shapes."""
        return self._replace(model=replace(self.model, data=data))

    def evaluate(self, position: Position) -> Particle:
        return Particle(
            position, self.model.log_likelihood(position), match(self.guide, self.model.spec, position)
        )

    def log_density(self, particle: Particle) -> Float[Array, "*batch"]:
        """The log density relative to the prior. A forbidden position stays forbidden at β = 0."""
        log_likelihood = particle.log_likelihood
        tempered = self.beta * log_likelihood + (1 - self.beta) * particle.match.log_ratio
        return jnp.where(log_likelihood > -jnp.inf, tempered, -jnp.inf)

    def step_size(self, uniform: Array) -> Array:
        """A scale between the smallest step and the prior's own, uniform in its logarithm."""
        return jnp.exp(uniform * jnp.log(self.smallest_step))
