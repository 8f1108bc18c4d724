"""`radjax.locate`: a survey in, its sources out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, fields, replace
from functools import partial
from typing import Any

import numpy as np

from radjax.inference.checkpoint import as_one_job
from radjax.inference.devices import placed
from radjax.inference.priors import CountPrior, Prior
from radjax.inference.samples import Progress
from radjax.radiation import ground_choice, ranges
from radjax.radiation.dropouts import unmeasured_places
from radjax.radiation.fit import check_fit, fit_warnings
from radjax.radiation.hot_spots import hot_spots_of
from radjax.radiation.problem import DEFAULT_COUNT_PRIOR, Assumptions, Problem, pose
from radjax.radiation.reading import read_survey
from radjax.radiation.rebuilding import remember
from radjax.radiation.result import SourceResult
from radjax.radiation.scenes import NAMES, reported_scene
from radjax.radiation.shielding import allow_for_shielding
from radjax.radiation.straightening import straightened
from radjax.radiation.survey import Survey
from radjax.results.infer import infer
from radjax.results.result import Result
from radjax.tables import Source

MAX_RERUNS = 5


def locate(
    survey: Source | Survey,
    *,
    background: Source | Survey | None = None,
    background_rate: float | None = None,
    calibration: float | None = None,
    likelihood: str = "robust",
    region: Sequence[float] | None = None,
    sources: int | None = None,
    max_sources: int | None = None,
    count_prior: CountPrior | None = None,
    strength_prior: Prior | None = None,
    signal_error_prior: Prior | None = None,
    background_error_prior: Prior | None = None,
    height: float | None = None,
    attenuation: float | None = None,
    dead_time: float | None = None,
    position_error: float | None = None,
    smooth_background: bool | None = None,
    shielding: bool | None = None,
    column: Mapping[str, str] | None = None,
    exposure: float | None = None,
    dose_unit: str | None = None,
    detector: str | None = None,
    method: str = "smc",
    guide: bool = True,
    particles: int | None = None,
    seed: int = 0,
    start: Sequence[Sequence[float]] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> SourceResult:
    """Find an unknown number of gamma sources in a survey.

    Args:
        survey: A file, a DataFrame or a `Survey`.
        background: Readings without the sources, in the same form.
        background_rate: Counts a second. With neither this nor `background`, it is inferred.
        calibration: Counts a second at 1 µSv/h. Strengths are then in µSv·m²/h, not cps at 1 m.
        likelihood: `robust` allows for model error and outliers; `poisson` for counting noise only.
        region: Where sources can be: xmin, xmax, ymin, ymax in metres. For a survey in latitude
            and longitude it may also be lonmin, lonmax, latmin, latmax.
        sources: The count, if it is known.
        max_sources: The largest count to consider.
        count_prior: Such as `"binomial(4, 0.25)"`, or a NumPyro distribution.
        strength_prior: Such as `"gamma(1.5, 8000)"` (shape and scale), or a NumPyro distribution.
        signal_error_prior, background_error_prior: Of the robust likelihood's relative model errors.
        height: Of the detector above the sources, in metres, for a survey without `z`.
        attenuation: By the air, per metre.
        dead_time: Of the detector after each count, in seconds (non-paralysable).
        position_error: The sd of the detector's position along each axis, in metres.
        smooth_background: Whether the background varies over the ground. By default the data decide.
        shielding: Whether positions leave room for shielding on one side; by default they do, under `robust`.
        column, exposure, dose_unit, detector: How to read the files; see `radjax.read_survey`.
        start: Sources as (x, y, strength) from which the search should also climb.
        method, guide, particles, seed, progress, options: As for `radjax.infer`.

    Raises:
        InputError: With the file, the place and the remedy.
    """
    given = dict(locals())
    assumed = Assumptions(**{field.name: given[field.name] for field in fields(Assumptions)})
    reading = {name: given[name] for name in ("column", "exposure", "calibration", "dose_unit", "detector")}
    survey = read_survey(survey, **reading)
    measured = None if background is None else read_survey(background, positions=False, **reading)
    sampling = {name: given[name] for name in ("method", "guide", "particles", "seed", "progress")}
    sampling |= as_one_job(options, given)
    with placed(options.get("device"), options.get("precision")):
        result = solve(pose(survey, measured, assumed), start, **sampling)
        if likelihood == "robust" and (straight := straightened(survey, result)) is not None:
            rival = solve(pose(straight, measured, assumed), start, **sampling)
            result = max(result, rival, key=lambda run: run.log_evidence)
    if measured is not None and np.array_equal(survey.counts, measured.counts) and np.ptp(survey.counts):
        result.warnings.append("The background file holds the survey's own counts, and so hides its sources.")
    remember(result, assumed, measured)
    return result


def solve(
    problem: Problem,
    start: Sequence[Sequence[float]] | None = None,
    *,
    infer_with: Callable[..., Result] = infer,
    **sampling: Any,
) -> SourceResult:
    """Infer, and go on while the posterior presses on a default range or calls for another ground."""
    known = None
    if start is not None:
        x, y, strength = np.reshape(start, (-1, 3)).T
        known = dict(zip(NAMES, (*problem.axes.to_model(x, y), strength), strict=True))
    choice = ground_choice.scout(problem, known)
    widened: set[str] = set()
    for reruns in range(MAX_RERUNS + 1):
        problem = replace(problem, readings=problem.readings._replace(ground=choice.ground))
        # Sources that the search pins to an edge would only multiply there, so the range widens first.
        review = (
            partial(ranges.refuse_pinned, problem.ranges, problem.defaults) if reruns < MAX_RERUNS else None
        )
        try:
            centred = infer_with(problem.model(), start=choice.sources, review=review, **sampling)
        except ranges.PinnedError as pinned:
            problem, widened = (
                replace(problem, ranges=problem.ranges | pinned.wider),
                widened | pinned.wider.keys(),
            )
            continue
        revised = ground_choice.revise(problem, choice, centred) if reruns < ground_choice.REVISIONS else None
        wider = {} if revised else ranges.pressed(problem.ranges, problem.defaults, centred)
        if not (revised or wider) or reruns == MAX_RERUNS:
            break
        problem = replace(problem, ranges=problem.ranges | wider)
        widened |= wider.keys()
        means = {name: [source[name]["mean"] for source in centred.components] for name in centred.parameters}
        choice = revised or choice._replace(sources=means)

    hot_spots = hot_spots_of(problem, reported_scene(centred))
    fit, fitted = check_fit(problem, centred, hot_spots[0]["significance"] if hot_spots else 0)
    if problem.assumptions.likelihood == "robust" and problem.assumptions.shielding is not False:
        centred = allow_for_shielding(problem, centred)
    result = _in_user_coordinates(centred, problem)
    result.settings.update(choice.settings())
    result.settings["notes"] += choice.notes()
    result.fit.update(fit)
    result.hot_spots.extend(hot_spots)
    result.unmeasured.extend(unmeasured_places(problem.survey, problem.dropouts))
    result.observed.update(fitted)
    result.diagnostics["widened"] = sorted(widened)
    if wider:
        result.warnings.append(
            f"The data do not bound {' and '.join(wider)}, even in a wider range; "
            "a source may lie far outside the survey."
        )
    result.warnings.extend([*choice.warnings(), *fit_warnings(result, problem.assumptions.likelihood)])
    return result


def _in_user_coordinates(result: Result, problem: Problem) -> SourceResult:
    survey, assumed = problem.survey, problem.assumptions
    x, y = problem.axes.to_user(result.draws["x"], result.draws["y"])
    draws = result.draws | {"x": x, "y": y}
    across, along = problem.ranges["x"], problem.ranges["y"]
    corners = np.array(problem.axes.to_user(np.take(across, [0, 1, 1, 0]), np.take(along, [0, 0, 1, 1])))
    units = {
        "x": "m",
        "y": "m",
        "strength": "µSv·m²/h" if assumed.calibration else "cps at 1 m",
        "height": "m",
        "background_rate": "cps",
    }
    settings = {name: _plain(value) for name, value in vars(assumed).items() if value is not None}
    if assumed.sources is None:
        settings.setdefault("count_prior", DEFAULT_COUNT_PRIOR)
    settings |= {
        "survey": survey.name,
        "notes": [*survey.notes, *problem.notes],
        "region": [float(edge(axis)) for axis in corners for edge in (np.min, np.max)],
        "region_corners": corners.T.tolist(),
        "priors": {name: str(span) for name, span in problem.ranges.items() if name not in ("x", "y")},
    }
    if survey.frame is not None:
        settings["frame"] = asdict(survey.frame)
    columns = {column.name: getattr(survey, column.name) for column in fields(survey)}
    return result.recast(
        SourceResult,
        draws=draws,
        units={name: unit for name, unit in units.items() if name in draws},
        settings=result.settings | settings,
        observed={name: values for name, values in columns.items() if isinstance(values, np.ndarray)},
    )


def _plain(value: Any) -> Any:
    """A setting as JSON can hold it."""
    if hasattr(value, "log_prob"):
        arguments = ", ".join(
            f"{name}={np.asarray(getattr(value, name)).tolist()}" for name in value.arg_constraints
        )
        return f"{type(value).__name__}({arguments})"
    return np.asarray(value).tolist()
