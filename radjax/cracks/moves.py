"""The moves that know what a crack is. Sections are those of Andersen, Brooks and Hansen (2001).

They work on end points, where the prior is flat: `coordinates` has a constant Jacobian, so a
symmetric step has a ratio of one. Birth, death and the gradient steps are the engine's own.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from radjax.cracks.model.coordinates import VOLUME, to_ends, to_latent
from radjax.cracks.model.likelihood import misfit
from radjax.inference.moves.birth_death import birth_or_death
from radjax.inference.moves.metropolis import Proposal, log_normal, one_component
from radjax.inference.target import Particle, Target
from radjax.model import quantiles
from radjax.model.model import over_batch
from radjax.model.position import Position
from radjax.runtime.arrays import pick, select, spread
from radjax.runtime.random_numbers import Noise

# Table 1, hottest first: the temperatures, and the half-widths of translations and rotations at each.
TEMPERATURES = (np.inf, 7.5, 4.0, 2.0, 1.5, 1.0)
SHIFTS = (0.25, 0.15, 0.10, 0.05, 0.02, 0.01)
TURNS = tuple(np.pi / part for part in (2, 4, 6, 12, 24, 48))


@one_component
def translate(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """Shift one tip of a crack, or both alike, by a step of the size that the sampler tunes."""
    step = target.step_size(noise.uniform[1]) / 2 * noise.normal[:2]
    tips = pick(noise.uniform[2], 3)
    return _shift(noise, particle.position, jnp.concatenate([step * (tips != 0), step * (tips != 1)]))


@one_component
def rotate(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """Turn a crack about its centre."""
    return _turn(noise, particle.position, 2 * target.step_size(noise.uniform[1]) * noise.normal[0])


@one_component
def paper_translate(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """Section 4.1: shift one of a crack's four coordinates, uniformly within table 1's half-width."""
    chosen = spread(jnp.arange(4), noise.accept) == pick(noise.uniform[2], 4)
    return _shift(noise, particle.position, chosen * _within(SHIFTS, noise, target))


@one_component
def paper_rotate(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """Section 4.2: turn a crack, uniformly within table 1's half-width."""
    return _turn(noise, particle.position, _within(TURNS, noise, target))


@one_component
def break_or_join(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """Split a crack by opening a gap in it, or merge two into the one between their outer tips.

    The gap's middle is uniform along the crack and normal across it, and its two sides lie a normal
    step either way from there.
    """
    position, count = particle.position, particle.position.count
    is_split, size = noise.uniform[0] < 0.5, 0.2 * jnp.sqrt(target.step_size(noise.uniform[1]))
    first = pick(noise.uniform[2], count)
    second = (first + 1 + pick(noise.uniform[3], count - 1)) % jnp.maximum(count, 1)
    # A crack has no first end, so a merge tosses a coin for which end of each is the outer one.
    one, other = (
        jnp.where(coin > 0, ends, jnp.roll(ends, 2, axis=0))
        for ends, coin in (
            (to_ends(position.take(first)), noise.normal[3]),
            (to_ends(position.take(second)), noise.normal[2]),
        )
    )
    start, end = one[:2], jnp.where(is_split, one[2:], other[2:])
    length = jnp.hypot(*(end - start))
    along = (end - start) / length
    across = jnp.stack([-along[1], along[0]])

    opened = start + noise.uniform[3] * length * along + size * noise.normal[2] * across
    middle = jnp.where(is_split, opened, (one[2:] + other[:2]) / 2)
    gap = jnp.where(is_split, size * noise.normal[:2], (other[:2] - one[2:]) / 2)
    family = jnp.stack([start, end, start, middle - gap, middle + gap, end]).reshape(3, 4, *count.shape)
    parent, left, right = to_latent(family.swapaxes(0, 1)).swapaxes(0, 1)
    proposed = select(
        is_split, position.put(first, left).append(right), position.put(first, parent).remove(second)
    )

    distance, offset = (((middle - start) * axis).sum(axis=0) for axis in (along, across))
    log_forward = log_normal(jnp.stack([offset, *gap]) / size) - jnp.log(
        length * (2 * np.pi * size**2) ** 1.5
    )
    log_split = -np.log(VOLUME) - log_forward + np.log(4)  # The last is the Jacobian of middle ± gap.
    count_change = target.model.log_count_prior(proposed.count) - target.model.log_count_prior(count)
    possible = (count >= jnp.where(is_split, 1, 2)) & (distance > 0) & (distance < length)
    return _proposal(position, proposed, count_change + jnp.where(is_split, log_split, -log_split), possible)


@one_component
def redraw_variance(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """Section 4.4's Gibbs step: given the cracks, the precision is gamma with shape β m / 2 for m rows.

    A gamma draw is slow, so this proposes the cube of a normal number (Wilson and Hilferty, 1931),
    which is so near it that nearly all are accepted. The ratio makes it exact, under any prior.
    """
    position, model = particle.position, target.model
    rows, index = len(model.data.voltage), [name for name, _ in model.spec.shared].index("noise_variance")
    scene, table = model.scene(position), model.tables[len(model.spec.names) + index]
    variance = scene.shared["noise_variance"]
    mean_square = over_batch(lambda one: jnp.mean(misfit(one, model.data) ** 2), position)(scene)
    # The guide already has the posterior's width, so with one the likelihood counts in full.
    shape = jnp.maximum(jnp.where(target.guide.size > 0, 1.0, target.beta) * model.data.weight * rows / 2, 1)
    centre, sd = 1 - 1 / (9 * shape), 1 / jnp.sqrt(9 * shape)

    roots = jnp.stack([jnp.cbrt(mean_square / variance), centre + sd * noise.normal[0]])
    variances = jnp.stack([variance, mean_square / roots[1] ** 3])
    latent, slope = quantiles.to_latent(table, variances)
    log_proposal = -(((roots - centre) / sd) ** 2) / 2 + jnp.log(roots * slope / variances)
    before, after = -(latent**2) / 2 - log_proposal
    return _proposal(
        position, position._replace(shared=position.shared.at[index].set(latent[1])), after - before
    )


# Section 5's mixture tries 8.35 layouts an iteration on three cracks; this sweep tries 8.
PAPER_SWEEP = (birth_or_death, *[paper_translate] * 3, paper_rotate, *[paper_translate] * 3, redraw_variance)


def _within(half_widths: tuple[float, ...], noise: Noise, target: Target) -> Array:
    width = jnp.interp(jnp.asarray(target.beta), 1 / jnp.array(TEMPERATURES), jnp.array(half_widths))
    return width * (2 * noise.uniform[1] - 1)


def _shift(noise: Noise, position: Position, step: Float[Array, "4 *batch"]) -> Proposal:
    slot = pick(noise.uniform[0], position.count)
    return _place(position, slot, to_ends(position.take(slot)) + step)


def _turn(noise: Noise, position: Position, angle: Array) -> Proposal:
    slot = pick(noise.uniform[0], position.count)
    ends = to_ends(position.take(slot))
    centre, (x, y) = (ends[:2] + ends[2:]) / 2, (ends[2:] - ends[:2]) / 2
    half = jnp.stack([x * jnp.cos(angle) - y * jnp.sin(angle), x * jnp.sin(angle) + y * jnp.cos(angle)])
    return _place(position, slot, jnp.concatenate([centre - half, centre + half]))


def _place(position: Position, slot: Array, ends: Float[Array, "4 *batch"]) -> Proposal:
    return _proposal(position, position.put(slot, to_latent(ends)), 0.0, position.count > 0)


def _proposal(
    position: Position, proposed: Position, log_ratio: Array | float, possible: Array | bool = True
) -> Proposal:
    """Withdrawn where it has left the coordinates' range, and then not shown to the solver either."""
    possible &= jnp.isfinite(proposed.flatten()).all(axis=0)
    log_ratio = jnp.where(possible, log_ratio, -jnp.inf).astype(position.components.dtype)
    return Proposal(select(possible, proposed, position), log_ratio)
