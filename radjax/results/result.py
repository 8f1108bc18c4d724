"""The one result type, which every method and every problem returns."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from radjax.errors import InputError
from radjax.results.posterior import Posterior

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from xarray import DataTree


class Result(Posterior):
    __doc__ = Posterior.__doc__
    # Matplotlib and xarray are slow to import, so each method imports what it needs.

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The draws of the first two parameters, with the reported components marked."""
        from radjax.results.plots import plot_components

        return plot_components(self, ax)

    def further_plots(self) -> dict[str, Callable]:
        """What the report shows after `plot`: by its description, a function that draws on given axes."""
        return {}

    def to_arviz(self) -> "DataTree":
        """The draws as ArviZ takes them, with the groups that `loo` and predictive plots need.

        It has every slot that any draw uses. Absent components are NaN, so pass `skipna=True` where it asks.
        """
        from radjax.results.storage import to_tree

        return to_tree(self, self.predictions())

    def posterior_predictive(self) -> dict[str, np.ndarray]:
        """Data as the posterior predicts them: for each observed array, replicates on a first axis."""
        if (predictions := self.predictions()) is None or not predictions.replicates:
            raise InputError(
                "this result's model cannot draw data; it needs `observe` or an observed site with `sample`."
            )
        return {name: own.reshape(-1, *own.shape[2:]) for name, own in predictions.replicates.items()}

    def save(self, path: str | PathLike) -> None:
        """Write a netCDF file that `radjax.load` opens. An old file gives way only to a whole new one."""
        from radjax.results.storage import save

        save(self, path)

    def report(self, path: str | PathLike) -> None:
        """Write one self-contained HTML page with the map, the table, the checks and the settings."""
        from radjax.results.report import sections, write_report

        write_report(self, sections(self, self.plot, self.further_plots()), path)

    def write(self, stem: str | PathLike) -> list[Path]:
        """Write all that `--out` does, each file named `stem` plus its suffix; returns their paths."""
        from radjax.results.plots import figure_of, save_figure

        saved, picture = Path(f"{stem}.nc"), Path(f"{stem}.png")
        self.save(saved)
        save_figure(figure_of(self.plot), picture)
        return [saved, picture]
