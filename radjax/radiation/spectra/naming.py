"""Which nuclide gave a spectrum: the evidence for each, over its ensemble of templates.

A template is taken to be off in each window by some tolerance, as a share of its counts there. On the scale
asinh(counts / s), where s is the noise over the tolerance, that and the noise are one error of one size.
A quick fit ranks the templates, and the best are then fitted on that scale.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from radjax.radiation.spectra.nuclides import NATURAL, UNKNOWN, Nuclide
from radjax.radiation.spectra.templates import (
    DRAWS,
    crowded_templates,
    line_templates,
    ore_templates,
    soil_variations,
    templates,
)
from radjax.radiation.spectra.windows import Windows

# The prior: the library's nuclides share the first evenly, and pairs of them the second.
OF_SINGLES, OF_PAIRS, OF_NATURAL, OF_UNKNOWN = 0.78, 0.02, 0.1, 0.1
# Reactors leave the first two pairs, and soil gauges hold the third. Each has these odds on any other pair.
USUAL_PAIRS, USUAL_ODDS = ({"Cs-137", "Co-60"}, {"Co-60", "Eu-152"}, {"Cs-137", "Am-241"}), 50
UNKNOWN_LINES = (1, 2, 3, 4, 6)  # Half of the unknown nuclides have so many lines. The others have many.
# Each is equally likely. An unknown nuclide may have more lines than were fitted, and so be further off.
TOLERANCES, UNKNOWN_TOLERANCES = (0.06, 0.12, 0.24), (0.06, 0.12, 0.24, 0.48)
DEGREES = 8  # Of the Student-t errors.
SOFT_KEV = 45.0  # There the tolerance doubles, for fluorescence and the crystal's uneven light.
# An ensemble is sparse, so a template may move along its main axes, by the tolerance times its spread.
AXES = 5
LEFTOVER = 0.1  # Of a source's counts, the sd of those that are the background's.
LEAK = 0.01  # Of the counts in the windows beside it, which tails may put into a window.
PILE_UP = 2e-4  # Of all the counts, which may turn up in any window.
BEST, OTHERS, BEST_PAIRS = 24, 8, 3  # Templates to fit, a few that stand for the rest, and pairs to try.


class NetSpectrum(NamedTuple):
    """What one source adds to each window, on any scale."""

    counts: np.ndarray
    sd: np.ndarray
    background: np.ndarray  # The background's shares.
    background_sd: float  # Of how much background the counts still hold, on their scale.


def nuclide_probabilities(
    net: NetSpectrum, windows: Windows, library: Mapping[str, Nuclide]
) -> dict[str, float]:
    """By name, the likeliest first. Two nuclides in one place have a name such as `Cs-137 + Co-60`."""
    fits = _Fits(net, windows)
    ensembles = {name: templates(nuclide, windows) for name, nuclide in library.items()}
    logs = {
        name: math.log(OF_SINGLES / len(ensembles)) + fits.log_evidence([own])
        for name, own in ensembles.items()
    }
    # Half of the natural sources are more of the ground itself, and half are ores.
    natural = net.background * soil_variations(windows), ore_templates(windows)
    logs[NATURAL] = math.log(OF_NATURAL / 2) + logsumexp([fits.log_evidence([own]) for own in natural])
    few = logsumexp(list(fits.of_any_lines())) - math.log(len(UNKNOWN_LINES))
    many = fits.log_evidence([crowded_templates(windows)], UNKNOWN_TOLERANCES)
    logs[UNKNOWN] = math.log(OF_UNKNOWN / 2) + np.logaddexp(few, many)
    white = {name: fits.whitened(own[: DRAWS // 8]) for name, own in ensembles.items()}
    pairs = sorted(
        combinations(ensembles, 2), key=lambda pair: fits.misfit([white[name] for name in pair]).min()
    )
    odds = {pair: USUAL_ODDS if set(pair) in USUAL_PAIRS else 1 for pair in pairs}
    for pair in pairs[:BEST_PAIRS]:
        evidence = fits.log_evidence([ensembles[name] for name in pair])
        logs[" + ".join(pair)] = math.log(OF_PAIRS * odds[pair] / sum(odds.values())) + evidence
    chances = zip(logs, softmax(list(logs.values())).tolist(), strict=True)
    return dict(sorted(chances, key=lambda pair: -pair[1]))


class _Fits:
    """One spectrum, scaled to about one count in all, and the means to fit templates to it."""

    def __init__(self, net: NetSpectrum, windows: Windows) -> None:
        total = net.counts.clip(0).sum() + net.sd.min()
        self.windows, self.counts = windows, net.counts / total
        beside = np.convolve(self.counts.clip(0), [1, 0, 1])[1:-1]
        self.sd = np.sqrt((net.sd / total) ** 2 + (LEAK * beside) ** 2 + PILE_UP**2)
        self.leftover = net.background * math.hypot(net.background_sd / total, LEFTOVER)
        self.softness = 1 + (SOFT_KEV / np.mean(windows, axis=1)) ** 2
        # Judged by its own height alone, a peak that a template lacks would seem no great miss.
        level = np.sqrt(self.counts.clip(0) * np.minimum(self.counts.clip(0), beside / 2))
        self.weights = 1 / np.hypot(self.sd, TOLERANCES[-1] * self.softness * level)
        self.target = self.whitened(self.counts).astype(np.float32)

    def whitened(self, spectra: np.ndarray) -> np.ndarray:
        """For the quick fit: in sds, and less what the leftover background could explain."""
        along = self.leftover * self.weights
        shrink = (1 - (1 + along @ along) ** -0.5) / (along @ along + 1e-30)
        matrix = self.weights[:, None] * (np.eye(len(along)) - shrink * np.outer(along, along))
        return spectra @ matrix.astype(spectra.dtype)

    def misfit(self, white: list[np.ndarray]) -> np.ndarray:
        """The quick fit's χ² for each row of these whitened ensembles."""
        misfit, parts = self.target @ self.target, list(white)
        while parts:
            first, *parts = parts
            misfit = misfit - np.vecdot(first, self.target).clip(0) ** 2 / (np.vecdot(first, first) + 1e-12)
            parts = [_without(first, other) for other in parts]
        return misfit

    def of_any_lines(self) -> Iterator[float]:
        """The log evidence of each number of lines, which are placed one by one where they help most."""
        lines = line_templates(self.windows)
        white, left, chosen, rows = self.whitened(lines), self.target[None, None], [], np.arange(len(lines))
        for count in range(1, max(UNKNOWN_LINES) + 1):
            best = (np.vecdot(white, left) / np.sqrt(np.vecdot(white, white) + 1e-6)).argmax(axis=1)
            chosen.append(lines[rows, best])
            left, white = (_without(white[rows, best, None], other) for other in (left, white))
            if count in UNKNOWN_LINES:
                # The lines may come in any order.
                yield (
                    self.log_evidence(chosen, UNKNOWN_TOLERANCES)
                    + math.lgamma(count + 1)
                    - count * math.log(lines.shape[1])
                )

    def log_evidence(self, ensembles: list[np.ndarray], tolerances: tuple = TOLERANCES) -> float:
        """That the spectrum is a sum of one row of each ensemble, by Laplace's method in their amounts."""
        size, count = len(ensembles[0]), len(ensembles)
        order = np.argsort(self.misfit([self.whitened(ensemble) for ensemble in ensembles]))
        rows = np.r_[order[:BEST], order[np.linspace(BEST, size - 1, 2 * OTHERS + 1).astype(int)[1::2]]]
        log_weights = np.log(np.r_[[1] * BEST, [(size - BEST) / OTHERS] * OTHERS] / size / len(tolerances))
        own = np.stack([ensemble[rows] for ensemble in ensembles], axis=1)
        moves = own.mean(axis=1, keepdims=True) * _main_axes(ensembles)[:AXES]
        parts = np.concatenate([own, moves, 0 * own[:, :1] + self.leftover], axis=1)
        is_move, sizes = (
            np.r_[[False] * count, [True] * moves.shape[1], False],
            np.reshape(tolerances, (-1, 1, 1)),
        )
        parts, tolerance = parts * np.where(is_move[:, None], sizes[..., None], 1), sizes * self.softness
        # An amount of a nuclide is between 0 and 1. Those of the moves and the background are 0 ± 1.
        prior = np.diag([1e-3] * count + [1] * (len(is_move) - count))
        scale = self.sd / tolerance
        goal, weights = self.counts, self.weights**2
        for _ in range(4):
            weighted = parts * weights[..., None, :]
            information = weighted @ parts.mT + prior
            amounts = np.linalg.solve(information, weighted @ goal[..., None])[..., 0]
            amounts[..., :count] = amounts[..., :count].clip(0)
            mean = np.vecmat(amounts, parts)
            miss, slope = (
                np.arcsinh(self.counts / scale) - np.arcsinh(mean / scale),
                1 / np.hypot(mean, scale),
            )
            goal = mean + miss.clip(-0.8) / slope
            weights = (DEGREES + 1) / (DEGREES * tolerance**2 + miss**2) * slope**2
        misfits = (DEGREES + 1) / 2 * np.log1p((miss / tolerance) ** 2 / DEGREES)
        misfits += np.log(tolerance * np.hypot(self.counts, scale))
        # No amount's posterior is wider than its prior. Shares that add up to 1 have the density (n - 1)!.
        widths = -np.linalg.slogdet(information + 2 * np.pi * (prior < 1) * np.eye(len(prior)))[1] / 2
        occam = widths + count * math.log(2 * np.pi) / 2 + math.lgamma(count)
        penalty = np.vecdot(amounts[..., count:], amounts[..., count:]) / 2
        return float(logsumexp(occam - misfits.sum(axis=-1) - penalty + log_weights))


def _main_axes(ensembles: list[np.ndarray]) -> np.ndarray:
    """Axis × window: relative changes of one sd, along the principal components of the ensembles' mean."""
    logs = np.log(np.mean([ensemble[:: len(ensemble) // 256 | 1] for ensemble in ensembles], axis=0) + LEAK)
    _, sizes, axes = np.linalg.svd(logs - logs.mean(axis=0), full_matrices=False)
    return sizes[:, None] * axes / len(logs) ** 0.5


def _without(direction: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The vectors less their parts along the direction, row by row."""
    return (
        vectors
        - direction * (np.vecdot(vectors, direction) / (np.vecdot(direction, direction) + 1e-12))[..., None]
    )
