"""Natural ground: surfaces such as grass, asphalt and granite, on each of which the background wanders.

The ground is integrated out. Each reading is predicted from a few earlier ones (Vecchia, 1988), and the
product of these conditionals is a proper likelihood whose cost is linear in the readings. A conditional is a
mixture over which of those readings lie on the same surface (Zheng, Kottas and Sansó, 2023), which is what
lets the ground have steps and plateaus.

Everything here is on the logarithm of the counts, where these effects add up.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax

from radjax.radiation.model.layout.predecessors import Link, Predecessors, delayed
from radjax.radiation.model.readings import Column
from radjax.runtime.arrays import fusion_barrier, sqrt, take_last

MOST_CONTRAST = 3.0  # Natural ground is seldom over three times its surroundings, or under a third.
EVEN = 0.04  # Ground whose background varies by less counts as even.
MOST_SDS = 4.0  # A reading further off than that, beyond the ground, says no more about the next one.
# Where there is an edge, the chances that a reading is like only the last, only the run beside, or like the
# commonest surface. That one is within this share of the whole variation from the background's level.
AT_AN_EDGE, COMMONEST = (0.75, 0.2, 0.05), 0.25
SETTINGS = {"amplitude": "background_variation", "length_m": "background_length"}  # As a result lists them.
TINY = 1e-9  # A variance for the readings that come before the first.
DISCORD = 3.0  # The squared difference, in sds, at which two runs are as likely on two surfaces as on one.


class Deviations(NamedTuple):
    """How each reading departs from its expectation, and what can make it do so."""

    value: Column
    share: Column  # The background's, of the expectation. The ground acts in proportion.
    variance: Column  # Of all but the ground: counting, model error and the detector's position.
    covariances: list[Column]  # Of that with those of the readings just before, on a track.


class Ground(NamedTuple):
    """What is known of the ground's deviation at each reading."""

    mean: Column
    variance: Column


class Sums(NamedTuple):
    """What a run of readings says of the ground, whose best estimate is the first over the second."""

    pull: Column
    information: Column


class Forecast(NamedTuple):
    """One of the mixture's parts: a reading's deviation, given the earlier ones."""

    weight: Column
    mean: Column
    variance: Column
    ground: Ground


def forecasts(
    own: Deviations, before: Predecessors, weight: Column, shared: Mapping[str, Any]
) -> list[Forecast]:
    """The parts of each reading's conditional, the usual one first. `weight` is 0 for padding."""
    limit = math.log(MOST_CONTRAST) * own.share + MOST_SDS * sqrt(own.variance)
    own = own._replace(value=fusion_barrier(own.value.clip(-limit, limit)))
    last = fusion_barrier(
        jax.tree.map(lambda column: _linked(column, before.last, 1), own._replace(covariances=[]))
    )
    if "background_variation" not in shared:
        ground = Ground(0 * own.value, 0 * own.value)
        return _from_further_back([_on_other_surface(1.0, ground, 0.0, own, last)], ground, own)
    prior = shared["background_variation"] ** 2
    wander = 2 * prior / shared["background_length"]  # The variance that a metre adds on one surface.
    sums = _over_runs(weight * own.share / own.variance, own, wander, before)

    def from_run(sums: Sums, distance: Column) -> Ground:
        gain = prior / (1 + sums.information * (prior + wander * distance))
        return fusion_barrier(Ground(gain * sums.pull, prior * (1 - gain * sums.information)))

    of_behind, of_beside = (
        fusion_barrier(Sums(*(_linked(column, link, 2) for column in sums)))
        for link in (before.behind, before.beside)
    )
    behind = from_run(_merged(of_behind, of_beside, wander * before.across), before.behind.distance)
    since_last, edges = wander * before.last.distance, before.edges
    going_on, old_fit = _on_last_surface(behind, since_last, own, last)
    begun, new_fit = _on_last_surface(Ground(0.0, prior), since_last, own, last)
    # The last reading may already have been the first on a new surface.
    is_stale = fusion_barrier(edges * new_fit / (edges * new_fit + (1 - edges) * old_fit + 1e-20))
    only_last, only_beside, neither = (edges * chance for chance in AT_AN_EDGE)
    parts = [
        going_on._replace(weight=(1 - edges) * (1 - is_stale)),
        begun._replace(weight=(1 - edges) * is_stale + only_last),
        _on_other_surface(only_beside, from_run(of_beside, before.beside.distance), prior, own, last),
        _on_other_surface(neither, Ground(0.0, COMMONEST**2 * prior), prior, own, last),
    ]
    return _from_further_back(parts, behind, own)


def _linked(values: Column, link: Link, rows_back: int) -> Column:
    return delayed(values, rows_back) if link.row is None else take_last(values, link.row)


def _over_runs(precision: Column, own: Deviations, wander: Any, before: Predecessors) -> Sums:
    """Those of the run that ends at each reading."""
    sums = fusion_barrier(Sums(precision * own.value, precision * own.share))
    for level, span in enumerate(before.spans):
        sums = _merged(
            sums, fusion_barrier(Sums(*(delayed(column, 2**level) for column in sums))), wander * span
        )
    return sums


def _merged(own: Sums, other: Sums, wander: Column) -> Sums:
    """Another run counts as far as it agrees, and as the variance that the ground gains on the way allows."""
    kept = fusion_barrier(1 / (1 + other.information * wander))
    pull, information = kept * other.pull, kept * other.information
    scale = own.information * information * (own.information + information) + 1e-6
    discord = (own.pull * information - pull * own.information) ** 2 / scale
    agreement = fusion_barrier(1 / (1 + (discord / DISCORD) ** 2))
    return fusion_barrier(Sums(own.pull + agreement * pull, own.information + agreement * information))


def _on_last_surface(
    ground: Ground, wander: Column, own: Deviations, last: Deviations
) -> tuple[Forecast, Column]:
    """The forecast if the last reading shares this ground; and about how likely that reading then was."""
    inverse = 1 / (last.share**2 * (ground.variance + wander) + last.variance + TINY)
    surprise, tie = last.value - last.share * ground.mean, last.share * ground.variance
    covariance = own.share * tie + sum(own.covariances[:1])
    mean = own.share * ground.mean + covariance * inverse * surprise
    variance = own.share**2 * ground.variance + own.variance - covariance**2 * inverse
    updated = Ground(ground.mean + tie * inverse * surprise, ground.variance - tie**2 * inverse)
    return Forecast(1.0, mean, variance, updated), sqrt(inverse) / (1 + surprise**2 * inverse / 16) ** 8


def _on_other_surface(chance: Any, ground: Ground, prior: Any, own: Deviations, last: Deviations) -> Forecast:
    """The last reading then tells only of the signal's errors."""
    covariance = sum(own.covariances[:1])
    gain = covariance / (last.share**2 * prior + last.variance + TINY)
    variance = own.share**2 * ground.variance + own.variance - gain * covariance
    return Forecast(chance, own.share * ground.mean + gain * last.value, variance, ground)


def _from_further_back(parts: list[Forecast], ground: Ground, own: Deviations) -> list[Forecast]:
    """With what the readings before the last tell of the signal's errors, by Gaussian elimination."""
    lags, bands = range(len(own.covariances) + 1), [own.variance, *own.covariances]
    if len(lags) < 3:
        return parts
    matrix = {(i, j): delayed(bands[j - i], i) for i in lags for j in lags[i:]}
    left = {i: delayed(own.value - own.share * ground.mean, i) for i in lags[1:]}
    change = explained = 0.0
    for pivot in lags[1:]:
        inverse = fusion_barrier(1 / (matrix[pivot, pivot] + TINY))
        if pivot > 1:
            change = change + matrix[0, pivot] * inverse * left[pivot]
            explained = explained + matrix[0, pivot] ** 2 * inverse
        for j in lags[pivot + 1 :]:
            gain = matrix[pivot, j] * inverse
            left[j] = left[j] - gain * left[pivot]
            matrix[0, j] = matrix[0, j] - gain * matrix[0, pivot]
            for k in lags[j:]:
                matrix[j, k] = matrix[j, k] - gain * matrix[pivot, k]
    change, explained = fusion_barrier((change, explained))
    return [part._replace(mean=part.mean + change, variance=part.variance - explained) for part in parts]
