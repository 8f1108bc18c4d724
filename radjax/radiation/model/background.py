"""The background: the count rate without sources, whether given, inferred or varying over the ground."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax

from radjax.radiation.model.field.predictor import Predictor
from radjax.radiation.model.ranges import Range, Scales
from radjax.radiation.model.readings import WINDOW, Column, Expectation, Readings
from radjax.runtime.arrays import fusion_barrier

DRIFT = 1 / 0.7  # The factor by which a background may have changed since it was measured.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Background:
    """`Readings.background`, times an inferred level and a field where there are those.

    Attributes:
        level: The parameter that multiplies it: `background_rate` if no background was given,
            `background_scale` if the given one may have drifted, and None if that is exact.
        predictor: Of the field, if the background varies over the ground.
    """

    level: str | None = field(default=None, metadata={"static": True})
    predictor: Predictor | None = None

    def priors(self, scales: Scales) -> dict[str, Range | str]:
        """That of its level."""
        if self.level == "background_scale":
            return {self.level: Range(1 / DRIFT, DRIFT)}
        # Up to twice the mean rate, and far enough down for sources to dominate every reading.
        high = float(2 * (scales.survey.counts.sum() + 3) / scales.survey.exposure.sum())
        return {} if self.level is None else {self.level: Range(min(scales.quiet_rate, high) / 100, high)}

    def counts(self, readings: Readings, shared: Mapping[str, Any]) -> Column:
        """Each reading's expected counts, before the field and dead time."""
        counts = readings.exposure * readings.background
        return counts if self.level is None else counts * shared[self.level]

    def with_field(self, expected: Expectation, readings: Readings) -> Expectation:
        """With each reading's background predicted from what the sources leave of the readings before it."""
        if self.predictor is None:
            return expected
        signal = fusion_barrier(expected.signal)
        deviation = (readings.counts - signal).sum(WINDOW) / expected.background.sum(WINDOW) - 1
        background = expected.background * self.predictor.predict(deviation)[..., None, :]
        return Expectation(
            signal, background, expected.variance + self.predictor.variance, self.predictor.signal_limit
        )
