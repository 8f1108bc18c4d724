"""Default ranges of the priors: from the survey's own scale, and wider where the posterior presses."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from radjax.inference.model import Scene
from radjax.radiation.survey import Survey
from radjax.results.result import Result

EDGE = 0.05  # The part of a range, at each end, in which draws count as pressing.


class Range(NamedTuple):
    """A uniform prior, on the value or on its logarithm."""

    low: float
    high: float
    is_log: bool = True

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


def default_strengths(
    survey: Survey, background: np.ndarray, response: np.ndarray, reach: float, size: float
) -> Range:
    """From a source that adds one sd to its nearest reading, to one that gives the highest from afar."""
    squared = reach**2 + (0 if survey.z is None else np.median(survey.z) ** 2)
    noise = (
        np.sqrt(background * survey.exposure + 1 + (0.02 * background * survey.exposure) ** 2)
        / survey.exposure
    )
    low = float(np.median(noise / response) * squared)
    high = float(np.max(survey.counts / survey.exposure / response) * (squared + size**2))
    return Range(low, max(high, 1e4 * low))


def quiet_rate(survey: Survey) -> float:
    """The count rate of the quietest quarter of the readings: about the background, or above it."""
    return float(np.quantile((survey.counts + 0.5) / survey.exposure, 0.25))


def default_background(survey: Survey) -> Range:
    """Up to twice the mean rate, and far enough down for sources to dominate every reading."""
    high = 2 * (survey.counts.sum() + 3) / survey.exposure.sum()
    return Range(min(quiet_rate(survey), high) / 100, float(high))


class PinnedError(Exception):
    """The search's best scene lies against default ranges; `wider` has their replacements."""

    def __init__(self, wider: dict[str, Range]) -> None:
        self.wider = wider


def refuse_pinned(ranges: dict[str, Range], names: Collection[str], best: Scene) -> None:
    """Stop a run before it samples, if its best scene lies at the very end of any of the named ranges."""
    shares = {name: ranges[name].share(np.asarray((best.components | best.shared)[name])) for name in names}
    ends = {
        name: (bool(np.any(share < EDGE / 10)), bool(np.any(share > 1 - EDGE / 10)))
        for name, share in shares.items()
    }
    if wider := {name: ranges[name].widened(*end) for name, end in ends.items() if any(end)}:
        raise PinnedError(wider)


def pressed(ranges: dict[str, Range], names: Collection[str], result: Result) -> dict[str, Range]:
    """Wider versions of those of the named ranges on which the posterior presses."""
    wider = {}
    firm = [slot for slot in range(result.count) if np.isnan(result.draws["x"][..., slot]).mean() < 0.1]
    for name in names:
        draws = result.draws[name].reshape(-1, result.draws[name][0, 0].size)
        share = ranges[name].share(
            draws[:: max(len(draws) // 2048, 1), firm if name in result.parameters else [0]]
        )
        # The data bound a strength or a rate from above only, so it may well lean on its lower end.
        leaning = 0.5 if name in ("strength", "background_rate") else 3 * EDGE
        low, high = np.mean(share < EDGE, axis=0), np.mean(share > 1 - EDGE, axis=0)
        # A position that fills its range from end to end is bounded by that range, not by the data.
        fills = name in ("x", "y") and np.any(np.minimum(low, high) > EDGE / 2)
        down, up = fills or np.any(low > leaning), fills or np.any(high > 3 * EDGE)
        if down or up:
            wider[name] = ranges[name].widened(bool(down), bool(up))
    return wider
