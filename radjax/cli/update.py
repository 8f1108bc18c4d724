"""`radjax update`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import radjax
from radjax.cli import options, running
from radjax.errors import InputError
from radjax.runtime.files import require_writable


def update(
    result: Annotated[Path, Argument(help="A .nc file that locate --out wrote.", show_default=False)],
    readings: Annotated[list[Path], Argument(help="Files with only the new readings.", show_default=False)],
    column: options.Column = None,
    exposure: options.Exposure = None,
    dose_unit: options.DoseUnit = None,
    detector: options.Detector = None,
    energy_calibration: options.EnergyCalibration = None,
    particles: options.Particles = None,
    seed: Annotated[
        int | None, Option(help="By default the result's own.", rich_help_panel=options.SAMPLER)
    ] = None,
    json: options.Json = False,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Write the new result here, under the old one's name with -updated.",
            rich_help_panel=options.OUTPUT,
        ),
    ] = None,
) -> None:
    """Add new readings to a saved result, under its own settings."""
    from radjax.radiation.result import SourceResult

    if not isinstance(earlier := radjax.load(result), SourceResult):
        raise InputError(
            f"{result}: is not the result of a radiation survey; give one that radjax locate made."
        )
    keywords: dict[str, Any] = {
        "column": options.pairs(column, "--column"),
        "exposure": exposure,
        "dose_unit": dose_unit,
    }
    keywords |= {"detector": detector, "energy_calibration": options.coefficients(energy_calibration)}
    if out is not None:
        require_writable(out)
    running.cache_compilations()
    updated = earlier.update(readings, particles=particles, seed=seed, **keywords)
    running.deliver(running.answer(updated, result, json), updated, out and _free_stem(out, result.stem))


def _free_stem(folder: Path, earlier: str) -> Path:
    """Each update holds readings that no other file may have, so none takes the place of another."""
    name = earlier.partition("-updated")[0] + "-updated"
    stem, number = folder / name, 1
    while Path(f"{stem}.nc").exists():
        stem = folder / f"{name}-{(number := number + 1)}"
    return stem
