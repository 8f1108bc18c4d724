"""The spectrum of each finding, window by window, and the nuclide that it names.

The sampler has said how many counts each source adds to each reading. Given that, every window is a linear
regression on the sources and the background.
"""

from typing import Any

import numpy as np

from radjax.model.model import Scene
from radjax.radiation.model.noise.spectral import origins
from radjax.radiation.model.problem import Problem
from radjax.radiation.model.readings import WINDOW
from radjax.radiation.model.scenes import best_scene
from radjax.radiation.spectra.naming import NetSpectrum, nuclide_probabilities
from radjax.results.result import Result

LEAST_WINDOWS = 3  # Fewer name nothing.
LEAST_LISTED = 0.001  # Of a nuclide's probability.
DRIFT, UNKNOWN_SHAPE = 0.05, 1.0  # The relative sd of a window of the background: if measured, and if not.


def identify(problem: Problem, result: Result, hot_spots: list[dict[str, Any]]) -> list[dict[str, float]]:
    """The probabilities of the nuclides: for each reported source, and then for each hot spot."""
    if len(problem.survey.windows) < LEAST_WINDOWS or not (result.count or hot_spots):
        return []
    library = problem.assumptions.nuclides
    chances = (
        nuclide_probabilities(net, problem.survey.windows, library)
        for net in net_spectra(problem, result, hot_spots)
    )
    return [{name: chance for name, chance in own.items() if chance >= LEAST_LISTED} for own in chances]


def net_spectra(problem: Problem, result: Result, hot_spots: list[dict[str, Any]]) -> list[NetSpectrum]:
    """Those of the reported sources and the hot spots, as shares of their counts."""
    survey, spectrum, scene = problem.survey, np.asarray(problem.survey.spectrum), best_scene(result)
    signals, background = _counts_by_origin(problem, scene, result.count, hot_spots)
    shared, known = problem.model.fixed | scene.shared, problem.background_spectra + 0.5
    # The windows may hold only part of the gross counts.
    shape = known / known.sum(axis=1, keepdims=True) * spectrum.sum() / survey.counts.sum()
    shape_sd = DRIFT if problem.has_background_spectrum else UNKNOWN_SHAPE
    of_signal, of_background = (
        shared.get("spectrum_error", 0.1),
        shared.get("background_spectrum_error", 0.03),
    )
    fitted, sds, factors = [], [], []
    for counts, natural, tally in zip(spectrum.T, background * shape.T, known.T, strict=True):
        design = np.vstack([signals, natural])
        prior = np.r_[[1e-2] * len(signals), shape_sd**-2]
        signal = signals.sum(axis=0) / len(survey.windows)
        # Where each detector has a measured background of its own, its counting error is its own too.
        doubt = of_background**2 + (np.ptp(tally) > 0) / tally
        for _ in range(3):
            weighted = design / (natural + signal + (of_signal * signal) ** 2 + doubt * natural**2 + 1e-3)
            covariance = np.linalg.inv(weighted @ design.T + np.diag(prior))
            shares = covariance @ (weighted @ (counts - natural))
            signal = shares[:-1].clip(0) @ signals
        fitted.append(shares[:-1])
        factors.append(max(1 + shares[-1], 0))
        sds.append(np.sqrt(covariance.diagonal()[:-1]))
    # The ground under a source is not known exactly, and what is missing of it passes for the source's.
    ground_sd = np.hypot(shared.get("background_error", 0), shared.get("background_variation", 0))
    weights = signals / (survey.counts + 1 + (of_signal * signals.sum(axis=0)) ** 2)
    leftovers = ground_sd * (weights @ background) / (np.vecdot(weights, signals) + 1e-30)
    # The quiet readings may hold much of a source, so the background's spectrum is the fitted one.
    naturals = weights * background @ shape * factors + 1e-30
    return [
        NetSpectrum(counts, sd, natural / natural.sum(), float(leftover))
        for counts, sd, natural, leftover in zip(
            np.transpose(fitted), np.transpose(sds), naturals, leftovers, strict=True
        )
    ]


def _counts_by_origin(
    problem: Problem, scene: Scene, count: int, hot_spots: list[dict[str, Any]]
) -> tuple[np.ndarray, np.ndarray]:
    """Each reading's gross counts, shared out as finding × reading, and what is left for the background."""
    survey, model, readings, rows = problem.survey, problem.model, problem.readings, len(problem.survey)
    mix = origins(model.expected(scene, readings), readings, model.fixed | scene.shared)
    alone = (scene._replace(live=np.arange(len(scene.live)) == slot) for slot in np.flatnonzero(scene.live))
    signals = np.reshape(
        [model.expected(one, readings).signal.sum(WINDOW)[:rows] for one in alone], (count, rows)
    )
    signals = signals / (signals.sum(axis=0) + 1e-300) * mix.signal_share.sum(WINDOW)[:rows] * survey.counts
    for spot in hot_spots:
        distances = np.hypot(survey.x - spot["x"], survey.y - spot["y"])
        is_in = distances <= np.sort(distances)[spot["readings"] - 1]
        excess = survey.counts - signals.sum(axis=0) - spot["background_rate"] * survey.exposure
        signals = np.vstack([signals, is_in * excess.clip(0)])
    return signals, survey.counts - signals.sum(axis=0)
