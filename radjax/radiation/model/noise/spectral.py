"""How a reading's counts divide among the energy bands, given their total.

The total follows the survey's noise model, with its ground, drift and outliers. Those act on all energies
alike, so what is left is the mix of source and background. From the top down, each band is a binomial draw
from the counts in it and below. For Poisson counts that is exact.

Under the robust likelihood the draw is a double binomial (Efron, 1986), whose variance also holds the doubt
in the mix and in the two spectra. One reading in fifty may have any spectrum at all.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.special import gammaln, xlogy

from radjax.model.model import working_residual
from radjax.radiation.model.bands import Bands, background_splits, shares_of, through_air
from radjax.radiation.model.layout.predecessors import delayed
from radjax.radiation.model.noise.poisson import against_perfect_fit
from radjax.radiation.model.noise.robust import OUTLIERS
from radjax.radiation.model.readings import Column, Expectation, Readings
from radjax.runtime.arrays import fusion_barrier, quick_log, weighted_sum

LEAST = 1e-7  # Of a band's chance, either way.
RUN_LEVELS, FRESH = 4, 0.25  # A run has 2⁴ readings, and each adds this share of the ground's variance.


class Origins(NamedTuple):
    """A reading's counts by origin, given their total."""

    signal_share: Column
    variance: Column  # Of the logarithm of the signal over the background.


def origins(expected: Expectation, readings: Readings, shared: Mapping[str, Any]) -> Origins:
    """What a total has beyond its expectation goes to the signal and the background as their variances do."""
    signal, background = expected.signal + 1e-9, expected.background + 1e-9
    mean = signal + background
    if "signal_error" not in shared:
        return Origins(signal / mean, 0.0)
    of_signal = shared["signal_error"] ** 2 + readings.efficiency_variance + expected.variance / signal**2
    of_background = shared["background_error"] ** 2 + readings.background_variance
    of_background = of_background + shared.get("background_variation", 0) ** 2
    inverse = fusion_barrier(1 / (mean + of_signal * signal**2 + of_background * background**2))
    pull = (readings.counts - mean) * inverse
    signal = signal * (1 + of_signal * signal * pull).clip(0.05)
    background = background * (1 + of_background * background * pull).clip(0.05)
    variance = (of_signal * of_background * mean + of_signal + of_background) * mean * inverse
    return fusion_barrier(Origins(signal / (signal + background), variance))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BandCounts:
    """The distribution of each reading's counts in the bands, as lists by band from the second."""

    chances: list[Column]  # That a count in the band or below is in the band.
    dispersions: list[Column] | None  # The variance of its counts, over the binomial one.

    @classmethod
    def about(cls, expected: Expectation, readings: Readings, shared: Mapping[str, Any]) -> Self:
        bands, arriving = readings.bands, expected.spectrum
        assert bands is not None
        assert arriving is not None
        natural, shares = background_splits(bands, shared), arriving.shares
        if "attenuation" in shared:
            shares = through_air(shares, arriving.distance, shared.get("air_scatter", 0), bands, natural)
        shares = [share * response for share, response in zip(shares, bands.response, strict=True)]
        mix, whole = origins(expected, readings, shared), sum(shares)
        signal = fusion_barrier([share * (mix.signal_share / whole) for share in shares])
        background = [share * (1 - mix.signal_share) for share in shares_of(natural)]
        signals, backgrounds = (list(accumulate(part))[1:] for part in (signal, background))
        chances, dispersions = [], []
        for band, (split, draw) in enumerate(zip(natural, _draws(bands), strict=True)):
            inverse = 1 / (signals[band] + backgrounds[band] + 1e-20)
            chance = ((signal[band + 1] + background[band + 1]) * inverse).clip(LEAST, 1 - LEAST)
            if "spectrum_error" in shared:
                own, share = signal[band + 1] / (signals[band] + 1e-20), signals[band] * inverse
                # The chance's slope by the log odds of the ground's spectrum, and its variance from all else.
                slope, of_ground = (1 - share) * split * (1 - split), shared["background_spectrum_error"] ** 2
                variance = (
                    mix.variance * (share * (1 - share) * (own - split)) ** 2
                    + (shared["spectrum_error"] * share * own * (1 - own)) ** 2
                    + bands.background_variance[band] * slope**2
                )
                if readings.predecessors is not None:
                    chance, of_ground = _on_this_ground(chance, slope, variance, of_ground, *draw)
                dispersions.append(1 + draw[1] * (variance + of_ground * slope**2) / (chance * (1 - chance)))
            chances.append(chance)
        return cls(*fusion_barrier((chances, dispersions or None)))

    def log_likelihood(self, readings: Readings) -> Array:
        """That of all readings' bands, less `offset`."""
        ordinary = self._log_ordinary(readings)
        if self.dispersions is None:
            return weighted_sum(readings.weight, ordinary)
        odd = readings.log_odd_spectrum
        return weighted_sum(
            readings.weight,
            jnp.maximum(ordinary, odd) + quick_log(1 + jnp.exp(-jnp.abs(ordinary - odd).clip(max=40))),
        )

    def residuals(self, readings: Readings) -> Array:
        """A row for each band of each reading, in sds; and one for each reading's dispersions."""
        held, rows = jax.lax.stop_gradient, []
        share: Column = 1.0
        if self.dispersions is not None:
            share = held(jax.nn.sigmoid(self._log_ordinary(readings) - readings.log_odd_spectrum))
        of_dispersions: Column = 0.0
        for chance, dispersion, (counts, trials) in zip(
            self.chances, self.dispersions or [1.0] * len(self.chances), _draws(readings.bands), strict=True
        ):
            spread = chance * (1 - chance)
            # Halfway between the expected and the observed curvature, a step neither overshoots nor crawls.
            information = (trials / spread + counts / chance**2 + (trials - counts) / (1 - chance) ** 2) / 2
            score = share * (counts - trials * chance) / spread / dispersion
            rows.append(working_residual(chance, score, (share + 1e-3) * information / dispersion + 1e-6))
            if self.dispersions is not None:
                deviance = -2 * held(_against_best(chance, counts, trials) / dispersion)
                of_dispersions += share * (deviance - 1) / 2 * (dispersion / held(dispersion) - 1)
        if self.dispersions is not None:
            rows += _dispersion_rows(self.dispersions, share, of_dispersions, readings.weight)
        return jnp.concatenate([jnp.ravel(row if row.ndim < 2 else readings.weight * row) for row in rows])

    def _log_ordinary(self, readings: Readings) -> Column:
        terms = [
            _against_best(chance, *own)
            for chance, own in zip(self.chances, _draws(readings.bands), strict=True)
        ]
        if self.dispersions is None:
            return sum(terms)
        scaled = sum(term / dispersion for term, dispersion in zip(terms, self.dispersions, strict=True))
        return fusion_barrier(scaled - quick_log(jnp.minimum(prod(self.dispersions), 1e37)) / 2)


def offset(readings: Readings, is_robust: bool) -> float:
    """The constant that `BandCounts.log_likelihood` leaves out."""
    return float(np.sum(readings.weight * (_log_best(readings.bands) + is_robust * np.log1p(-OUTLIERS))))


def log_odd_spectrum(bands: Bands | None) -> np.ndarray:
    """For each reading: the log probability of its spectrum as an outlier, less its part of `offset`."""
    evenly = -sum(np.log1p(trials) for _, trials in _draws(bands))
    return np.log(OUTLIERS / (1 - OUTLIERS)) + evenly - _log_best(bands)


def _on_this_ground(
    chance: Column, slope: Column, variance: Column, prior: Column, counts: Column, trials: Column
) -> tuple[Column, Column]:
    """A band's chance once the readings just before have shown the ground's odds; and the doubt in those.

    Potassium, uranium and thorium change with the soil, so the odds hold along a run, but for a part that is
    new at each reading.
    """
    chance, slope, variance = fusion_barrier((chance, slope, variance + FRESH * prior * slope**2))
    weight = slope / (chance * (1 - chance) + trials * variance)
    sums = fusion_barrier([weight * (counts - trials * chance), weight * slope * trials])
    for level in range(RUN_LEVELS):
        sums = fusion_barrier([own + delayed(own, 2**level) for own in sums])
    pull, information = (delayed(own, 1) for own in sums)
    left = prior / (1 + prior * information)
    shift = (slope * left * pull).clip(-chance / 2, (1 - chance) / 2)
    return fusion_barrier((chance + shift, left + FRESH * prior))


def _dispersion_rows(dispersions: list[Column], share: Column, pull: Column, weight: Column) -> list[Array]:
    """Rows of value 0 for the information in the dispersions, and one row for their exact gradient."""
    change = sum(own / jax.lax.stop_gradient(own) - 1 for own in dispersions)
    whole = working_residual(jnp.sum(weight * pull), jnp.ones(()), jnp.full((), 1e-10))
    return [jnp.sqrt(share / (2 * len(dispersions))) * change, whole[None]]


def _draws(bands: Bands | None) -> list[tuple[Column, Column]]:
    """For each band from the second: its counts, and those in it and below."""
    assert bands is not None
    return list(zip(bands.counts, accumulate(bands.counts), strict=True))[1:]


def _against_best(chance: Column, counts: Column, trials: Column) -> Array:
    """The binomial log probability, less that at the best chance."""
    mean = trials * chance
    return against_perfect_fit(mean, counts) + against_perfect_fit(
        trials * (1 - chance), (trials - counts).clip(0)
    )


def _log_best(bands: Bands | None) -> np.ndarray:
    """The multinomial log probability of each reading's bands, at the best chances."""
    assert bands is not None
    counts = np.array(bands.counts)
    total = counts.sum(axis=0)
    return (
        gammaln(total + 1) - xlogy(total, total) + np.sum(xlogy(counts, counts) - gammaln(counts + 1), axis=0)
    )
