"""Moves of one or two components. They need no gradient, and cost one likelihood or a few terms of a sum."""

import math

import jax.numpy as jnp
import numpy as np
from jax.nn import logsumexp
from jaxtyping import Array

from radjax.inference.chains.library import (
    BIRTHS,
    REFERENCE,
    Library,
    Place,
    draw,
    locate,
    nearest,
    normals_needed,
)
from radjax.inference.chains.state import Chains, Edit, Proposals
from radjax.inference.moves.metropolis import log_normal
from radjax.inference.moves.random_walk import random_step
from radjax.inference.moves.split_merge import share_out
from radjax.model.model import StaticSpec, TracedModel
from radjax.model.position import Position
from radjax.runtime.arrays import fusion_barrier, pick, select
from radjax.runtime.random_numbers import Noise


def library_birth_or_death(noise: Noise, chains: Chains, learned: Proposals, model: TracedModel) -> Edit:
    """Add a component from the library or remove one, with even chances."""
    position, is_birth = chains.position, noise.uniform[0] < 0.5
    victim, newborn = pick(noise.uniform[1], position.count), _newborn(noise, learned.components)
    component = fusion_barrier(jnp.where(is_birth, newborn, position.take(victim)))
    proposed = select(is_birth, position.append(component), position.remove(victim))
    change = jnp.where(is_birth, 1, -1) * locate(learned.components, component).log_ratios
    few = _few(position, [component], ~is_birth), _few(position, [component], is_birth)
    return _edit(chains, learned, model, proposed, -change[BIRTHS], change[REFERENCE], *few)


def replace_component(noise: Noise, chains: Chains, learned: Proposals, model: TracedModel) -> Edit:
    """Exchange a component for one from the library, which may lie in any mode."""
    slot, old = _chosen(noise, chains, learned)
    new = _newborn(noise, learned.components)
    change = _change(learned.components, old, new)
    return _exchange(chains, slot, old, new, -change[BIRTHS], change[REFERENCE])


def walk_component(noise: Noise, chains: Chains, learned: Proposals, model: TracedModel) -> Edit:
    """A random step of one component, shaped like the library's nearest entry."""
    slot, old = _chosen(noise, chains, learned)
    return _exchange(chains, slot, old, *walk(noise, learned.components, old))


def nudge_parameter(noise: Noise, chains: Chains, learned: Proposals, model: TracedModel) -> Edit:
    """A step of any size in one parameter of one component, or fresh draws of several from the prior."""
    slot, old = _chosen(noise, chains, learned)
    new = nudge(noise, model.spec, np.arange(len(old)), old, learned.smallest_steps)
    return _exchange(chains, slot, old, new, 0.0, _change(learned.components, old, new)[REFERENCE])


def redraw_parameters(noise: Noise, chains: Chains, learned: Proposals, model: TracedModel) -> Edit:
    """Draw some of a component's parameters, or all, afresh from the prior."""
    slot, old = _chosen(noise, chains, learned)
    size = len(old)
    is_fresh = (
        (noise.normal[size : 2 * size] > 0) | _one_of(size, noise.uniform[1]) | (noise.uniform[2] < 0.5)
    )
    new = jnp.where(is_fresh, noise.normal[:size], old)
    return _exchange(chains, slot, old, new, 0.0, _change(learned.components, old, new)[REFERENCE])


def split_or_merge_neighbours(noise: Noise, chains: Chains, learned: Proposals, model: TracedModel) -> Edit:
    """Give a component a neighbour much like itself, or merge it with one, with even chances.

    A merge picks the neighbour by the density with which a split would have made it. That density then
    cancels, and leaves its sum over all neighbours.
    """
    position, is_split = chains.position, noise.uniform[0] < 0.5
    scale, shift, share = (field[..., way_of(noise, learned)] for field in learned.splits)
    shares_out, slot = (
        jnp.isnan(share) & learned.amount.is_parameter.any(),
        pick(noise.uniform[1], position.count),
    )
    is_amount = learned.amount.is_parameter[:, None] & shares_out
    chosen, reach = fusion_barrier((position.take(slot), jnp.where(is_amount, jnp.inf, scale)))
    partner, log_nearness = _partner(position, slot, chosen, reach, noise.uniform[2])
    other = position.take(partner)
    mine, theirs = (jnp.sum(own * learned.amount.is_parameter[:, None], axis=0) for own in (chosen, other))
    kept, amounts, log_jacobian = share_out(learned.amount.table, mine, theirs, noise.uniform[2], is_split)
    share, shift = jnp.where(shares_out, 1 - kept, jnp.nan_to_num(share)), jnp.where(shares_out, 0, shift)

    offset = jnp.where(is_split, scale * noise.normal[: len(scale)], other - chosen)
    first = jnp.where(is_split, chosen + shift - share * offset, chosen)
    family = jnp.where(is_split, chosen, chosen - shift + share * offset), first, first + offset
    parent, first, second = fusion_barrier(
        [jnp.where(is_amount, *pair) for pair in zip(amounts, family, strict=True)]
    )
    log_after = jnp.logaddexp(
        _partner(position, slot, first, reach, noise.uniform[2])[1], log_normal(offset / reach)
    )
    log_nearness = jnp.where(is_split, log_after, log_nearness)

    proposed = select(
        is_split, position.put(slot, first).append(second), position.put(slot, parent).remove(partner)
    )
    fewer, sign = position.count - ~is_split, jnp.where(is_split, 1, -1)
    log_split = log_normal(first) + log_normal(second) - log_normal(parent)
    log_split += jnp.log(fewer) + jnp.log(jnp.where(is_amount, 1, scale)).sum(axis=0) - log_nearness
    # The share of the amount is uniform, and has no normal's constant to cancel.
    log_split += jnp.where(shares_out, log_jacobian - jnp.log(2 * jnp.pi) / 2, 0)
    log_ratio = jnp.where((fewer > 0) & (log_nearness > -jnp.inf), sign * log_split, -jnp.inf)
    change = _change(learned.components, parent, first) + locate(learned.components, second).log_ratios
    one, two = _few(position, [parent, parent], 1), _few(position, [first, second], 2)
    few = select(is_split, one, two), select(is_split, two, one)
    return _edit(chains, learned, model, proposed, log_ratio, sign * change[REFERENCE], *few)


def nudge_neighbours(noise: Noise, chains: Chains, learned: Proposals, model: TracedModel) -> Edit:
    """Step one parameter of two neighbours together or apart, since the data may hold only their sum."""
    position, scale = chains.position, learned.splits.scale[:, way_of(noise, learned)]
    slot, first = _chosen(noise, chains, learned)
    partner, log_before = _partner(position, slot, first, scale, noise.uniform[1])
    second, smallest = position.take(partner), learned.smallest_steps[:, None]
    # The other uniform numbers are taken, and the normal ones are many.
    size = jnp.sqrt(smallest) * jnp.exp(1 + noise.normal[1])
    step = jnp.where(_one_of(len(first), noise.uniform[2]), size * noise.normal[0], 0)
    one, other = fusion_barrier((first + step, second + jnp.where(noise.normal[2] > 0.5, step, -step)))
    proposed = position.put(slot, one).put(partner, other)
    log_after = _partner(proposed, slot, one, scale, noise.uniform[1])[1]
    log_ratio = log_normal(one) + log_normal(other) - log_normal(first) - log_normal(second)
    log_ratio += (
        log_normal((other - one) / scale) - log_after - log_normal((second - first) / scale) + log_before
    )
    change = _change(learned.components, first, one) + _change(learned.components, second, other)
    few = _few(position, [first, second], 2), _few(position, [one, other], 2)
    log_ratio = jnp.where(position.count > 1, log_ratio, -jnp.inf)
    return Edit(proposed, log_ratio, chains.log_reference + change[REFERENCE], *few)


def way_of(noise: Noise, learned: Proposals) -> Array:
    """Which of the ways to split each chain tries in this step."""
    return pick(noise.uniform[3], len(learned.splits.share))


def walk(noise: Noise, library: Library, old: Array) -> tuple[Array, Array, Array]:
    """The end of a step from `old`, its log ratio, and the change in the log reference.

    Half of the steps move one parameter alone, by up to a thousand times less than its spread in the entry:
    given the rest of the scene, the data may hold it that much more tightly.
    """
    size, is_single = len(old), noise.uniform[2] < 0.5
    is_moved = _one_of(size, noise.uniform[3]) | ~is_single
    length = jnp.exp(
        jnp.where(is_single, 1 - 8 * noise.uniform[1] ** 4, 1.4 - 2 * noise.uniform[1] - math.log(size) / 2)
    )

    def shape(place: Place) -> tuple[Array, Array]:
        """A root of the step's covariance in the nearest entry, and its inverse."""
        colour, whiten = (factor[..., nearest(place)] for factor in (library.colour, library.whiten))
        spreads, identity = jnp.sqrt(jnp.sum(colour**2, axis=1)), jnp.eye(size)[..., None]
        return jnp.where(is_single, identity * spreads, colour), jnp.where(
            is_single, identity / spreads, whiten
        )

    def log_density(whiten: Array, step: Array) -> Array:
        log_scale = jnp.sum(is_moved * jnp.log(jnp.diagonal(whiten).T), axis=0)
        return log_scale + log_normal(jnp.sum(whiten * step, axis=1) / length)

    colour, whiten = fusion_barrier(shape(here := locate(library, old)))
    step = length * jnp.sum(colour * is_moved * noise.normal[:size], axis=1)
    new = fusion_barrier(old + step)
    there = locate(library, new)
    log_ratio = (
        log_normal(new) - log_normal(old) + log_density(shape(there)[1], step) - log_density(whiten, step)
    )
    return new, log_ratio, (there.log_ratios - here.log_ratios)[REFERENCE]


def nudge(noise: Noise, spec: StaticSpec, rows: np.ndarray, old: Array, smallest: Array) -> Array:
    """A step of one coordinate, of a size that is uniform in its logarithm."""
    moved = random_step(spec, rows, old, noise.normal[0], smallest[:, None] ** noise.uniform[2])
    return fusion_barrier(jnp.where(_one_of(len(old), noise.uniform[1]), moved, old))


def _one_of(rows: int, uniform: Array) -> Array:
    return jnp.arange(rows)[:, None] == pick(uniform, rows)


def _chosen(noise: Noise, chains: Chains, learned: Proposals) -> tuple[Array, Array]:
    slot = jnp.where(learned.is_scanning, 0, pick(noise.uniform[0], chains.position.count))
    return slot, fusion_barrier(chains.position.take(slot))


def _newborn(noise: Noise, library: Library) -> Array:
    normal = noise.normal[: normals_needed(len(library.centre))]
    return fusion_barrier(draw(library, BIRTHS, noise.uniform[2], normal))


def _partner(position: Position, slot: Array, at: Array, scale: Array, uniform: Array) -> tuple[Array, Array]:
    """Another live slot, picked by a normal density round `at`, and the log of that density's sum."""
    distance = sum(((position.components[:, i] - at[i]) / scale[i]) ** 2 for i in range(len(at)))
    log_weights = fusion_barrier(jnp.where(position.live & (position.slots != slot), -distance / 2, -jnp.inf))
    log_sum = logsumexp(log_weights, axis=0)
    edges = jnp.cumsum(jnp.exp(log_weights - log_sum), axis=0)
    return jnp.sum(edges < uniform * edges[-1], axis=0, dtype=jnp.int32), log_sum


def _change(library: Library, old: Array, new: Array) -> Array:
    return locate(library, new).log_ratios - locate(library, old).log_ratios


def _few(position: Position, components: list[Array], count: Array | int) -> Position:
    return Position(jnp.stack(components), position.shared, jnp.zeros_like(position.count) + count)


def _exchange(
    chains: Chains, slot: Array, old: Array, new: Array, log_ratio: Array | float, change: Array
) -> Edit:
    position = chains.position
    log_ratio = jnp.where(position.count > 0, log_ratio + jnp.zeros_like(change), -jnp.inf)
    few = _few(position, [old], 1), _few(position, [new], 1)
    return Edit(position.put(slot, new), log_ratio, chains.log_reference + change, *few)


def _edit(
    chains: Chains,
    learned: Proposals,
    model: TracedModel,
    proposed: Position,
    log_ratio: Array,
    change: Array,
    *few: Position,
) -> Edit:
    """With what a change of the count adds to the ratio and to the reference."""
    counts = jnp.stack([chains.position.count, proposed.count])
    prior, reference = model.log_count_prior(counts), learned.log_count_ratio(model, counts)
    log_reference = chains.log_reference + change + reference[1] - reference[0]
    return Edit(proposed, log_ratio + prior[1] - prior[0], log_reference, *few)
