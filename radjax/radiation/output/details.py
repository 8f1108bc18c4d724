"""Plots that show how a finding came about: the fit along a track, close-ups, and the natural background."""

import numpy as np
from matplotlib.axes import Axes

from radjax.errors import InputError
from radjax.radiation.findings import Findings
from radjax.radiation.output.maps import plot_map, source_region
from radjax.results.plots import axes, colour, legend_below

CLOSE_READINGS = 100  # That a close-up holds, at the least.


def plot_track(result: Findings, ax: Axes | None = None) -> Axes:
    """The count rate against the distance travelled, detector after detector, with the fit."""
    if not result.problem.is_track:
        raise InputError("these readings are no track; see the map, from `plot`.")
    ax, seen = axes(ax, (9, 4.5)), result.observed
    steps = np.hypot(np.diff(seen["x"]), np.diff(seen["y"]))
    distance = np.r_[0, np.cumsum(steps * (np.diff(result.problem.survey.detector_numbers) == 0))]
    rates = np.maximum(seen["counts"], 0.5) / seen["exposure"]
    ax.plot(distance, rates, ".", color="0.45", markersize=3, label="readings", rasterized=True)
    ax.plot(distance, seen["expected"] / seen["exposure"], color=colour(0), linewidth=1, label="fit")
    if "ground" in seen:
        ax.plot(distance, seen["ground"], color=colour(2), linewidth=1, label="background")
    for label, (x, y) in finding_places(result).items():
        row = np.hypot(seen["x"] - x, seen["y"] - y).argmin()
        ax.axvline(distance[row], color="0.8", linewidth=0.8, zorder=0)
        ax.annotate(
            label,
            (distance[row], 1),
            (3, -12),
            xycoords=("data", "axes fraction"),
            textcoords="offset points",
        )
    scale = "log" if rates.max() > 10 * np.median(rates) else "linear"
    ax.set(
        xlabel="distance along the track (m)",
        ylabel="count rate (cps)",
        yscale=scale,
        title="Along the track",
    )
    legend_below(ax)
    return ax


def plot_close_up(result: Findings, number: int, ax: Axes | None = None) -> Axes:
    """The map round one finding. Sources count from 1, and hot spots follow them."""
    places = list(finding_places(result).items())
    if number not in range(1, len(places) + 1):
        raise InputError(
            f"`number` is {number!r}, but this result has {len(places)} findings, counted from 1."
        )
    label, (x, y) = places[number - 1]
    distances = np.sort(np.hypot(result.observed["x"] - x, result.observed["y"] - y))
    # On a single pass, so many readings would reach too far along it.
    reach = min(distances[:CLOSE_READINGS][-1], 2 * distances[:8][-1] + 2 * distances[0])
    for polygon in source_region(result, number - 1) if number <= result.count else ():
        reach = max(reach, 1.1 * np.abs(polygon[0] - [x, y]).max())
    ax = plot_map(result, ax, (x, y, reach))
    ax.set(title=f"Close-up of {label}")
    return ax


def plot_ground(result: Findings, ax: Axes | None = None) -> Axes:
    """A map of the natural background at the readings, as the model separates it from the sources."""
    if "ground" not in (seen := result.observed):
        raise InputError("this result has an even background; locate again with `smooth_background=True`.")
    ax, numbers = axes(ax), result.problem.survey.detector_numbers
    # Each detector's rate is scaled to that of the first.
    levels = np.bincount(numbers, seen["ground"]) / np.bincount(numbers)
    rates, size = seen["ground"] * levels[0] / levels[numbers], np.clip(15000 / len(numbers), 3, 90)
    dots = ax.scatter(seen["x"], seen["y"], c=rates, s=size, cmap="cividis", linewidths=0, rasterized=True)
    ax.figure.colorbar(dots, ax=ax, label="background (cps)", shrink=0.8)
    ax.set(title="Natural background", xlabel=result.label("x"), ylabel=result.label("y"), aspect="equal")
    ax.ticklabel_format(useOffset=False, style="plain")
    return ax


def finding_places(result: Findings) -> dict[str, tuple[float, float]]:
    """Each source and hot spot by its name in the tables."""
    places = {f"source {n}": (one["x"]["mean"], one["y"]["mean"]) for n, one in enumerate(result.sources, 1)}
    return places | {f"hot spot {n}": (spot["x"], spot["y"]) for n, spot in enumerate(result.hot_spots, 1)}
