"""Pictures of a crack posterior, after figures 5 and 6 of Andersen, Brooks and Hansen (2001)."""

from os import PathLike
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator

from radjax.cracks.layouts import Layouts
from radjax.cracks.model.coordinates import END_POINTS
from radjax.errors import InputError
from radjax.results.chunks import thinned
from radjax.results.plots import axes, colour, credible_region, figure_of, legend_below, save_figure

SAMPLED = 200


def plot_cracks(result: Layouts, ax: Axes | None = None) -> Axes:
    """Sampled cracks in thin lines, and each reported crack's mean with the 95% regions of its tips."""
    ax = _disk(result, ax)
    ends = result.ends(SAMPLED)
    for slot in range(ends.shape[1]):
        lines = ends[~np.isnan(ends[:, slot, 0]), slot].reshape(-1, 2, 2)
        shade = colour(slot) if slot < result.count else "0.3"
        ax.add_collection(LineCollection(list(lines), colors=shade, linewidths=0.6, alpha=0.12))
    for slot, crack in enumerate(result.cracks):
        x1, y1, x2, y2 = (crack[name]["mean"] for name in END_POINTS)
        label = f"crack {slot + 1} (p = {crack['probability']:.2f})"
        ax.plot([x1, x2], [y1, y2], color=colour(slot), linewidth=1.8, label=label)
        for tip in (END_POINTS[:2], END_POINTS[2:]):
            for polygon in credible_region(*(thinned(result.draws[name][..., slot], 20000) for name in tip)):
                ax.plot(*polygon[0].T, color=colour(slot), linewidth=0.6)
    legend = "\nthin: draws; outlined: 95% regions of the tips" if result.count else ""
    ax.set_title(result.headline() + legend)
    if result.count:
        legend_below(ax)
    return ax


def plot_probability(result: Layouts, ax: Axes | None = None, cells: int = 81) -> Axes:
    """The probability that a crack passes through each small square."""
    ax, radius = _disk(result, ax), result.settings["radius"]
    image = ax.imshow(
        result.crack_probability(cells),
        origin="lower",
        extent=(-radius, radius, -radius, radius),
        cmap="Blues",
        norm=PowerNorm(0.5, 0, 1),
    )
    image.set_clip_path(Circle((0, 0), radius, transform=ax.transData))
    ax.figure.colorbar(image, ax=ax, label="probability", shrink=0.8)
    ax.set_title(f"That a crack passes through each square of side {2 * radius / cells:.2g}")
    return ax


def plot_traces(result: Layouts, figure: Figure | None = None) -> Figure:
    """One chain's temperature and count; then the sharpest crack's x1 and the variance in the cold draws."""
    if "beta" not in result.traces:
        raise InputError('this run has no chains to trace; run it with `method="tempering"`.')
    if figure is None:
        import matplotlib.pyplot as plt

        figure = plt.figure(figsize=(9, 5.5), layout="constrained")
    slot = min(range(result.count), key=lambda slot: result.cracks[slot]["x1"]["sd"], default=0)
    panels = (
        (result.traces["beta"], "iteration", "1 / temperature"),
        (result.traces["count"], "iteration", "number of cracks"),
        (result.draws["x1"][0, :, slot], "cold draw", f"x1 of crack {slot + 1}"),
        (result.draws["noise_variance"][0], "cold draw", "noise variance"),
    )
    for ax, (values, step, name) in zip(figure.subplots(2, 2).flat, panels, strict=True):
        ax.plot(values, color=colour(1), linewidth=0.6, drawstyle="steps-mid")
        ax.set(xlabel=step, ylabel=name)
    figure.axes[1].yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def save_further_plots(result: Layouts, stem: str | PathLike) -> list[Path]:
    """Write the probability map and, if the run has them, the traces."""
    figures = {Path(f"{stem}-probability.png"): figure_of(lambda ax: plot_probability(result, ax))}
    if "beta" in result.traces:
        figures[Path(f"{stem}-traces.png")] = plot_traces(result, Figure((9, 5.5), layout="constrained"))
    for path, figure in figures.items():
        save_figure(figure, path)
    return list(figures)


def _disk(result: Layouts, ax: Axes | None) -> Axes:
    ax, radius, angles = axes(ax, (6.5, 6)), result.settings["radius"], result.observed["electrode_angle"]
    ax.add_patch(Circle((0, 0), radius, fill=False, color="0.4", linewidth=0.8))
    ax.plot(radius * np.cos(angles), radius * np.sin(angles), ".", color="0.3", markersize=4)
    # Every so many numbers, so that a map which is turned or mirrored shows it.
    for index in {*range(0, len(angles), max(len(angles) // 8, 1)), *[1] * (len(angles) <= 64)}:
        x, y = 1.06 * radius * np.cos(angles[index]), 1.06 * radius * np.sin(angles[index])
        ax.text(x, y, str(index + 1), ha="center", va="center", color="0.3", fontsize="small")
    limits = -1.12 * radius, 1.12 * radius
    ax.set(xlim=limits, ylim=limits, ylabel=result.label("y"), aspect="equal")
    ax.set_xlabel(f"{result.label('x')}\n{result.numbering}")
    return ax
