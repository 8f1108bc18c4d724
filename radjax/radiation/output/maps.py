"""Maps of a survey: with its sources, with a plan, and with the detection limit."""

from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, LogNorm, Normalize
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.patheffects import withStroke
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from radjax.radiation.findings import Findings
from radjax.radiation.spectra.activity import unit_for
from radjax.results.chunks import thinned
from radjax.results.plots import axes, colour, credible_region, legend_below, plain_log_ticks


def source_region(result: Findings, slot: int) -> list[list[np.ndarray]]:
    """A reported source's 95% credible region, as `credible_region` gives it."""
    points = result.reported_points(slot)
    return credible_region(*(thinned(points[name][None], 20000) for name in "xy"))


def plot_map(
    result: Findings, ax: Axes | None = None, window: tuple[float, float, float] | None = None
) -> Axes:
    """Readings shaded by count rate, and each source's mean, or its modes', with its 95% credible region.

    `window` is the x and y of a close-up, and how far it reaches to each side.
    """
    ax, seen = axes(ax), result.observed
    floored = np.maximum(seen["counts"], 0.5) / seen["exposure"]
    is_log = floored.max() > 10 * floored.min()
    rates = floored if is_log else seen["counts"] / seen["exposure"]
    dots = ax.scatter(
        seen["x"],
        seen["y"],
        c=rates,
        s=45 if window else np.clip(5000 / len(rates), 3, 45),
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
        for polygon in source_region(result, slot):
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
    _mark_hot_spots(ax, result)
    regions = "\nshaded: 95% credible regions" if result.count else ""
    ax.set(
        title=fill(result.headline(), 60) + regions,
        xlabel=result.label("x"),
        ylabel=result.label("y"),
        aspect="equal",
    )
    _orient(ax, result, window)
    if not result.clear and result.count <= 8:
        legend_below(ax)
    return ax


def _mark_hot_spots(ax: Axes, result: Findings) -> None:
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


def plot_plan(
    result: Findings,
    candidates: np.ndarray,
    gains: np.ndarray,
    places: np.ndarray,
    side: int | None,
    ax: Axes | None,
) -> Axes:
    """Candidates shaded by their gain, the first `side`² as a grid, and the chosen places by number."""
    ax, (x, y) = axes(ax), candidates[:, :2].T
    dots: Any
    if side is not None:
        grids = np.array([x, y, gains])[:, : side**2].reshape(3, side, side)
        dots = ax.pcolormesh(*grids, cmap="cividis", vmin=0, shading="gouraud", rasterized=True)
    else:
        size = np.clip(5e4 / len(x), 1, 60)
        dots = ax.scatter(x, y, c=gains, s=size, cmap="cividis", vmin=0, linewidths=0)
    ax.figure.colorbar(dots, ax=ax, label="expected information gain (nats)", shrink=0.8)
    ax.plot(
        *places[:, :2].T,
        "o-",
        color=colour(0),
        linewidth=1,
        markeredgecolor="white",
        markersize=8,
        label="next",
    )
    outline = [withStroke(linewidth=2.5, foreground="black")]
    for number, place in enumerate(places, 1):
        ax.annotate(
            str(number), place[:2], (5, 5), textcoords="offset points", color="white", path_effects=outline
        )
    return _finish(ax, result, "Where to measure next")


def plot_limit(
    result: Findings, x: np.ndarray, y: np.ndarray, strength: np.ndarray, probability: float, ax: Axes | None
) -> Axes:
    """The weakest source that would have been found, on a logarithmic scale."""
    ax = axes(ax)
    # Under a detector the limit falls towards 0, and on a known source it has no bound.
    low, high = np.quantile(strength, [0.02, 0.99], method="nearest")
    high = min(high, 1e3 * low)
    norm = LogNorm(low, high)
    shown = strength.clip(max=2 * high)
    mesh = ax.pcolormesh(x, y, shown, norm=norm, cmap="cividis", shading="gouraud", rasterized=True)
    label = f"detection limit ({result.units['strength']})"
    plain_log_ticks(ax.figure.colorbar(mesh, ax=ax, label=label, shrink=0.8, extend="both"))
    noun = "further source" if result.count else "source"
    return _finish(ax, result, f"The weakest {noun} found with probability {probability:g}")


def plot_clearance(result: Findings, cells: Any, ax: Axes | None = None) -> Axes:
    """A `clearance.LimitMap`, in blues under the limit and in reds above it."""
    ax, facts = axes(ax), result.clearance or {}
    unit, size = unit_for(facts["limit"]) if facts["unit"] == "Bq" else (facts["unit"], 1.0)
    limit, values = facts["limit"] / size, np.full([len(edges) - 1 for edges in cells.edges[::-1]], np.nan)
    values[*cells.cells.T[::-1]] = (cells.least / size).clip(max=20 * limit)
    x, y = result.problem.axes.to_user(*np.meshgrid(*cells.edges))
    norm = BoundaryNorm(limit * np.array([0.1, 0.2, 0.5, 1, 2, 5, 10]), 256, extend="both")
    mesh = ax.pcolormesh(x, y, values, norm=norm, cmap="RdBu_r", rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label=f"detection limit ({unit})", shrink=0.8, format="{x:g}")
    if places := facts.get("places"):
        x, y = ([place[name] for place in places] for name in "xy")
        ax.plot(x, y, "X", color="black", markeredgecolor="white", markersize=9, label="measure next")
    noun = "further source" if result.count else "source"
    return _finish(
        ax,
        result,
        f"The weakest {noun} found with probability {facts['probability']:g}\n"
        f"red: above the limit of {limit:g} {unit}",
    )


def _finish(ax: Axes, result: Findings, title: str) -> Axes:
    """Add the readings, the sources and the labels."""
    x, y = result.observed["x"], result.observed["y"]
    size = np.clip(1500 / len(x), 1, 16)
    ax.scatter(x, y, s=size, color="white", edgecolors="black", linewidths=size / 30, label="readings")
    if result.count:
        x, y = (np.array([source[name]["mean"] for source in result.components]) for name in "xy")
        ax.plot(x, y, "*", color=colour(5), markeredgecolor="black", markersize=11, label="sources")
    _mark_hot_spots(ax, result)
    ax.set(title=title, xlabel=result.label("x"), ylabel=result.label("y"), aspect="equal")
    _orient(ax, result)
    legend_below(ax)
    return ax


def _orient(ax: Axes, result: Findings, window: tuple[float, float, float] | None = None) -> None:
    """Add the site's boundary, a north arrow and a scale."""
    if result.problem.assumptions.site is not None or result.clearance:
        for number, ring in enumerate(result.problem.site.rings):
            ax.plot(*ring.T, color="black", linewidth=1.3, label="_" * bool(number) + "site")
    ax.use_sticky_edges = False
    ax.margins(0.1)  # Room for the arrow and the scale.
    if window is not None:
        x, y, reach = window
        ax.set(xlim=(x - reach, x + reach), ylim=(y - reach, y + reach))
    ax.ticklabel_format(useOffset=False, style="plain")
    width = np.ptp(ax.get_xlim())
    length = max(step * 10 ** np.floor(np.log10(width / 4 / step)) for step in (1, 2, 5))
    bar = AnchoredSizeBar(ax.transData, length, f"{length:g} m", "lower left", pad=0.3, borderpad=0.3, sep=3)
    bar.patch.set(alpha=0.8, linewidth=0)
    ax.add_artist(bar)
    north = "↑\nN" if result.frame else "↑\nN (y)"
    paper = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 2}
    ax.annotate(
        north,
        (1, 1),
        (-6, -6),
        xycoords="axes fraction",
        textcoords="offset points",
        ha="right",
        va="top",
        ma="center",
        weight="bold",
        bbox=paper,
    )
