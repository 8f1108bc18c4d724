"""From a result, fresh or loaded, back to the problem that it answers."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from radjax.errors import InputError
from radjax.inference import priors
from radjax.inference.model import Scene
from radjax.radiation.dropouts import split_dropouts
from radjax.radiation.problem import USER_PRIORS, Assumptions, Problem, pose
from radjax.radiation.ranges import Range
from radjax.radiation.scenes import some_scenes
from radjax.radiation.survey import Survey

if TYPE_CHECKING:
    from radjax.radiation.result import SourceResult

_MEASURED = ("counts", "exposure", "detector")


def remember(result: SourceResult, assumed: Assumptions, measured_background: Survey | None) -> None:
    """Add to a result what `inputs` needs, as plain numbers: opening a file must run no code."""
    given = {name: value for name, value in vars(assumed).items() if value is not None}
    for name in USER_PRIORS:
        if hasattr(given.get(f"{name}_prior"), "log_prob"):
            result.observed[f"{name}_quantiles"] = priors.tabulate(given.pop(f"{name}_prior"), "the prior")
    if hasattr(assumed.count_prior, "log_prob"):
        prior = given.pop("count_prior")
        weights = priors.count_probabilities(prior, priors.MAX_COUNT)
        # One weight beyond the largest count marks a prior with no upper end.
        result.observed["count_weights"] = np.pad(weights, (0, int(priors.is_unbounded(prior))), mode="edge")
    result.settings["given"] = {name: np.asarray(value).tolist() for name, value in given.items()}
    if measured_background is not None:
        kept = split_dropouts(measured_background)[0]
        totals = replace(kept, x=0 * kept.x, y=0 * kept.y, z=None).pooled()
        for name in _MEASURED:
            if (values := getattr(totals, name)) is not None:
                result.observed[f"measured_background_{name}"] = values


def inputs(result: SourceResult) -> tuple[Survey, Survey | None, Assumptions]:
    """The pooled survey, the measured background and the assumptions: the arguments of `pose`."""
    if getattr(result, "noun", None) != "source" or "given" not in result.settings:
        raise InputError("this is not the result of a radiation survey; give one that radjax locate made.")
    seen, given = result.observed, dict(result.settings["given"])
    for name in USER_PRIORS:
        if f"{name}_quantiles" in seen:
            from radjax.inference.tabulated import Tabulated

            given[f"{name}_prior"] = Tabulated(seen[f"{name}_quantiles"])
    if "count_weights" in seen:
        given["count_prior"] = seen["count_weights"]
    columns: dict[str, Any] = {field.name: seen[field.name] for field in fields(Survey) if field.name in seen}
    if "height" in given:  # `pose` made that column from it.
        del columns["z"]
    survey = Survey(**columns, frame=result.frame, name=result.settings["survey"])
    measured: dict[str, Any] = {name: seen.get(f"measured_background_{name}") for name in _MEASURED}
    if measured["counts"] is None:
        return survey, None, Assumptions(**given)
    nowhere = np.zeros(())
    return survey, Survey(nowhere, nowhere, **measured, name="the background"), Assumptions(**given)


def rebuild(result: SourceResult) -> Problem:
    """The problem on even ground, with its ranges as wide as the run left them."""
    problem = pose(*inputs(result))
    ranges = {
        name: Range(*priors.family(prior)[1])  # type: ignore[arg-type]
        for name, prior in result.settings["priors"].items()
    }
    corners = problem.axes.to_model(*np.transpose(result.settings["region_corners"]))
    ranges |= {name: Range(ends.min(), ends.max(), False) for name, ends in zip("xy", corners, strict=True)}
    return replace(problem, ranges=ranges)


def some_draws(result: SourceResult, problem: Problem, most: int) -> Scene:
    """`some_scenes`, along the problem's axes."""
    scene = some_scenes(result, most)
    x, y = problem.axes.to_model(scene.components["x"], scene.components["y"])
    return scene._replace(components=scene.components | {"x": x, "y": y})


def region_grid(across: Range, along: Range, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The centres of the cells of a rectangle, as x and y of side × side."""
    shares = (np.arange(side) + 0.5) / side
    x, y = np.meshgrid(*(span.low + (span.high - span.low) * shares for span in (across, along)))
    return x, y
