"""`radjax simulate`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Context, Option

import radjax
from radjax.cli import options
from radjax.errors import InputError
from radjax.runtime.files import replacing, require_no_input

CRACKS = "Cracks: any of these gives a table of voltages instead"
CRACK_OPTIONS = ("crack", "voltages", "electrodes", "patterns", "current", "noise_variance", "kind", "radius")


def simulate(
    context: Context,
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
    nuclide: Annotated[
        list[str] | None,
        Option(help="Of every source, or repeated for each. The table then has energy windows."),
    ] = None,
    crack: Annotated[
        list[str] | None,
        Option(metavar="X1,Y1,X2,Y2", help="Its tips; may be repeated.", rich_help_panel=CRACKS),
    ] = None,
    voltages: Annotated[
        bool, Option("--voltages", help="Also with no --crack: a sound disk.", rich_help_panel=CRACKS)
    ] = False,
    electrodes: Annotated[
        str, Option(metavar="FILE|N", help="Angles, or a number evenly spaced.", rich_help_panel=CRACKS)
    ] = "60",
    patterns: Annotated[int, Option(help="Of current, spread round the disk.", rich_help_panel=CRACKS)] = 12,
    current: Annotated[float, Option(help="Of every pattern.", rich_help_panel=CRACKS)] = 420.0,
    noise_variance: Annotated[float, Option(help="Of each voltage.", rich_help_panel=CRACKS)] = 0.25,
    kind: Annotated[str, Option(metavar="insulating|conducting", rich_help_panel=CRACKS)] = "insulating",
    radius: Annotated[float, Option(help="Of the disk, in the tips' units.", rich_help_panel=CRACKS)] = 1.0,
    seed: Annotated[int, Option(help="The same seed gives the same table.")] = 0,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the CSV here, not to standard output.")
    ] = None,
) -> None:
    """Simulate a survey of known sources, or the voltages of a disk with known cracks."""
    values = {name: value for name, value in context.params.items() if name not in ("seed", "out")}
    typed = [name for name in values if getattr(context.get_parameter_source(name), "name", "") != "DEFAULT"]
    keywords = {name: values[name] for name in typed if name not in ("source", "crack", "voltages")}
    of_cracks, of_sources = (
        [name for name in typed if (name in CRACK_OPTIONS) == side] for side in (True, False)
    )
    if of_cracks and of_sources:
        first, second = (f"--{names[0].replace('_', '-')}" for names in (of_cracks, of_sources))
        raise InputError(f"{first} belongs to cracks and {second} to sources; simulate one or the other.")
    if of_cracks:
        tips = [numbers(text, "--crack", "X1,Y1,X2,Y2") for text in crack or []]
        table = radjax.simulate_cracks(tips, seed=seed, **keywords)
    else:
        sources = [numbers(text, "--source", "X,Y,STRENGTH") for text in source or []]
        table = radjax.simulate(sources, seed=seed, **keywords)
    if out is None:
        table.to_csv(sys.stdout, index=False)
    else:
        require_no_input(out, positions, electrodes)
        with replacing(out) as temporary:
            table.to_csv(temporary, index=False)


def numbers(text: str, flag: str, form: str) -> list[float]:
    """The numbers of an option written as `form`."""
    try:
        return [float(part) for part, _ in zip(text.split(","), form.split(","), strict=True)]
    except ValueError:
        raise InputError(f"{flag} {text!r} cannot be read; write {form} with a point for decimals.") from None
