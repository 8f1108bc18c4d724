"""What a sweep returns: an xarray Dataset that can also explain, draw and save itself."""

import html
import json
from collections import Counter
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from radjax.results.estimates import align
from radjax.results.netcdf import write_tree
from radjax.results.posterior import Text
from radjax.runtime.files import replacing, require_format
from radjax.sweeps import sensitivity
from radjax.sweeps.sensitivity import shown

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

FORMAT_VERSION = 1
MOST_ROWS = 24  # That a summary lists.


class Sweep(xr.Dataset):
    """The figures of each cell, labelled by its settings. Selections with `sel` are sweeps too.

    A grid has one dimension a setting. A Sobol design has the dimensions `block` and `sample`,
    and each setting as a coordinate. `status` is `run`, `reweighted` or `failed`, and `reason` says why.
    """

    __slots__ = ()

    @classmethod
    def of(cls, dataset: xr.Dataset) -> Self:
        return cls(dataset.data_vars, dataset.coords, dataset.attrs)

    @classmethod
    def from_tree(cls, tree: xr.DataTree, path: str | PathLike) -> Self:
        saved = tree.to_dataset().load().drop_encoding()
        require_format(path, int(saved.attrs.pop("radjax_sweep")), FORMAT_VERSION)
        return cls.of(saved)

    def statement(self) -> Text:
        """Which settings change the count or move a component, in one sentence each."""
        return Text("\n".join(sensitivity.statement(self)))

    def summary(self) -> Text:
        """How the cells fared, the statement, and the cells themselves if they are few."""
        rows = self.table()
        tally = ", ".join(f"{number} {status}" for status, number in Counter(rows["status"]).items())
        parts = [f"{len(rows)} cell{'s' * (len(rows) > 1)}: {tally}", self.statement()]
        settings = sensitivity.settings_of(self)
        if len(rows) <= MOST_ROWS:
            main = ["count", "expected_count", "log_evidence"]
            numeric = [name for name in rows.select_dtypes("number") if name not in settings]
            columns = [*settings, *(main if set(main) <= set(numeric) else numeric)]
            columns += ["hot_spots"] * bool(
                "hot_spots" not in columns and np.nansum(rows.get("hot_spots", 0))
            )
            body = [[shown(value, 5) for value in row] for row in rows[columns].itertuples(index=False)]
            parts.append("\n".join(align([columns, *body])))
        remarks = []
        for reason, failed in list(rows[rows["status"] == "failed"].groupby("reason", sort=False))[:5]:
            where = ", ".join(f"{name}={shown(failed[name].iloc[0])}" for name in settings)
            remarks.append(f"Failed at {where}{f' and {len(failed) - 1} more' * (len(failed) > 1)}: {reason}")
        for text, number in Counter(filter(None, rows.get("warnings", []))).most_common(3):
            remarks.append(f"Warning in {number} of {len(rows)} cells: {text}")
        return Text("\n\n".join(filter(None, [*parts, "\n".join(remarks)])))

    def table(self) -> "pd.DataFrame":
        """One row a cell. A figure with further dimensions takes a column each, as `x_mean[1]`."""
        import pandas as pd

        cell = self["status"]
        columns = {}
        for name in [*sensitivity.settings_of(self), *self.data_vars]:
            figure = self[name].broadcast_like(cell).transpose(*cell.dims, ...)
            further = figure.dims[cell.ndim :]
            for index in np.ndindex(*figure.shape[cell.ndim :]):
                numbers = [f"[{figure[dim].values[i]}]" for dim, i in zip(further, index, strict=True)]
                columns["".join([str(name), *numbers])] = figure.values[..., *index].ravel()
        return pd.DataFrame(columns)

    def sobol_indices(self, figure: str = "expected_count") -> xr.Dataset:
        """Each setting's `first_order` and `total` share of a figure's variance; exact on a grid."""
        sensitivity.require_settings(self, 1)
        return sensitivity.sobol_indices(self, self.figure(figure))

    def figure(self, name: str) -> xr.DataArray:
        """A numeric variable; an unknown name is refused with the nearest."""
        return sensitivity.figure_named(self, name)

    def plot_lines(
        self, figure: str | Sequence[str] | None = None, along: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """One or several figures against a setting, with a band for their range over the other settings."""
        from radjax.sweeps.plots import plot_lines

        return plot_lines(self, figure, along, ax)

    def plot_heat_map(
        self, figure: str | None = None, x: str | None = None, y: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """A figure over two settings, averaged over all else."""
        from radjax.sweeps.plots import plot_heat_map

        return plot_heat_map(self, figure, x, y, ax)

    def plot_indices(self, figure: str = "expected_count", ax: "Axes | None" = None) -> "Axes":
        """The Sobol indices of a figure, as bars."""
        from radjax.sweeps.plots import plot_indices

        return plot_indices(self.sobol_indices(figure), ax)

    def to_json(self) -> str:
        """The statement and the table in one line, as `--json` prints them."""
        cells = json.loads(self.table().to_json(orient="records", double_precision=15))
        settings = sensitivity.settings_of(self)
        return json.dumps({"settings": settings, "statement": sensitivity.statement(self), "cells": cells})

    def save(self, path: str | PathLike) -> None:
        """Write a netCDF file that `radjax.load` opens. An old file gives way only to a whole new one."""
        write_tree(
            xr.DataTree(
                xr.Dataset(self.data_vars, self.coords, self.attrs | {"radjax_sweep": FORMAT_VERSION})
            ),
            path,
        )

    def write(self, stem: str | PathLike) -> list[Path]:
        """Write all that `--out` does, each file named `stem` plus its suffix; returns their paths."""
        from radjax.results.plots import save_figure
        from radjax.sweeps.plots import overview

        saved, table, picture = (Path(f"{stem}.{suffix}") for suffix in ("nc", "csv", "png"))
        self.save(saved)
        with replacing(table) as temporary:
            rows = self.table().map(_as_text).rename(columns=_as_text)
            rows.assign(radjax_format=FORMAT_VERSION).to_csv(temporary, index=False)
        save_figure(overview(self), picture)
        return [saved, table, picture]

    def _repr_html_(self) -> str:
        summary = f"<pre>{html.escape(self.summary())}</pre>" if "status" in self else ""
        return summary + super()._repr_html_()


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value
