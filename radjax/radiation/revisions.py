"""When a run on a survey must go again: a default range is too narrow.

These are the radiation model's answers to the checks of the loop in `radjax.infer`.
"""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from radjax.model.model import Model, Scene
from radjax.model.tasks import Components, Status, Task, Verdict
from radjax.radiation.model.problem import Problem
from radjax.radiation.model.ranges import Range
from radjax.radiation.model.scenes import mean_scene
from radjax.results.result import Result

MOST_RERUNS = 5
EDGE = 0.05  # The part of a range, at each end, in which draws count as pressing.


class Revision(StrEnum):
    RANGE_TOO_NARROW = "range too narrow"


@dataclass(frozen=True)
class Locating(Task):
    """A problem, and how it has been revised so far."""

    problem: Problem
    reruns: int = 0
    widened: frozenset[str] = frozenset()

    def to_model(self) -> Model:
        return self.problem.to_model()

    def after_search(self, best: Scene, start: Components | None) -> Verdict:
        """Widen a range on whose end the search puts a source, since sources would multiply there."""
        if self.problem.is_track:  # Its best mode often has a marginal source, at the edge of the region.
            return Verdict(Status.ACCEPTED, self)
        wider: dict[str, Range] = {}
        for name, span in _open_ranges(self.problem).items():
            share = span.share(np.asarray((best.components | best.shared)[name]))
            ends = bool(np.any(share < EDGE / 10)), bool(np.any(share > 1 - EDGE / 10))
            wider |= {name: span.widened(*ends)} if any(ends) else {}
        return self._widening(wider, start)

    def after_sampling(self, result: Result) -> Verdict:
        wider = pressed_ranges(self.problem, result)
        return self._widening(wider, mean_scene(result).components if wider else None)

    def _widening(self, wider: dict[str, Range], start: Components | None) -> Verdict:
        if not wider or self.reruns == MOST_RERUNS:
            return Verdict(Status.ACCEPTED, self)
        problem = replace(self.problem, priors=self.problem.priors | wider)
        return Verdict(
            Revision.RANGE_TOO_NARROW, Locating(problem, self.reruns + 1, self.widened | set(wider)), start
        )


def pressed_ranges(problem: Problem, result: Result) -> dict[str, Range]:
    """Wider versions of the default ranges on which the posterior presses."""
    wider = {}
    firm = [slot for slot in range(result.count) if np.isnan(result.draws["x"][..., slot]).mean() < 0.1]
    for name, span in _open_ranges(problem).items():
        draws = result.draws[name].reshape(-1, result.draws[name][0, 0].size)
        share = span.share(draws[:: max(len(draws) // 2048, 1), firm if name in result.parameters else [0]])
        # The data bound a strength or a rate from above only, so it may well lean on its lower end.
        leaning = 0.5 if name in ("strength", "background_rate") else 3 * EDGE
        low, high = np.mean(share < EDGE, axis=0), np.mean(share > 1 - EDGE, axis=0)
        # A position that fills its range from end to end is bounded by that range, not by the data.
        fills = name in ("x", "y") and np.any(np.minimum(low, high) > EDGE / 2)
        down, up = fills or np.any(low > leaning), fills or np.any(high > 3 * EDGE)
        if down or up:
            wider[name] = span.widened(bool(down), bool(up))
    return wider


def _open_ranges(problem: Problem) -> dict[str, Range]:
    return {name: span for name, span in problem.ranges.items() if span.may_widen}
