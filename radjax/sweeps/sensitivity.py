"""Which settings matter: Sobol indices, and the same in plain words."""

import json
from typing import Any

import numpy as np
import xarray as xr

from radjax.errors import InputError
from radjax.model.precision import LARGE
from radjax.sweeps.designs import block_of
from radjax.sweeps.figures import noun_of, parameters_of
from radjax.sweeps.settings import refuse_unknown

MOVED = 0.5  # Posterior sds. Monte Carlo error moves a mean by a tenth of one at most.
SWAYED = 0.1  # In the probability of a count.


def settings_of(cells: xr.Dataset) -> list[str]:
    """The settings that vary among these cells."""
    names = json.loads(cells.attrs.get("settings", "[]"))
    return [name for name in names if name in cells.coords and cells[name].ndim]


def is_sobol(cells: xr.Dataset) -> bool:
    return "block" in cells.dims and "sample" in cells.dims


def sobol_indices(cells: xr.Dataset, figure: xr.DataArray) -> xr.Dataset:
    """The share of a figure's variance that each setting explains: alone, and with its interactions."""
    names = settings_of(cells)
    first, total = zip(
        *((_sampled if is_sobol(cells) else _exact)(figure, n, names) for n in names), strict=True
    )
    indices = xr.Dataset({"first_order": xr.concat(first, "setting"), "total": xr.concat(total, "setting")})
    variance = figure.var(["block", "sample"] if is_sobol(cells) else names)
    # A figure that never varies owes nothing to any setting.
    indices = (indices / variance.where(variance > 0)).where(variance != 0, 0)
    return indices.assign_coords(setting=names).drop_attrs().assign_attrs(figure=str(figure.name))


def _exact(figure: xr.DataArray, name: str, names: list[str]) -> tuple[xr.DataArray, xr.DataArray]:
    """On a grid, the variance of the mean over the other settings, and the mean variance along this one."""
    others = [other for other in names if other != name]
    return figure.mean(others).var(name), figure.var(name).mean(others)


def _sampled(figure: xr.DataArray, name: str, names: list[str]) -> tuple[xr.DataArray, xr.DataArray]:
    """Saltelli's and Jansen's estimators, over the samples whose cells did not fail."""
    centred = (figure - figure.mean(["block", "sample"])).drop_vars(names)
    a, b, mixed = (centred.sel(block=block, drop=True) for block in ("A", "B", block_of(name)))
    return (b * (mixed - a)).mean("sample"), ((mixed - a) ** 2).mean("sample") / 2


def statement(cells: xr.Dataset) -> list[str]:
    """One sentence a setting: whether it changes the count or moves a component, all else being equal."""
    if "count_probabilities" not in cells:
        return []
    return [_verdict(cells, name) for name in settings_of(cells) if cells[name].size > 1]


def _verdict(cells: xr.Dataset, name: str) -> str:
    dim = "block" if is_sobol(cells) else name
    if is_sobol(cells):
        cells = cells.sel(block=["A", block_of(name)])
    if cells["count"].count(dim).max() < 2:
        return f"{name} cannot be judged: too many cells failed."
    noun, effects = noun_of(cells) or "component", []

    def span(figure: xr.DataArray) -> xr.DataArray:
        """The largest change between cells that differ in this setting alone."""
        return (figure.fillna(-np.inf).max(dim) - figure.fillna(np.inf).min(dim)).clip(min=0)

    sway = float(span(cells["count_probabilities"]).max())
    if (jumps := span(cells["count"])).any():
        line = cells.isel(_where_largest(jumps))
        ends = sorted({int(line["count"].argmin(dim)), int(line["count"].argmax(dim))})  # type: ignore[arg-type]
        first, second = (f"{line['count'].values[i]:.0f} at {shown(line[name].values[i])}" for i in ends)
        effects.append(f"changes the count, from {first} to {second}")
    elif sway > SWAYED:
        effects.append(f"keeps the count but changes its probability by up to {sway:.2f}")

    largest = 0.0
    for number in cells[noun].values if noun in cells.dims else []:
        one, moves = cells.sel({noun: number}), []
        for parameter in parameters_of(cells, noun):
            shift, units = span(one[f"{parameter}_mean"]), one[f"{parameter}_mean"].attrs.get("units", "")
            sds = (shift / one[f"{parameter}_sd"].fillna(0).max(dim).clip(min=1e-30)).fillna(0)
            largest = max(largest, float(sds.max()))
            if sds.max() > MOVED:
                amount = f"{shown(float(shift.isel(_where_largest(sds))), 2)} {units}".strip()
                moves.append(f"{parameter} by {amount} ({float(sds.max()):.1f} sd)")
        if moves:
            effects.append(f"moves {noun} {number}: {', '.join(moves)}")
    if effects:
        return f"{name} {'; '.join(effects)}."
    still = f", and no {noun} moves by over {largest:.2f} sd" if largest else ""
    return f"{name} does not matter: the count stays{still}."


def _where_largest(array: xr.DataArray) -> dict:
    return dict(zip(array.dims, np.unravel_index(array.values.argmax(), array.shape), strict=True))


def shown(value: Any, digits: int = 4) -> str:
    """A setting or a figure as text, to a few digits and without an exponent where it is moderate."""
    if not isinstance(value, float | np.floating):
        return str(value)
    if digits > 2 and LARGE < abs(float(value)) < 1e15:  # It may be a date, whose first digits say nothing.
        return f"{round(float(value), digits):.15g}"
    return "-" if np.isnan(value) else f"{float(f'{value:.{digits}g}'):g}"


def require_settings(cells: xr.Dataset, least: int) -> list[str]:
    names = settings_of(cells)
    if len(names) < least:
        raise InputError(f"this needs {least} or more varied settings, and these cells have {len(names)}.")
    return names


def figure_named(cells: xr.Dataset, name: str) -> xr.DataArray:
    refuse_unknown([name], [str(key) for key in cells if cells[key].dtype.kind == "f"], "figure")
    return cells[name]
