"""Readings from several files as one survey: side by side, or after those of an earlier result."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from radjax.errors import InputError
from radjax.radiation.model.problem import Problem
from radjax.radiation.model.records import survey_columns
from radjax.radiation.spectra.windows import require_same
from radjax.radiation.survey.survey import Survey

APART_S = 86400.0
SAME_PLACE_M = 1e-3  # Projecting one place twice does not repeat its last digits.


def earlier_readings(problem: Problem) -> Survey:
    """A problem's readings with its dropouts, since a place stays unmeasured until it has a reading."""
    survey = problem.survey if problem.dropouts is None else problem.survey.followed_by(problem.dropouts)
    # With a given `height`, `pose` made the column z.
    return replace(survey, z=survey.z if problem.assumptions.height is None else None, notes=())


def joined(survey: Survey, new: Survey, is_track: bool) -> Survey:
    """These readings and then the new ones, all in the frame of the first."""
    columns = survey_columns(survey)
    notes = [*survey.notes, f"Added {len(new)} readings from {new.name} to those at {len(survey)} places."]
    if new.frame is not None:
        new = _in_frame_of(survey, new, np.column_stack([columns["x"], columns["y"]]))
    elif survey.frame is not None:
        origin = f"latitude {survey.frame.lat0:.6f}, longitude {survey.frame.lon0:.6f}"
        notes.append(f"Took their x and y as metres east and north of {origin}.")
    more = survey_columns(new)
    if is_track:
        more["time"] = _after(columns["time"], new)
    for name in sorted((columns.keys() ^ more.keys()) - {"time"}):
        raise InputError(
            f"{new.name} has {name}, but the earlier readings do not; leave that column out."
            if name in more
            else f"{new.name} has no {name}, but the earlier readings do; add that column."
        )
    require_same(survey.windows, new.windows, (survey.name, new.name))
    both: dict[str, Any] = {
        name: np.concatenate([columns[name], more[name]]) for name in columns.keys() & more
    }
    own = [note for note in new.notes if not note.startswith("x and y are")]
    return Survey(**both, frame=survey.frame, name=survey.name, notes=(*notes, *own), windows=survey.windows)


def together(surveys: Sequence[Survey]) -> Survey:
    """Several files as one survey, in the first one's frame. Each counts as a detector of its own."""
    first, parts = surveys[0], []
    for number, survey in enumerate(surveys, 1):
        if first.frame is not None and survey.frame is None:
            raise InputError(f"{survey.name} is in metres, but {first.name} is in degrees; give both in one.")
        moved = survey if survey.frame is None else _in_frame_of(first, survey, np.c_[first.x, first.y])
        columns: dict[str, Any] = survey_columns(moved)
        label = (
            Path(survey.name).name
            if sum(Path(one.name).name == Path(survey.name).name for one in surveys) == 1
            else f"file {number}"
        )
        own = np.full(len(survey), "") if survey.detector is None else np.char.add(": ", survey.detector)
        columns["detector"] = np.char.add(label, own)
        if any(one.time is not None for one in surveys) and survey.time is None:
            columns["time"] = _after(np.zeros(1), survey)
        parts.append(columns)
        for name in sorted(columns.keys() ^ parts[0].keys()):
            raise InputError(
                f"only one of {first.name} and {survey.name} has {name}; give it in both or neither."
            )
        require_same(first.windows, survey.windows, (first.name, survey.name))
    both: dict[str, Any] = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    notes = [
        *first.notes,
        *(note for one in surveys[1:] for note in one.notes if not note.startswith("x and y are")),
    ]
    return Survey(
        **both,
        frame=first.frame,
        name=", ".join(one.name for one in surveys),
        notes=tuple(notes),
        windows=first.windows,
    )


def _after(earlier: np.ndarray, new: Survey) -> np.ndarray:
    """Times for the new readings that keep them from being taken for a part of the earlier path."""
    if new.time is None:
        return earlier.max() + APART_S * np.arange(1, len(new) + 1)
    overlaps = new.time.min() <= earlier.max() and earlier.min() <= new.time.max()
    return new.time + overlaps * (earlier.max() + APART_S - new.time.min())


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
