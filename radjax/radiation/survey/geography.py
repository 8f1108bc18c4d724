"""Where each reading was taken: GPS fixes, degrees to local metres and back, and height."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from radjax.errors import InputError

if TYPE_CHECKING:
    from pyproj import Proj

    from radjax.tables import Table

Floats = NDArray[np.float64]

_NO_FIX = ("", "0", "v", "n", "no", "false", "none", "no fix", "nofix", "invalid", "void")
_EARTH_RADIUS_M = 6_371_000
_HIGHEST_FLIGHT_M = 500  # Air lets almost no gamma rays through to this height.


@dataclass(frozen=True)
class Frame:
    """Metres east (x) and north (y) of a point on WGS 84, in the azimuthal equidistant projection."""

    lat0: float
    lon0: float

    def __post_init__(self) -> None:
        if not (abs(self.lat0) <= 90 and abs(self.lon0) <= 360):
            raise InputError(
                f"({self.lat0}, {self.lon0}) is no place on Earth; give degrees, latitude first."
            )

    @classmethod
    def around(cls, lat: Floats, lon: Floats) -> Frame:
        """The frame at the middle of the points' bounding box, which row order and repeats do not move."""
        if np.ptp(lon) > 180:  # The survey straddles the date line, or Greenwich on a 0 to 360 scale.
            lon = lon % 360 if lon.min() < 0 else (lon + 180) % 360 - 180
        return cls(float(lat.min() + lat.max()) / 2, float(lon.min() + lon.max()) / 2)

    def to_metres(self, lat: ArrayLike, lon: ArrayLike) -> tuple[Floats, Floats]:
        """(x, y) in metres of points given in degrees."""
        lat, lon = np.asarray(lat, float), np.asarray(lon, float)
        project = _projection(self)
        x, y = (lat.ndim == 1 and lat.size > 10_000 and _interpolated(project, lat, lon)) or project(lon, lat)
        return np.asarray(x), np.asarray(y)

    def to_lat_lon(self, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        """(latitude, longitude) in degrees of points given in metres."""
        lon, lat = _projection(self)(np.asarray(x, float), np.asarray(y, float), inverse=True)
        return np.asarray(lat), np.asarray(lon)

    def to_lat_lon_cloud(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The same for points that belong together: their longitudes run on across the date line."""
        lat, lon = self.to_lat_lon(x, y)
        middle = self.to_lat_lon(x.mean(), y.mean())[1]
        return lat, lon - 360 * np.round((lon - middle) / 360)


@lru_cache(maxsize=16)
def _projection(frame: Frame) -> Proj:
    from pyproj import Proj

    return Proj(proj="aeqd", lat_0=float(frame.lat0), lon_0=float(frame.lon0), ellps="WGS84")


def _interpolated(project: Proj, lat: Floats, lon: Floats) -> tuple[Floats, Floats] | None:
    """The projection through a bicubic fit; None unless the fit is good to 0.1 mm over the points' box.

    pyproj solves a geodesic for each point, which takes several times as long as reading the file.
    """
    middles = [(values.max() + values.min()) / 2 for values in (lat, lon)]
    halves = [max(np.ptp(values) / 2, 1e-6) for values in (lat, lon)]
    u, v = (axis.ravel() for axis in np.meshgrid(*[np.linspace(-1, 1, 7)] * 2))
    exact = np.transpose(project(middles[1] + halves[1] * v, middles[0] + halves[0] * u))
    if not np.isfinite(exact).all():
        return None
    basis = np.polynomial.polynomial.polyvander2d(u, v, [3, 3])
    fit = np.linalg.lstsq(basis, exact)[0]
    if np.abs(basis @ fit - exact).max() > 1e-4:
        return None
    u, v = (lat - middles[0]) / halves[0], (lon - middles[1]) / halves[1]
    x, y = (_horner([_horner(row, v) for row in terms], u) for terms in fit.T.reshape(2, 4, 4))
    return x, y


def _horner(coefficients: Any, at: Floats) -> Floats:
    total = coefficients[-1] * at
    for coefficient in coefficients[-2:0:-1]:  # In place: fresh arrays would cost more than the sums.
        total += coefficient
        total *= at
    total += coefficients[0]
    return total


def is_geographic(table: Table) -> bool:
    """Whether positions come from latitude and longitude, which win over x and y unless those are chosen."""
    if table.chosen & {"x", "y"}:
        return False
    return ("lat" in table and "lon" in table) or ("x" not in table and ("lat" in table or "lon" in table))


def has_fix(table: Table) -> NDArray[np.bool_]:
    """Which rows have a position. Without a fix, loggers write nothing, zeros, or a flag beside the last."""
    fix = np.ones(len(table), bool)
    if "fix" in table:
        if table.is_numeric("fix"):
            fix = table.numbers("fix", missing=True) > 0
        else:
            fix = ~np.isin(np.strings.lower(table.text("fix")), _NO_FIX)
    if len(table.headers_of("satellites")) == 1:
        satellites = table.numbers("satellites", lenient=True)
        if (satellites >= 4).any():  # Otherwise the logger does not fill the column in.
            fix &= ~(satellites < 3)
    flagged = table if fix.all() else table.select(fix)
    lat, lon = (flagged.numbers(column, missing=True) for column in ("lat", "lon"))
    found = ~(np.isnan(lat) | np.isnan(lon) | ((lat == 0) & (lon == 0)))
    found[found] = ~(_is_unset(lat[found]) | _is_unset(lon[found]))
    fix[fix] = found
    if not fix.any():
        raise InputError(f"{table.name}: none of its {len(table)} rows has a GPS fix; add positions.")
    return fix


def _is_unset(degrees: Floats) -> NDArray[np.bool_]:
    """Exact zeros in one coordinate of a survey that comes nowhere near the equator or Greenwich."""
    is_zero = degrees == 0
    if not 0 < is_zero.sum() < len(degrees) / 2:
        return np.zeros(len(degrees), bool)
    others = np.abs(degrees[~is_zero])
    return is_zero & (others.min() > max(2 * np.ptp(others), 0.01))


def read_degrees(table: Table) -> tuple[Floats, Floats]:
    """Latitudes and longitudes."""
    lat, lon = table.numbers("lat", "deg"), table.numbers("lon", "deg")
    table.require(np.abs(lat) <= 90, "lat", "give decimal degrees from -90 to 90")
    table.require((lon >= -180) & (lon <= 360), "lon", "give decimal degrees from -180 to 180")
    return lat, lon


def on_sphere(lat: Floats, lon: Floats) -> Floats:
    """Rows of three coordinates in metres, whose distances hold however far a stray fix lies."""
    lat, lon = np.radians(lat), np.radians(lon)
    ring = np.cos(lat)
    return _EARTH_RADIUS_M * np.column_stack([ring * np.cos(lon), ring * np.sin(lon), np.sin(lat)])


def read_metres(table: Table) -> tuple[Floats, Floats]:
    x, y = table.numbers("x", "m"), table.numbers("y", "m")
    # GIS programs export longitude and latitude as X and Y: a speck of a survey, far from its origin.
    if not (table.unit("x") or "x" in table.chosen) and 1 < max(abs(x[0]), abs(y[0])) <= 180:
        extent = max(np.ptp(x), np.ptp(y))
        if 0 < extent < 0.1:
            lon, lat = table.header("x"), table.header("y")
            raise InputError(
                f"{table.name}: {lon} and {lat} span only {extent:.2g}, like degrees; give "
                f"{table.keyword('lon', lon)} {table.keyword('lat', lat)}, "
                f"or {table.keyword('x', lon)} for metres."
            )
    return x, y


def check_heights(table: Table, z: Floats | None, notes: list[str]) -> None:
    if z is None:
        for header in table.headers_of("altitude")[:1]:
            notes.append(
                f"Did not use {header!r}, which may be height above sea level; "
                f"if it is above the ground, give {table.keyword('z', header)}."
            )
    elif z.min() > _HIGHEST_FLIGHT_M and "z" not in table.chosen:
        remedy = f"that looks like height above sea level, so correct it or give {table.keyword('z', '')}"
        table.require(z <= _HIGHEST_FLIGHT_M, "z", remedy)
