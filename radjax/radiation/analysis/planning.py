"""`radjax.plan`: where to measure next, by expected information gain (Lindley, 1956).

A reading's gain is the mutual information between its count and the sources: the entropy of the
counts that the posterior predicts, less that of the noise. On a scale where the noise is a unit
normal, that is one entropy in one dimension, which the spacings of the sorted draws give
(Vasicek, 1976). Unlike a variance, it is not fooled by a few draws with a source underfoot.

Places are chosen one at a time. Each choice removes from all other places' predictions the part
that it will explain, as a square-root Kalman filter would, so the next one asks something new.
"""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from radjax.errors import InputError
from radjax.model.model import Scene
from radjax.radiation.analysis.dose import DoseField
from radjax.radiation.analysis.plan import Plan, Safety
from radjax.radiation.analysis.route import in_route_order
from radjax.radiation.findings import Findings
from radjax.radiation.model.problem import Problem
from radjax.radiation.model.ranges import Range, cell_centres
from radjax.radiation.model.readings import WINDOW, Expectation, Readings
from radjax.radiation.model.scenes import some_scenes
from radjax.radiation.survey.geography import Frame
from radjax.radiation.survey.reading import read_positions
from radjax.tables import Source

DRAWS, SIDE, MOST_CANDIDATES = 1024, 50, 100_000
DEFAULT_DOSE_RATE = 10.0  # µSv/h. It takes 100 hours there to reach 1 mSv, the yearly limit for the public.
SPAN = 16  # Sorted draws in one spacing.
CHUNK = 128  # Candidates at a time, which keeps their draws in a CPU's cache.


def plan(
    result: Findings,
    readings: int = 5,
    *,
    candidates: Source | np.ndarray | None = None,
    exposure: float | None = None,
    height: float | None = None,
    spacing: float | None = None,
    max_dose_rate: float | None = None,
    seed: int = 0,
) -> Plan:
    """The next places to measure, as a route: hot spots and gaps first, then the most informative places.

    Args:
        result: From `radjax.locate`, `result.update` or `radjax.load`.
        readings: How many places.
        candidates: Where a reading can be taken: rows of (x, y) or (x, y, z) in metres, or a table
            with those columns or with latitude and longitude. By default a grid of 50 × 50.
        exposure: Seconds at each place; by default the survey's median.
        height: Of the detector, in metres; by default the survey's median.
        spacing: The least distance between two places, in metres; by default 4% of the candidates' extent.
        max_dose_rate: In µSv/h, which no place may exceed with more than 5% probability. It needs a result
            with `calibration`, or with `sensitivity` and a nuclide; it is then 10 by default.
        seed: The same seed gives the same plan.

    Example:
        >>> radjax.plan(result, 3, exposure=30).places
    """
    for name, value, least in (("readings", readings, 1), ("seed", seed, 0)):
        if not (isinstance(value, Integral) and value >= least):
            raise InputError(f"`{name}` is {value!r}; give a whole number, {least} or more.")
    for name, size in (("exposure", exposure), ("height", height), ("spacing", spacing)):
        is_number = isinstance(size, Real) and 0 <= float(size) < 1e12 and (size or name != "exposure")
        if size is not None and not is_number:
            raise InputError(f"`{name}` is {size!r}; give a positive number.")
    if not isinstance(result, Findings):
        raise InputError("this is not the result of a radiation survey; give one that radjax locate made.")
    problem, survey = result.problem, result.problem.survey
    draws = some_scenes(result, DRAWS, problem.axes)
    places = _grid(problem, draws, result.count) if candidates is None else _read(candidates, result.frame)
    gaps = (result.clearance or {}).get("places", result.unmeasured)
    suspects = [*result.hot_spots, *gaps][:readings]
    urgent = np.reshape([(place["x"], place["y"]) for place in suspects], (-1, 2))
    if candidates is None:
        places = np.concatenate([places, urgent])
    if height is None and places.shape[1] == 2 and survey.z is not None:
        height = float(np.median(survey.z))
    if height is not None:
        places = np.column_stack([places[:, :2], np.full(len(places), height)])
    exposure = float(np.median(survey.exposure) if exposure is None else exposure)
    if spacing is None:
        spacing = float(np.ptp(places[:, :2], axis=0).max()) / 25
    doses, most = _dose_limit(result, max_dose_rate)
    is_safe = np.ones(len(places), bool) if doses is None else doses.at(places) <= most
    if not is_safe.any():
        raise InputError(
            f"every candidate may be above {most:g} µSv/h; give farther ones, or raise `max_dose_rate`."
        )
    distances = [np.hypot(*(places[:, :2] - at).T) for at in urgent]
    nearest = [int(np.where(is_safe, own, np.inf).argmin()) for own in distances]
    follow_ups = list(dict.fromkeys(nearest))

    predictions = np.concatenate(
        [_predictions(draws, _readings_at(part, exposure, problem), problem) for part in _chunks(places)]
    )
    noise = np.random.default_rng(seed).standard_normal((predictions.shape[1],), np.float32)
    first = np.where(is_safe, information_gain(predictions, noise), -1)
    chosen, gains = _choose(predictions, noise, first, places[:, :2], readings, spacing, follow_ups)
    is_hot = np.zeros((readings, readings), bool) if doses is None else doses.on_legs(places[chosen]) > most
    detour = readings * np.ptp(places[:, :2], axis=0).sum()  # Longer than any route.
    route = in_route_order(places[chosen, :2], len(follow_ups), is_hot * detour)
    safety = (
        None
        if doses is None
        else Safety(most, doses.at(places[chosen[route]]), is_hot[route[:-1], route[1:]])
    )
    shown = np.where(is_safe, first, np.nan)
    return Plan(
        result,
        places,
        shown,
        chosen[route],
        gains[route],
        exposure,
        candidates is None,
        len(follow_ups),
        safety,
    )


def _dose_limit(result: Findings, given: float | None) -> tuple[DoseField | None, float]:
    if given is not None and not (isinstance(given, Real) and float(given) > 0):
        raise InputError(f"`max_dose_rate` is {given!r}; give a positive number of µSv/h.")
    doses = DoseField.of(result)
    if doses is None and given is not None:
        raise InputError(
            "`max_dose_rate` needs a result in units of dose; locate again with `calibration`, "
            "or with `sensitivity` and `nuclide`."
        )
    return doses, float(given or DEFAULT_DOSE_RATE)


def information_gain(predictions: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """In nats, for each row of draws observed with unit normal noise, of which `noise` is a sample."""

    def entropy(rows: np.ndarray) -> np.ndarray:
        """Less a constant. Noise of both signs cancels its own chance agreement with the draws."""
        values = np.hstack([rows + noise, rows - noise])
        values.sort(axis=1)
        return np.log(values[:, SPAN:] - values[:, :-SPAN] + 1e-6).mean(axis=1, dtype=float)

    gains = np.concatenate([entropy(part) for part in _chunks(predictions)]) - entropy(0 * noise[None])
    # No distribution has more entropy than the normal of the same variance.
    return gains.clip(0, np.log1p(predictions.var(axis=1)) / 2)


def _choose(
    predictions: np.ndarray,
    noise: np.ndarray,
    first: np.ndarray,
    places: np.ndarray,
    size: int,
    spacing: float,
    follow_ups: list[int],
) -> tuple[np.ndarray, np.ndarray]:
    """The follow-ups, then a greedy choice; and each gain given those before. Overwrites `predictions`."""
    chosen: list[int] = []
    bounds, gains = first.copy(), []
    for turn in range(size):
        if turn >= len(follow_ups) and bounds.max() < 0:
            raise InputError(
                f"only {len(chosen)} of {size} readings fit among the candidates at {spacing:.3g} m apart; "
                "ask for fewer, give more candidates or lower `spacing`."
            )
        # Gains only fall as places are chosen, so most need not be worked out again (Minoux, 1978).
        is_stale = (bounds >= 0) & bool(chosen)
        if turn < len(follow_ups):
            best = follow_ups[turn]
            bounds[best] = information_gain(predictions[best, None], noise)[0]
        while turn >= len(follow_ups) and is_stale[best := int(bounds.argmax())]:
            some = np.argsort(np.where(is_stale, -bounds, np.inf), kind="stable")[
                : min(CHUNK, is_stale.sum())
            ]
            bounds[some] = np.minimum(bounds[some], information_gain(predictions[some], noise))
            is_stale[some] = False
        chosen.append(best)
        gains.append(bounds[best])
        seen = predictions[best].copy()
        variance = float(seen.var())
        # This is (1 - 1 / √(1 + variance)) / variance, without its 0 / 0.
        shrink = 1 / (1 + variance + (1 + variance) ** 0.5)
        for part in _chunks(predictions):
            part -= np.outer(part @ seen * (shrink / len(seen)), seen)
        bounds[np.hypot(*(places - places[best]).T) < spacing] = bounds[best] = -1
    return np.array(chosen), np.array(gains)


def _predictions(draws: Scene, readings: Readings, problem: Problem) -> np.ndarray:
    """Candidate × draw: the expected counts, centred, on the scale where their noise is 1."""
    expected = problem.model.expected(draws, readings)
    # The noise is that of the mean background and model errors. The ground is unknown at a new place.
    background = np.broadcast_to(expected.background, expected.signal.shape).mean(axis=0)
    amplitude = np.median((problem.fitted | draws.shared).get("background_variation", 0))
    typical = Expectation(0 * background, background, (amplitude * background) ** 2)
    noise = problem.assumptions.noise.about(
        typical, readings, {name: values.mean() for name, values in draws.shared.items()}
    ).gross()
    if np.ndim(expected.variance):  # The position's error acts as a further relative error of the signal.
        blur = np.median(expected.variance / (expected.signal**2 + 1e-30), axis=(0, WINDOW))
        noise = replace(noise, relative=noise.relative + blur)
    scaled = noise.with_mean((expected.signal + expected.background).sum(WINDOW)).stabilised().T
    return np.ascontiguousarray(scaled - scaled.mean(axis=1, keepdims=True), np.float32)


def _readings_at(places: np.ndarray, exposure: float, problem: Problem) -> Readings:
    """Readings yet to be taken, by the survey's median detector."""
    old, rows = problem.readings, len(problem.survey)
    typical = {
        name: np.median(getattr(old, name)[..., :rows], axis=-1, keepdims=True)
        for name in ("efficiency", "background", "efficiency_variance", "background_variance")
    }
    x, y = problem.axes.to_model(places[:, 0], places[:, 1])
    height_squared = (places[:, 2:] ** 2).sum(axis=1) + problem.least_distance**2
    return Readings(x, y, height_squared, exposure, weight=1.0, counts=None, **typical)


def _grid(problem: Problem, sources: Scene, count: int) -> np.ndarray:
    """Over a region that the user gave, or else over the readings and the sources.

    A default region has a margin round the readings, so plans within it would push it ever outwards.
    """
    spans = [problem.ranges["x"], problem.ranges["y"]]
    if problem.assumptions.region is None:
        least = max(np.ptp(problem.readings.x), np.ptp(problem.readings.y)) / 10  # A track has no width.
        for axis, name in enumerate("xy"):
            seen = getattr(problem.readings, name)
            ends = [seen.min(), seen.max(), seen.mean() - least, seen.mean() + least]
            for slot in range(count):
                ends += list(np.quantile(sources.components[name][slot][sources.live[slot]], [0.025, 0.975]))
            spans[axis] = Range(min(ends), max(ends), False)
    return np.column_stack(problem.axes.to_user(*cell_centres(spans[0], spans[1], SIDE)))


def _read(candidates: Any, frame: Frame | None) -> np.ndarray:
    if isinstance(candidates, np.ndarray | list | tuple):
        try:
            places = np.asarray(candidates, float)
        except TypeError, ValueError:
            places = np.zeros(0)
    else:
        places = read_positions(candidates, frame)
    if places.shape[1:] not in ((2,), (3,)) or not (len(places) and np.all(np.abs(places) < 1e12)):
        raise InputError(
            "the candidates cannot be used; give rows of finite x, y and optionally z, in metres."
        )
    if len(places) > MOST_CANDIDATES:
        raise InputError(f"there are {len(places):,} candidates; give {MOST_CANDIDATES:,} at most.")
    return places


def _chunks(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[first : first + CHUNK] for first in range(0, len(rows), CHUNK)]
