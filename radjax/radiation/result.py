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
from radjax.results.estimates import estimate
from radjax.results.result import Result, Text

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

    @cached_property
    def components(self) -> list[dict[str, Any]]:
        """As for any result, with `lat` and `lon` in degrees where there is a frame."""
        sources = [self._component(slot) for slot in range(self.count)]
        if (frame := self.frame) is not None:
            for slot, source in enumerate(sources):
                x, y = (self.draws[name][..., slot] for name in "xy")
                lat, lon = frame.to_lat_lon_cloud(x[~np.isnan(x)], y[~np.isnan(x)])
                source.update(lat=estimate(lat), lon=estimate(lon))
        return sources

    def table(self) -> list[list[str]]:
        rows = super().table()
        if self.frame is not None:
            # Six decimals are 0.1 m. The uncertainty is easier to read in the columns of metres.
            rows[0] += ["lat", "lon"]
            for source, means, intervals in zip(self.sources, rows[1::2], rows[2::2], strict=True):
                means += [f"{source[name]['mean']:z.6f}" for name in ("lat", "lon")]
                intervals += ["", ""]
        return rows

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
    def upper_limit(self) -> dict[str, float] | None:
        """If no source was found, the strength that would have been, anywhere in the region."""
        from radjax.radiation.sensitivity import upper_limit

        try:
            return None if self.count else upper_limit(self)
        except InputError:  # These settings have no detection limit.
            return None

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | ({"upper_limit": self.upper_limit} if self.upper_limit else {})

    def summary(self) -> Text:
        if (limit := self.upper_limit) is None:
            return super().summary()
        worst, median = (f"{float(f'{limit[name]:.2g}'):g}" for name in ("strength", "median"))
        sentence = (
            f"Upper limit: {worst} {self.units['strength']} anywhere in the region,"
            f" and {median} over half of it, would have been found with probability {limit['probability']}."
        )
        return Text(super().summary().replace("\n", f"\n{sentence}\n", 1))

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
