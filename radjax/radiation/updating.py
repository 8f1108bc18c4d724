"""`result.update`: new readings in, the answer for all readings out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from radjax.errors import InputError
from radjax.inference import quantiles
from radjax.inference.checks import prepare, require_seed
from radjax.inference.devices import placed
from radjax.inference.guided_smc import quick_sample
from radjax.inference.model import Model, Scene, TracedModel
from radjax.inference.position import Position
from radjax.inference.resuming import resume_search
from radjax.inference.search import Search
from radjax.radiation.locating import solve
from radjax.radiation.problem import pose
from radjax.radiation.reading import read_survey
from radjax.radiation.rebuilding import inputs, remember, some_draws
from radjax.radiation.result import SourceResult
from radjax.radiation.survey import Survey
from radjax.results.infer import OPTIONS, infer
from radjax.results.result import Result
from radjax.results.summarising import summarise
from radjax.tables import Source

DRAWS = 512
CARRIED = ("method", "guide", "precision")
SAME_PLACE_M = 1e-3  # Projecting one place twice does not repeat its last digits.


def update(
    result: SourceResult,
    readings: Source | Survey,
    *,
    column: Mapping[str, str] | None = None,
    exposure: float | None = None,
    dose_unit: str | None = None,
    detector: str | None = None,
    particles: int | None = None,
    seed: int | None = None,
) -> SourceResult:
    """What `radjax.locate` would give for the result's readings and these together, but sooner.

    Args:
        result: Fresh or loaded. It is left as it is, and its settings carry over.
        readings: A file, a DataFrame or a `Survey`, with only the new readings.
        column, exposure, dose_unit, detector: How to read them; see `radjax.read_survey`.
        particles: As for `radjax.infer`. With it, the whole sampler runs from the earlier sources.
        seed: By default the result's.
    """
    seed = result.settings["seed"] if seed is None else seed
    require_seed(seed)
    survey, measured, assumed = inputs(result)
    reading: dict[str, Any] = {"column": column, "exposure": exposure, "dose_unit": dose_unit}
    new = read_survey(readings, calibration=assumed.calibration, detector=detector, **reading)
    both = joined(survey, new)
    problem = pose(both, measured, assumed)
    sampling = {
        name: value
        for name, value in result.settings.items()
        if name in (*CARRIED, *OPTIONS, "chains", "temperatures")
    }
    sampling |= {"particles": particles, "seed": int(seed)}
    start = [[source[name]["mean"] for name in result.parameters] for source in result.sources]
    earlier = some_draws(result, problem, DRAWS)
    updated = solve(problem, start or None, infer_with=partial(_infer_from, earlier), **sampling)
    if _repeats(survey, both.select(np.arange(len(survey), len(both))).pooled()):
        updated.warnings.append(
            "The new readings repeat earlier ones, which now count twice; give only new ones."
        )
    remember(updated, assumed, measured)
    updated.diagnostics["updates"] = result.diagnostics.get("updates", 0) + 1
    return updated


def joined(survey: Survey, new: Survey) -> Survey:
    """Both surveys' readings, in the first one's frame."""
    if new.frame is not None:
        new = _in_frame_of(survey, new)
    notes = [f"Added {len(new)} readings from {new.name} to those at {len(survey)} places."]
    if survey.frame is not None and new.frame is None:
        origin = f"latitude {survey.frame.lat0:.6f}, longitude {survey.frame.lon0:.6f}"
        notes.append(f"Took their x and y as metres east and north of {origin}.")
    columns: dict[str, Any] = {}
    for name in (field.name for field in fields(Survey)):
        old, more = getattr(survey, name), getattr(new, name)
        if isinstance(old, np.ndarray) and more is not None:
            columns[name] = np.concatenate([old, more])
        elif name != "time" and (isinstance(old, np.ndarray) or isinstance(more, np.ndarray)):
            raise InputError(
                f"{new.name} has no {name}, but the earlier readings do; add that column."
                if more is None
                else f"{new.name} has {name}, but the earlier readings do not; leave that column out."
            )
    own = [note for note in new.notes if not note.startswith("x and y are")]
    return Survey(**columns, frame=survey.frame, name=survey.name, notes=(*notes, *own))


def _repeats(earlier: Survey, new: Survey) -> bool:
    """Whether most places that both have show the very same count, as when a whole log is given again."""
    known = dict(zip(zip(earlier.x, earlier.y, strict=True), earlier.counts, strict=True))
    places = zip(new.x, new.y, strict=True)
    same = [
        known[place] == count
        for place, count in zip(places, new.counts, strict=True)
        if count and place in known
    ]
    return len(same) >= 5 and np.mean(same) > 0.8


def _in_frame_of(survey: Survey, new: Survey) -> Survey:
    from scipy.spatial import KDTree

    assert new.frame is not None
    if survey.frame is None:
        raise InputError(
            f"{new.name} is in latitude and longitude, but the earlier readings are in metres; give x and y."
        )
    places = np.column_stack(survey.frame.to_metres(*new.frame.to_lat_lon(new.x, new.y)))
    known = np.column_stack([survey.x, survey.y])
    gaps, nearest = KDTree(known).query(places)
    x, y = np.where(gaps[:, None] < SAME_PLACE_M, known[nearest], places).T
    return replace(new, x=x, y=y, frame=survey.frame)


def _infer_from(earlier: Scene, model: Model, *, start: Any, **sampling: Any) -> Result:
    """`infer`, from earlier draws where that is quicker. Other samplers only start at the earlier sources."""
    seed = sampling["seed"]
    if sampling["particles"] is None and sampling["method"] == "smc" and sampling["guide"]:
        with placed(None, sampling["precision"]):
            traced = prepare(model)
            search = Search(model, traced, np.random.default_rng(seed))
            resume_search(search, _latent(earlier, traced))
            if sampling["review"] is not None:
                sampling["review"](search.best_scene())
            samples = quick_sample(search, seed)
            if not model.is_pressed(samples.count):
                result = summarise(model, traced, samples)
                result.settings.update({name: sampling[name] for name in (*CARRIED, "seed")})
                return result
    return infer(model, start=start, **sampling)


def _latent(draws: Scene, traced: TracedModel) -> Position:
    """The draws under the new priors, live slots first. A parameter that they lack starts at its median."""
    form, live = traced.form, np.asarray(draws.live)[..., 0]
    order = np.argsort(~live, axis=0, kind="stable")[: form.slots]
    components = np.take_along_axis(
        traced.latent_on_host(draws.components)[:, :, 0], order[..., None], axis=0
    )
    shared = np.zeros((form.shared_size, live.shape[1]))
    for row, (name, _) in enumerate(form.shared):
        if name in draws.shared:
            table = np.asarray(traced.tables)[len(form.names) + row]
            shared[row] = quantiles.to_start(table, draws.shared[name][:, 0])
    return Position(components.transpose(0, 2, 1), shared, live.sum(axis=0).clip(max=form.slots))  # type: ignore[arg-type]
