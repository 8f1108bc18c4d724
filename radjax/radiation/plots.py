"""The map of a survey and its sources."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from radjax.results.chunks import thinned
from radjax.results.plots import axes, colour, credible_region, legend_below, plain_log_ticks
from radjax.results.result import Result


def plot_map(result: Result, ax: Axes | None = None) -> Axes:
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
    if spikes := result.fit.get("spikes"):
        x, y = ([spike[name] for spike in spikes] for name in "xy")
        ax.plot(x, y, "D", color=colour(6), fillstyle="none", markersize=10, label="spike")
    regions = "\nshaded: 95% credible regions" if result.count else ""
    ax.set(
        title=result.headline() + regions, xlabel=result.label("x"), ylabel=result.label("y"), aspect="equal"
    )
    ax.ticklabel_format(useOffset=False, style="plain")
    if (result.count or spikes) and result.count <= 8:
        legend_below(ax)
    return ax
