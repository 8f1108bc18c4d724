"""Clearance: can a source above the limit still be on the site?

A site passes only if nothing was found and, at every place in it, a source at the limit would have been found
with probability 0.95. So a survey that is too weak or too sparse to see the limit cannot pass.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from radjax.radiation.analysis.detection_limit import Linearised
from radjax.radiation.analysis.hot_spots import SURROUNDING, least_hot_spots
from radjax.radiation.analysis.route import in_route_order
from radjax.radiation.findings import Findings
from radjax.radiation.model.assumptions import Assumptions
from radjax.radiation.model.default_priors import CARRIED_AT
from radjax.radiation.model.problem import Problem
from radjax.radiation.model.response import InverseSquare
from radjax.radiation.model.scenes import mean_scene
from radjax.radiation.spectra.activity import Limit
from radjax.radiation.spectra.attenuation import in_soil
from radjax.radiation.wording import FINDING, NOT_SHOWN, PASSED

PROBABILITY = 0.95
CELLS, MOST_POINTS = 1600, 500_000  # The cells of a site; and the points among which each has its worst.
MOST_PLACES = 20  # To measure next.


class LimitMap(NamedTuple):
    """A site in square cells along the model's axes, each judged at its point farthest from the readings."""

    places: np.ndarray  # Those points, as rows of x and y in the survey's metres.
    distances: np.ndarray  # From each to the nearest reading.
    shares: np.ndarray  # Of the site's area.
    least: np.ndarray  # The weakest source that would have been found there, in the limit's own unit.
    cells: np.ndarray  # Rows of each cell's column and row.
    edges: tuple[np.ndarray, np.ndarray]  # Of the columns and of the rows, along the model's axes.


def clearance_of(result: Findings) -> dict[str, Any]:
    """See `Findings.clearance`."""
    problem, assumed = result.problem, result.problem.assumptions
    limit = Limit.read(assumed.limit or 0)
    facts = {
        "limit": limit.value,
        "unit": "Bq" if limit.is_activity else "cps at 1 m",
        "depth": assumed.depth or 0.0,
    }
    facts |= {"probability": PROBABILITY, "site_area": problem.site.area}
    if result.count or result.hot_spots:
        return {"verdict": FINDING, **facts}
    cells = limit_map(result)
    is_missed, worst = ~(cells.least <= limit.value), float(cells.least.max())
    places = [(one["x"], one["y"]) for one in result.unmeasured] + _places_to_measure(cells, is_missed)
    places = places[:MOST_PLACES]
    return {
        "verdict": NOT_SHOWN if places else PASSED,
        **facts,
        "missed_share": float(cells.shares[is_missed].sum()),
        "detection_limit": worst if worst < np.inf else None,
        "places": [problem.survey.point(*places[row]) for row in in_route_order(np.reshape(places, (-1, 2)))],
    }


def limit_map(result: Findings) -> LimitMap:
    """What the survey would have found over the site, of a source as deep as the limit is meant for."""
    cells, problem = _cells(result.problem), result.problem
    x, y = problem.axes.to_model(*cells.places.T)
    hidden, survey, score = _hidden_source(result), problem.survey, float(ndtri(PROBABILITY))

    def as_hot_spot(signals: np.ndarray) -> np.ndarray:
        error = hidden.scene.shared.get("signal_error", 0.0)
        return least_hot_spots(survey, result.observed["expected"], signals[:, : len(survey)], score, error)

    # A hot spot is a finding too. That is worked out only for one detector, with all its readings in view.
    is_plain = survey.detector is None and len(hidden.mean) >= len(survey) > SURROUNDING
    strengths = hidden.limits(x, y, score, as_hot_spot if is_plain else None)
    # No source was looked for outside the region.
    shares = np.array([problem.ranges["x"].share(x), problem.ranges["y"].share(y)])
    is_searched = np.all(np.abs(shares - 0.5) <= 0.5 + 1e-6, axis=0)
    return cells._replace(
        least=np.where(is_searched, strengths / _strength_of_one(problem.assumptions), np.inf)
    )


def _strength_of_one(assumed: Assumptions) -> float:
    """That of a source of one unit of the limit, with the calibration at the low end of its doubt."""
    factor = assumed.conversion(assumed.nuclide).activity
    if factor is None or not Limit.read(assumed.limit or 0).is_activity:
        return 1 / (assumed.calibration or 1)
    return math.exp(-ndtri(PROBABILITY) * factor.doubt) / factor.value


def _hidden_source(result: Findings) -> Linearised:
    """The survey, facing one more point source: on the ground, or `depth` under it."""
    problem, depth = result.problem, result.problem.assumptions.depth
    scene = mean_scene(result, problem.axes)
    if problem.survey.z is None and not result.count:  # With no source, nothing has told the height.
        problem = replace(problem, survey=replace(problem.survey, z=np.array(CARRIED_AT)))
        scene = scene._replace(
            shared=scene.shared | {"height": 0.0} if "height" in problem.priors else scene.shared
        )
    if not depth:
        return Linearised(result, problem, scene)
    height = float(np.median(problem.survey.z)) if problem.survey.z is not None else CARRIED_AT
    # An elevation adds to the height in squares. The soil's scattered photons are given no credit.
    elevation = math.sqrt(depth * (2 * height + depth))
    cover = float(in_soil(problem.assumptions.buried_energy)) * depth
    response = InverseSquare(problem.assumptions.attenuation is None, has_build_up_in_cover=False)
    return Linearised(result, problem, scene, {"elevation": elevation, "cover": cover}, response)


def _cells(problem: Problem) -> LimitMap:
    from scipy.spatial import KDTree

    site, axes, survey = problem.site, problem.axes, problem.survey
    corners = np.array(axes.to_model(*np.concatenate(site.rings).T))
    low, sides = corners.min(axis=1), np.ptp(corners, axis=1)
    cell = math.sqrt(site.area / CELLS)
    step = max(min(cell, problem.scales.spacing.gap) / 4, math.sqrt(sides.prod() / MOST_POINTS))
    cell = step * max(round(cell / step), 1)
    grid = np.meshgrid(
        *(np.arange(step / 2, side, step) + start for start, side in zip(low, sides, strict=True))
    )
    points = np.column_stack(axes.to_user(*(axis.ravel() for axis in grid)))
    points = points[site.contains(points)]
    areas, points = np.ones(len(points)), np.concatenate([points, site.outline(step)])
    distances = KDTree(np.column_stack([survey.x, survey.y])).query(points)[0]
    cells, owner = np.unique(
        ((np.column_stack(axes.to_model(*points.T)) - low) / cell).clip(0, sides / cell - 1e-9).astype(int)
        @ [1, 1j],
        return_inverse=True,
    )
    order = np.lexsort([-distances, owner])
    worst = order[np.searchsorted(owner[order], np.arange(len(cells)))]
    # A cell that only the outline touches still counts, as one point.
    areas = np.bincount(owner[: len(areas)], areas, len(cells)).clip(1)
    along_x, along_y = (
        start + cell * np.arange(side // cell + 2) for start, side in zip(low, sides, strict=True)
    )
    numbers = np.column_stack([cells.real, cells.imag]).astype(int)
    return LimitMap(
        points[worst], distances[worst], areas / areas.sum(), np.zeros(0), numbers, (along_x, along_y)
    )


def _places_to_measure(cells: LimitMap, is_missed: np.ndarray) -> list[tuple[float, float]]:
    """Again and again, the place among the missed cells that is farthest from any reading, old or new."""
    places, distances = cells.places[is_missed], cells.distances[is_missed]
    if not len(places):
        return []
    # No cell is missed that is nearer than this to a reading, so a new reading serves as far.
    reach, chosen = distances.min(), list[tuple[float, float]]()
    while len(chosen) < MOST_PLACES and distances.max() >= reach and distances.max() > 0:
        chosen.append(tuple(places[distances.argmax()].tolist()))
        distances = np.minimum(distances, np.hypot(*(places - chosen[-1]).T))
    return chosen or [tuple(places[0].tolist())]
