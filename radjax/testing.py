"""Check a move of your own: with the likelihood off, it must leave the prior as it is."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import ndtri

from radjax.inference.guide.mixture import Guide, build_guide
from radjax.inference.moves.metropolis import Move
from radjax.inference.population import acceptance_rates, apply_moves
from radjax.inference.search.modes import Mode
from radjax.inference.target import Particle, Target
from radjax.model.model import Model, TracedModel
from radjax.model.precision import chosen_precision
from radjax.runtime.devices import placed
from radjax.runtime.random_numbers import make_key

FALSE_ALARM = 1e-3


class Recovery(NamedTuple):
    """The outcome of `prior_recovery`."""

    scores: dict[str, float]  # How far each statistic drifted, in Monte Carlo standard errors.
    acceptance: dict[str, float]

    @property
    def passed(self) -> bool:
        """Whether every move was accepted at times and nothing drifted. A right one fails 1 seed in 1,000."""
        limit = -ndtri(FALSE_ALARM / 2 / len(self.scores))
        return (
            all(self.acceptance.values())
            and bool(self.acceptance)
            and max(map(abs, self.scores.values())) < limit
        )


def prior_recovery(
    model: Model, moves: Sequence[Move], *, particles: int = 2**14, sweeps: int = 30, seed: int = 0
) -> Recovery:
    """Draw exactly from the prior, apply `moves` with the likelihood off, and measure the drift.

    The moves still see the model's residuals, and a made-up guide, so every part of their
    proposals is exercised. The particles are independent, which makes the errors exact.
    """
    with placed(None, chosen_precision(model)):
        traced = replace(model, log_likelihood=_no_likelihood).traced()
        target = Target(traced, _made_up_guide(traced, np.random.default_rng(seed)), 1.0, 0.1)
        before = _evaluate(target, traced.prior_draws(np.random.default_rng([seed, 1]), particles))
        after, tally = _move(make_key(seed), before, target, tuple(moves), sweeps)
        before, after, tally = jax.device_get((before, after, tally))
    scores, start = {}, _statistics(traced, before.position)
    for name, values in _statistics(traced, after.position).items():
        drift = (values - start[name])[before.log_likelihood == 0]  # The others break the model's constraint.
        scores[name] = float(drift.mean() / max(drift.std(), 1e-9) * np.sqrt(len(drift)))
    return Recovery(scores, acceptance_rates(tally, moves))


def _no_likelihood(scene: Any, data: Any) -> float:
    return 0.0


_evaluate = jax.jit(Target.evaluate)


@partial(jax.jit, static_argnames="moves")
def _move(key: jax.Array, start: Particle, target: Target, moves: tuple[Move, ...], sweeps: int) -> tuple:
    def once(index: jax.Array, carry: tuple) -> tuple:
        return apply_moves(jax.random.fold_in(key, index), carry[0], target, moves)

    return jax.lax.fori_loop(0, sweeps, once, (start, jax.numpy.zeros((len(set(moves)), 3))))


def _made_up_guide(model: TracedModel, rng: np.random.Generator) -> Guide:
    """Broad, correlated, overlapping modes, which the prior's draws often fall into."""
    parameters, shared = len(model.spec.names), model.spec.shared_size
    possible = np.asarray(model.log_counts) > -np.inf
    modes = []
    for count in np.minimum([1, 2, 2], model.spec.slots):
        size = count * parameters + shared
        factor = 0.75 * np.eye(size) + rng.normal(size=(size, size)) * 0.25 / np.sqrt(size)
        covariance, centre = factor @ factor.T, 0.4 * rng.normal(size=size)
        spreads = np.sqrt(np.diag(covariance))[: size - shared].reshape(count, parameters)
        modes.append(
            Mode(
                centre[: size - shared].reshape(count, parameters),
                centre[size - shared :],
                spreads,
                covariance,
                0,
                0,
                np.zeros(0),
            )
        )
    counts = np.arange(len(possible))
    return build_guide(
        model, modes, np.array([*(possible & (counts >= mode.count) for mode in modes), possible / 3]), modes
    )


def _statistics(model: TracedModel, position: Any) -> dict[str, np.ndarray]:
    """Label-free numbers of each particle."""
    live = np.arange(model.spec.slots)[:, None] < position.count
    statistics = {
        f"count is {count}": 1.0 * (position.count == count)
        for count in np.flatnonzero(np.exp(np.asarray(model.log_counts)) > 0.01)
    }
    for name, latent in zip(model.spec.names, np.moveaxis(position.components, 1, 0) * live, strict=True):
        total, squares = latent.sum(axis=0), (latent**2).sum(axis=0)
        statistics |= {
            f"sum of {name}": total,
            f"squares of {name}": squares - position.count,
            f"pairs of {name}": total**2 - squares,
        }
    for i, latent in enumerate(position.shared):
        statistics |= {f"shared {i}": latent, f"square of shared {i}": latent**2}
    return statistics
