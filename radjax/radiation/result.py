"""The result of `radjax.locate`: its findings, and all that can be done with them."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from radjax.errors import InputError
from radjax.inference.sampling import KEYWORDS, Sampling
from radjax.radiation import format_1
from radjax.radiation.analysis import clearance, detection_limit, planning
from radjax.radiation.analysis.plan import Plan
from radjax.radiation.analysis.predictive import predicted_counts
from radjax.radiation.findings import Findings
from radjax.radiation.model import records
from radjax.radiation.model.response import Response
from radjax.radiation.model.scenes import mean_scene
from radjax.radiation.posing import raw_counts
from radjax.radiation.solving import solve_survey
from radjax.radiation.survey.joining import earlier_readings, joined, repeats
from radjax.radiation.survey.reading import read_survey
from radjax.radiation.survey.survey import Survey
from radjax.results.posterior import Record
from radjax.results.predictive import Predictions
from radjax.runtime.files import replacing
from radjax.tables import Source

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CLOSE_UPS = 12  # In a report.


class SourceResult(Findings):
    """Gamma sources, strongest first, with the hot spots that they leave unexplained."""

    def plot(self, ax: Axes | None = None) -> Axes:
        """A map of the readings, the sources with their 95% credible regions, and the hot spots."""
        from radjax.radiation.output.maps import plot_map

        return plot_map(self, ax)

    def plot_track(self, ax: Axes | None = None) -> Axes:
        """For a moving detector: the count rate against the distance travelled, with the fit."""
        from radjax.radiation.output.details import plot_track

        return plot_track(self, ax)

    def plot_close_up(self, number: int = 1, ax: Axes | None = None) -> Axes:
        """The map round one finding. Sources count from 1, and hot spots follow them."""
        from radjax.radiation.output.details import plot_close_up

        return plot_close_up(self, number, ax)

    def plot_ground(self, ax: Axes | None = None) -> Axes:
        """A map of the natural background, where it was allowed to vary."""
        from radjax.radiation.output.details import plot_ground

        return plot_ground(self, ax)

    def plot_clearance(self, ax: Axes | None = None) -> Axes:
        """A map of the weakest source that would have been found on the site, beside the `limit`."""
        from radjax.radiation.output.maps import plot_clearance

        if self.clearance is None:
            raise InputError("this result has no limit; see `detection_limit`, or locate again with `limit`.")
        return plot_clearance(self, clearance.limit_map(self), ax)

    def report(
        self, path: str | PathLike, *, operator: str | None = None, instrument: str | None = None
    ) -> None:
        """Write one self-contained HTML page: the verdict, the site, the findings and the assumptions.

        `operator` and `instrument` are your own text on who measured, and with what.
        """
        from radjax.radiation.output.report import survey_sections
        from radjax.results.report import write_report

        given = {"operator": operator, "instrument": instrument}
        write_report(self, survey_sections(self, self.plot, self.further_plots(), given), path)

    def further_plots(self) -> dict[str, Callable]:
        plots: dict[str, Callable] = {}
        if self.problem.is_track:
            numbers = range(1, min(self.count + len(self.hot_spots), MOST_CLOSE_UPS) + 1)
            plots["Count rate along the track"] = self.plot_track
            plots |= {
                f"Close-up of finding {number}": partial(self.plot_close_up, number) for number in numbers
            }
        return plots | ({"Natural background": self.plot_ground} if "ground" in self.observed else {})

    def update(
        self,
        readings: Source | Survey | list[Any],
        *,
        column: Mapping[str, str] | None = None,
        exposure: float | None = None,
        dose_unit: str | None = None,
        detector: str | None = None,
        energy_calibration: float | Sequence[float] | None = None,
        particles: int | None = None,
        seed: int | None = None,
    ) -> SourceResult:
        """`radjax.locate` on the earlier readings and these together, starting from this result's sources.

        This result is left as it is, and its settings carry over.

        Args:
            readings: A file, a DataFrame or a `Survey`, with only the new readings; or a list of them.
            column, exposure, dose_unit, detector, energy_calibration: As for `radjax.read_survey`.
            particles: As for `radjax.infer`.
            seed: By default this result's.

        Example:
            >>> result = result.update("second_pass.csv")
        """
        problem, assumed = self.problem, self.problem.assumptions
        reading: dict[str, Any] = {"exposure": exposure, "dose_unit": dose_unit, "detector": detector}
        reading |= {
            "column": column,
            "calibration": assumed.calibration,
            "energy_calibration": energy_calibration,
        }
        both, added = earlier_readings(problem), 0
        for part in readings if isinstance(readings, list) else [readings]:
            new = read_survey(part, **reading)
            new = new if new.time is None else raw_counts(new, assumed)
            both, added = joined(both, new, problem.is_track), added + len(new)
        sampling = {name: value for name, value in self.settings.items() if name in KEYWORDS}
        sampling |= {"particles": particles} | ({} if seed is None else {"seed": seed})
        start = mean_scene(self).components if self.count else None
        updated = solve_survey(
            both, problem.measured_background, assumed, start, Sampling({}, **sampling)
        ).recast(SourceResult)
        if repeats(problem.survey, both.select(np.arange(len(both))[len(both) - added :]).pooled()):
            updated.warnings.append(
                "The new readings repeat earlier ones, which now count twice; give only new ones."
            )
        updated.diagnostics["updates"] = self.diagnostics.get("updates", 0) + 1
        return updated

    def plan(self, readings: int = 5, **options: Any) -> Plan:
        """The next places to measure; see `radjax.plan` for the options."""
        return planning.plan(self, readings, **options)

    def detection_limit(
        self, probability: float = 0.95, *, grid: int = 61, places: np.ndarray | None = None
    ) -> detection_limit.DetectionLimit:
        """The weakest source that would have raised the reported count, had it been there as well.

        Args:
            probability: Of finding a source of that strength, from 0.5 to 0.999.
            grid: The map's points along each side of the region, edges included.
            places: Rows of (x, y) in metres, in place of a map.

        Example:
            >>> result.detection_limit(places=[(10, 20)]).strength
        """
        return detection_limit.detection_limit(self, probability, grid, places)

    @cached_property
    def upper_limit(self) -> dict[str, Any] | None:
        """If the result is clear, the strength that would have been found anywhere in the region."""
        try:
            return detection_limit.upper_limit(self) if self.clear else None
        except InputError:  # These settings have no detection limit.
            return None

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | ({"upper_limit": self.upper_limit} if self.upper_limit else {})

    def remarks(self) -> list[str]:
        if self.clearance or (limit := self.upper_limit) is None:
            return super().remarks()
        if limit["strength"] is None:
            return [
                "No upper limit: in part of the region, a source of any strength could pass for background."
            ]
        worst, median = (detection_limit.rounded(limit[name]) for name in ("strength", "median"))
        return [
            f"Upper limit: a bare source of {worst} {self.units['strength']} or more would have been found "
            f"anywhere in the region, with probability {limit['probability']}. "
            f"Over half of the region, {median} would have been enough."
        ]

    def predictions(self) -> Predictions | None:
        return super().predictions() or predicted_counts(self)

    def to_geojson(self) -> dict[str, Any]:
        """A GeoJSON feature collection of the sources, their 95% credible regions and the hot spots."""
        from radjax.radiation.output.geojson import feature_collection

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

    def problem_record(self) -> Record:
        return records.to_record(self.problem)

    def with_saved_problem(self, record: Record | None, response: Response | None = None) -> Self:
        if record is None:
            return replace(self, **format_1.migrated(self))
        return replace(self, problem=records.from_record(record, self.observed, self.settings, response))
