"""`radjax plan`."""

import json as json_text
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import radjax
from radjax.cli import options, running
from radjax.runtime.files import require_no_input


def plan(
    result: Annotated[Path, Argument(help="A .nc file that locate --out wrote.", show_default=False)],
    readings: Annotated[int, Option(help="How many places.")] = 5,
    candidates: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Where a reading can be taken: x and y, or lat and lon; by default a grid."
        ),
    ] = None,
    exposure: Annotated[
        float | None, Option(metavar="S", help="At each place; by default the survey's median.")
    ] = None,
    height: Annotated[
        float | None, Option(metavar="M", help="Of the detector; by default the survey's median.")
    ] = None,
    spacing: Annotated[
        float | None, Option(metavar="M", help="The least distance between two places.")
    ] = None,
    max_dose_rate: Annotated[
        float | None,
        Option(metavar="USVH", help="That no place may exceed; 10 µSv/h where the dose is known."),
    ] = None,
    seed: Annotated[int, Option(help="The same seed gives the same plan.")] = 0,
    json: Annotated[
        bool, Option("--json", help="Print one line of JSON.", rich_help_panel=options.OUTPUT)
    ] = False,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write the places and their map here.", rich_help_panel=options.OUTPUT),
    ] = None,
) -> None:
    """Choose the next places to measure, by expected information gain."""
    from radjax.radiation.analysis import planning

    chosen = planning.plan(
        radjax.load(result),
        readings,
        candidates=candidates,
        exposure=exposure,
        height=height,
        spacing=spacing,
        max_dose_rate=max_dose_rate,
        seed=seed,
    )
    stem = out and out / f"{result.stem}-plan"
    if stem is not None:
        require_no_input(Path(f"{stem}.csv"), candidates)
    running.deliver(json_text.dumps(chosen.to_dict()) if json else chosen.summary(), chosen, stem)
