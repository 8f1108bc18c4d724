"""A gradient step of one component, scaled by that particle's own Fisher information.

This is simplified manifold MALA (Girolami and Calderhead, 2011), in the form that is exact for
a normal target at any step size. It needs no population covariance, which label switching would
make useless, and it finds its own scale at any temperature.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from radjax.inference.information import local_quadratic
from radjax.inference.moves.metropolis import Proposal, log_normal, one_component
from radjax.inference.target import Particle, Target
from radjax.model.model import over_batch
from radjax.model.position import Position
from radjax.runtime.arrays import pick, spread
from radjax.runtime.random_numbers import Noise


@one_component
def langevin(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """Move one live component towards the top of its local quadratic, with noise to match."""
    position = particle.position
    slot, size = pick(noise.uniform[0], position.count), jnp.exp(-1.5 * noise.uniform[1])
    start = position.take(slot)
    normal, identity = noise.normal[: len(start)], spread(jnp.eye(len(start)), slot)
    # The guide already has the posterior's width, so with one the likelihood counts in full.
    power = jnp.where(target.guide.size > 0, 1.0, target.beta)

    def local(position: Position, slot: Array, at: Array) -> tuple[Array, Array]:
        return local_quadratic(target.model, lambda z: position.put(slot, z), at)[:2]

    def leave(origin: Array, _: None) -> tuple[Array, tuple[Array, Array, Array]]:
        """Step from `origin`; also the log density of that step, and of one to the start."""
        score, information = over_batch(local, position)(position, slot, origin)
        factor = _cholesky(power * information + identity)
        drift = (1 - jnp.sqrt(1 - size**2)) * _solve_lower(factor, power * score - origin)
        end = origin + _solve_upper(factor, drift + size * normal)
        to_start = (jnp.sum(factor * (start - origin)[:, None], axis=0) - drift) / size
        log_scale = sum(jnp.log(factor[i, i]) for i in range(len(start)))
        return end, (end, log_scale + log_normal(normal), log_scale + log_normal(to_start))

    # A scan over the two ends compiles the derivatives once.
    _, ((end, _), (log_forward, _), (_, log_reverse)) = jax.lax.scan(leave, start, length=2)
    log_ratio = log_normal(end) - log_normal(start) + log_reverse - log_forward
    return Proposal(position.put(slot, end), jnp.where(position.count > 0, log_ratio, -jnp.inf))


# LAPACK takes a call for each tiny matrix; these run down the batch axis instead.


def _cholesky(matrix: Array) -> Array:
    columns, rows = [], spread(jnp.arange(len(matrix)), matrix[0, 0])
    for j in range(len(matrix)):
        columns.append(jnp.where(rows >= j, matrix[j] * jax.lax.rsqrt(matrix[j, j]), 0))
        matrix = matrix - columns[j][:, None] * columns[j]
    return jnp.stack(columns, axis=1)


def _solve_lower(factor: Array, vector: Array) -> Array:
    solution = []
    for j in range(len(vector)):
        solution.append(vector[j] / factor[j, j])
        vector = vector - factor[:, j] * solution[j]
    return jnp.stack(solution)


def _solve_upper(factor: Array, vector: Array) -> Array:
    return _solve_lower(factor.swapaxes(0, 1)[::-1, ::-1], vector[::-1])[::-1]
