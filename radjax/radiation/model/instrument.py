"""The instrument: what a detector records of the rate that reaches it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from radjax.radiation.model.ranges import Range, Scales
from radjax.radiation.model.readings import WINDOW, Column, Expectation, Readings

# Efficiency is background to this power: probably 1, with tails heavy enough for the data to say 0.
EFFICIENCY_LINK_PRIOR = "laplace(1, 0.2)"


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Instrument:
    """A detector's height, efficiency, dead time and position error. What is None costs nothing."""

    dead_time: Any = None  # Seconds after each count; non-paralysable.
    position_variance: Any = None  # Square metres, along each axis.
    infers_height: bool = field(default=False, metadata={"static": True})

    def priors(self, scales: Scales, readings: Readings) -> dict[str, Range | str]:
        """Those of its own parameters."""
        priors: dict[str, Range | str] = {}
        if self.infers_height:
            # The height that the file does not state: all of it, or how far sources are off the ground.
            z, gap = scales.survey.z, scales.spacing.gap
            unstated = gap if z is None else max(float(np.median(z)), gap) / 4
            priors["height"] = Range(unstated / 100, unstated, may_widen=False)
        if readings.log_relative_background is not None:
            priors["efficiency_link"] = EFFICIENCY_LINK_PRIOR
        return priors

    def height_squared(self, readings: Readings, shared: Mapping[str, Any]) -> Column:
        """The stated height and the inferred one add in squares."""
        return (
            readings.height_squared + shared["height"] ** 2 if self.infers_height else readings.height_squared
        )

    def record(
        self,
        rate: Column,
        slope_squared: Column,
        background: Column,
        readings: Readings,
        shared: Mapping[str, Any],
    ) -> Expectation:
        """The expected counts, from the sources' rate, its squared gradient, and the background's counts."""
        gain = readings.exposure * readings.efficiency
        if readings.log_relative_background is not None:
            xp = readings.x.__array_namespace__()
            gain = gain * xp.exp(shared["efficiency_link"] * readings.log_relative_background)
        live_share = 1.0
        if self.dead_time is not None:
            arrivals = (gain * rate + background).sum(WINDOW, keepdims=True) / readings.exposure
            live_share = 1 / (1 + arrivals * self.dead_time)
            gain, background = gain * live_share, background * live_share
        if self.position_variance is None:
            return Expectation(gain * rate, background)
        # Dead time flattens a change in the rate by the live share once more.
        blur = self.position_variance * (gain * live_share) ** 2 * slope_squared
        return Expectation(gain * rate, background, blur)
