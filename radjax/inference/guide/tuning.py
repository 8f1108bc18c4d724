"""From the search's modes to a tuned guide.

Laplace's fits are only a first guess. A pilot population, which is then thrown away, tells how
much each mode really holds at each count, and where its mass lies.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from radjax.inference import smc
from radjax.inference.guide.mixture import MAX_MODES, build_guide, prior_guide
from radjax.inference.samples import count_variance
from radjax.inference.search.modes import Mode
from radjax.inference.search.search import Search
from radjax.inference.search.tails import tail_fits
from radjax.inference.target import Target
from radjax.inference.tempering import effective_size
from radjax.model.model import TracedModel
from radjax.runtime.arrays import join
from radjax.runtime.devices import broadcast_decision, in_parallel
from radjax.runtime.random_numbers import key_words

DEFENSIVE_SHARE = 0.03  # The least that the plain prior keeps, which bounds the weights.
RARE_SHARE = 0.06  # The least for each count's best mode. A rare one is often a ridge, with uneven weights.
NEGLIGIBLE = 0.01  # A mode with less would cost more than it helps, unless it stands for a count or a tail.
PILOT_SIZE, PILOT_STAGES, PILOT_PACE = 2**14, 30, smc.Pace(1 / 3, 2)
ROUND_SIZE, MOST_ROUNDS = 2048, 5
# Effective draws for each draw: enough to need no more tuning, to fit a guide to, and to go on with at all.
GOOD, FITTED, USABLE = 0.25, 0.1, 0.02


class _Pilot(NamedTuple):
    """Weighted draws, in NumPy, and their places in the guide."""

    counts: np.ndarray
    place: Any  # A `Match`.
    weights: np.ndarray

    @property
    def efficiency(self) -> float:
        return effective_size(self.weights) / len(self.weights)


@dataclass(frozen=True)
class _Tuning:
    """A guide, and what its next version is made from."""

    target: Target
    modes: list[Mode]
    is_tail: np.ndarray
    masses: np.ndarray  # Laplace's.
    guess: np.ndarray  # Of the shares.
    leads: list[Mode]
    count_variance: float = 0.0  # In the last pilot.


def tuned_target(
    search: Search | None, model: TracedModel, seed: tuple[int, ...], size: int, moves: tuple
) -> tuple[Target, float]:
    """The target at β = 0, with the tuned guide or else the prior; and the pilot's `count_variance`."""
    if search is None or not search.best():
        return Target(model, (prior_guide if search is None else build_guide)(model), 0.0, 0.1), 0.0
    first, size = _from_laplace(search, model), min(size, PILOT_SIZE)
    island, log_weights = smc.start(key_words(*seed), first.target, size=size, moves=moves)
    if not np.isfinite(log_weights).any():
        return first.target, 0.0
    pilot = _weighted([(island, log_weights)])
    tuned = _retuned(first, pilot) if pilot.efficiency >= GOOD else None
    if tuned is None and model.spec.is_costly:
        tuned = _adapted(first, seed, size, moves)
    if tuned is None:
        island = smc.advance(island, first.target, PILOT_STAGES, PILOT_PACE, moves=moves)
        tuned = _retuned(first, _weighted([(island, np.zeros(size))]))
    return tuned.target, tuned.count_variance


def _from_laplace(search: Search, model: TracedModel) -> _Tuning:
    leads = search.best()
    tails = [
        fit
        for fit in tail_fits(model, leads[0], search.starts)
        if all(mode.distance(fit) > 4 for mode in leads)
    ]
    modes, log_counts = leads[: MAX_MODES - len(tails)] + tails, np.asarray(model.log_counts, float)
    masses = np.exp([search.log_mass(mode) - search.log_mass(modes[0]) for mode in modes])
    guess = np.array([_further_counts(log_counts, mode.count) for mode in modes]) * masses[:, None] ** 0.6
    guess = np.vstack([0.88 * guess / guess.sum(), 0.12 * np.exp(log_counts)])
    step = float(min(0.1, *(mode.spreads.min(initial=1) / 2 for mode in modes)))
    target = Target(model, build_guide(model, modes, guess, leads), 0.0, step)
    return _Tuning(target, modes, np.array([mode in tails for mode in modes]), masses, guess, leads)


def _weighted(batches: list[tuple[smc.Island, Any]]) -> _Pilot:
    """From islands and their log weights."""
    counts, place, log_weights = join(
        [(island.particles.position.count, island.particles.match, own) for island, own in batches]
    )
    log_weights = np.nan_to_num(log_weights.astype(float), nan=-np.inf)
    return _Pilot(counts, place, np.exp(log_weights - log_weights.max()))


def _adapted(tuning: _Tuning, seed: tuple[int, ...], size: int, moves: tuple) -> _Tuning | None:
    """The guide after rounds of adaptive importance sampling; None if they fail.

    Where the likelihood is most of the cost, a draw takes a twentieth of the time of a pass of moves.
    """

    def draw(target: Target, key: np.ndarray) -> tuple[smc.Island, np.ndarray]:
        return jax.device_get(smc.start(key, target, size=size, moves=moves))

    for turn in range(MOST_ROUNDS):
        keys = [key_words(*seed, turn, batch) for batch in range(math.ceil(ROUND_SIZE / size))]
        pilot = _weighted(in_parallel(partial(draw, tuning.target), keys, on_host=True))
        efficiency = pilot.efficiency
        # A few heavy draws would fit the guide to themselves, so the weights are evened out first.
        while pilot.efficiency < FITTED and np.mean(pilot.weights > 0) > 2 * FITTED:
            pilot = pilot._replace(weights=pilot.weights**0.85)
        tuning = _retuned(tuning, pilot)
        if broadcast_decision(efficiency >= GOOD / 2):
            return tuning
    return tuning if broadcast_decision(efficiency >= USABLE) else None


def _retuned(tuning: _Tuning, pilot: _Pilot) -> _Tuning:
    """With the shares and the fits that the pilot shows, and without the modes that hold nothing."""
    (counts, place, weights), modes, model = pilot, tuning.modes, tuning.target.model
    log_counts = np.asarray(model.log_counts, float)
    with np.errstate(invalid="ignore"):
        of_prior = np.nan_to_num(
            np.exp(np.asarray(tuning.target.guide.prior_log_factor)[counts] - place.log_ratio)
        ).clip(0, 1)
    of_modes = [weights * (1 - of_prior) * (place.mode == i) for i in range(len(modes))]
    found = np.array([np.bincount(counts, part, len(log_counts)) for part in [*of_modes, weights * of_prior]])
    found = found / found.sum()

    # The power favours rare counts, whose probabilities would otherwise be the roughest.
    shares = 0.93 * found**0.8 / (found**0.8).sum() + 0.07 * tuning.guess
    shares[-1] = np.maximum(shares[-1], DEFENSIVE_SHARE * np.exp(log_counts))
    # Laplace overrates two components on top of each other, so the pilot names a best of each count too.
    anchors = np.array([mode.count for mode in modes])
    by_count = [np.flatnonzero(anchors == count) for count in np.unique(anchors)]
    best = [i for own in by_count for i in (own[0], own[found[own].sum(axis=1).argmax()])]
    shares[best, anchors[best]] = np.maximum(shares[best, anchors[best]], RARE_SHARE)
    # A component too faint to have a mode is drawn from the prior, and few such draws fit.
    one_more = (np.arange(len(log_counts)) == anchors[0] + 1) & np.isfinite(log_counts)
    shares[0, one_more] = np.maximum(shares[0, one_more], RARE_SHARE)
    held = np.maximum(found[:-1].sum(axis=1), tuning.masses / tuning.masses.sum() / 5)
    is_special = np.isin(np.arange(len(modes)), best) | tuning.is_tail
    keep = np.flatnonzero(held > np.where(is_special, NEGLIGIBLE / 100, NEGLIGIBLE))
    refitted = [_refit(modes[i], place.white[modes[i].coordinates(model.spec)], of_modes[i]) for i in keep]
    target = tuning.target._replace(guide=build_guide(model, refitted, shares[[*keep, -1]], tuning.leads))
    kept = tuning.is_tail[keep], tuning.masses[keep], tuning.guess[[*keep, -1]]
    return _Tuning(target, refitted, *kept, tuning.leads, count_variance(counts, weights))


def _further_counts(log_counts: np.ndarray, anchors: int) -> np.ndarray:
    """A first guess at how many components a mode has in all, if a third of the prior's go unseen."""
    counts = np.arange(len(log_counts))
    weights = np.exp(log_counts) * [float(math.comb(count, anchors)) for count in counts] * 3.0**-counts
    return weights / weights.sum()


def _refit(mode: Mode, white: np.ndarray, weights: np.ndarray) -> Mode:
    """The mode with the moments of its pilot particles, shrunk towards Laplace's where those are few."""
    size = len(white)
    if not (size and weights.max() > 1e-9):
        return mode
    # Particles share ancestors, so they count for less than their weights say.
    effective = effective_size(weights) / 2
    trust, weights, white = effective / (effective + 4 * size), weights / weights.sum(), white.clip(-30, 30)
    mean = white @ weights
    # The guide's tails add width of their own.
    covariance = 0.9 * np.einsum("in,jn->ij", (white - mean[:, None]) * weights, white - mean[:, None])
    factor = mode.factor()
    covariance = factor @ (trust * covariance + (1 - trust) * np.eye(size)) @ factor.T
    centre, cut = mode.centre + trust * factor @ mean, mode.components.size
    return replace(
        mode,
        components=centre[:cut].reshape(mode.components.shape),
        shared=centre[cut:],
        spreads=np.sqrt(np.diag(covariance))[:cut].reshape(mode.components.shape),
        covariance=covariance,
    )
