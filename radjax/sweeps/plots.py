"""Lines, heat maps and bars of a sweep's figures."""

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from radjax.results.plots import axes, colour
from radjax.sweeps.sensitivity import figure_named, is_sobol, require_settings, shown
from radjax.sweeps.settings import refuse_unknown

STYLES = (("-", "o"), ("--", "s"), (":", "^"), ("-.", "D"))
UNSEEN = 0.005  # A count that is never more probable than this gets no line.


def plot_lines(
    cells: xr.Dataset, figure: str | Sequence[str] | None, along: str | None, ax: Axes | None
) -> Axes:
    (along,) = _settings(cells, along)
    names = [figure] if isinstance(figure, str) else figure or [_main(cells, "count_probabilities")]
    figures = [figure_named(cells, name) for name in names]
    ax, setting = axes(ax, (7, 4.5)), cells[along]
    x = setting.values if setting.dtype.kind in "iuf" else np.vectorize(_plain)(setting.values)
    for order, whole in enumerate(figures):
        style, marker = STYLES[order % len(STYLES)]
        for number, (words, part) in enumerate(_parts(cells, whole)):
            label = ", ".join([_words(whole.name)] * (len(figures) > 1) + words)
            look: dict = {"color": colour(number if words else order), "marker": marker, "label": label}
            if is_sobol(cells):
                ax.plot(x.ravel(), part.values.ravel(), linestyle="", markersize=3, alpha=0.6, **look)
                continue
            values = np.ma.masked_invalid(part.transpose(along, ...).values.reshape(len(x), -1))
            ax.plot(x, values.mean(axis=1), linestyle=style, markersize=4, **look)
            if values.shape[1] > 1:
                ax.fill_between(
                    x, values.min(axis=1), values.max(axis=1), color=look["color"], alpha=0.15, lw=0
                )
    ax.set(xlabel=_label(setting), ylabel=_label(figures[0]))
    if _is_geometric(setting):
        ax.set_xscale("log")
    if setting.ndim == 1 and setting.size <= 8 and setting.dtype.kind in "iuf":
        ax.set_xticks(x, [shown(value, 3) for value in x])
        ax.set_xticks([], minor=True)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)
    return ax


def plot_heat_map(
    cells: xr.Dataset, figure: str | None, x: str | None, y: str | None, ax: Axes | None
) -> Axes:
    x, y = _settings(cells, x, y)
    whole = figure_named(cells, figure or _main(cells, "expected_count"))
    kept = cells[x].dims if is_sobol(cells) else (y, x)
    others = [dim for dim in whole.dims if dim not in kept]
    values, ax = whole.mean(others).transpose(*kept).values, axes(ax, (7, 5))
    if is_sobol(cells):
        drawn = ax.scatter(cells[x].values.ravel(), cells[y].values.ravel(), c=values.ravel(), cmap="cividis")
        ax.set(**{f"{axis}scale": "log" for axis, name in (("x", x), ("y", y)) if _is_geometric(cells[name])})
    else:  # Cells of one size, whatever the steps between the values; one that failed is crossed out.
        drawn = ax.imshow(values, cmap="cividis", origin="lower", aspect="auto")  # type: ignore[assignment]
        ax.scatter(*np.nonzero(np.isnan(values))[::-1], marker="x", color="0.3")
        for axis, labels in ((ax.xaxis, cells[x].values), (ax.yaxis, cells[y].values)):
            some = np.arange(0, len(labels), -(-len(labels) // 8))
            axis.set_ticks(some, [_plain(shown(label, 3)) for label in labels[some]])
    ax.figure.colorbar(drawn, ax=ax, label=_label(whole))
    if averaged := [_words(dim) for dim in others if whole.sizes[dim] > 1]:
        ax.set_title(f"Mean over {', '.join(averaged)}", fontsize="medium")
    ax.set(xlabel=_label(cells[x]), ylabel=_label(cells[y]))
    return ax


def plot_indices(indices: xr.Dataset, ax: Axes | None) -> Axes:
    rows, ax = np.arange(indices.sizes["setting"]), axes(ax, (7, 3.5))
    indices = indices.mean([dim for dim in indices.dims if dim != "setting"], keep_attrs=True)
    ax.barh(rows - 0.2, indices["first_order"], 0.4, color=colour(1), label="alone")
    ax.barh(rows + 0.2, indices["total"], 0.4, color=colour(4), label="with interactions")
    ax.set_yticks(rows, map(_words, indices["setting"].values))
    ax.set(xlabel=f"share of the variance of {_words(indices.attrs['figure'])}", ylim=(len(rows) - 0.4, -0.6))
    ax.legend(frameon=False)
    return ax


def overview(cells: xr.Dataset) -> Figure:
    """The main figure against each setting, and over the first two."""
    names = require_settings(cells, 1)
    panels = len(names) + (len(names) > 1)
    columns = min(panels, 2)
    rows = -(-panels // columns)
    figure = Figure(figsize=(6 * columns, 4.2 * rows), layout="constrained")
    for place, name in enumerate(names, 1):
        plot_lines(cells, None, name, figure.add_subplot(rows, columns, place))
    if len(names) > 1:
        plot_heat_map(cells, None, None, None, figure.add_subplot(rows, columns, panels))
    return figure


def _settings(cells: xr.Dataset, *given: str | None) -> list[str]:
    """The settings asked for, with the first others in place of any that are None."""
    names = require_settings(cells, len(given))
    refuse_unknown(filter(None, given), names, "varied setting")
    spare = (name for name in names if name not in given)
    return [name or next(spare) for name in given]


def _main(cells: xr.Dataset, usual: str) -> str:
    drawable = (str(name) for name, values in cells.items() if values.dtype.kind == "f" and values.size)
    return usual if usual in cells else next(drawable, usual)


def _parts(cells: xr.Dataset, figure: xr.DataArray) -> Iterator[tuple[list[str], xr.DataArray]]:
    """One number a cell: the figure at each count or component, with the words that say which."""
    further = [dim for dim in figure.dims if dim not in cells["status"].dims]
    for index in np.ndindex(*(figure.sizes[dim] for dim in further)):
        part = figure.isel(dict(zip(further, index, strict=True)))
        if "number" not in further or (part > UNSEEN).any():
            yield [f"{'count' if dim == 'number' else dim} {part[dim].item()}" for dim in further], part


def _is_geometric(setting: xr.DataArray) -> bool:
    """Whether a setting's values are spread more evenly in their logarithm."""
    values = setting.values
    if values.dtype.kind not in "iuf" or not 0 < 8 * values.min() < values.max():
        return False
    return bool(np.median(values) < (np.sqrt(values.min() * values.max()) + np.ptp(values) / 2) / 2)


def _label(array: xr.DataArray) -> str:
    words = "probability" if array.name == "count_probabilities" else _words(array.name)
    return f"{words} ({array.attrs['units']})" if "units" in array.attrs else words


def _words(name: object) -> str:
    return _plain(name).replace("_", " ").replace("cramer rao", "Cramér-Rao")


def _plain(text: object) -> str:
    """Matplotlib would read text between dollar signs as mathematics."""
    return str(text).replace("$", r"\$")
