"""Energy bands: the few broad parts of the spectrum in which the sampler tells sources from the ground.

A spectrum of n bands is given by n - 1 *splits*: that of a band is its share of the counts in it and below.
Each source has splits of its own, `band_2` and up. Those of the background are the measured ones, with their
odds multiplied by `background_band_2` and up.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from radjax.radiation.spectra.attenuation import in_air
from radjax.radiation.survey.survey import Survey

# In keV. They part Am-241, then Co-57, then Ba-133, I-131 and Ir-192, then Cs-137, and then Co-60.
EDGES = (85, 260, 560, 740)
SPLITS = tuple(f"band_{number}" for number in range(2, len(EDGES) + 2))
QUIET = 0.5  # The share of each detector's readings, the lowest, that show the background's spectrum.


class Bands(NamedTuple):
    """Lists by band, the lowest first. But for `attenuation`, they hold arrays of 1 × reading."""

    counts: list[Any]
    background: list[Any]  # Its splits, as measured or as the quiet readings have them.
    background_variance: list[Any]  # Of the log odds of each, from counting.
    response: list[Any]  # Of the reading's detector to the band, relative to the usual detector's.
    attenuation: list[Any]  # By the air, per metre.


def has_counts_outside_windows(survey: Survey) -> bool:
    """Whether the gross counts exceed those of the windows. The rest goes into the lowest band."""
    return bool(survey.counts.sum() > 1.02 * np.asarray(survey.spectrum).sum())


def band_numbers(survey: Survey) -> np.ndarray:
    """The band of each window, from 0. Bands that have no window are left out of the numbering."""
    bands = np.searchsorted(EDGES, np.mean(survey.windows, axis=1))
    return np.searchsorted(np.union1d(bands, [0] * has_counts_outside_windows(survey)), bands)


def band_count(survey: Survey) -> int:
    return 1 if survey.spectrum is None else int(band_numbers(survey).max()) + 1


def band_energies(survey: Survey) -> list[float]:
    """In keV: the middle of each band's middle window."""
    middles, numbers = np.mean(survey.windows, axis=1), band_numbers(survey)
    of_bands = (middles[numbers == band] for band in range(numbers.max() + 1))
    return [float(np.median(own)) if len(own) else EDGES[0] for own in of_bands]


def background_counts(survey: Survey, measured: Survey | None) -> np.ndarray:
    """Reading × window: counts that show the spectrum of each reading's background.

    They are its detector's in the measured background, or else in the quiet part of the survey itself.
    """
    assert survey.spectrum is not None
    numbers = survey.detector_numbers
    if measured is not None and measured.spectrum is not None:
        known = (
            {} if measured.detector is None else dict(zip(measured.detector, measured.spectrum, strict=True))
        )
        labels = [None] if survey.detector is None else dict.fromkeys(survey.detector)
        # A detector that was never measured has the others' spectrum, on as few counts as say 10%.
        pooled = measured.spectrum.sum(axis=0)
        typical = (
            pooled * min(1, 100 * len(pooled) / (pooled.sum() + 1))
            if known and None not in labels
            else pooled
        )
        return np.array([known.get(label, typical) for label in labels])[numbers]
    groups = numbers if np.bincount(numbers).min() >= 8 else 0 * numbers
    rates, sums = survey.counts / survey.exposure, []
    for group in range(groups.max() + 1):
        own = groups == group
        sums.append(survey.spectrum[own & (rates <= np.quantile(rates[own], QUIET))].sum(axis=0))
    return np.array(sums)[groups]


def counts_in_bands(survey: Survey) -> np.ndarray:
    """Band × reading."""
    counts = _added_up(np.asarray(survey.spectrum), survey)
    counts[0] = (survey.counts - counts[1:].sum(axis=0)).clip(0)
    return counts


def _added_up(spectra: np.ndarray, survey: Survey) -> np.ndarray:
    return (band_numbers(survey) == np.arange(band_count(survey))[:, None]) @ spectra.T


def find_bands(survey: Survey, background: np.ndarray, is_other_make: np.ndarray | float) -> Bands:
    """Those of a survey with several, from its `background_counts`.

    A detector of another make, which sees less of the background in a band, sees less of a source there too.
    `is_other_make` says for each reading how surely it has such a detector, from 0 to 1.
    """
    assert survey.spectrum is not None
    counts, quiet = counts_in_bands(survey), _added_up(background, survey) + 0.5
    # The rest of the gross counts is about as large a share of the background.
    quiet[0] += quiet.sum(axis=0) * max(survey.counts.sum() / (survey.spectrum.sum() + 1) - 1, 0)
    below = quiet.cumsum(axis=0)
    shares = quiet / below[-1]
    return Bands(
        list(counts[:, None]),
        list((quiet[1:] / below[1:])[:, None]),
        list((1 / quiet[1:] + 1 / below[:-1])[:, None]),
        list((shares / np.median(shares, axis=1, keepdims=True))[:, None] ** is_other_make),
        [np.full((1, 1), in_air(kev)) for kev in band_energies(survey)],
    )


def shares_of(splits: Sequence[Any]) -> list[Any]:
    """Each band's share of a spectrum, the lowest first."""
    shares, left = list[Any](), 1.0
    for split in reversed(splits):
        shares, left = [left * split, *shares], left * (1 - split)
    return [left, *shares]


def splits_in(source: Mapping[str, Any]) -> list[Any]:
    """A source's splits; none if the model has no bands."""
    return [source[name] for name in SPLITS if name in source]


def background_splits(bands: Bands, shared: Mapping[str, Any]) -> list[Any]:
    """For each reading, under these values of the shared parameters."""
    factors = (shared.get(f"background_{name}", 1.0) for name in SPLITS)
    return [own * by / (1 + own * (by - 1)) for own, by in zip(bands.background, factors, strict=False)]


def through_air(
    shares: list[Any], distance: Any, scatter: Any, bands: Bands, background: list[Any]
) -> list[Any]:
    """A spectrum after so many metres of air, to a common factor.

    Each band loses counts by its own attenuation, to first order as linear build-up has it. The share
    `scatter` of those is counted in the bands below, in the proportions of the background, which is itself
    mostly scattered photons.
    """
    arrived, falling = [], 0.0
    for share, attenuation, split in zip(
        shares[:0:-1], bands.attenuation[:0:-1], background[::-1], strict=True
    ):
        kept = share / (1 + attenuation * distance)
        arrived.append(kept + falling * split)
        falling = falling * (1 - split) + scatter * (share - kept)
    return [shares[0] / (1 + (1 - scatter) * bands.attenuation[0] * distance) + falling, *arrived[::-1]]
