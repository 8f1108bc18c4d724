"""Simulation-based calibration (Talts et al., 2018), where the count is unknown too.

A truth is drawn from the prior, data from the truth, and a posterior from the data. If all is right,
the truth is one more draw from that posterior, so any label-free summary of it has a uniform rank.
The radiation data are simulated here, from the manual's formulas and not from radjax's code.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import stats

import radjax
from radjax.cracks.geometry import crossing
from radjax.cracks.measurements import read_measurements
from radjax.cracks.model import problem as cracks
from radjax.cracks.model.coordinates import NAMES, to_ends
from radjax.cracks.order import host_voltage_change
from radjax.radiation.model.assumptions import Assumptions
from radjax.radiation.posing import pose
from radjax.results.estimates import estimate

POINTS = np.linspace(0.02, 0.98, 49)  # Where the ranks' distribution function is compared.
X, Y = (axis.ravel() for axis in np.meshgrid(*[np.linspace(0, 60, 7)] * 2))
EXPOSURE, BACKGROUND, HEIGHT = 10.0, 2.0, 1.0
SOURCE_PRIORS = {"region": (-5, 65, -5, 65), "strength_prior": "loguniform(10, 10000)"}
SHARED_PRIORS = {
    "signal_error": ("lognormal(-2.3, 0.8)", stats.lognorm(0.8, scale=np.exp(-2.3))),
    "background_error": ("lognormal(-3.6, 1.25)", stats.lognorm(1.25, scale=np.exp(-3.6))),
    "background_scale": ("loguniform(0.7, 1.4)", stats.loguniform(0.7, 1.4)),
    "height": ("loguniform(0.02, 2)", stats.loguniform(0.02, 2)),
}


class Case(NamedTuple):
    """One simulated data set. `truth` is a single draw, as in `Result.draws` with the chains joined."""

    model: radjax.Model
    truth: dict[str, np.ndarray]
    summarise: Callable[[dict], dict[str, np.ndarray]]  # Label-free summaries of the components.
    convert: Callable[[dict], dict] = dict  # From the model's parameters to the truth's.


class Trial(NamedTuple):
    ranks: dict[str, float]
    covered: dict[str, bool]
    probabilities: np.ndarray
    count: int  # type: ignore[assignment]
    warned: bool


def sources(rng, likelihood, count=None):
    """Up to four sources, from far too faint to see to thousands of counts, under a 7 × 7 grid."""
    fixed = {"count_prior": "binomial(4, 0.4)"} if count is None else {"sources": count}
    count = rng.binomial(4, 0.4) if count is None else count
    (x, y), strength = rng.uniform(-5, 65, (2, count, 1)), 10 ** rng.uniform(1, 4, (count, 1))
    is_robust = likelihood == "robust"
    shared = {name: law.rvs(random_state=rng) for name, (_, law) in SHARED_PRIORS.items() if is_robust}
    squared = (X - x) ** 2 + (Y - y) ** 2 + HEIGHT**2 + shared.get("height", 0) ** 2
    signal, background = EXPOSURE * (strength / squared).sum(axis=0), EXPOSURE * BACKGROUND
    if is_robust:
        background *= shared["background_scale"]
        errors = np.hypot(shared["signal_error"] * signal, shared["background_error"] * background)
        law = stats.t(4, signal + background, np.sqrt(signal + background + errors**2))
        counts = np.rint(law.rvs(random_state=rng)).clip(0)
        outlying = stats.lomax(1, scale=signal + background + 1)
        counts = np.where(rng.random(len(X)) < 0.02, np.floor(outlying.rvs(random_state=rng)), counts)
        ordinary = law.cdf(counts + 0.5) - (counts > 0) * law.cdf(counts - 0.5)
        log_likelihood = np.log(
            0.98 * ordinary + 0.02 * (outlying.sf(counts) - outlying.sf(counts + 1))
        ).sum()
    else:
        counts = rng.poisson(signal + background)
        log_likelihood = stats.poisson.logpmf(counts, signal + background).sum()

    # The counts go in afterwards, so that they can shape no prior and lose no row as a dropout.
    plain = {"smooth_background": False, "attenuation": 0, "dead_time": 0}
    assumed = Assumptions(likelihood, BACKGROUND, **plain, **SOURCE_PRIORS, **fixed)
    posed = pose(radjax.Survey(X, Y, 1 + np.arange(len(X)), EXPOSURE, HEIGHT), None, assumed)
    model = replace(
        posed, survey=replace(posed.survey, counts=counts[posed.survey.counts.astype(int) - 1])
    ).to_model()
    model = replace(model, shared={name: SHARED_PRIORS[name][0] for name in model.shared})
    truth = {"x": x.T - 30, "y": y.T - 30, "strength": strength.T}
    return Case(model, truth | _one(count=count, log_likelihood=log_likelihood, **shared), of_sources)


def of_sources(draws):
    x, y, strength = (np.nan_to_num(draws[name]) for name in ("x", "y", "strength"))
    total = strength.sum(axis=1)
    return {
        "total strength": total,
        "centre of strength, x": (strength * x).sum(axis=1) / np.maximum(total, 1e-9),
        "sum of y": y.sum(axis=1),
        "rate between readings": (strength / ((x - 5) ** 2 + (y + 5) ** 2 + 1)).sum(axis=1),
    }


@cache
def _sound_disk():
    return read_measurements(
        radjax.simulate_cracks([], electrodes=16, patterns=8, current=1, noise_variance=0)
    )


def cracked(rng):
    """Up to three cracks anywhere, seen by 16 electrodes. The solver's order is the model's."""
    assumed = cracks.Assumptions(
        conductivity=1, max_cracks=3, intensity=0.15, variance_prior="loguniform(1e-5, 1e-4)"
    )
    while True:
        count = rng.poisson(assumed.intensity * np.pi**2)
        ends = (np.sqrt(rng.random((count, 2))) * np.exp(2j * np.pi * rng.random((count, 2)))).view(float)
        if count <= assumed.cap and not crossing(ends.T).any():
            break
    sound, variance = _sound_disk(), 10 ** rng.uniform(-5, -4)
    noise = rng.normal(0, np.sqrt(variance), len(sound))
    voltage = sound.voltage + host_voltage_change(ends, sound.protocol, order=cracks.FIRST_ORDER) + noise
    log_likelihood = stats.norm.logpdf(noise, 0, np.sqrt(variance)).sum()
    truth = {"ends": ends.T[:, None]} | _one(
        count=count, log_likelihood=log_likelihood, noise_variance=variance
    )
    return Case(
        cracks.Problem(replace(sound, voltage=voltage), assumed).to_model(), truth, _of_cracks, _with_ends
    )


def _with_ends(draws):
    latent = np.array([draws[name] for name in NAMES], float)
    return draws | {"ends": to_ends(np.nan_to_num(latent)) * ~np.isnan(latent)}


def _of_cracks(draws):
    x1, y1, x2, y2 = draws["ends"]
    return {
        "total length": np.hypot(x2 - x1, y2 - y1).sum(axis=1),
        "sum of x": (x1 + x2).sum(axis=1),
        "slant": ((x2 - x1) * (y2 - y1)).sum(axis=1),
    }


def _one(**values):
    return {name: np.array([value]) for name, value in values.items()}


poisson, robust = (partial(sources, likelihood=name) for name in ("poisson", "robust"))


def trial(simulate, seed, change=lambda model: model, **sampling):
    rng = np.random.default_rng([seed, 2018])
    case = simulate(rng)
    return ranked(case, radjax.infer(change(case.model), seed=seed, **sampling), rng)


def ranked(case, result, rng):
    """Rank one truth among its posterior's draws, with ties broken at random."""
    draws = case.convert({name: array.reshape(-1, *array.shape[2:]) for name, array in result.draws.items()})
    own, others = case.summarise(case.truth), case.summarise(draws)
    count, has_any = int(case.truth["count"][0]), draws["count"] > 0
    # Without a component these summaries are all 0, so their intervals are those given that there is one.
    intervals = {
        name: estimate(values[has_any]) for name, values in others.items() if count and has_any.any()
    }
    covered = dict.fromkeys(own if count else (), False)
    shared = {name: figures for name, figures in result.shared.items() if name in case.truth}
    for name in [name for name in ("count", "log_likelihood", *shared) if name in case.truth]:
        own[name], others[name] = case.truth[name], draws[name]
    intervals |= shared
    covered |= {name: bool(span["low"] <= own[name][0] <= span["high"]) for name, span in intervals.items()}
    ranks = {}
    for name, values in others.items():
        is_tied = np.isclose(values, own[name], rtol=1e-6, atol=0)
        below = np.sum((values < own[name]) & ~is_tied)
        ranks[name] = (below + rng.random() * (is_tied.sum() + 1)) / (len(values) + 1)
    return Trial(ranks, covered, result.count_probabilities, count, bool(result.warnings))


def _strangeness(below, size):
    """The smallest two-sided binomial tail among the points, for rows of how many ranks lie below each."""
    law = stats.binom(size, POINTS[:, None])
    tails = np.minimum(law.cdf(np.arange(size + 1)), law.sf(np.arange(size + 1) - 1))
    return tails[np.arange(len(POINTS)), below].min(axis=-1)


@cache
def _null(size):
    shares = np.diff(POINTS, prepend=0, append=1)
    below = np.random.default_rng(0).multinomial(size, shares, 200_000).cumsum(axis=1)[:, :-1]
    return np.sort(_strangeness(below, size))


def ranks_below(trials):
    """By summary: how many of the ranks lie below each of the points."""
    return {
        name: np.searchsorted(sorted(one.ranks[name] for one in trials), POINTS) for name in trials[0].ranks
    }


def band(size, level):
    """The least and most ranks below each point, such that uniform ranks stray anywhere with this chance.

    The bands are simultaneous along a plot (Säilynoja, Bürkner and Vehtari, 2022).
    """
    tail = _null(size)[int(level * len(_null(size)))]
    return stats.binom.ppf(tail, size, POINTS), stats.binom.isf(tail, size, POINTS)


def strays(trials, level):
    """The summaries whose ranks leave their band."""
    low, high = band(len(trials), level)
    return [name for name, below in ranks_below(trials).items() if np.any((below < low) | (below > high))]


def coverage(trials):
    """The share of the 95% intervals that hold the truth."""
    return float(np.mean([held for one in trials for held in one.covered.values()]))


def coverage_is_nominal(trials):
    """Whether the coverage is 95% within three standard errors.

    The intervals of one data set often fail together, so the error is that of one toss for each set.
    """
    tosses = sum(bool(one.covered) for one in trials)
    return abs(coverage(trials) - 0.95) < 3 * np.sqrt(0.95 * 0.05 / tosses)


def reliability(trials, edges=(0, 0.02, 0.2, 0.5, 0.8, 0.98, 1.001)):
    """For bins of stated count probabilities: how many were true, how many should be, and its sd."""
    stated = np.array([one.probabilities for one in trials])
    is_true = np.arange(stated.shape[1]) == np.array([[one.count] for one in trials])
    for low, high in pairwise(edges):
        inside = (low <= stated) & (stated < high)
        chances = (stated * inside).sum(axis=1)  # A data set has one true count, so it is one toss a bin.
        yield (
            int(np.sum(inside & is_true)),
            float(chances.sum()),
            float(np.sqrt(abs(chances @ (1 - chances)))),
        )


def worst_reliability(trials):
    """The largest gap between a bin's frequency and its probability, in standard errors."""
    return max(
        max(abs(true - expected) - 0.5, 0) / max(sd, 0.5) for true, expected, sd in reliability(trials)
    )
