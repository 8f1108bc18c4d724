"""Undo label switching, so that "the first component" means one thing in every draw.

Each reported component has a centre and a spread. Every draw's components are assigned to those
at the least total cost, and the centres are refitted (after Stephens, 2000).
"""

import math
from itertools import permutations

import numpy as np

from radjax.results.chunks import over_chunks

FITTING_DRAWS, ROUNDS = 512, 3
MOST_TRIED = 120  # Up to so many orders, trying each on all draws at once beats solving draw by draw.


def relabel(latent: np.ndarray, counts: np.ndarray, reported: int, reference: int) -> np.ndarray:
    """For each draw, the slots to put in the places 0, 1, 2, ...; -1 where there is none.

    `latent` is slot × parameter × draw, and draw `reference` has `reported` components. The
    first `reported` places are the reported components, and any others follow.
    """
    slots = np.arange(len(latent))[:, None]
    if reported == 0:
        return np.where(slots < counts, slots, -1)
    typical = np.flatnonzero(counts == reported)
    some = latent[:reported, :, typical[:: max(len(typical) // FITTING_DRAWS, 1)]]
    centre = latent[:reported, :, reference]
    spread = np.ones_like(centre)
    for _ in range(ROUNDS):
        chosen = _assign(some, np.full(some.shape[-1], reported), centre, spread)
        ordered = np.take_along_axis(some, chosen[:, None], axis=0)
        ordered.sort(axis=-1)
        low, centre, high = (ordered[..., int(share * ordered.shape[-1])] for share in (0.16, 0.5, 0.84))
        spread = ((high - low) / 2).clip(1e-6)

    places = np.full((len(latent), len(counts)), -1, np.int8 if len(latent) < 128 else np.int16)

    def assign(draws: slice) -> None:
        used = latent[: max(counts[draws].max(), 1), :, draws]
        places[:reported, draws] = _assign(used, counts[draws], centre, spread)

    over_chunks(assign, len(counts))
    crowded = np.flatnonzero(counts > reported)
    is_spare = (slots < counts[crowded]) & (places[:reported, None, crowded] != slots).all(axis=0)
    spare = np.argsort(~is_spare, axis=0, kind="stable")[: len(latent) - reported]
    spare[slots[reported:] >= counts[crowded]] = -1
    places[reported:, crowded] = spare
    return places


def _assign(latent: np.ndarray, counts: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The slot that each centre gets in each draw, or -1."""
    cost = np.stack([_cost(latent, *own) for own in zip(centre, spread, strict=True)])
    is_empty = np.arange(len(latent))[:, None] >= counts
    np.copyto(cost, np.inf, where=is_empty)
    chosen = np.where(counts > 0, cost.argmin(axis=1), -1)
    # Where every centre has a favourite of its own, that is already the best assignment.
    agreements = (chosen[:, None] == chosen).sum(axis=(0, 1))
    clashes = np.flatnonzero((agreements > len(centre)) & (counts > 0))
    for count in np.unique(counts[clashes]).tolist():
        draws = clashes[counts[clashes] == count]
        chosen[:, draws] = _cheapest(cost[:, :count, draws])
    return chosen


def _cost(latent: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """A Student-t's, as slot × draw: one far-off component must not push the others out of their places."""
    scores = (latent - centre[:, None]) / spread[:, None]
    distance = np.einsum("spd,spd->sd", scores, scores)
    log_spread = np.log(spread).sum()
    return (len(centre) + 4) / 2 * np.log(1 + distance / 4) + log_spread


def _cheapest(cost: np.ndarray) -> np.ndarray:
    """Each centre's slot, or -1, in the matching of least cost; `cost` is centre × slot × draw."""
    centres, slots, draws = cost.shape
    if math.perm(max(centres, slots), centres) <= MOST_TRIED:
        choices = [*range(slots), *[-1] * (centres - slots)]
        distinct = dict.fromkeys(permutations(choices, centres))
        ways = np.array([*distinct])
        padded = np.pad(cost, ((0, 0), (0, 1), (0, 0)))
        totals: np.ndarray = padded[np.arange(centres), ways].sum(axis=1)
        cheapest = totals.argmin(axis=0)
        return ways[cheapest].T
    from scipy.optimize import linear_sum_assignment

    chosen = np.full((centres, draws), -1)
    for draw in range(draws):
        rows, columns = linear_sum_assignment(cost[..., draw])
        chosen[rows, draw] = columns
    return chosen
