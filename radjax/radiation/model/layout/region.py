"""Where sources can be: a rectangle that the user gives, or one that turns with the survey."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from radjax.errors import InputError
from radjax.radiation.model.ranges import Range
from radjax.radiation.survey.survey import Survey

MARGIN = 0.2  # Of the survey's longer side, added all round it.
RANGE_IN_AIR = 500.0  # Metres, over which air leaves a twentieth of what the inverse square does.
WIDEST_DEGREES = 2.0  # No survey is as wide as this in degrees, nor as narrow in metres.


class Axes(NamedTuple):
    """The model's coordinates: along the region's sides, and centred, which keeps UTM exact in float32."""

    origin: tuple[float, float]
    angle: float = 0.0

    def to_model(self, x: Any, y: Any) -> tuple[Any, Any]:
        return _turned(x - self.origin[0], y - self.origin[1], -self.angle)

    def to_user(self, x: Any, y: Any) -> tuple[Any, Any]:
        east, north = _turned(np.asarray(x, float), np.asarray(y, float), self.angle)
        return east + self.origin[0], north + self.origin[1]


class Region(NamedTuple):
    """A rectangle, as ranges along the model's axes."""

    axes: Axes
    x: Range
    y: Range
    notes: tuple[str, ...] = ()


def default_region(survey: Survey, is_in_air: bool, corners: np.ndarray) -> Region:
    """The smallest rectangle around the readings, with a margin; widened to hold a site's corners."""
    if not (np.ptp(survey.x) or np.ptp(survey.y)):
        raise InputError(
            f"{survey.name}: every reading is at one place, which locates nothing; "
            "add readings elsewhere, or give `region`."
        )
    centroid = survey.x.mean(), survey.y.mean()
    x, y = Axes(centroid).to_model(survey.x, survey.y)
    axes = Axes(centroid, _tightest_angle(x + 1j * y, survey.counts))
    x, y = axes.to_model(survey.x, survey.y)
    height = 0 if survey.z is None else float(np.median(survey.z))
    margin = max(min(MARGIN * max(np.ptp(x), np.ptp(y)), RANGE_IN_AIR if is_in_air else np.inf), height)
    x, y = (
        np.r_[own.min() - margin, own.max() + margin, more]
        for own, more in zip((x, y), axes.to_model(*corners.T), strict=True)
    )
    return _rectangle(axes, x.min(), x.max(), y.min(), y.max(), True)


def given_region(survey: Survey, edges: Sequence[float]) -> Region:
    """The rectangle that the user gave: in metres or, for a geographic survey, in degrees."""
    west, east, south, north = map(float, edges)
    notes: tuple[str, ...] = ()
    if survey.frame is not None:
        frame = survey.frame

        def is_near(lon: float, lat: float) -> bool:
            return max(abs((lon - frame.lon0 + 180) % 360 - 180), abs(lat - frame.lat0)) < WIDEST_DEGREES

        notes = ("Took the region as metres east and north of that point.",)
        if max(east - west, north - south) < WIDEST_DEGREES:
            if not (is_near(west, south) and -90 <= south < north <= 90):
                raise InputError(
                    f"`region` is {[west, east, south, north]}, but {survey.name} lies around longitude "
                    f"{frame.lon0:.4f}, latitude {frame.lat0:.4f}; give LONMIN LONMAX LATMIN LATMAX."
                )
            lon, lat = np.meshgrid(np.linspace(west, east, 3), np.linspace(south, north, 3))
            xs, ys = frame.to_metres(lat.ravel(), lon.ravel())
            west, east, south, north = xs.min(), xs.max(), ys.min(), ys.max()
            notes = ("Took the region as degrees of longitude and latitude.",)
    return _rectangle(Axes((0, 0)), west, east, south, north, False)._replace(notes=notes)


def _rectangle(axes: Axes, west: float, east: float, south: float, north: float, may_widen: bool) -> Region:
    x, y = axes.to_user((west + east) / 2, (south + north) / 2)
    spans = (Range(-side / 2, side / 2, False, may_widen) for side in (east - west, north - south))
    return Region(Axes((float(x), float(y)), axes.angle), next(spans), next(spans))


def _turned(x: Any, y: Any, angle: float) -> tuple[Any, Any]:
    cos, sin = np.cos(angle), np.sin(angle)
    return (x, y) if angle == 0 else (cos * x - sin * y, sin * x + cos * y)


def _tightest_angle(points: np.ndarray, counts: np.ndarray) -> float:
    """The direction of one side of the smallest rectangle around centred complex points."""
    # One of its sides lies along the convex hull, whose corners are the furthest points in some direction.
    heading = np.angle(counts @ points)  # It turns with the survey, however symmetric the layout.
    directions = np.exp(-1j * (heading + np.radians(np.arange(360) + 0.5)))
    parts = np.array_split(directions, 1 + len(points) // 2048)[:360]
    hull = points[np.concatenate([(part[:, None] * points).real.argmax(axis=1) for part in parts])]
    hull = hull[hull != np.roll(hull, 1)]
    angles = np.angle(hull - np.roll(hull, 1))
    aligned = np.exp(-1j * angles)[:, None] * hull
    sides = np.ptp([aligned.real, aligned.imag], axis=-1)
    areas = np.prod(sides + 2 * MARGIN * sides.max(axis=0), axis=0)
    # A ring or a triangle has several such rectangles, and each has four sides. Taking the side nearest
    # to the heading gives a turned survey the very same model.
    tied = (angles[areas < 1.002 * areas.min()] - heading + np.pi / 4) % (np.pi / 2) - np.pi / 4
    return float(heading + tied[np.abs(tied).argmin()])
