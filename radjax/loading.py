"""`radjax.load`: a saved result, as the kind that was saved."""

from os import PathLike

from radjax.cracks.result import CrackResult
from radjax.radiation.result import SourceResult
from radjax.results import storage
from radjax.results.result import Result


def load(path: str | PathLike) -> Result:
    """Open a file that `result.save` or `--out` wrote."""
    return storage.load(path, {kind.noun: kind for kind in (Result, SourceResult, CrackResult)})
