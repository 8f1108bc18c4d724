"""The boundary of a site, from GeoJSON (RFC 7946) or from its corners."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from radjax.errors import InputError
from radjax.radiation.survey.survey import Survey
from radjax.tables.files import decode, read_bytes

MOST_CORNERS = 100_000


class Site(NamedTuple):
    """Polygons in a survey's metres, each an outer ring and its holes. A ring ends where it starts."""

    polygons: list[list[np.ndarray]]

    @property
    def rings(self) -> list[np.ndarray]:
        return [ring for polygon in self.polygons for ring in polygon]

    @property
    def area(self) -> float:
        """In m²."""
        return sum(_area(outer) - sum(map(_area, holes)) for outer, *holes in self.polygons)

    def contains(self, points: np.ndarray) -> np.ndarray:
        """For rows of x and y."""
        from matplotlib.path import Path

        inside = ([Path(ring).contains_points(points) for ring in polygon] for polygon in self.polygons)
        return np.any([outer & ~np.any(holes, axis=0) for outer, *holes in inside], axis=0)

    def outline(self, spacing: float) -> np.ndarray:
        """Its corners, and points along its edges about so far apart."""
        points = list(self.rings)
        for ring in self.rings:
            along = np.r_[0, np.cumsum(np.hypot(*np.diff(ring, axis=0).T))]
            points.append(
                np.column_stack([np.interp(np.arange(0, along[-1], spacing), along, axis) for axis in ring.T])
            )
        return np.concatenate(points)


def read_boundary(site: Any) -> dict[str, Any]:
    """The keyword `site` as one GeoJSON multipolygon, with the `crs` of a file that names one."""
    name = "`site`"
    if isinstance(site, str | os.PathLike):
        name = os.fspath(site)
        try:
            site = json.loads(decode(name, read_bytes(name)))
        except json.JSONDecodeError, RecursionError:
            raise InputError(
                f"{name}: is not GeoJSON; export the site's boundary as GeoJSON, as QGIS can."
            ) from None
    site = getattr(site, "__geo_interface__", site)
    try:
        found = _polygons(site) if isinstance(site, Mapping) else [[site]]
        polygons = [[np.asarray_chkfinite(ring, float)[:, [0, 1]] for ring in polygon] for polygon in found]
    except LookupError, TypeError, ValueError, AttributeError, RecursionError:
        polygons = []
    if not (polygons and all(polygon and _area(polygon[0]) > 0 for polygon in polygons)):
        raise InputError(f"{name}: holds no polygon with an area; give the site's boundary as a polygon.")
    if sum(len(ring) for polygon in polygons for ring in polygon) > MOST_CORNERS:
        raise InputError(f"{name}: has more than the limit of {MOST_CORNERS:,} corners; simplify it.")
    boundary = {"type": "MultiPolygon", "coordinates": [[ring.tolist() for ring in own] for own in polygons]}
    return boundary | ({"crs": site["crs"]} if isinstance(site, Mapping) and site.get("crs") else {})


def site_of(boundary: Mapping[str, Any] | None, survey: Survey) -> Site:
    """In the survey's metres. With no boundary, the site is the readings' convex hull."""
    if boundary is None:
        from scipy.spatial import ConvexHull, QhullError

        points = np.column_stack([survey.x, survey.y])
        try:
            return Site([[_closed(points[ConvexHull(points).vertices])]])
        except QhullError:
            raise InputError(
                f"{survey.name}: its readings lie on one line and so bound no site; give `site`."
            ) from None
    return Site(
        [
            [_closed(_in_metres(np.array(ring), boundary, survey)) for ring in own]
            for own in boundary["coordinates"]
        ]
    )


def require_touched(site: Site, survey: Survey, reach: float) -> None:
    """Refuse a site that has no reading in it, or within `reach` metres of it."""
    from scipy.spatial import KDTree

    points, extent = np.column_stack([survey.x, survey.y]), np.ptp(np.concatenate(site.rings), axis=0).max()
    distance = KDTree(points).query(site.outline(extent / 1000))[0].min()
    if distance > reach and not site.contains(points).any():
        order = "longitude and then latitude" if survey.frame else "x and y in the survey's own metres"
        raise InputError(
            f"{survey.name}: no reading touches `site`, which is {distance:,.0f} m from the nearest; "
            f"check that it is the right site, and that its corners are {order}."
        )


def _polygons(thing: Mapping[str, Any]) -> Iterator[list]:
    for part in [*thing.get("features", ()), *thing.get("geometries", ()), thing.get("geometry")]:
        yield from _polygons(part) if part else ()
    kind, parts = str(thing.get("type")).lower(), thing.get("coordinates")
    if kind in ("polygon", "multipolygon"):
        yield from [parts] if kind == "polygon" else parts  # type: ignore[misc]
    elif kind == "linestring" and parts and parts[0] == parts[-1]:
        yield [parts]


def _in_metres(ring: np.ndarray, boundary: Mapping[str, Any], survey: Survey) -> np.ndarray:
    if survey.frame is None:
        return ring
    lon, lat = ring.T
    if "crs" in boundary:  # GeoJSON before RFC 7946 may name a projection, and QGIS still writes one.
        from pyproj import Transformer
        from pyproj.exceptions import ProjError

        try:
            to_degrees = Transformer.from_crs(
                boundary["crs"]["properties"]["name"], "EPSG:4326", always_xy=True
            )
        except ProjError, LookupError, TypeError:
            raise InputError("`site` names a projection that is not known; export it in WGS 84.") from None
        lon, lat = to_degrees.transform(lon, lat)
    if not (np.abs(lon).max() <= 360 and np.abs(lat).max() <= 90):
        raise InputError(f"`site` is not in degrees, as {survey.name} is; give longitude and then latitude.")
    return np.column_stack(survey.frame.to_metres(lat, lon))


def _closed(ring: np.ndarray) -> np.ndarray:
    return ring if np.array_equal(ring[0], ring[-1]) else np.vstack([ring, ring[:1]])


def _area(ring: np.ndarray) -> float:
    x, y = (ring - ring[:1]).T
    return float(abs(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2)
