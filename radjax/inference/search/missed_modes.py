"""A last search, from the draws themselves. Independent runs can agree and all have missed one mode."""

import math

import numpy as np

from radjax.inference.samples import Samples
from radjax.inference.search.modes import Mode
from radjax.inference.search.search import Search


def some_draws(search: Search, samples: Samples) -> list[Mode]:
    """The best draw and three others, in the form of modes that the search can edit."""
    residuals, draws = search.modes[0].residuals if search.modes else np.zeros(0), []
    for index in [samples.log_likelihood.argmax(), *search.rng.integers(len(samples.count), size=3)]:
        slots, shared, count = search.spec.position(
            samples.flat[:, index].astype(float), samples.count[index]
        )
        draws.append(
            Mode(slots[:count], shared, np.full_like(slots[:count], 0.02), np.zeros(0), 0, 0, residuals)
        )
    return draws


def search_further(search: Search, samples: Samples) -> None:
    """Whatever made a posterior hard to follow may have hidden modes from the search too."""
    for _ in range(4):
        search.edit(some_draws(search, samples))
        search.edit(search.modes[:1])


def missed_warning(guided: bool) -> str:
    advice = "use more particles" if guided else "run with the guide"
    return f"A last search found a better explanation than the draws hold; {advice}."


def misses_a_mode(search: Search, samples: Samples) -> bool:
    """Whether editing some of the draws leads to a heavy mode that the draws do not visit."""
    spec = search.spec
    if not spec.differentiable or samples.count_probabilities is not None:  # Or they are of one count only.
        return False
    some = spec.position(
        samples.flat[:, :: max(len(samples.count) // 2048, 1)],
        samples.count[:: max(len(samples.count) // 2048, 1)],
    )
    live = np.arange(spec.slots)[:, None] < some.count
    for mode in search.edit(some_draws(search, samples)):
        expected = math.exp(min(search.log_mass(mode) - samples.log_evidence, 0))
        if expected > 0.1:
            offsets = (some.components - mode.components[:, None, :, None]) / mode.spreads[:, None, :, None]
            visits = ((np.abs(offsets) < 3).all(axis=2) & live).any(axis=1).all(axis=0) & (
                some.count >= mode.count
            )
            if visits.mean() < expected / 20:
                return True
    return False
