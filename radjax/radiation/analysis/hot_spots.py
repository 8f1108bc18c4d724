"""Hot spots: readings far above their local background that no reported source accounts for.

They are judged from the counts, so that no prior, background field or outlier model can hide one.
Single readings are compared with their neighbours first. Then cells of about 4, 16, 64, ... readings
are, which finds peaks that are broad, or too faint for any one reading to show.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, xlogy

from radjax.model.model import Scene
from radjax.radiation.model.ground import MOST_CONTRAST
from radjax.radiation.model.layout.region import Axes
from radjax.radiation.model.problem import Problem
from radjax.radiation.model.readings import WINDOW
from radjax.radiation.model.scenes import CENTRED, best_scene
from radjax.radiation.survey.neighbours import connected_groups, nearest
from radjax.radiation.survey.survey import Survey
from radjax.results.result import Result

# Relative sds of natural background. At high counts a hot spot must so reach about twice the median of
# its surroundings, which granite and road cuttings seldom do, or 1.4 times its highest neighbour.
SURROUNDINGS_SD, NEIGHBOUR_SD = 0.15, 0.075
LEAST_SIGNIFICANCE = 5.0  # Standard deviations. In a large survey `FALSE_ALARM` asks for more.
FALSE_ALARM = 1e-4  # The chance that counting noise makes a hot spot anywhere in a survey.
SURROUNDING, ADJACENT = 32, 8  # The nearest cells that give a cell's background, and those that touch it.
FLAT = 0.8  # The median over the height of a peak that is flatter than a bell curve, for which it is 0.76.
FIX_SDS = 2.5  # How far off a fix may be.
MISFIT = 3.0  # Up to this many times a reported source's signal is a poor fit, not another finding.


def hot_spots_of(problem: Problem, result: Result, axes: Axes = CENTRED) -> list[dict[str, Any]]:
    """`SourceResult.hot_spots`. Only reported sources that are more likely there than not account for any."""
    survey, best = problem.survey, best_scene(result, axes)
    is_likely = [np.isnan(result.draws["x"][..., slot]).mean() <= 0.5 for slot in range(result.count)]
    best = best._replace(live=np.isin(np.arange(len(best.live)), np.flatnonzero(is_likely)) & best.live)
    signal = problem.model.expected(best, problem.readings).signal.sum(WINDOW)
    sources = problem.axes.to_user(*(best.components[name][best.live] for name in "xy"))
    given = problem.known_background and problem.known_background.rate
    spots = find_hot_spots(survey, given, signal[: len(survey)], np.column_stack(sources))
    if spots and problem.is_track:
        most, is_beside = _most_signal(problem, best), _may_have_passed(problem, best)
        spots = [s for s in spots if not is_beside[s.row] and _stands_out(survey, s, most[s.row])]
    return [
        survey.place(row)
        | {
            "rate": float(survey.counts[row] / survey.exposure[row]),
            "background_rate": background_rate,
            "readings": size,
            "significance": significance,
        }
        for row, background_rate, size, significance in spots
    ]


def _stands_out(survey: Survey, spot: "HotSpot", signal: float) -> bool:
    """Whether a peak on a track is more than a source's own, and more than the end of a natural plateau."""
    row, seconds = spot.row, survey.exposure[spot.row]
    own = np.flatnonzero(survey.detector_numbers == survey.detector_numbers[row])
    sides = own[own < row][-SURROUNDING:], own[own > row][:SURROUNDING]
    levels = [
        float(np.median(survey.counts[side] / survey.exposure[side]))
        for side in sides
        if len(side) > ADJACENT
    ]
    levels += _flat_top(
        survey.counts[own] / survey.exposure[own], int(np.searchsorted(own, row)), spot.background_rate
    )
    plateau = seconds * min(max(levels, default=0), MOST_CONTRAST * spot.background_rate)
    if plateau > (1 + 3 * SURROUNDINGS_SD) * spot.background_rate * seconds and (
        excess_significance(survey.counts[row], plateau, np.array(SURROUNDINGS_SD**2)) < 3
    ):
        return False
    return bool(survey.counts[row] - spot.background_rate * seconds > MISFIT * signal)


def _flat_top(rates: np.ndarray, peak: int, background: float) -> list[float]:
    """The peak's level if it is a short plateau, or else nothing.

    Where a point source adds over a third of its most, half of the readings have under two thirds of it.
    """
    is_high = np.r_[False, rates - background > (rates[peak] - background) / 3, False]
    run = rates[peak - is_high[peak::-1].argmin() : peak + is_high[peak + 1 :].argmin()]
    is_flat = len(run) > 4 and np.median(run) - background > FLAT * (run.max() - background)
    return [float(np.median(run))] if is_flat else []


def _may_have_passed(problem: Problem, scene: Scene) -> np.ndarray:
    """Whether each reading may have been counted right over a source, for all that its fix can tell."""
    shared, readings = problem.model.fixed | scene.shared, problem.readings
    assert readings.track is not None
    x, y = problem.instrument.place(readings, shared)
    sources = (scene.components["x"] + 1j * scene.components["y"])[scene.live]
    path = np.hypot(*readings.track.velocity) * readings.track.seconds
    reach = FIX_SDS * shared.get("position_drift", 0) + path / 2
    return np.any(np.abs(x + 1j * y - sources[:, None]) < reach, axis=0)


def _most_signal(problem: Problem, scene: Scene) -> np.ndarray:
    """The counts that the sources would add to each reading if its fix had drifted far towards them."""
    shared = problem.model.fixed | scene.shared
    if "position_drift" not in shared:
        return np.zeros(len(problem.survey))
    drift = dict.fromkeys(["lasting_drift_x", "lasting_drift_y", "shadow_ahead", "shadow_left"], 0.0)
    drift["position_drift"] = FIX_SDS * shared["position_drift"]
    expected = problem.model.expected(scene._replace(shared=shared | drift), problem.readings)
    return (expected.signal + np.sqrt(expected.variance)).sum(WINDOW)


class HotSpot(NamedTuple):
    """A group of neighbouring readings, by its highest."""

    row: int
    background_rate: float
    readings: int
    significance: float


class _Cells(NamedTuple):
    """Readings, or compact groups of them. Levels are rates over the background's shape."""

    places: np.ndarray  # Rows of (x, y).
    counts: np.ndarray
    size: np.ndarray  # The counts that a level of 1 gives.
    signal: np.ndarray  # The reported sources' counts.

    def merged(self, cell: np.ndarray) -> "_Cells":
        x, y = (np.bincount(cell, axis) / np.bincount(cell) for axis in self.places.T)
        return _Cells(np.column_stack([x, y]), *(np.bincount(cell, column) for column in self[1:]))


def find_hot_spots(
    survey: Survey, background: np.ndarray | None, signal: np.ndarray, sources: np.ndarray
) -> list[HotSpot]:
    """The hot spots of a survey, the most significant first.

    Args:
        survey: Pooled readings.
        background: Each reading's background in counts a second, if the user gave one.
        signal: The counts that the reported sources add to each reading.
        sources: Those sources' places, as rows of (x, y).
    """
    is_known = background is not None and background.min() > 0
    shape = background if background is not None and is_known else np.ones(len(survey))
    readings = _Cells(np.column_stack([survey.x, survey.y]), survey.counts, survey.exposure * shape, signal)
    threshold = _threshold(survey)
    spots: list[HotSpot] = []
    for rows in _by_detector(survey):
        own, seen = _Cells(*(column[rows] for column in readings)), list(sources)
        seen += [readings.places[spot.row] for spot in spots]  # Another detector may have passed it too.
        for spot, radius in _search(own, 1.0 if is_known else np.inf, threshold):
            row = int(rows[spot.row])
            if not any(np.hypot(*(place - readings.places[row])) <= radius for place in seen):
                spots.append(spot._replace(row=row, background_rate=float(spot.background_rate * shape[row])))
    return sorted(spots, key=lambda spot: -spot.significance)


def least_hot_spots(
    survey: Survey, expected: np.ndarray, signals: np.ndarray, score: float, error: float
) -> np.ndarray:
    """For each row of signals, the least multiple of it that makes one reading a hot spot; or infinity.

    Args:
        survey: Readings by one detector.
        expected: Their counts without that signal.
        signals: Place × reading: the counts that a source of unit strength adds.
        score: The sds by which the highest reading may fall short of its expectation.
        error: The signal's relative sd.
    """
    from scipy.spatial import KDTree

    rates, signals = expected / survey.exposure, signals / survey.exposure
    peak = signals.argmax(axis=1)
    places = np.column_stack([survey.x, survey.y])
    around = KDTree(places).query(places[peak], SURROUNDING + 1)[1][:, 1:]
    # The upper quartile stands for the median, since a plateau on one side of a track counts too.
    level, flanks = (
        np.quantile(own, 0.75, axis=1) for own in (rates[around], np.take_along_axis(signals, around, 1))
    )
    own, seconds = signals.max(axis=1) * np.exp(-score * error) + 1e-30, survey.exposure[peak]
    doubt = SURROUNDINGS_SD**2 + 1 / (level * survey.exposure[around].sum(axis=1) + 1e-9)
    strengths = np.geomspace(0.1, 1e4, 200)[:, None] * (level + 1 / seconds) / own
    mean = (rates[peak] + strengths * own) * seconds
    counts, surroundings = (
        (mean - score * np.sqrt(mean)).clip(0),
        (level + strengths * flanks) * seconds + 1e-9,
    )
    return np.where(
        excess_significance(counts, surroundings, doubt) > _threshold(survey), strengths, np.inf
    ).min(axis=0)


def _threshold(survey: Survey) -> float:
    return max(LEAST_SIGNIFICANCE, -ndtri(FALSE_ALARM / len(survey)))


def excess_significance(counts: np.ndarray, mean: np.ndarray, relative_variance: np.ndarray) -> np.ndarray:
    """In sds: the signed root of the deviance of counts that are negative binomial about a doubtful mean."""
    shape = 1 / relative_variance
    deviance = 2 * (
        xlogy(counts, counts / mean) - (counts + shape) * np.log((counts + shape) / (mean + shape))
    )
    return np.sign(counts - mean) * np.sqrt(deviance.clip(0))


def _by_detector(survey: Survey) -> list[np.ndarray]:
    """Rows that can be compared: those of each moving detector, and those of all that stand still."""
    if survey.detector is None:
        return [np.arange(len(survey))]
    _, detector, places = np.unique(survey.detector, return_inverse=True, return_counts=True)
    group = np.where(places[detector] > ADJACENT, detector, -1)
    return [np.flatnonzero(group == number) for number in np.unique(group)]


def _search(readings: _Cells, highest_level: float, threshold: float) -> Iterator[tuple[HotSpot, float]]:
    """Each hot spot, with its background as a level, and the metres within which a finding is the same."""
    from scipy.spatial import KDTree

    if len(readings.counts) < 2:
        return
    distances, adjacent = nearest(readings.places, ADJACENT)
    # A source's place is in doubt by about a step, so a reading may hold its neighbours' signal.
    level = readings.signal / readings.size
    readings = readings._replace(signal=readings.size * np.maximum(level, level[adjacent[:, :4]].max(axis=1)))

    significance, background, _ = _judge(readings, highest_level, is_single=True)
    is_taken = significance > threshold
    groups = [(rows, significance[rows].max()) for rows in connected_groups(adjacent, is_taken)]
    order, stride = KDTree(readings.places).indices, 4
    while len(order) >= ADJACENT * stride:
        nearest_centre = KDTree(readings.places[order[stride // 2 :: stride]]).query(readings.places)[1]
        cell = np.unique(nearest_centre, return_inverse=True)[1]
        of_cells, under_cells, is_peak = _judge(readings.merged(cell), highest_level, is_single=False)
        for number in np.flatnonzero(is_peak & (of_cells > threshold)):
            rows = np.flatnonzero(cell == number)
            if not is_taken[adjacent[rows]].any() | is_taken[rows].any():
                background[rows] = under_cells[number]
                groups.append((rows, of_cells[number]))
            is_taken[rows] = True
        stride *= 4
    for rows, score in groups:
        excess = readings.counts[rows] - np.median(background[rows]) * readings.size[rows]
        peak = rows[np.argmax(excess / np.sqrt(readings.size[rows]))]
        # A drifting GPS fix moves a run of readings, so a source's own peak can show again close by.
        around = np.argsort(np.hypot(*(readings.places - readings.places[peak]).T))[:SURROUNDING]
        if len(rows) > 1 and readings.counts[peak] / readings.size[peak] < level[around].max():
            continue
        yield HotSpot(int(peak), background[peak], len(rows), float(score)), distances[peak, :4].max()


def _judge(cells: _Cells, highest_level: float, is_single: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's significance, its background level, and whether it is higher than all that touch it."""
    around = nearest(cells.places, SURROUNDING)[1]
    level, signal = cells.counts / cells.size, cells.signal / cells.size
    levels, size = level[around], cells.size[around].sum(axis=1)
    # At a count or two a cell the median is too low, so a mean that leaves out peaks may stand in.
    median = np.median(levels, axis=1)
    cap = (median + 2 * np.sqrt(median / cells.size) + 2 / cells.size)[:, None]
    background = np.maximum(median, np.minimum(levels, cap).mean(axis=1)).clip(1 / size)
    # The surroundings already hold the sources' flanks.
    allowed = background + MISFIT * (signal - np.median(signal[around], axis=1)).clip(0)
    allowed = np.minimum(allowed, highest_level + MISFIT * signal)
    doubt = 1 / (background * size)
    significance = excess_significance(cells.counts, allowed * cells.size, SURROUNDINGS_SD**2 + doubt)
    highest = levels[:, :ADJACENT].max(axis=1)
    if is_single and around.shape[1] >= ADJACENT:
        alone = excess_significance(
            cells.counts, np.maximum(highest, allowed) * cells.size, NEIGHBOUR_SD**2 + doubt
        )
        significance = np.maximum(significance, alone)
    return significance, np.minimum(background, highest_level), level >= highest
