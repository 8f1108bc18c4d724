"""The earlier readings from which each one's background and errors are predicted.

The readings have an order: that of time on a track, and otherwise a path through them. A
*run* is a reading with those just before it in that order, enough of them for a precise rate.
"""

from typing import Any, NamedTuple

import numpy as np

from radjax.radiation.survey.neighbours import nearest
from radjax.results.chunks import over_chunks

DOUBLINGS = 4  # So a run has 16 readings at most.
RUN_COUNTS = 1600  # Which give a rate to 2.5%.
SEARCHED = 64  # The nearest readings, among which the earlier ones are looked for.
NOWHERE = 1e12  # The distance to a predecessor that does not exist.


class Link(NamedTuple):
    """For each reading, the row of another, and the distance to it in metres."""

    row: Any  # None on a track, where it is always the same number of rows back.
    distance: Any


class Predecessors(NamedTuple):
    """Three links for each reading, and what they have in common."""

    last: Link  # The reading before on a track, or else the nearest earlier one.
    behind: Link  # The run before that.
    beside: Link  # The nearest other run: on the neighbouring lane, say.
    across: Any  # The distance to that run, or `NOWHERE` if it overlaps the one behind.
    spans: list[Any]  # The distances to the readings 1, 2, 4, ... before; `NOWHERE` beyond a run's length.
    edges: Any  # The chance that a reading lies on another surface than the run behind it.


def delayed(values: Any, rows: int) -> Any:
    """The values of so many readings before, along the last axis, in JAX or NumPy; 0 where there is none."""
    xp = values.__array_namespace__()
    return xp.concat([xp.zeros_like(values[..., :rows]), values[..., : -rows or None]], axis=-1)


def find_predecessors(x: np.ndarray, y: np.ndarray, counts: np.ndarray, is_track: bool) -> Predecessors:
    """Those of readings that are already in their order."""
    size, places, rows = len(x), x + 1j * y, np.arange(len(x))
    distances, near = (
        nearest(np.c_[x, y], SEARCHED) if size > 1 else (np.zeros((1, 1)), np.zeros((1, 1), int))
    )

    def back(steps: int) -> np.ndarray:
        return np.where(rows >= steps, np.abs(places - delayed(places, steps)), NOWHERE)

    def nearest_earlier(is_open: np.ndarray | bool = True) -> Link:
        is_open = is_open & (near < rows[:, None])

        def best(some: slice) -> np.ndarray:
            """Of equally near ones the latest is taken, whatever the rounding."""
            ranks = distances[some] * (1 + 1e-6 * np.log1p(np.abs(rows[some, None] - near[some])))
            return np.where(is_open[some], ranks, np.inf).argmin(axis=1)

        choice = rows, np.concatenate(over_chunks(best, size))
        return Link(near[choice] * is_open[choice], np.where(is_open[choice], distances[choice], NOWHERE))

    # A small survey has few readings to a surface, so its runs stay short.
    length = min(RUN_COUNTS / max(np.quantile(counts, 0.25), 0.5), size / 48)
    spans = [back(2**level) if 2**level < length else np.full(size, NOWHERE) for level in range(DOUBLINGS)]
    run = 2 ** sum(2**level < length for level in range(DOUBLINGS))
    beside = nearest_earlier(near < rows[:, None] - 2 * run - 4)
    if is_track:
        last, behind = Link(None, back(1)), Link(None, back(2))
    else:
        last = nearest_earlier()
        behind = nearest_earlier((near < last.row[:, None]) | (near >= last.row[:, None] + run))
    # Where the two runs are one, its counts must not be taken twice.
    across = (
        beside.distance
        if is_track
        else np.where(abs(beside.row - behind.row) < run, NOWHERE, beside.distance)
    )
    # A few edges cross a site, and each passes about the root of the number of readings.
    return Predecessors(last, behind, beside, across, spans, min(3 / size**0.5, 0.6))


def path_order(x: np.ndarray, y: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """An order that goes from each reading to the nearest not yet taken, however the survey is turned.

    That follows the lines of a flight whose log has no times, and goes to and fro over a grid.
    """
    points = x - x.mean() + 1j * (y - y.mean())
    # Ranks along an axis that turns with the survey settle all ties. It is nudged off any line of symmetry.
    by_rank = np.argsort((points * np.exp(-1j * (np.angle(counts @ points) + 0.01))).real, kind="stable")
    if len(points) < 2:
        return by_rank
    distances, near = nearest(np.c_[points.real, points.imag][by_rank], SEARCHED // 2)
    near = np.take_along_axis(near, np.argsort(distances * (1 + 1e-6 * np.log1p(near)), kind="stable"), 1)
    order, is_taken = [], bytearray(len(points))
    for start in range(len(points)):
        row = None if is_taken[start] else start
        while row is not None:
            order.append(row)
            is_taken[row] = True
            row = next((other for other in near[row].tolist() if not is_taken[other]), None)
    return by_rank[order]
