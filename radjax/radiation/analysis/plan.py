"""The result of `radjax.plan`."""

from __future__ import annotations

import html
import math
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from radjax.errors import InputError
from radjax.radiation.findings import Findings
from radjax.results.estimates import align
from radjax.results.posterior import Text
from radjax.runtime.files import replacing

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_HEADS = {"x": "x (m)", "y": "y (m)", "z": "z (m)", "exposure": "exposure (s)", "gain": "gain (nats)"}
_HEADS["max_dose_rate"] = "at most (µSv/h)"
_FORMATS = {"lat": "z.6f", "lon": "z.6f", "exposure": "g", "max_dose_rate": ".3g"}


class Safety(NamedTuple):
    """Dose rates in µSv/h, each of which is exceeded with probability 0.05 at most."""

    max_dose_rate: float
    dose_rates: np.ndarray  # At each place.
    is_hot_leg: np.ndarray  # Whether the straight way from each place to the next goes above the maximum.


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """Places to measure next.

    Attributes:
        result: The answer so far.
        candidates: Rows of x, y and, where heights are known, z, in metres.
        candidate_gains: The expected information gain of one reading at each, in nats; NaN if unsafe.
        chosen: The rows of `candidates` to visit, in the order of a short route.
        gains: The gain of each of those, given those that were chosen before it.
        exposure: Seconds at each place.
        is_grid: Whether the candidates are a square grid, row by row, followed by the follow-ups.
        follow_ups: How many of the first places go to hot spots and to gaps in the survey.
        safety: The dose rates on the route, if the result has the means to know them.
    """

    result: Findings
    candidates: np.ndarray
    candidate_gains: np.ndarray
    chosen: np.ndarray
    gains: np.ndarray
    exposure: float
    is_grid: bool
    follow_ups: int
    safety: Safety | None

    @property
    def places(self) -> np.ndarray:
        """The chosen rows of `candidates`, as `radjax.simulate` takes positions."""
        return self.candidates[self.chosen]

    @property
    def warnings(self) -> list[str]:
        """The legs of the route that must not be walked straight."""
        if self.safety is None:
            return []
        return [
            f"The straight way from place {leg} to {leg + 1} may exceed "
            f"{self.safety.max_dose_rate:g} µSv/h; go round the source."
            for leg in np.flatnonzero(self.safety.is_hot_leg) + 1
        ]

    def to_frame(self) -> pd.DataFrame:
        """A row for each place, with `lat` and `lon` if the survey had them. Add `counts` for `update`."""
        import pandas as pd

        columns: dict[str, Any] = dict(zip("xyz", self.places.T, strict=False))
        if self.result.problem.assumptions.height is not None:  # A column would clash with that setting.
            del columns["z"]
        if (frame := self.result.frame) is not None:
            columns["lat"], columns["lon"] = frame.to_lat_lon(columns["x"], columns["y"])
        columns |= {"exposure": self.exposure, "gain": self.gains}
        return pd.DataFrame(columns | ({"max_dose_rate": self.safety.dose_rates} if self.safety else {}))

    def to_dict(self) -> dict[str, Any]:
        """The plan in plain Python types, as `--json` prints it."""
        return {
            "places": self.to_frame().to_dict("records"),
            "candidates": len(self.candidates),
            "follow_ups": self.follow_ups,
            "warnings": self.warnings,
        } | (
            {"max_dose_rate": self.safety.max_dose_rate}
            if self.safety and self.safety.max_dose_rate < math.inf
            else {}
        )

    def summary(self) -> Text:
        """The plan as a short table."""
        table = self.to_frame()
        rows = [["place", *(_HEADS.get(name, name) for name in table)]]
        for number, place in enumerate(table.to_dict("records"), 1):
            rows.append([str(number), *(format(place[name], _FORMATS.get(name, "z.2f")) for name in place)])
        headline = f"The best {len(table)} of {len(self.candidates):,} places to measure next"
        if self.follow_ups:
            first = f"first {self.follow_ups} go" if self.follow_ups > 1 else "first goes"
            headline += f"; the {first} to a hot spot or an unmeasured place"
        if self.safety and np.isnan(self.candidate_gains).any():
            headline += f"; all are under {self.safety.max_dose_rate:g} µSv/h"
        return Text("\n".join([headline, "", *align(rows), *(f"Warning: {text}" for text in self.warnings)]))

    def plot(self, ax: Axes | None = None) -> Axes:
        """A map of the expected gain, with the chosen places numbered."""
        from radjax.radiation.output.maps import plot_plan

        side = math.isqrt(len(self.candidates) - self.follow_ups) if self.is_grid else None
        return plot_plan(self.result, self.candidates, self.candidate_gains, self.places, side, ax)

    def write(self, stem: str | PathLike) -> list[Path]:
        """Write the places as `stem`.csv and their map as `stem`.png; returns both paths."""
        from radjax.results.plots import figure_of, save_figure

        table, picture = Path(f"{stem}.csv"), Path(f"{stem}.png")
        frame = self.to_frame()
        if table.is_file() and table.read_bytes().splitlines()[:1] != [",".join(frame).encode()]:
            raise InputError(
                f"{table}: this has other columns than a plan, so it may hold readings; move it."
            )
        with replacing(table) as temporary:
            frame.to_csv(temporary, index=False)
        save_figure(figure_of(self.plot), picture)
        return [table, picture]

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"
