"""`radjax.load`: a saved file, as the kind that was saved."""

from os import PathLike
from typing import Any

from radjax.cracks.result import CrackResult
from radjax.radiation.model.response import Response
from radjax.radiation.result import SourceResult
from radjax.results import storage
from radjax.results.netcdf import opened
from radjax.results.result import Result
from radjax.sweeps.result import Sweep


def load(path: str | PathLike, *, response: Response | None = None) -> Any:
    """Open a file that `save` or `--out` wrote: a `Result` of its own kind, or a `Sweep`.

    Args:
        path: A netCDF file of any release so far. Opening it runs no code.
        response: The `radjax.Response` that `locate` was given, if any. Only plans, detection limits and
            updates need it.

    Example:
        >>> radjax.load("results/survey.nc").plan()
    """
    with opened(path) as tree:
        if "radjax_sweep" in tree.attrs:
            return Sweep.from_tree(tree, path)
        return storage.from_tree(
            tree, path, {kind.noun: kind for kind in (Result, SourceResult, CrackResult)}, response
        )
