"""The result of `radjax.locate`."""

import json
from dataclasses import dataclass, field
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


@dataclass(frozen=True, eq=False, repr=False)
class SourceResult(Result):
    """Gamma sources, strongest first. `observed` holds the pooled readings.

    Attributes:
        hot_spots: Peaks in the counts that no reported source accounts for, the most significant first.
            Each has the place (`x`, `y`, and `lat` and `lon` where known) and the `rate` of its highest
            reading, the local `background_rate`, both in counts a second, its number of `readings`,
            and its `significance` in standard deviations.
        unmeasured: Places at which the detector logged only zeros, as some do when overloaded.
    """

    noun = "source"

    hot_spots: list[dict[str, Any]] = field(default_factory=list)
    unmeasured: list[dict[str, Any]] = field(default_factory=list)

    @property
    def clear(self) -> bool:
        """True only with no source, no hot spot and no unmeasured place."""
        return not (self.count or self.hot_spots or self.unmeasured)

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
        """If the result is clear, the strength that would have been found anywhere in the region."""
        from radjax.radiation.sensitivity import upper_limit

        try:
            return upper_limit(self) if self.clear else None
        except InputError:  # These settings have no detection limit.
            return None

    def to_dict(self) -> dict[str, Any]:
        found = {"clear": self.clear, "hot_spots": self.hot_spots, "unmeasured": self.unmeasured}
        return super().to_dict() | found | ({"upper_limit": self.upper_limit} if self.upper_limit else {})

    def further_figures(self) -> dict[str, float]:
        return {"hot_spots": len(self.hot_spots), "clear": self.clear}

    def headline(self) -> str:
        parts = [_listed(self.hot_spots, "hot spot"), _listed(self.unmeasured, "unmeasured place")]
        others = ", and ".join(filter(None, parts))
        if self.count or self.clear:
            return super().headline() + f", and {others}" * bool(others)
        return f"Not clear: {others}"

    def remarks(self) -> list[str]:
        if (limit := self.upper_limit) is None:
            return super().remarks()
        if limit["strength"] is None:
            return [
                "No upper limit: in part of the region, a source of any strength could pass for background."
            ]
        worst, median = (f"{float(f'{limit[name]:.2g}'):g}" for name in ("strength", "median"))
        return [
            f"Upper limit: a bare source of {worst} {self.units['strength']} or more would have been found "
            f"anywhere in the region, with probability {limit['probability']}. "
            f"Over half of the region, {median} would have been enough."
        ]

    def tables(self) -> list[list[list[str]]]:
        figures = {
            "rate": ("rate (cps)", ".1f"),
            "background_rate": ("background (cps)", ".1f"),
            "readings": ("readings", "d"),
            "significance": ("significance (sd)", ".1f"),
        }
        tables = super().tables()
        for noun, places in (("hot spot", self.hot_spots), ("unmeasured", self.unmeasured)):
            if places:
                columns = {name: (self.label(name), "z.2f") for name in "xy"} | figures
                columns |= {name: (name, "z.7f") for name in ("lat", "lon")}
                columns = {name: column for name, column in columns.items() if name in places[0]}
                rows = [
                    [str(number), *(_cell(place[name], style) for name, (_, style) in columns.items())]
                    for number, place in enumerate(places, 1)
                ]
                tables.append([[noun, *(head for head, _ in columns.values())], *rows])
        return tables

    def to_geojson(self) -> dict[str, Any]:
        """A GeoJSON feature collection of the sources, their 95% credible regions and the hot spots."""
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


def _cell(value: float, style: str) -> str:
    """A rate below 10 cps keeps three digits."""
    return format(value, ".3g" if style == ".1f" and value < 10 else style)


def _listed(places: list[dict[str, Any]], noun: str) -> str:
    """Such as `1 hot spot at (20, 20)`, or `3 hot spots, the first at (20, 20)`; empty for none."""
    if not places:
        return ""
    x, y = (np.format_float_positional(round(places[0][name], 2) + 0.0, trim="-") for name in "xy")
    where = (
        "latitude {lat:.7f}, longitude {lon:.7f}".format(**places[0]) if "lat" in places[0] else f"({x}, {y})"
    )
    return f"1 {noun} at {where}" if len(places) == 1 else f"{len(places)} {noun}s, the first at {where}"
