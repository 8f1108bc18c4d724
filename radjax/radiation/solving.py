"""From a survey to its findings: pose the problem, infer, and describe the answer in the user's terms."""

from dataclasses import asdict, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from radjax.infer import solve
from radjax.inference.sampling import Sampling
from radjax.model.model import FIRST_CAP
from radjax.model.tasks import Components
from radjax.radiation.analysis.clearance import clearance_of
from radjax.radiation.analysis.fit_check import check_fit, fit_warnings, ground_of
from radjax.radiation.analysis.hot_spots import find_hot_spots, hot_spots_of
from radjax.radiation.analysis.identification import identify
from radjax.radiation.analysis.shielding import shielding_allowance
from radjax.radiation.analysis.straight_track import straightened
from radjax.radiation.findings import Findings, named_by
from radjax.radiation.model.assumptions import DEFAULT_COUNT_PRIOR, Assumptions
from radjax.radiation.model.layout.visibility import SURFACE_M
from radjax.radiation.model.problem import Problem
from radjax.radiation.model.records import response_name, survey_columns
from radjax.radiation.model.response import Response
from radjax.radiation.model.suggestions import at_peaks
from radjax.radiation.posing import MANY_READINGS, pose
from radjax.radiation.revisions import Locating, pressed_ranges
from radjax.radiation.survey.dropouts import unmeasured_places
from radjax.radiation.survey.survey import Survey
from radjax.results.result import Result
from radjax.runtime.devices import placed

UNITS = dict.fromkeys(["height", "elevation", "extent", "position_drift", "position_error"], "m")
UNITS |= {"background_length": "m", "clock_offset": "s", "dead_time": "s", "attenuation": "1/m"}


def solve_survey(
    survey: Survey,
    measured_background: Survey | None,
    assumed: Assumptions,
    start: Components | None,
    sampling: Sampling,
) -> Findings:
    """The findings, with the search started at `start` too."""
    with placed(sampling.device, sampling.precision):
        found = _solve(pose(survey, measured_background, assumed), start, sampling)
        # A track's model allows for the errors of its fixes.
        if (
            assumed.noise.is_robust
            and not found.problem.is_track
            and (straight := straightened(survey, found)) is not None
        ):
            rival = _solve(pose(straight, measured_background, assumed), start, sampling)
            found = max(found, rival, key=lambda run: run.log_evidence)
        return found if assumed.limit is None else replace(found, clearance=clearance_of(found))


def _solve(problem: Problem, start: Components | None, sampling: Sampling) -> Findings:
    if start is not None:
        start = {**start, **dict(zip("xy", problem.axes.to_model(start["x"], start["y"]), strict=True))}
    else:
        start = _first_guess(problem)
    task, centred = solve(Locating(problem), start, sampling)
    problem = task.problem

    hot_spots = hot_spots_of(problem, centred)
    fit, fitted = check_fit(problem, centred, hot_spots[0]["significance"] if hot_spots else 0)
    diagnostics = centred.diagnostics | {"widened": sorted(task.widened)}
    named = identify(problem, centred, hot_spots)
    hot_spots = [spot | named_by(own) for spot, own in zip_longest(hot_spots, named[centred.count :])]
    allowance = []
    if problem.allows_for_shielding:
        allowance = shielding_allowance(problem, centred)
        diagnostics |= {"shielding_sd": allowance, "spread_by": ["signal_error"] * bool(allowance)}
    x, y = problem.axes.to_user(centred.draws["x"], centred.draws["y"])
    strength = "µSv·m²/h" if problem.assumptions.calibration else "cps at 1 m"
    units = {"x": "m", "y": "m", "strength": strength}
    units |= UNITS | {name: "cps" for name in centred.shared if name.startswith("background_rate")}
    found = centred.recast(
        Findings,
        problem=problem,
        draws=centred.draws | {"x": x, "y": y},
        diagnostics=diagnostics,
        fit=fit,
        settings=centred.settings | _settings(problem, centred),
        observed=survey_columns(problem.survey) | fitted,
        units={name: unit for name, unit in units.items() if name in centred.draws},
        hot_spots=hot_spots,
        unmeasured=unmeasured_places(problem.survey, problem.dropouts),
        shielding_allowance=allowance,
        nuclides=named[: centred.count],
    )
    found.warnings.extend([*_prior_warnings(problem, centred), *fit_warnings(found)])
    return found


def _first_guess(problem: Problem) -> Components | None:
    """Where the search should start, if it would be slow or wrong to start from no source."""
    survey, view = problem.survey, problem.visibility
    if view is not None and view.up_squared > SURFACE_M**2:
        # From the air, uneven ground can take up a whole peak, and a search that began there would stay.
        groups = np.argmax(survey.counts / survey.exposure).reshape(1, 1)
    elif problem.is_track or len(survey) < MANY_READINGS:  # On a track, one source gives a peak on each pass.
        return None
    else:
        # The search adds a source or two a round, and compiles anew whenever it outgrows its slots.
        peaks = [spot.row for spot in find_hot_spots(survey, None, np.zeros(len(survey)), np.zeros((0, 2)))]
        if len(peaks) <= FIRST_CAP:
            return None
        groups = np.column_stack([peaks, problem.neighbours[peaks, :4]])
    return at_peaks(problem.readings, groups, problem.scales.quiet_rate)


def _settings(problem: Problem, centred: Result) -> dict[str, Any]:
    survey, assumed, ranges = problem.survey, problem.assumptions, problem.ranges
    corners = np.array(
        problem.axes.to_user(np.take(ranges["x"], [0, 1, 1, 0]), np.take(ranges["y"], [0, 0, 1, 1]))
    )
    settings = {name: _plain(value) for name, value in vars(assumed).items() if value is not None}
    settings.pop("site", None)  # The problem has the whole boundary, and the whole library.
    if assumed.library is not None:
        settings["library"] = list(assumed.nuclides)
    if assumed.sources is None:
        settings.setdefault("count_prior", DEFAULT_COUNT_PRIOR)
    settings |= {
        "survey": survey.name,
        "notes": [*survey.notes, *problem.notes],
        "region": [float(edge(axis)) for axis in corners for edge in (np.min, np.max)],
        "region_corners": corners.T.tolist(),
        "priors": {name: str(span) for name, span in ranges.items() if name not in ("x", "y")},
    }
    if survey.frame is not None:
        settings["frame"] = asdict(survey.frame)
    if ground := ground_of(centred):
        settings |= {"smooth_background": True, "ground": ground}
        settings["notes"].append(f"The background varies over the ground, by {ground['amplitude']:.0%}.")
    return settings


def _plain(value: Any) -> Any:
    """A setting as JSON can hold it."""
    if isinstance(value, Response):
        return response_name(value)
    if hasattr(value, "log_prob"):
        arguments = (f"{name}={np.asarray(getattr(value, name)).tolist()}" for name in value.arg_constraints)
        return f"{type(value).__name__}({', '.join(arguments)})"
    return np.asarray(value).tolist()


def _prior_warnings(problem: Problem, centred: Result) -> list[str]:
    warnings = []
    if pressed := pressed_ranges(problem, centred):
        warnings.append(
            f"The data do not bound {' and '.join(pressed)}, even in a wider range; "
            "a source may lie far outside the survey."
        )
    return warnings
