"""Simulation-based calibration through `radjax.locate` itself, with every default prior.

Default ranges follow the data. So a truth is drawn from those of a source-free survey of the same layout, and
is kept if `locate` would allow it given the counts that it made. It is then a draw from the posterior, but
for the prior of strength, whose upper end rises with the highest reading.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import radjax
from benchmarks.common import Row
from radjax.model.model import Scene
from radjax.radiation.model.assumptions import Assumptions
from radjax.radiation.model.layout.visibility import are_visible
from radjax.radiation.model.noise.correlated import Correlated
from radjax.radiation.model.problem import Problem
from radjax.radiation.posing import pose
from radjax.runtime.devices import in_parallel
from tests import calibration
from tests.cases import walk

STUDIES = {"grid": 200, "walk": 60}
LEVEL = 0.001  # Of each summary's band.


def quiet_problem(layout: str) -> Problem:
    if layout == "walk":
        return pose(walk(strength=0), None, Assumptions())
    survey = radjax.simulate([], grid=(7, 7), background_rate=3, exposure=10, height=1)
    return pose(radjax.read_survey(survey), None, Assumptions())


def prior_scene(problem: Problem, rng: np.random.Generator) -> Scene:
    traced = problem.to_model().traced()
    components, shared, count = (np.asarray(part)[..., 0] for part in traced.prior_draws(rng, 1))
    return traced.scene_on_host(components[:count].astype(float), shared.astype(float))


def simulated_counts(problem: Problem, scene: Scene, rng: np.random.Generator) -> np.ndarray:
    """Where each count depends on those before it, they are drawn one by one."""
    readings, rows = problem.readings, len(problem.survey)
    counts = np.zeros_like(readings.counts)
    for some in range(rows) if problem.noise is Correlated else [slice(None)]:
        counts[:, some] = problem.model.predict(scene, readings._replace(counts=counts)).sample(rng)[:, some]
    return counts[0, :rows]


def is_allowed(problem: Problem, scene: Scene) -> bool:
    values = scene.components | scene.shared
    is_within = all(
        name in values and np.all((span.low <= values[name]) & (values[name] <= span.high))
        for name, span in problem.ranges.items()
    )
    return is_within and bool(are_visible(scene, (problem.model, problem.readings, problem.visibility)))


def trial(layout: str, seed: int) -> calibration.Trial:
    rng, quiet = np.random.default_rng([seed, 2018]), quiet_problem(layout)
    while True:
        scene = prior_scene(quiet, rng)
        survey = replace(quiet.survey, counts=simulated_counts(quiet, scene, rng))
        posed = pose(survey, None, Assumptions())
        shared = dict.fromkeys(posed.priors.keys() & {"dead_time"}, posed.priors.get("dead_time", [0])[0])
        if is_allowed(posed, scene._replace(shared=shared | scene.shared)):
            break
    x, y = quiet.axes.to_user(scene.components["x"], scene.components["y"])
    truth = {"x": x, "y": y, "strength": scene.components["strength"], "count": len(x), **scene.shared}
    result = radjax.locate(survey, seed=seed)
    case = calibration.Case(
        None, {name: np.array([own]) for name, own in truth.items()}, calibration.of_sources
    )
    return calibration.ranked(case, result, rng)


def checks() -> Iterator[Row]:
    for layout, size in STUDIES.items():
        study, title = in_parallel(partial(trial, layout), range(size)), f"`locate` on {size} {layout}s"
        strays, gap = calibration.strays(study, LEVEL), calibration.worst_reliability(study)
        name = f"{title}: ranks outside their band, of {len(study[0].ranks)}"
        yield Row(name, ", ".join(strays) or "none", "none", not strays)
        covered = f"{calibration.coverage(study):.1%}"
        yield Row(f"{title}: 95% intervals cover", covered, "95%", calibration.coverage_is_nominal(study))
        yield Row(f"{title}: count probabilities against frequencies", f"{gap:.1f} sd", "3.5 sd", gap <= 3.5)
