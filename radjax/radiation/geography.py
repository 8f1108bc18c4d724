"""Latitude and longitude to local metres, and back."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from radjax.errors import InputError

if TYPE_CHECKING:
    from pyproj import Proj

Floats = NDArray[np.float64]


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
        x, y = _projection(self)(np.asarray(lon, float), np.asarray(lat, float))
        return np.asarray(x), np.asarray(y)

    def to_lat_lon(self, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        """(latitude, longitude) in degrees of points given in metres."""
        lon, lat = _projection(self)(np.asarray(x, float), np.asarray(y, float), inverse=True)
        return np.asarray(lat), np.asarray(lon)


@lru_cache(maxsize=16)
def _projection(frame: Frame) -> Proj:
    from pyproj import Proj

    return Proj(proj="aeqd", lat_0=float(frame.lat0), lon_0=float(frame.lon0), ellps="WGS84")
