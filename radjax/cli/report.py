"""`radjax report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import radjax
from radjax.errors import InputError
from radjax.runtime.files import require_no_input


def report(
    result: Annotated[Path, Argument(help="A .nc file that --out wrote.", show_default=False)],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The page, or its folder; by default beside the result.")
    ] = None,
    operator: Annotated[str | None, Option(help="Your own text on who made the survey.")] = None,
    instrument: Annotated[
        str | None, Option(help="Your own text on the instrument and its calibration.")
    ] = None,
) -> None:
    """Write a saved result as one self-contained HTML page."""
    loaded, page = radjax.load(result), out or result.parent
    if not isinstance(loaded, radjax.Result):
        raise InputError(
            f"{result}: a sweep has no report; see the table and plots that --out wrote beside it."
        )
    if page.is_dir() or not (page.suffix or page.exists()):
        page /= f"{result.stem}.html"
    require_no_input(page, result)
    if page.exists() and page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{page}: this file is no HTML page, so it stays; give another name with --out.")
    given = {name: text for name, text in (("operator", operator), ("instrument", instrument)) if text}
    if given and loaded.noun != "source":
        raise InputError(
            f"{result}: only a radiation survey's report has --operator and --instrument; leave them out."
        )
    loaded.report(page, **given)
    print("Wrote", page)
