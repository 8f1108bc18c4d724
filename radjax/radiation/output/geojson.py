"""Sources, their credible regions and hot spots as GeoJSON (RFC 7946), for a GIS or a web map."""

from typing import Any

import numpy as np

from radjax.radiation.findings import Findings
from radjax.radiation.output.maps import source_region
from radjax.radiation.survey.geography import Frame
from radjax.results.estimates import CREDIBILITY

DECIMALS = 8  # About a millimetre.


def feature_collection(result: Findings, frame: Frame) -> dict[str, Any]:
    """For each source, a point at its mean or at each mode's, and its credible region. Longitude is first."""
    features = []
    for slot, source in enumerate(result.components):
        about = {"source": slot + 1, "probability": source["probability"]}
        for place in result.modes[slot] or [source]:
            facts = {f"strength_{key}": value for key, value in place["strength"].items()}
            facts["strength_unit"] = result.units["strength"]
            facts |= {name: source[name] for name in ("nuclide", "nuclide_probability") if name in source}
            facts |= {
                f"{name}_{key}": value
                for name in ("activity", "dose_rate")
                for key, value in source.get(name, {}).items()
            }
            if place is not source:
                facts["place_probability"] = place["probability"]
            point = [round(place[name]["mean"], DECIMALS) for name in ("lon", "lat")]
            features.append(_feature("Point", point, kind="source", **about, **facts))
        polygons = [
            [_ring(frame, ring, is_outer=index == 0) for index, ring in enumerate(polygon)]
            for polygon in source_region(result, slot)
        ]
        features.append(
            _feature("MultiPolygon", polygons, kind="credible region", **about, credibility=CREDIBILITY)
        )
    for kind, places in (
        ("hot spot", result.hot_spots),
        ("unmeasured", result.unmeasured),
        ("measure next", (result.clearance or {}).get("places", [])),
    ):
        for place in places:
            facts = {
                name: value
                for name, value in place.items()
                if name not in ("x", "y", "lat", "lon", "nuclides")
            }
            features.append(_feature("Point", [place["lon"], place["lat"]], kind=kind, **facts))
    return {"type": "FeatureCollection", "features": features}


def _feature(shape: str, coordinates: list, **properties: Any) -> dict[str, Any]:
    return {
        "type": "Feature",
        "geometry": {"type": shape, "coordinates": coordinates},
        "properties": properties,
    }


def _ring(frame: Frame, ring: np.ndarray, is_outer: bool) -> list[list[float]]:
    """Outer rings run anticlockwise and holes clockwise."""
    x, y = (ring - ring[0]).T
    if (x[:-1] @ y[1:] > x[1:] @ y[:-1]) != is_outer:
        ring = ring[::-1]
    lat, lon = frame.to_lat_lon_cloud(*ring.T)
    return np.column_stack([lon, lat]).round(DECIMALS).tolist()
