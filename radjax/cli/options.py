"""Options that several commands share, so that one thing has one name and one description."""

from pathlib import Path
from typing import Annotated

from typer import Option

from radjax.errors import InputError

PHYSICS, SAMPLER, LARGE, OUTPUT = "Physics", "Sampler", "Large runs", "Output"
METHODS, READING = "Settings of the other methods", "Reading the files"

Region = Annotated[
    tuple[float, float, float, float] | None,
    Option(
        metavar="XMIN XMAX YMIN YMAX",
        help="The area, in metres; or longitudes, then latitudes.",
        show_default=False,
    ),
]
Calibration = Annotated[
    float | None,
    Option(
        metavar="CPS_PER_USVH",
        help="Counts a second at 1 µSv/h; strengths are then in µSv·m²/h.",
        rich_help_panel=PHYSICS,
    ),
]
Height = Annotated[
    float | None, Option(metavar="M", help="Of the detector above the sources.", rich_help_panel=PHYSICS)
]
Attenuation = Annotated[float | None, Option(metavar="PER_M", help="By the air.", rich_help_panel=PHYSICS)]
DeadTime = Annotated[
    float | None, Option(metavar="S", help="Of the detector after each count.", rich_help_panel=PHYSICS)
]

Column = Annotated[
    list[str] | None,
    Option(metavar="NAME=HEADER", help="Such as counts=TC_cps; may be repeated.", rich_help_panel=READING),
]
Exposure = Annotated[
    float | None, Option(metavar="S", help="Of each reading, if no column gives it.", rich_help_panel=READING)
]
DoseUnit = Annotated[
    str | None, Option(help="Of a dose rate that states none, such as uSv/h.", rich_help_panel=READING)
]
Detector = Annotated[
    str | None, Option(help="Which to read, where each has its own columns.", rich_help_panel=READING)
]
EnergyCalibration = Annotated[
    str | None,
    Option(
        metavar="KEV",
        help="Of one channel; or the coefficients, as OFFSET,GAIN,SQUARE.",
        rich_help_panel=READING,
    ),
]

Method = Annotated[
    str,
    Option(metavar="NAME", help="The sampler: smc, pt, pc, rjmcmc or tempering.", rich_help_panel=SAMPLER),
]
Guide = Annotated[
    bool, Option(help="Search for the modes first, or start from the prior.", rich_help_panel=SAMPLER)
]
Particles = Annotated[
    int | None, Option(help="By default, as many as the answer needs.", rich_help_panel=SAMPLER)
]
Seed = Annotated[int, Option(help="The same seed gives the same result.", rich_help_panel=SAMPLER)]

Alpha = Annotated[
    float | None, Option(help="pc: the likelihood's power, 1 by default.", rich_help_panel=METHODS)
]
Iterations = Annotated[
    int | None,
    Option(
        help="rjmcmc: of each chain, 1000 by default. tempering: summed over the chains.",
        rich_help_panel=METHODS,
    ),
]
Chains = Annotated[int | None, Option(help="tempering: how many run at once.", rich_help_panel=METHODS)]
Transitions = Annotated[
    int | None, Option(help="rjmcmc: iterations at each temperature, 10 by default.", rich_help_panel=METHODS)
]
AnnealingRate = Annotated[
    float | None, Option(help="rjmcmc: smaller cools more slowly; 0.03 by default.", rich_help_panel=METHODS)
]
MaxSeconds = Annotated[
    float | None, Option(help="pt: stop after about so long; 600 by default.", rich_help_panel=METHODS)
]
MaxStages = Annotated[
    int | None, Option(help="pc and rjmcmc: give up after this many temperatures.", rich_help_panel=METHODS)
]

Device = Annotated[
    str | None, Option(metavar="cpu|gpu", help="An error if there is none.", rich_help_panel=LARGE)
]
Precision = Annotated[str | None, Option(metavar="float32|float64", rich_help_panel=LARGE)]
Checkpoint = Annotated[
    Path | None, Option(metavar="FILE", help="Save to it, and resume from it.", rich_help_panel=LARGE)
]
Coordinator = Annotated[
    str | None, Option(metavar="HOST:PORT", help="The first host's address.", rich_help_panel=LARGE)
]
Hosts = Annotated[int | None, Option(help="How many run this command.", rich_help_panel=LARGE)]
HostId = Annotated[int | None, Option(help="Which this is, from 0.", rich_help_panel=LARGE)]

Example = Annotated[bool, Option("--example", help="Use the bundled simulated data.")]
Json = Annotated[bool, Option("--json", help="Print one line of JSON for each file.", rich_help_panel=OUTPUT)]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="Write each result and its map here.", rich_help_panel=OUTPUT)
]


def coefficients(text: str | None) -> list[str] | None:
    """Those of --energy-calibration."""
    return None if text is None else text.replace(",", " ").split()


def pairs(texts: list[str] | None, flag: str) -> dict[str, str] | None:
    """Repeated `NAME=VALUE` options as a dictionary."""
    for text in texts or []:
        if "=" not in text:
            raise InputError(f"{flag} {text!r} has no '='; write it as NAME=VALUE.")
    return dict(text.split("=", 1) for text in texts) if texts else None
