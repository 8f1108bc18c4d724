"""Random edits of a mode, from which the search climbs. Each start has `TRIES` versions of one edit."""

from typing import NamedTuple

import numpy as np

from radjax.inference.search.modes import Mode
from radjax.model.model import Model, TracedModel
from radjax.model.quantiles import KNOTS, to_start

TRIES = 16


class Starts(NamedTuple):
    """Latent positions in NumPy."""

    slots: np.ndarray  # start × try × slot × parameter
    shared: np.ndarray  # start × try × shared
    counts: np.ndarray

    @classmethod
    def beside(cls, parent: Mode, slots: np.ndarray, counts: np.ndarray) -> "Starts":
        """With the parent's shared parameters."""
        return cls(slots, np.broadcast_to(parent.shared, (len(slots), TRIES, len(parent.shared))), counts)


def single_edits(
    model: Model, traced: TracedModel, parent: Mode, size: int, rng: np.random.Generator
) -> Starts:
    """Add a component where the residuals or the prior suggest, split one, remove one, or replace one."""
    spec, count, parameters = traced.spec, parent.count, len(traced.spec.names)
    rows, place = np.arange(size), (np.arange(size) + rng.random()) / size
    removes = (count > 0) & ((place < 0.4) | (count == spec.slots))
    adds = ~removes | (place > 0.1)
    slots: np.ndarray = np.zeros((size, spec.slots, parameters))
    spreads = slots.copy()
    slots[:, :count], spreads[:, :count] = parent.components, parent.spreads
    # The least certain components come last, and are the likeliest to be wrong.
    victims = (count * np.sqrt(rng.random(size))).astype(int)
    removed, removed_spreads = slots[rows, victims], spreads[rows, victims]
    for array in (slots, spreads):
        array[rows[removes], victims[removes]] = array[rows[removes], count - 1]
    kept = count - removes

    new = rng.normal(size=(size, TRIES, parameters)) * rng.uniform(1, 2, (size, TRIES, 1))
    kind = (rows + rng.integers(4)) % 4
    if model.suggest is not None and parent.residuals.size and np.any(kind < 2):
        guesses = model.suggest(rng, int(np.sum(kind < 2)) * TRIES, parent.residuals, model.data)
        new[kind < 2] = traced.latent_on_host(guesses).reshape(-1, TRIES, parameters)
    # Put back some way off, a component can find its mirror image, or go round a detector.
    kicks = rows[removes & (kind % 2 == 0)]
    directions = rng.normal(size=(len(kicks), TRIES, parameters))
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    lengths = np.minimum(removed_spreads[kicks].max(axis=1) * np.exp(rng.uniform(1, 3, len(kicks))), 1)
    new[kicks] = removed[kicks, None] + lengths[:, None, None] * directions
    slots = slots[:, None].repeat(TRIES, axis=1)
    splits = rows[(kind == 3) & (kept > 0) & adds]
    hosts = (kept[splits] * rng.random(len(splits))).astype(int)
    widening = np.exp(rng.uniform(0.5, 4, (len(splits), 1)))
    reach = (widening * spreads[splits, hosts]).clip(max=0.5)
    offsets = reach[:, None] * rng.normal(size=(len(splits), TRIES, parameters))
    new[splits] = slots[splits, :, hosts] + offsets
    slots[splits, :, hosts] -= offsets
    if spec.amount is not None:
        column = spec.names.index(spec.amount)
        table, share = np.asarray(traced.tables)[column], rng.uniform(0.1, 0.9, (len(splits), TRIES))
        whole = np.interp(new[splits, :, column] - offsets[..., column], KNOTS, table)
        new[splits, :, column] = to_start(table, share * whole)
        slots[splits, :, hosts, column] = to_start(table, (1 - share) * whole)
    slots[rows[adds], :, kept[adds]] = new[adds]
    return Starts.beside(parent, slots, kept + adds)


def regroupings(traced: TracedModel, parent: Mode, size: int, rng: np.random.Generator) -> Starts:
    """Replace a few neighbours by as many, or one fewer, between them.

    A row of components can settle in the gaps between the true ones, and no single edit frees it.
    """
    spec, count, parameters = traced.spec, parent.count, len(traced.spec.names)
    where = parent.components[:, [name != spec.amount for name in spec.names]]
    gaps = np.linalg.norm(where[:, None] - where, axis=-1) + np.diag(np.full(count, np.inf))
    slots = np.zeros((size, TRIES, spec.slots, parameters))
    counts = count - (rng.random(size) < 0.7) * np.isfinite(np.asarray(traced.log_counts)[count - 1])
    for row in range(size):
        chain = [int(rng.integers(count))]
        for _ in range(rng.integers(2, min(count, 6))):
            near = gaps[chain[-1]] * rng.uniform(1, 1.5, count)
            near[chain] = np.inf
            chain.append(int(near.argmin()))
        along = rng.uniform(0.25, 0.75, (TRIES, len(chain) - 1, 1))
        between = along * parent.components[chain[:-1]] + (1 - along) * parent.components[chain[1:]]
        others = np.vstack([np.delete(parent.components, chain, axis=0), parent.components[chain[-1]]])
        slots[row, :, : len(chain) - 1], slots[row, :, len(chain) - 1 : count] = between, others
    return Starts.beside(parent, slots, counts)
