"""`radjax report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import radjax
from radjax.errors import InputError


def report(
    result: Annotated[Path, Argument(help="A .nc file that --out wrote.", show_default=False)],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The page, or its folder; by default beside the result.")
    ] = None,
) -> None:
    """Write a saved result as one self-contained HTML page."""
    loaded, page = radjax.load(result), out or result.parent
    if not isinstance(loaded, radjax.Result):
        raise InputError(
            f"{result}: a sweep has no report; see the table and plots that --out wrote beside it."
        )
    if page.is_dir():
        page /= f"{result.stem}.html"
    if page.exists() and page.samefile(result):
        raise InputError(f"{page}: the page would replace the result; give another name with --out.")
    loaded.report(page)
    print("Wrote", page)
