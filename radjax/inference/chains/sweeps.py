"""The one compiled program of parallel tempering: moves in a given order, with swaps between rungs.

A rung's target is prior × likelihood^β × (reference / prior)^(1 - β). Swaps alternate between even and odd
pairs of rungs, so that a chain keeps its direction along the ladder (Syed et al., 2022). The order of the
moves, their number and the ladder are all data, and changing them compiles nothing.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from radjax.inference.chains import local_moves as local
from radjax.inference.chains.library import normals_needed
from radjax.inference.chains.state import ChainMove, Chains, Edit, Proposals
from radjax.model.model import TracedModel
from radjax.model.position import Position
from radjax.model.sums import Sum
from radjax.runtime.arrays import fusion_barrier, select
from radjax.runtime.programs import Program
from radjax.runtime.random_numbers import Noise, as_key, draw_noise

SWEEPS = 16  # In one call. The chains are recorded after each.
LONGEST_SWEEP = 2048
# How many components a move takes away or adds at most. Any other costs the whole likelihood.
FEW: dict[ChainMove, int] = {
    **dict.fromkeys([local.library_birth_or_death, local.replace_component, local.walk_component], 1),
    **dict.fromkeys([local.nudge_parameter, local.redraw_parameters], 1),
    **dict.fromkeys([local.split_or_merge_neighbours, local.nudge_neighbours], 2),
}


class Job(NamedTuple):
    """One call's work. The chains come in the order of their rungs, ladder after ladder."""

    key: UInt32[Array, " word"]
    position: Position
    learned: Proposals
    betas: Float[Array, " chain"]
    swaps_up: Array  # Whether each rung may swap with the next.
    order: Int[Array, "sweep step"]  # The moves by number. Number 0 is `stay`, which must come first.
    steps: Int[Array, " sweep"]  # How many of them are made.


class Record(NamedTuple):
    """The chain on each rung after each sweep, which is the first axis."""

    position: Position
    log_likelihood: Any
    log_reference: Any


class Tally(NamedTuple):
    """How the moves fared."""

    outcomes: Float[Array, "move 5"]  # Tried, proposed, accepted, NaN, possible.
    splits: Any  # How often each way was accepted, in proportion to β.
    drifts: Float[Array, " 2"]  # How often a running sum was checked, and had left the true log-likelihood.


@Program
def sweep(
    job: Job, model: TracedModel, *, moves: tuple[ChainMove, ...], summed: Sum | None
) -> tuple[Record, Tally]:
    """Run `SWEEPS` sweeps. The last of the record is where the chains have got to."""
    spec, learned, rungs = model.spec, job.learned, jnp.arange(len(job.betas), dtype=jnp.int32)
    kinds = jnp.asarray([FEW.get(move, 0) for move in moves])
    splitting = (
        moves.index(local.split_or_merge_neighbours) if local.split_or_merge_neighbours in moves else -1
    )
    normals = max(normals_needed(len(spec.names)), 2 * len(spec.names))

    def step(index: Array, turn: Array, carry: tuple[Chains, Array, Tally]) -> tuple[Chains, Array, Tally]:
        (chains, on_rung, tally), which = carry, job.order[index, turn]
        clock = (jnp.cumsum(job.steps) - job.steps)[index] + turn
        noise = draw_noise(jax.random.fold_in(as_key(job.key), clock), normals + 1, rungs.shape)
        beta = jnp.zeros_like(job.betas).at[on_rung].set(job.betas, unique_indices=True)
        branches = [partial(_padded, move, noise, chains, learned, model, summed) for move in moves]
        edit = fusion_barrier(jax.lax.switch(which, branches))
        proposed = fusion_barrier(_evaluate(edit, chains, model, summed, kinds[which]))

        is_nan, is_possible = ~(proposed.log_likelihood < jnp.inf), jnp.isfinite(proposed.log_likelihood)
        gain = beta * (proposed.log_likelihood - chains.log_likelihood)
        gain += jnp.maximum(1 - beta, 0) * (proposed.log_reference - chains.log_reference)
        is_proposed, is_lost = edit.log_ratio > -jnp.inf, ~jnp.isfinite(chains.log_likelihood)
        passes = is_possible & (is_lost | (jnp.log(noise.accept) < gain + edit.log_ratio))
        is_accepted = fusion_barrier((which == 0) | (is_proposed & passes))

        outcomes = jnp.stack([rungs >= 0, is_proposed, is_accepted, is_proposed & is_nan, is_possible])
        tally = tally._replace(outcomes=tally.outcomes.at[which].add(outcomes.sum(axis=1, dtype=beta.dtype)))
        if splitting >= 0:
            counts = is_accepted * (which == splitting) * beta
            tally = tally._replace(splits=tally.splits.at[local.way_of(noise, learned)].add(counts))
        if summed is not None:
            drift = jnp.abs(proposed.log_likelihood - chains.log_likelihood)
            is_checked = (which == 0) & (beta == 1) & ~is_lost
            has_drifted = is_checked & (drift > 0.1 + 1e-5 * jnp.abs(chains.log_likelihood))
            tally = tally._replace(drifts=tally.drifts + jnp.stack([is_checked, has_drifted]).sum(axis=1))
        chains = _chosen(is_accepted, proposed, chains)
        return chains, _swapped(job, chains, on_rung, noise.normal[-1], clock), tally

    def one_sweep(carry: tuple[Chains, Array, Tally], index: Array) -> tuple[tuple, Record]:
        chains, on_rung, _ = carry = jax.lax.fori_loop(0, job.steps[index], partial(step, index), carry)
        return carry, jax.tree.map(lambda leaf: leaf[..., on_rung], Record(*chains[:3]))

    unknown = jnp.full_like(job.betas, -jnp.inf)
    chains = Chains(job.position, unknown, jnp.zeros_like(unknown))
    if summed is not None:
        like = jax.eval_shape(lambda: model.of_scenes(summed.prediction, job.position))
        chains = chains._replace(prediction=jnp.moveaxis(jnp.zeros_like(like), -1, 0), rest=unknown)
    tally = Tally(jnp.zeros((len(moves), 5)), jnp.zeros_like(learned.splits.share), jnp.zeros(2))
    (_, _, tally), record = jax.lax.scan(one_sweep, (chains, rungs, tally), jnp.arange(SWEEPS))
    return record, tally


def _padded(
    move: ChainMove, noise: Noise, chains: Chains, learned: Proposals, model: TracedModel, summed: Sum | None
) -> Edit:
    """The move's edit, in the one shape that all branches of a switch must have."""
    edit, position = move(noise, chains, learned, model), chains.position
    if summed is None:
        return Edit(*edit[:3])
    none = position._replace(components=position.components[:1])
    few = (own or none for own in (edit.removed, edit.added))
    return Edit(*edit[:3], *(own._replace(components=own.components[np.array([0, -1])]) for own in few))


def _evaluate(edit: Edit, chains: Chains, model: TracedModel, summed: Sum | None, few: Array) -> Chains:
    position, real = edit.position, edit.log_ratio.dtype
    if summed is None:
        return Chains(position, model.log_likelihood(position), edit.log_reference)

    def of_prediction(prediction: Array) -> Array:
        shared = _one_slot(model).scene(position._replace(components=position.components[:1])).shared
        return jax.vmap(lambda own, named: summed.log_likelihood(own, named, model.data), (0, -1))(
            prediction, shared
        ).astype(real)

    def whole() -> tuple[Array, Array, Array]:
        prediction = jnp.moveaxis(model.of_scenes(summed.prediction, position), -1, 0)
        value = model.of_scenes(model.spec.log_likelihood, position)
        # The constant is the same for all chains, and the best of them has lost the least of it to rounding.
        rest = (value - of_prediction(prediction))[jnp.nan_to_num(value, nan=-jnp.inf).argmax()]
        return value.astype(real), prediction, jnp.full_like(edit.log_ratio, rest)

    def term(few: Any, slot: int) -> Array:
        """One slot at a time, the prediction's own axis is the innermost, and fills a CPU's vectors."""
        alone = Position(few.components[slot, None], few.shared, (few.count > slot).astype(few.count.dtype))
        scenes = fusion_barrier(_one_slot(model).scene(alone))
        return jax.vmap(summed.prediction, (-1, None))(scenes, model.data)

    def update(slots: int) -> tuple[Array, Array, Array]:
        change = sum(term(edit.added, slot) - term(edit.removed, slot) for slot in range(slots))
        prediction = fusion_barrier(chains.prediction + change)
        return of_prediction(prediction) + chains.rest, prediction, chains.rest

    value, prediction, rest = jax.lax.switch(few, [whole, partial(update, 1), partial(update, 2)])
    value = jnp.where(model.allows(position), value, -jnp.inf)
    return Chains(position, value, edit.log_reference, prediction, rest)


def _chosen(is_accepted: Array, proposed: Chains, chains: Chains) -> Chains:
    chosen = select(is_accepted, *(own._replace(prediction=None) for own in (proposed, chains)))
    if chains.prediction is None:
        return chosen
    return chosen._replace(
        prediction=jax.vmap(jnp.where)(is_accepted, proposed.prediction, chains.prediction)
    )


def _one_slot(model: TracedModel) -> TracedModel:
    return replace(model, spec=model.spec._replace(slots=1))


def _swapped(job: Job, chains: Chains, on_rung: Array, normal: Array, turn: Array) -> Array:
    """The chain on each rung after one round of swaps."""
    log_weight = (chains.log_likelihood - chains.log_reference)[on_rung]
    gain = (jnp.roll(job.betas, -1) - job.betas) * (log_weight - jnp.roll(log_weight, -1))
    is_turn = (jnp.arange(len(on_rung)) + turn) % 2 == 0
    rises = job.swaps_up & is_turn & (jax.scipy.special.ndtr(normal) < jnp.exp(gain))
    return jnp.where(
        rises, jnp.roll(on_rung, -1), jnp.where(jnp.roll(rises, 1), jnp.roll(on_rung, 1), on_rung)
    )
