"""`radjax locate`."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from radjax.cli import options, running

PRIORS, ROOM, ACTIVITY = "Priors", "Room for the real world", "Nuclides, activity and clearance"


def locate(
    context: Context,
    surveys: Annotated[
        list[Path] | None,
        Argument(help="Tables of x, y, counts and exposure, or loggers' files.", show_default=False),
    ] = None,
    example: options.Example = False,
    background: Annotated[Path | None, Option(metavar="FILE", help="Readings without the sources.")] = None,
    background_rate: Annotated[
        float | None, Option(metavar="CPS", help="With neither, the background is inferred.")
    ] = None,
    likelihood: Annotated[str, Option(metavar="robust|poisson|gaussian", help="The noise model.")] = "robust",
    region: options.Region = None,
    sources: Annotated[int | None, Option(help="The count, if it is known.", rich_help_panel=PRIORS)] = None,
    max_sources: Annotated[
        int | None, Option(help="The largest count to consider.", rich_help_panel=PRIORS)
    ] = None,
    count_prior: Annotated[
        str | None, Option(help="Such as 'binomial(4, 0.25)'.", rich_help_panel=PRIORS)
    ] = None,
    strength_prior: Annotated[
        str | None, Option(help="Such as 'gamma(1.5, 8000)': shape, scale.", rich_help_panel=PRIORS)
    ] = None,
    signal_error_prior: Annotated[
        str | None, Option(help="Of the signal's relative model error.", rich_help_panel=PRIORS)
    ] = None,
    background_error_prior: Annotated[
        str | None, Option(help="Of the background's.", rich_help_panel=PRIORS)
    ] = None,
    smooth_background: Annotated[
        bool | None,
        Option(
            help="Let the background vary over the ground; by default, if the data ask.",
            rich_help_panel=ROOM,
        ),
    ] = None,
    shielding: Annotated[
        bool | None,
        Option(
            help="Leave room in positions for shielding on one side; on by default.", rich_help_panel=ROOM
        ),
    ] = None,
    calibration: options.Calibration = None,
    height: options.Height = None,
    attenuation: options.Attenuation = None,
    dead_time: options.DeadTime = None,
    position_error: Annotated[
        float | None,
        Option(metavar="M", help="The sd of the detector's position.", rich_help_panel=options.PHYSICS),
    ] = None,
    moving: Annotated[
        bool | None,
        Option(
            help="Counted on the way to each fix; by default the times decide.",
            rich_help_panel=options.PHYSICS,
        ),
    ] = None,
    clock_offset: Annotated[
        float | None,
        Option(
            metavar="S",
            help="By which each fix is later than the end of its count.",
            rich_help_panel=options.PHYSICS,
        ),
    ] = None,
    time_constant: Annotated[
        float | None,
        Option(metavar="S", help="Of a ratemeter; 0 for raw counts.", rich_help_panel=options.PHYSICS),
    ] = None,
    position_drift: Annotated[
        float | None,
        Option(metavar="M", help="The sd of a moving fix's slow error.", rich_help_panel=options.PHYSICS),
    ] = None,
    shadow: Annotated[
        bool | None,
        Option(help="Let the carrier shield one side; on by default.", rich_help_panel=options.PHYSICS),
    ] = None,
    elevation: Annotated[
        float | None,
        Option(metavar="M", help="Of every source, off the ground.", rich_help_panel=options.PHYSICS),
    ] = None,
    cover: Annotated[
        float | None, Option(help="Over every source, in mean free paths.", rich_help_panel=options.PHYSICS)
    ] = None,
    extent: Annotated[
        float | None, Option(metavar="M", help="The radius of every source.", rich_help_panel=options.PHYSICS)
    ] = None,
    together: Annotated[
        bool,
        Option(
            "--together",
            help="Take the files as one survey by several detectors.",
            rich_help_panel=options.READING,
        ),
    ] = False,
    column: options.Column = None,
    exposure: options.Exposure = None,
    dose_unit: options.DoseUnit = None,
    detector: options.Detector = None,
    energy_calibration: options.EnergyCalibration = None,
    nuclide: Annotated[
        str | None,
        Option(
            help="That which --sensitivity and --limit are for, such as Cs-137.", rich_help_panel=ACTIVITY
        ),
    ] = None,
    sensitivity: Annotated[
        float | None,
        Option(metavar="CPS", help="Counts a second at 1 m from 1 MBq.", rich_help_panel=ACTIVITY),
    ] = None,
    library: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=LINES|FILE",
            help="Add a nuclide, as Na-22=511:1.81,1274.5:1 or by its spectrum; NAME= takes one out.",
            rich_help_panel=ACTIVITY,
        ),
    ] = None,
    limit: Annotated[
        str | None,
        Option(
            metavar="ACTIVITY", help="Such as 100kBq; gives a verdict on the site.", rich_help_panel=ACTIVITY
        ),
    ] = None,
    site: Annotated[
        Path | None, Option(metavar="FILE", help="The site's boundary, as GeoJSON.", rich_help_panel=ACTIVITY)
    ] = None,
    depth: Annotated[
        float | None,
        Option(metavar="M", help="Of soil over a source at the limit.", rich_help_panel=ACTIVITY),
    ] = None,
    method: options.Method = "smc",
    guide: options.Guide = True,
    particles: options.Particles = None,
    seed: options.Seed = 0,
    alpha: options.Alpha = None,
    iterations: options.Iterations = None,
    chains: options.Chains = None,
    transitions: options.Transitions = None,
    annealing_rate: options.AnnealingRate = None,
    max_stages: options.MaxStages = None,
    max_seconds: options.MaxSeconds = None,
    device: options.Device = None,
    precision: options.Precision = None,
    checkpoint: options.Checkpoint = None,
    coordinator: options.Coordinator = None,
    hosts: options.Hosts = None,
    host_id: options.HostId = None,
    json: options.Json = False,
    out: options.Out = None,
) -> None:
    """Find an unknown number of gamma sources in each survey."""
    given = {name: value for name, value in context.params.items() if name != "surveys"}
    given |= {
        "column": options.pairs(column, "--column"),
        "library": _changes(options.pairs(library, "--library")),
    }
    running.run_job(
        "locate",
        surveys,
        "survey.csv",
        given | {"energy_calibration": options.coefficients(energy_calibration)},
    )


def _changes(library: dict[str, str] | None) -> dict[str, Any] | None:
    """Lines such as 511:1.81,1274.5:1 as pairs. Any other text names a file."""
    return library and {
        name: [line.split(":") for line in text.split(",")]
        if re.fullmatch(r"[\d.,\s]+:[\d.,:\s]*", text)
        else text
        for name, text in library.items()
    }
