"""When a run on a survey must go again: a default range is too narrow, or the background field is another.

These are the radiation model's answers to the checks of the loop in `radjax.infer`.
"""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from radjax.model.model import Model, Scene
from radjax.model.tasks import Components, Status, Task, Verdict
from radjax.radiation.model.field.candidates import Candidate, best_candidate
from radjax.radiation.model.problem import FieldFit, Problem
from radjax.radiation.model.ranges import Range
from radjax.radiation.model.response import SOURCE_PARAMETERS
from radjax.radiation.model.scenes import best_scene, mean_scene
from radjax.results.result import Result

MOST_RERUNS, MOST_FIELD_RERUNS = 5, 2
EDGE = 0.05  # The part of a range, at each end, in which draws count as pressing.
LEAST_FOR_SCOUTING = 100  # With fewer readings, a whole run with no field is as quick as a search alone.
MIN_GAIN_NATS = 5.0  # For which a new field is worth a rerun.
NOISIER = 5.0  # The rise in a reading's variance that shows a strong source which the field did not know of.


class Revision(StrEnum):
    RANGE_TOO_NARROW = "range too narrow"
    BACKGROUND_CHOSEN = "background chosen"
    BACKGROUND_CHANGED = "background changed"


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
        wider: dict[str, Range] = {}
        for name, span in _open_ranges(self.problem).items():
            share = span.share(np.asarray((best.components | best.shared)[name]))
            ends = bool(np.any(share < EDGE / 10)), bool(np.any(share > 1 - EDGE / 10))
            wider |= {name: span.widened(*ends)} if any(ends) else {}
        return self._widening(wider, start)

    def after_sampling(self, result: Result) -> Verdict:
        if self.reruns < MOST_FIELD_RERUNS and (better := _better_field(self.problem, result)):
            task = replace(self, problem=_with_field(self.problem, better), reruns=self.reruns + 1)
            return Verdict(Revision.BACKGROUND_CHANGED, task, _sources(better))
        return self._widening(pressed_ranges(self.problem, result), mean_scene(result).components)

    def _widening(self, wider: dict[str, Range], start: Components | None) -> Verdict:
        if not wider or self.reruns == MOST_RERUNS:
            return Verdict(Status.ACCEPTED, self)
        problem = replace(self.problem, priors=self.problem.priors | wider)
        return Verdict(
            Revision.RANGE_TOO_NARROW, Locating(problem, self.reruns + 1, self.widened | set(wider)), start
        )


@dataclass(frozen=True)
class Scouting(Task):
    """A search over a constant background, before any field can take the sources' flanks for its own.

    It hands on a problem that has the field, if the data call for one.
    """

    problem: Problem
    model: Model
    is_sampled: bool = False
    search_seed: int = 0  # So that runs with different seeds sample the same model.

    @staticmethod
    def is_needed(problem: Problem) -> bool:
        if problem.assumptions.smooth_background:
            return True
        if not (problem.may_have_field and len(problem.survey) >= LEAST_FOR_SCOUTING):
            return False
        shared = dict.fromkeys(problem.priors, 0.0)
        nothing = Scene(
            dict.fromkeys(SOURCE_PARAMETERS, np.zeros(0)), np.zeros(0, bool), shared | _unit_level(problem)
        )
        return problem.residuals_of(nothing).is_patchy

    def to_model(self) -> Model:
        return replace(self.model, widen_to=None)

    def after_search(self, best: Scene, start: Components | None) -> Verdict:
        chosen = best_candidate(
            self.problem.residuals_of(best), bool(self.problem.assumptions.smooth_background)
        )
        # If every source that there was room for is needed, the field may be standing in for more.
        is_full = np.sum(chosen.residuals.scene.live) == self.model.max_count
        if is_full and chosen.field.amplitude and self.model.can_widen:
            return Verdict(Status.COUNT_AT_LIMIT, replace(self, model=self.model.widened()), best.components)
        return Verdict(
            Revision.BACKGROUND_CHOSEN, Locating(_with_field(self.problem, chosen)), _sources(chosen)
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


def _unit_level(problem: Problem) -> dict[str, float]:
    return {problem.background.level: 1.0} if problem.background.level else {}


def _better_field(problem: Problem, result: Result) -> Candidate | None:
    """Another field, or none at all, if the sources in `result` call for that."""
    if not problem.may_have_field:
        return None
    used = problem.field_fit and problem.field_fit.hyperparameters
    found = problem.residuals_of(best_scene(result))
    best = best_candidate(found, bool(problem.assumptions.smooth_background), used)
    if used is None:
        return best if best.field.amplitude else None
    # The predictor must know of each strong source, so as to trust the readings near it less.
    has_more = np.any(best.residuals.noise > NOISIER * problem.residuals.noise)
    gain = best.penalised_score - Candidate(best.residuals, used).penalised_score
    return best if has_more or gain > MIN_GAIN_NATS else None


def _with_field(problem: Problem, chosen: Candidate) -> Problem:
    fit = FieldFit(chosen.field, chosen.residuals.scene, chosen.is_disputed)
    return replace(problem, field_fit=fit if chosen.field.amplitude else None)


def _sources(chosen: Candidate) -> dict[str, np.ndarray]:
    scene = chosen.residuals.scene
    return {name: values[scene.live] for name, values in scene.components.items()}
