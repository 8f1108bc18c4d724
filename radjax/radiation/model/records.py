"""A problem as plain numbers and text, and back again. Opening a saved file must run no code."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from radjax.errors import InputError
from radjax.model import priors
from radjax.radiation.model.assumptions import USER_PRIORS, Assumptions
from radjax.radiation.model.layout.region import Axes
from radjax.radiation.model.problem import Problem
from radjax.radiation.model.ranges import Range
from radjax.radiation.model.response import Ray, Response
from radjax.radiation.spectra.nuclides import Nuclide
from radjax.radiation.survey.geography import Frame
from radjax.radiation.survey.survey import Survey
from radjax.results.posterior import Record

OTHER_SURVEYS = ("dropouts", "measured_background")


class AbsentResponse(Response):
    """Stands for a user's response in a loaded result, since a file holds no code."""

    def __init__(self, name: str) -> None:
        self.name = name

    def rate(self, source: Mapping[str, Any], ray: Ray) -> Any:
        raise InputError(
            f"this result rests on your response {self.name}, whose code no file holds; "
            f"open it with radjax.load(path, response={self.name}(...))."
        )


def response_name(response: Response) -> str:
    return response.name if isinstance(response, AbsentResponse) else type(response).__name__


def survey_columns(survey: Survey, prefix: str = "") -> dict[str, np.ndarray]:
    columns = {prefix + part.name: getattr(survey, part.name) for part in fields(survey)}
    return {name: values for name, values in columns.items() if isinstance(values, np.ndarray)}


def to_record(problem: Problem) -> Record:
    """All of the problem but its survey, whose columns a result has in `observed`."""
    given = {name: value for name, value in vars(problem.assumptions).items() if value is not None}
    arrays = {}
    for name in USER_PRIORS:
        if hasattr(given.get(f"{name}_prior"), "log_prob"):
            arrays[f"{name}_quantiles"] = priors.tabulate(given.pop(f"{name}_prior"), "the prior")
    if hasattr(given.get("count_prior"), "log_prob"):
        prior = given.pop("count_prior")
        # One weight beyond the largest count marks a prior with no upper end.
        weights = priors.count_probabilities(prior, priors.MAX_COUNT)
        arrays["count_weights"] = np.pad(weights, (0, int(priors.is_unbounded(prior))), mode="edge")
    if "response" in given:
        given["response"] = response_name(given["response"])
    for name in OTHER_SURVEYS:
        if (survey := getattr(problem, name)) is not None:
            arrays |= survey_columns(survey, f"{name}_")
    facts = {
        "given": given,
        "axes": problem.axes,
        "priors": problem.priors,
        "is_track": problem.is_track,
        "fitted": problem.fitted,
        "windows": problem.survey.windows or (problem.measured_background or problem.survey).windows,
    }
    return Record(facts, arrays)


def from_record(
    record: Record, observed: Mapping[str, np.ndarray], settings: Mapping[str, Any], response: Response | None
) -> Problem:
    """The problem of a saved result, with the user's `response` if it had one."""
    facts, arrays = record
    given = dict(facts["given"])
    for name in USER_PRIORS:
        if f"{name}_quantiles" in arrays:
            given[f"{name}_prior"] = priors.from_quantiles(arrays[f"{name}_quantiles"])
    if "count_weights" in arrays:
        given["count_prior"] = arrays["count_weights"]
    for name, own in given.get("library", {}).items():
        given["library"][name] = own and Nuclide(
            tuple(map(tuple, own[0])), tuple(map(tuple, own[1])), tuple(own[2])
        )
    if "response" in given:
        given["response"] = response or AbsentResponse(given["response"])
    elif response is not None:
        raise InputError("this result rests on the built-in response; leave out `response`.")
    frame = Frame(**settings["frame"]) if "frame" in settings else None

    def survey(columns: Mapping[str, Any], prefix: str, name: str) -> Survey | None:
        own: dict[str, Any] = {
            part.name: columns[prefix + part.name] for part in fields(Survey) if prefix + part.name in columns
        }
        if "spectrum" in own:
            own["windows"] = facts["windows"]
        return Survey(own.pop("x", 0), own.pop("y", 0), **own, frame=frame, name=name) if own else None

    readings = survey(observed, "", settings["survey"])
    assert readings is not None
    origin, angle = facts["axes"]
    return Problem(
        readings,
        survey(arrays, "dropouts_", settings["survey"]),
        survey(arrays, "measured_background_", "the background"),
        Assumptions(**given),
        Axes(tuple(origin), angle),
        {name: prior if isinstance(prior, str) else Range(*prior) for name, prior in facts["priors"].items()},
        facts.get("is_track", False),
        fitted=facts.get("fitted", {}),
    )
