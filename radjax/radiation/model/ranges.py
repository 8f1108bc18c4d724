"""Default priors as ranges, set by the survey's own distances and counts."""

from typing import Any, NamedTuple

import numpy as np

from radjax.radiation.survey.neighbours import Spacing
from radjax.radiation.survey.survey import Survey


class Range(NamedTuple):
    """A uniform prior, on the value or on its logarithm."""

    low: float
    high: float
    is_log: bool = True
    may_widen: bool = True  # If the posterior presses on an end.

    def __str__(self) -> str:
        return f"{'loguniform' if self.is_log else 'uniform'}({float(self.low)!r}, {float(self.high)!r})"

    def share(self, values: np.ndarray) -> np.ndarray:
        """How far along the range the values lie, from 0 to 1."""
        if self.is_log:
            return np.log(values / self.low) / np.log(self.high / self.low)
        return (values - self.low) / (self.high - self.low)

    def widened(self, down: bool, up: bool) -> "Range":
        if self.is_log:
            factor = min(self.high / self.low, 30)
            return Range(self.low / factor**down, self.high * factor**up)
        step = (self.high - self.low) / 2
        return Range(self.low - step * down, self.high + step * up, False)


class Scales(NamedTuple):
    """What the parts of the model know when they set their priors."""

    survey: Survey
    spacing: Spacing
    size: float  # The region's longer side, in metres.

    @property
    def quiet_rate(self) -> float:
        """The count rate of the quietest quarter of the readings: about the background, or above it."""
        return float(np.quantile((self.survey.counts + 0.5) / self.survey.exposure, 0.25))

    def of_rows(self, rows: np.ndarray) -> "Scales":
        return self._replace(survey=self.survey.select(rows))


def cell_centres(across: Range, along: Range, sides: Any) -> tuple[np.ndarray, np.ndarray]:
    """Those of a grid on a rectangle, as flat arrays of x and y.

    `sides` is the number of cells along x and along y, or one number for both.
    """
    spans = zip((across, along), np.broadcast_to(sides, 2), strict=True)
    x, y = np.meshgrid(
        *(low + (high - low) * ((np.arange(side) + 0.5) / side) for (low, high, *_), side in spans)
    )
    return x.ravel(), y.ravel()
