"""The maps of a plan and of the detection limit."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.patheffects import withStroke

from radjax.radiation.plots import mark_hot_spots
from radjax.results.plots import axes, colour, legend_below, plain_log_ticks

if TYPE_CHECKING:
    from radjax.radiation.planning_result import Plan
    from radjax.radiation.result import SourceResult
    from radjax.radiation.sensitivity import DetectionLimit


def plot_plan(plan: Plan, ax: Axes | None = None) -> Axes:
    """Candidates shaded by their gain, and the chosen places by number."""
    ax, (x, y) = axes(ax), plan.candidates[:, :2].T
    dots: Any
    if plan.is_grid:
        side = math.isqrt(len(x) - plan.follow_ups)
        grids = np.array([x, y, plan.candidate_gains])[:, : side**2].reshape(3, side, side)
        dots = ax.pcolormesh(*grids, cmap="cividis", vmin=0, shading="gouraud", rasterized=True)
    else:
        size = np.clip(5e4 / len(x), 1, 60)
        dots = ax.scatter(x, y, c=plan.candidate_gains, s=size, cmap="cividis", vmin=0, linewidths=0)
    ax.figure.colorbar(dots, ax=ax, label="expected information gain (nats)", shrink=0.8)
    ax.plot(*plan.places[:, :2].T, "o", color=colour(0), markeredgecolor="white", markersize=8, label="next")
    outline = [withStroke(linewidth=2.5, foreground="black")]
    for number, place in enumerate(plan.places, 1):
        ax.annotate(
            str(number), place[:2], (5, 5), textcoords="offset points", color="white", path_effects=outline
        )
    return _finish(ax, plan.result, "Where to measure next")


def plot_limit(limit: DetectionLimit, ax: Axes | None = None) -> Axes:
    """The weakest source that would have been found, on a logarithmic scale."""
    ax = axes(ax)
    # Under a detector the limit falls towards 0, and on a known source it has no bound.
    low, high = np.quantile(limit.strength, [0.02, 0.99], method="nearest")
    high = min(high, 1e3 * low)
    norm = LogNorm(low, high)
    shown = limit.strength.clip(max=2 * high)
    mesh = ax.pcolormesh(
        limit.x, limit.y, shown, norm=norm, cmap="cividis", shading="gouraud", rasterized=True
    )
    label = f"detection limit ({limit.result.units['strength']})"
    plain_log_ticks(ax.figure.colorbar(mesh, ax=ax, label=label, shrink=0.8, extend="both"))
    noun = "further source" if limit.result.count else "source"
    return _finish(ax, limit.result, f"The weakest {noun} found with probability {limit.probability:g}")


def _finish(ax: Axes, result: SourceResult, title: str) -> Axes:
    """Add the readings, the sources and the labels."""
    x, y = result.observed["x"], result.observed["y"]
    size = np.clip(1500 / len(x), 1, 16)
    ax.scatter(x, y, s=size, color="white", edgecolors="black", linewidths=size / 30, label="readings")
    if result.count:
        x, y = (np.array([source[name]["mean"] for source in result.components]) for name in "xy")
        ax.plot(x, y, "*", color=colour(5), markeredgecolor="black", markersize=11, label="sources")
    mark_hot_spots(ax, result)
    ax.set(title=title, xlabel=result.label("x"), ylabel=result.label("y"), aspect="equal")
    ax.ticklabel_format(useOffset=False, style="plain")
    legend_below(ax)
    return ax
