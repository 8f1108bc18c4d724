"""`radjax simulate`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import radjax
from radjax.cli import options
from radjax.errors import InputError
from radjax.files import replacing


def simulate(
    source: Annotated[
        list[str] | None, Option(metavar="X,Y,STRENGTH", help="In metres and cps at 1 m; may be repeated.")
    ] = None,
    positions: Annotated[
        Path | None, Option(metavar="FILE", help="A table of x and y to read at, in place of the grid.")
    ] = None,
    region: options.Region = None,
    grid: Annotated[
        tuple[int, int], Option(metavar="NX NY", help="Readings along x and y, over 100 m or --region.")
    ] = (9, 9),
    exposure: Annotated[float, Option(metavar="S", help="Of each reading.")] = 10.0,
    background_rate: Annotated[float, Option(metavar="CPS")] = 1.0,
    model_error: Annotated[float, Option(help="The sd of the log of a random factor on each signal.")] = 0.0,
    calibration: options.Calibration = None,
    height: options.Height = None,
    attenuation: options.Attenuation = None,
    dead_time: options.DeadTime = None,
    seed: Annotated[int, Option(help="The same seed gives the same table.")] = 0,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the CSV here, not to standard output.")
    ] = None,
) -> None:
    """Simulate a survey of known sources."""
    keywords = {
        name: value for name, value in locals().items() if name not in ("source", "out") and value is not None
    }
    table = radjax.simulate([numbers(text, "--source", "X,Y,STRENGTH") for text in source or []], **keywords)
    if out is None:
        table.to_csv(sys.stdout, index=False)
    else:
        with replacing(out) as temporary:
            table.to_csv(temporary, index=False)


def numbers(text: str, flag: str, form: str) -> list[float]:
    """The numbers of an option written as `form`."""
    try:
        return [float(part) for part, _ in zip(text.split(","), form.split(","), strict=True)]
    except ValueError:
        raise InputError(f"{flag} {text!r} cannot be read; write {form} with a point for decimals.") from None
