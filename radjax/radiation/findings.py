"""What `radjax.locate` found, and how it reads as text."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri

from radjax.radiation import wording
from radjax.radiation.model.bands import SPLITS
from radjax.radiation.model.problem import Problem
from radjax.radiation.model.response import GEOMETRY
from radjax.radiation.survey.geography import Frame
from radjax.results.estimates import estimate
from radjax.results.result import Result

# Quadrature nodes for a standard normal in the plane, as complex numbers: a Fibonacci lattice.
_NODES = ndtri((np.outer(np.arange(610), [269, 153]) % 610 + 0.5) / 610) @ [1, 1j]
NOTABLE = 0.03  # The share of its prior's upper end above which an elevation, cover or extent is listed.
MOST_IN_DEGREES = 2**16  # Draws. Each costs a geodesic, and so many give a mean to 0.004 sd.
THICK = 1.0  # Mean free paths of cover.


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Result):
    """Gamma sources, strongest first. `observed` holds the readings as they were modelled.

    Attributes:
        hot_spots: Peaks in the counts that no reported source accounts for, the most significant first.
            Each has the place (`x`, `y`, and `lat` and `lon` where known) and the `rate` of its highest
            reading, the local `background_rate`, both in counts a second, its number of `readings`,
            and its `significance` in standard deviations.
        unmeasured: Places at which the detector logged only zeros, as some do when overloaded.
        shielding_allowance: For each reported source, the sd in metres along each axis that its reported
            position has beyond the spread of its draws. It is empty if there is no allowance.
        nuclides: For each reported source, the probability of each nuclide. It is empty with no spectra.
        clearance: With a `limit`, the `verdict`: "finding", "passed" or "not shown". With no finding it has
            the `missed_share` of the site where a source at the limit could have been missed, the
            `detection_limit` at the site's worst place, and the `places` to measure next.
        problem: The survey, the model and the priors.
    """

    noun = "source"

    problem: Problem = None  # type: ignore[assignment]
    hot_spots: list[dict[str, Any]] = field(default_factory=list)
    unmeasured: list[dict[str, Any]] = field(default_factory=list)
    shielding_allowance: list[float] = field(default_factory=list)
    nuclides: list[dict[str, float]] = field(default_factory=list)
    clearance: dict[str, Any] | None = None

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
        return self.problem.survey.frame

    def reported_points(self, slot: int) -> dict[str, np.ndarray]:
        """With an allowance for shielding, points of the posterior convolved with it, within the region."""
        points = super().reported_points(slot)
        if not self.shielding_allowance:
            return points
        axes, steps = self.problem.axes, self.shielding_allowance[slot] * np.resize(_NODES, len(points["x"]))
        steps -= steps[~np.isnan(points["x"])].mean()
        moved = []
        for name, values, step in zip(
            "xy", axes.to_model(points["x"], points["y"]), (steps.real, steps.imag), strict=True
        ):
            low, high = self.problem.priors[name][:2]
            moved.append((2 * (values + step).clip(low, high) - values - step).clip(low, high))
        return points | dict(zip("xy", axes.to_user(*moved), strict=True))

    def _component(self, slot: int) -> dict[str, Any]:
        """With the nuclide, the activity in Bq and the dose rate at 1 m in µSv/h, where each is known."""
        assumed = self.problem.assumptions
        named = named_by(self.nuclides[slot]) if self.nuclides else {}
        if assumed.nuclide and not named:
            named["nuclide"] = assumed.nuclide
        strengths = self.draws["strength"][..., slot].ravel()
        strengths = strengths[~np.isnan(strengths)]
        for name, factor in assumed.conversion(named.get("nuclide"))._asdict().items():
            if factor is not None:
                spread = np.exp(factor.doubt * np.resize(_NODES.real, len(strengths)))
                named[name] = estimate(
                    strengths * factor.value * spread / np.average(spread, weights=strengths)
                )
        return super()._component(slot) | named

    def _estimates(self, draws: dict[str, np.ndarray]) -> dict[str, Any]:
        """With `lat` and `lon` in degrees, where there is a frame."""
        if (frame := self.frame) is not None:
            there = ~np.isnan(draws["x"])
            some = slice(None, None, np.count_nonzero(there) // MOST_IN_DEGREES + 1)
            lat, lon = frame.to_lat_lon_cloud(draws["x"][there][some], draws["y"][there][some])
            draws = draws | {"lat": lat, "lon": lon}
        return super()._estimates(draws)

    @property
    def _columns(self) -> list[str]:
        return self._shown + (["lat", "lon"] if self.frame else [])

    @property
    def _shown(self) -> list[str]:
        """The parameters, less an elevation, cover or extent that every source may well lack."""
        priors = self.problem.priors
        return [
            name
            for name in self.parameters
            if name not in SPLITS
            and (
                name not in GEOMETRY
                or name not in priors
                or any(one[name]["low"] > NOTABLE * priors[name].high for one in self.components)
            )
        ]

    @property
    def _place_parameters(self) -> list[str]:
        return [
            name
            for name in self.parameters
            if name not in (*GEOMETRY, *SPLITS) or name not in self.problem.priors
        ]

    def remarks(self) -> list[str]:
        covered = [
            n for n, one in enumerate(self.components, 1) if one.get("cover", {"high": 0})["high"] > THICK
        ]
        remarks = super().remarks()
        if self.clearance and self.clearance["verdict"] != wording.FINDING:
            remarks.insert(0, f"{super()._finding()}. {wording.worst_place(self.clearance)}")
        remarks += wording.activity_remarks(
            self.sources, self.problem.assumptions, "cover" in self.parameters
        )
        return remarks + [
            f"Source {number} may be covered or collimated. Its strength is that with no cover, and may be "
            "higher still."
            for number in covered
            if "cover" in self.problem.priors
        ]

    def headline(self) -> str:
        if self.clearance is None:
            return super().headline()
        if self.clearance["verdict"] == wording.FINDING:
            return f"Finding: {super().headline().removeprefix('Not clear: ')}"
        doubt = " (not converged)" * (not self.diagnostics.get("converged", True))
        return wording.verdict(self.clearance, self.problem.assumptions) + doubt

    def _cells(self, component: dict[str, Any]) -> tuple[list[str], list[str]]:
        means, intervals = super()._cells({name: component[name] for name in self._shown})
        # Six decimals are 0.1 m. The uncertainty is easier to read in the columns of metres.
        degrees = [f"{component[name]['mean']:z.6f}" for name in ("lat", "lon") if name in component]
        return means + degrees, intervals + [""] * len(degrees)

    def to_dict(self) -> dict[str, Any]:
        found = {"clear": self.clear, "hot_spots": self.hot_spots, "unmeasured": self.unmeasured}
        return super().to_dict() | found | ({"clearance": self.clearance} if self.clearance else {})

    def further_figures(self) -> dict[str, float]:
        passed = {"passed": self.clearance["verdict"] == wording.PASSED} if self.clearance else {}
        return {"hot_spots": len(self.hot_spots), "clear": self.clear} | passed

    def _finding(self) -> str:
        parts = [_listed(self.hot_spots, "hot spot"), _listed(self.unmeasured, "unmeasured place")]
        others = ", and ".join(filter(None, parts))
        if self.count or self.clear:
            names = ", ".join(dict.fromkeys(next(iter(own)) for own in self.nuclides))
            return super()._finding() + f" ({names})" * bool(names) + f", and {others}" * bool(others)
        return f"Not clear: {others}"

    def tables(self) -> list[list[list[str]]]:
        figures = {
            "rate": ("rate (cps)", ".1f"),
            "background_rate": ("background (cps)", ".1f"),
            "readings": ("readings", "d"),
            "significance": ("significance (sd)", ".1f"),
            "nuclide": ("nuclide", ""),
            "nuclide_probability": ("probability", ".3f"),
        }
        tables = super().tables() + wording.nuclide_table(self.sources)
        next_places = (self.clearance or {}).get("places")
        for noun, places in (
            ("hot spot", self.hot_spots),
            ("unmeasured", self.unmeasured),
            ("measure next", next_places),
        ):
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


def named_by(chances: dict[str, float] | None) -> dict[str, Any]:
    """A finding's likeliest `nuclide`, its `nuclide_probability`, and those of all the `nuclides`."""
    if not chances:
        return {}
    name = max(chances, key=chances.__getitem__)
    return {"nuclide": name, "nuclide_probability": chances[name], "nuclides": chances}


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
