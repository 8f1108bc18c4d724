"""The map of a survey and its sources."""

from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from radjax.results.chunks import thinned
from radjax.results.plots import axes, colour, credible_region, legend_below, plain_log_ticks

if TYPE_CHECKING:
    from radjax.radiation.result import SourceResult


def plot_map(result: "SourceResult", ax: Axes | None = None) -> Axes:
    """Readings shaded by count rate, and each source's mean, or its modes', with its 95% credible region."""
    ax, seen = axes(ax), result.observed
    floored = np.maximum(seen["counts"], 0.5) / seen["exposure"]
    is_log = floored.max() > 10 * floored.min()
    rates = floored if is_log else seen["counts"] / seen["exposure"]
    dots = ax.scatter(
        seen["x"],
        seen["y"],
        c=rates,
        s=np.clip(5000 / len(rates), 3, 45),
        cmap="cividis",
        norm=LogNorm() if is_log else Normalize(*(() if rates.any() else (0, floored.max()))),
        linewidths=0,
        label="readings",
    )
    bar = ax.figure.colorbar(dots, ax=ax, label="count rate (cps)", shrink=0.8)
    if is_log:
        plain_log_ticks(bar)
    for slot, source in enumerate(result.components):
        shade = colour(slot)
        x, y = ([place[name]["mean"] for place in result.modes[slot] or [source]] for name in "xy")
        for polygon in credible_region(*(thinned(result.draws[name][..., slot], 20000) for name in "xy")):
            outline = Path.make_compound_path(*(Path(ring, closed=True) for ring in polygon))
            ax.add_patch(PathPatch(outline, facecolor=(shade, 0.25), edgecolor=shade, linewidth=1.2))
        ax.plot(
            x,
            y,
            "+",
            color=shade,
            markersize=11,
            markeredgewidth=1.5,
            label=f"source {slot + 1} (p = {source['probability']:.2f})",
        )
        for place in zip(x, y, strict=True):
            ax.annotate(str(slot + 1), place, (7, 7), textcoords="offset points", color=shade, weight="bold")
    mark_hot_spots(ax, result)
    regions = "\nshaded: 95% credible regions" if result.count else ""
    ax.set(
        title=fill(result.headline(), 60) + regions,
        xlabel=result.label("x"),
        ylabel=result.label("y"),
        aspect="equal",
    )
    ax.ticklabel_format(useOffset=False, style="plain")
    if not result.clear and result.count <= 8:
        legend_below(ax)
    return ax


def mark_hot_spots(ax: Axes, result: "SourceResult") -> None:
    """Ring each hot spot and each unmeasured place."""
    for places, marker, label in (
        (result.hot_spots, "D", "hot spot"),
        (result.unmeasured, "s", "unmeasured"),
    ):
        if places:
            x, y = ([place[name] for place in places] for name in "xy")
            ax.plot(
                x, y, marker, color="red", fillstyle="none", markersize=12, markeredgewidth=2, label=label
            )
