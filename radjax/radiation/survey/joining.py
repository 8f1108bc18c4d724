"""New readings, joined to those of an earlier result."""

from dataclasses import replace
from typing import Any

import numpy as np

from radjax.errors import InputError
from radjax.radiation.model.problem import Problem
from radjax.radiation.model.records import survey_columns
from radjax.radiation.survey.survey import Survey

SAME_PLACE_M = 1e-3  # Projecting one place twice does not repeat its last digits.


def joined(problem: Problem, new: Survey) -> Survey:
    """The problem's readings, its dropouts and then the new readings, all in the problem's frame."""
    survey, columns = problem.survey, survey_columns(problem.survey)
    if problem.dropouts is not None:  # A place stays unmeasured until it has a reading.
        zeros = survey_columns(problem.dropouts)
        columns = {name: np.concatenate([values, zeros[name]]) for name, values in columns.items()}
    if problem.assumptions.height is not None:  # `pose` made that column from it.
        del columns["z"]
    notes = [f"Added {len(new)} readings from {new.name} to those at {len(survey)} places."]
    if new.frame is not None:
        new = _in_frame_of(survey, new, np.column_stack([columns["x"], columns["y"]]))
    elif survey.frame is not None:
        origin = f"latitude {survey.frame.lat0:.6f}, longitude {survey.frame.lon0:.6f}"
        notes.append(f"Took their x and y as metres east and north of {origin}.")
    more = survey_columns(new)
    for name in sorted((columns.keys() ^ more.keys()) - {"time"}):
        raise InputError(
            f"{new.name} has {name}, but the earlier readings do not; leave that column out."
            if name in more
            else f"{new.name} has no {name}, but the earlier readings do; add that column."
        )
    both: dict[str, Any] = {
        name: np.concatenate([columns[name], more[name]]) for name in columns.keys() & more
    }
    own = [note for note in new.notes if not note.startswith("x and y are")]
    return Survey(**both, frame=survey.frame, name=survey.name, notes=(*notes, *own))


def repeats(earlier: Survey, new: Survey) -> bool:
    """Whether most places that both have show the very same count, as when a whole log is given again."""
    known = dict(zip(zip(earlier.x, earlier.y, strict=True), earlier.counts, strict=True))
    places = zip(new.x, new.y, strict=True)
    same = [
        known[place] == count
        for place, count in zip(places, new.counts, strict=True)
        if count and place in known
    ]
    return len(same) >= 5 and np.mean(same) > 0.8


def _in_frame_of(survey: Survey, new: Survey, known: np.ndarray) -> Survey:
    from scipy.spatial import KDTree

    assert new.frame is not None
    if survey.frame is None:
        raise InputError(
            f"{new.name} is in latitude and longitude, but the earlier readings are in metres; give x and y."
        )
    places = np.column_stack(survey.frame.to_metres(*new.frame.to_lat_lon(new.x, new.y)))
    gaps, nearest = KDTree(known).query(places)
    x, y = np.where(gaps[:, None] < SAME_PLACE_M, known[nearest], places).T
    return replace(new, x=x, y=y, frame=survey.frame)
