"""The robust likelihood where readings have errors in common: the ground's, and a drifting fix's.

A fix that is 2 m off makes a reading beside a source several times too high or too low, and the next reading
too. So the Student-t is here that of log(count + 10), and its location and scale are conditional on earlier
readings; see `radjax.radiation.model.ground`. The 10 keeps the scale linear where counts are few.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from radjax.model.model import working_residual
from radjax.radiation.model.ground import Deviations, Forecast, forecasts
from radjax.radiation.model.layout.predecessors import delayed
from radjax.radiation.model.noise import robust
from radjax.radiation.model.noise.robust import DEGREES, OUTLIERS, ROUNDING, Robust
from radjax.radiation.model.readings import WINDOW, Column, Expectation, Readings
from radjax.runtime.arrays import fusion_barrier, log, quick_log, sqrt

OFFSET = 10.0
LAGS = 3  # The readings just before that tell of the fix's error: one for each of its slopes.
# The correlation of the signal's model error between two readings in a row, each of which sees a source
# from nearly the same side.
PERSISTENCE = 0.8


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Correlated(Robust):
    """The fields of `Noise` describe the likeliest part of each conditional, to first order."""

    centre: Column = None  # The logarithm's location, before earlier readings are known.
    deviations: Deviations = None  # type: ignore[assignment]
    parts: list[Forecast] = None  # type: ignore[assignment]

    @classmethod
    def about(cls, expected: Expectation, readings: Readings, shared: Mapping[str, Any]) -> Self:
        before, track = readings.predecessors, readings.track
        assert before is not None
        signal, background, slopes = fusion_barrier((expected.signal, expected.background, expected.slopes))
        level = high = low = signal + background + OFFSET
        if slopes is None:
            centre, spread = log(level), 0.0
        else:
            # A source's rate is far from linear over the fix's error, but its logarithm nearly is.
            step = sqrt(expected.variance + 1e-6)
            high, low = fusion_barrier((level + step, (level - step).clip(OFFSET / 2)))
            top, bottom = log(high), log(low)
            centre, spread, level = fusion_barrier(((top + bottom) / 2, (top - bottom) / 2, sqrt(high * low)))
        inverse = fusion_barrier(1 / level)
        of_background, of_signal = background * inverse, (1 - (background + OFFSET) * inverse).clip(0)
        counting = _counting_variance(level)
        relative = shared["signal_error"] ** 2 + readings.efficiency_variance
        roughness = shared["background_error"] ** 2 + readings.background_variance
        variance = counting + spread**2 + relative * of_signal**2 + roughness * of_background**2
        covariances = []
        if track is not None:
            of_passing, of_drift = [of_signal * shared["signal_error"]], []
            if slopes is not None:
                east, north, either_way, *of_heading = (slope * spread / step for slope in slopes)
                of_fix = east, north, either_way
                # The next order in the fix's error, for a rate that falls with the square of the distance.
                curvature = sum(slope**2 for slope in of_fix) / 2
                variance, of_passing = variance + curvature**2, [*of_passing, *of_heading, curvature]
                if "position_drift" in shared:
                    drift = shared["position_drift"]
                    share = drift / sqrt(drift**2 + shared.get("position_error", 0) ** 2)
                    of_drift = [slope * share for slope in of_fix]
            covariances = _covariances(fusion_barrier(of_passing), fusion_barrier(of_drift), track.memory)
        centre = centre - counting / 2  # The mean of a logarithm is below the logarithm of the mean.
        value = log(readings.counts + OFFSET) - centre
        own = fusion_barrier(Deviations(value, of_background, variance, covariances))
        parts = fusion_barrier(forecasts(own, before, readings.weight, shared))
        # Counting noise follows the forecast, or a source would be the only way to explain a plateau's.
        foreseen = level * level.__array_namespace__().exp(parts[0].mean.clip(-20, 20))
        change = fusion_barrier(_counting_variance(foreseen) - counting)
        parts = [part._replace(variance=(part.variance + change).clip(1e-10)) for part in parts]
        constant = (roughness + parts[0].ground.variance) * background**2 + expected.variance
        return cls(signal, background, constant, relative, centre, own, parts)

    def log_prob(self, counts: Column) -> Column:
        return quick_log(self._probability(counts, [part[:3] for part in self.parts]))

    def cdf(self, counts: Column) -> np.ndarray:
        edge = np.log(np.maximum(counts, 0) + OFFSET + 0.5) - self.centre
        ordinary = sum(
            part.weight * robust.student_cdf(edge - part.mean, part.variance) for part in self.parts
        )
        return robust.with_outliers_cdf(ordinary, counts, self.mean)

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """Each count given the earlier readings as they were measured."""
        shape = self.deviations.value.shape
        ends = np.cumsum([np.broadcast_to(part.weight, shape) for part in self.parts], axis=0)
        chosen = np.sum(rng.random(shape) > ends[:-1], axis=0)
        mean, variance = (np.choose(chosen, [part[field] for part in self.parts]) for field in (1, 2))
        logs = self.centre + mean + np.sqrt(variance) * rng.standard_t(DEGREES, shape)
        return robust.with_outliers(np.rint(np.exp(logs.clip(max=40)) - OFFSET).clip(0), self.mean, rng)

    def residuals(self, readings: Readings) -> Array:
        """Rows for the information in each location and each scale, and one row for the exact gradient.

        The first rows have the values that `suggest_sources` wants: each reading's own excess.
        """
        held, counts = jax.lax.stop_gradient, readings.counts
        moments = [
            (part.weight + 0 * self.centre, part.mean + self.centre, part.variance) for part in self.parts
        ]
        fixed = held(self)

        def log_likelihood(moments: list, mean: Column) -> Array:
            relative = [(weight, location - fixed.centre, variance) for weight, location, variance in moments]
            return jnp.sum(readings.weight * jnp.log(fixed._probability(counts, relative, mean)))

        moving = moments, self.mean + 0 * self.centre
        slopes = fusion_barrier(jax.grad(log_likelihood, (0, 1))(*held(moving)))
        shares, scales, precisions = fixed._responsibilities(counts)
        precision, ordinary = sum(precisions), sum(shares)
        weights = fusion_barrier([part / (precision + 1e-30) for part in precisions])
        location = sum(weight * own for weight, (_, own, _) in zip(weights, moments, strict=True))
        of_scale = fusion_barrier([share / scale for share, scale in zip(shares, scales, strict=True)])
        log_scale = sum(weight * own for weight, (*_, own) in zip(of_scale, moments, strict=True))
        # An outlier's curvature is set so that a far one pulls for a source as any other far reading does.
        root = readings.weight * jnp.sqrt(0.75 * precision + 0.15 * (1 - ordinary))
        excess = jnp.arcsinh(fixed.deviations.value * jax.lax.rsqrt(scales[-1]) / 3) * 3 * readings.weight
        first = excess - root * (location - held(location))
        second = readings.weight * (DEGREES / (DEGREES + 3) / 2) ** 0.5 * (log_scale - held(log_scale))
        terms = zip(jax.tree.leaves(slopes), jax.tree.leaves(moving), strict=True)
        rest = jnp.sum(sum(slope * quantity for slope, quantity in terms) + excess * first)
        return jnp.concatenate(
            [first.ravel(), second.ravel(), working_residual(rest, jnp.ones(()), jnp.full((), 1e-10))[None]]
        )

    def gross(self) -> Robust:  # type: ignore[override]
        return Robust(self.signal, self.background, self.constant, self.relative).gross()

    def ground(self, counts: Column) -> np.ndarray:
        """The factor on the background at each reading, given it and the earlier ones."""
        shares = self._responsibilities(counts)[0]
        own, estimate = self.deviations, 0.0
        for share, part in zip(shares, self.parts, strict=True):
            gain = own.share * part.ground.variance / part.variance
            estimate += share * (part.ground.mean + gain * (own.value - part.mean))
        return np.exp(estimate + (1 - sum(shares)) * self.parts[0].ground.mean)

    def surprise(self, change: Column, readings: Readings, shared: Mapping[str, Any]) -> Column:
        """What the ground leaves unexplained of a small rise in the gross counts.

        Each reading takes the kinder of two forecasts: from the run behind it, or from the last reading. One
        that falls back from a peak is no surprise, since the peak may have been a surface of its own.
        """
        assert readings.predecessors is not None
        scale = 1e-6 / (change.max(axis=-1, keepdims=True) + 1e-300) / np.exp(self.centre.sum(WINDOW))
        own = self.deviations._replace(value=(change * scale)[..., None, :])
        parts = forecasts(own, readings.predecessors, readings.weight, shared)[:2]
        return (change - np.max([part.mean.sum(WINDOW) for part in parts], axis=0) / scale).clip(0, change)

    def _probability(self, counts: Column, moments: list, mean: Column | None = None) -> Array:
        """That of each count, given each part's weight, mean and variance."""
        low = jnp.log(counts + (OFFSET - 0.5))
        width = fusion_barrier(jnp.log1p(1 / (counts + (OFFSET - 0.5))))
        middle = fusion_barrier(low + width / 2) - self.centre
        ordinary = sum(
            weight * robust.student_interval(middle - location, width, variance, counts < 0.5)
            for weight, location, variance in moments
        )
        outlier = robust.as_outlier(counts, self.mean if mean is None else mean)
        return fusion_barrier(((1 - OUTLIERS) * ordinary + outlier).clip(1e-37))

    def _responsibilities(self, counts: Column) -> tuple[list[Column], list[Column], list[Column]]:
        """For each part: its probability given the count, its squared scale, and its weight in a fit."""
        shifted, densities, scales, precisions = counts + OFFSET, [], [], []
        for part in self.parts:
            scales.append(part.variance + ROUNDING / shifted**2)
            inverse = 1 / (DEGREES * scales[-1] + (self.deviations.value - part.mean) ** 2)
            densities.append(part.weight * 0.75 * (DEGREES * scales[-1] * inverse) ** 2 * sqrt(inverse))
            precisions.append((DEGREES + 1) * inverse)
        total = sum(densities) + shifted * robust.as_outlier(counts, self.mean) / (1 - OUTLIERS) + 1e-37
        shares = [density / total for density in densities]
        return shares, scales, [share * own for share, own in zip(shares, precisions, strict=True)]


def _counting_variance(level: Column) -> Column:
    """That of the logarithm, where the mean count is `level` less the offset."""
    return (level - OFFSET).clip(1e-3) / level.clip(OFFSET) ** 2


def _covariances(passing: list[Column], drift: list[Column], memory: Column) -> list[Column]:
    """With each of the readings just before, from the sds of errors that soon pass and of the drift's."""
    covariances, kept = [], 1.0
    for lag in range(1, LAGS + 1):
        kept = kept * delayed(memory, lag - 1)
        of_passing, of_drift = (sum(error * delayed(error, lag) for error in own) for own in (passing, drift))
        covariances.append(kept * (PERSISTENCE**lag * of_passing + of_drift))
    return covariances
