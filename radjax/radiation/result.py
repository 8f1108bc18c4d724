"""The result of `radjax.locate`."""

import json
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from radjax.errors import InputError
from radjax.files import replacing
from radjax.radiation.geography import Frame
from radjax.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from radjax.radiation.planning_result import Plan
    from radjax.radiation.sensitivity import DetectionLimit
    from radjax.radiation.survey import Survey
    from radjax.tables import Source


class SourceResult(Result):
    """Gamma sources, strongest first. `observed` holds the pooled readings."""

    noun = "source"

    @property
    def sources(self) -> list[dict[str, Any]]:
        return self.components

    @property
    def frame(self) -> Frame | None:
        """Where x and y lie on Earth, if the survey came in latitude and longitude."""
        return Frame(**self.settings["frame"]) if "frame" in self.settings else None

    def _estimates(self, draws: dict[str, np.ndarray]) -> dict[str, Any]:
        """With `lat` and `lon` in degrees, where there is a frame."""
        if (frame := self.frame) is not None:
            there = ~np.isnan(draws["x"])
            lat, lon = frame.to_lat_lon_cloud(draws["x"][there], draws["y"][there])
            draws = draws | {"lat": lat, "lon": lon}
        return super()._estimates(draws)

    @property
    def _columns(self) -> list[str]:
        return self.parameters + (["lat", "lon"] if self.frame else [])

    def _cells(self, component: dict[str, Any]) -> tuple[list[str], list[str]]:
        means, intervals = super()._cells(component)
        # Six decimals are 0.1 m. The uncertainty is easier to read in the columns of metres.
        degrees = [f"{component[name]['mean']:z.6f}" for name in ("lat", "lon") if name in component]
        return means + degrees, intervals + [""] * len(degrees)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """A map of the readings, the sources and their 95% credible regions."""
        from radjax.radiation.plots import plot_map

        return plot_map(self, ax)

    def update(self, readings: "Source | Survey", **options: Any) -> "SourceResult":
        """A new result for these readings and the earlier ones; see `radiation.updating.update`."""
        from radjax.radiation.updating import update

        return update(self, readings, **options)

    def plan(self, readings: int = 5, **options: Any) -> "Plan":
        """The next places to measure; see `radjax.plan`."""
        from radjax.radiation.planning import plan

        return plan(self, readings, **options)

    def detection_limit(self, probability: float = 0.95, **options: Any) -> "DetectionLimit":
        """A map of the weakest further source that would have been found; see `radiation.sensitivity`."""
        from radjax.radiation.sensitivity import detection_limit

        return detection_limit(self, probability, **options)

    @cached_property
    def upper_limit(self) -> dict[str, Any] | None:
        """If no source was found, the strength that would have been, anywhere in the region."""
        from radjax.radiation.sensitivity import upper_limit

        try:
            return None if self.count else upper_limit(self)
        except InputError:  # These settings have no detection limit.
            return None

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | ({"upper_limit": self.upper_limit} if self.upper_limit else {})

    def headline(self) -> str:
        spikes = len(self.fit.get("spikes", []))
        return super().headline() + f", and {spikes} unexplained spike{'s' * (spikes > 1)}" * bool(spikes)

    def remarks(self) -> list[str]:
        if (limit := self.upper_limit) is None:
            return super().remarks()
        if limit["strength"] is None:
            return [
                "No upper limit: in part of the region, a source of any strength could pass for background."
            ]
        worst, median = (f"{float(f'{limit[name]:.2g}'):g}" for name in ("strength", "median"))
        return [
            f"Upper limit: {worst} {self.units['strength']} anywhere in the region,"
            f" and {median} over half of it, would have been found with probability {limit['probability']}."
            + " That leaves aside any source right beside a spike."
            * bool(self.fit.get("spikes"))
        ]

    def to_geojson(self) -> dict[str, Any]:
        """A GeoJSON feature collection of the sources and their 95% credible regions."""
        from radjax.radiation.geojson import feature_collection

        if self.frame is None:
            raise InputError("GeoJSON needs a place on Earth; give the survey in latitude and longitude.")
        return feature_collection(self, self.frame)

    def write(self, stem: str | PathLike) -> list[Path]:
        paths = super().write(stem)
        if self.frame is not None:
            paths.append(Path(f"{stem}.geojson"))
            with replacing(paths[-1]) as temporary:
                temporary.write_text(json.dumps(self.to_geojson()))
        return paths
