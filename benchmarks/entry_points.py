"""Every method, likelihood, command and public function, through Python and the command."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import radjax
from benchmarks.common import Row, warm_seconds
from benchmarks.main_job import run_command
from tests.command import flags

SOURCES = [(31, 64, 4000), (72, 28, 900)]
CRACKS = [(0.1, 0.3, 0.5, 0.55), (-0.6, -0.2, -0.3, -0.5)]
CHOICES = [
    *({"likelihood": name} for name in ("robust", "poisson", "gaussian")),
    *({"likelihood": "poisson", "method": name} for name in ("pc", "rjmcmc", "tempering")),
]


def timings(b: float) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        yield from methods(Path(name))
        for size, side, electrodes in (("small", 8, 16), ("large", 70, 64)):
            yield from functions(Path(name), size, side, electrodes)


def methods(folder: Path) -> Iterator[Row]:
    """A first call of the command compiles, as a first call in Python does, and also starts Python."""
    survey, background = folder / "survey.csv", folder / "background.csv"
    radjax.simulate(SOURCES, grid=(8, 8), background_rate=2, height=1).to_csv(survey, index=False)
    pd.DataFrame({"counts": [1200], "exposure": 600}).to_csv(background, index=False)
    for choice in CHOICES:
        settings = choice | {"background": background, "max_sources": 4}
        command = partial(run_command, "locate", survey, *flags(settings), cache=folder)
        seconds = [*first_and_next(partial(radjax.locate, survey, **settings)), command()[0], command()[0]]
        measured = "Python {:.3g} s, then {:.2g} s; command {:.3g} s, then {:.2g} s".format(*seconds)
        yield Row(f"locate, {choice.get('method', 'smc')}, {choice['likelihood']}", measured)


def first_and_next(job: Callable[..., object]) -> tuple[float, float]:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start, warm_seconds(lambda seed: job(seed=seed), 1)


def functions(folder: Path, size: str, side: int, electrodes: int) -> Iterator[Row]:
    """Warm times. Each entry is a function and, if it has one, its command's arguments."""
    survey, voltages, saved = (folder / f"{size}{suffix}" for suffix in (".csv", "-voltages.csv", ".nc"))
    simulate = partial(radjax.simulate, SOURCES, grid=(side, side), background_rate=2, height=1)
    simulate_cracks = partial(radjax.simulate_cracks, CRACKS, electrodes=electrodes, patterns=electrodes // 2)
    simulate().to_csv(survey, index=False)
    simulate_cracks().to_csv(voltages, index=False)
    result, rates = radjax.locate(survey), [1.8, 2.2]
    result.save(saved)
    more = simulate(positions=np.random.default_rng(0).uniform(0, 100, (10, 2)), seed=1)
    jobs: dict[str, tuple[Callable, list]] = {
        "simulate": (simulate, ["simulate", "--grid", side, side]),
        "simulate_cracks": (simulate_cracks, []),
        "read_survey": (partial(radjax.read_survey, survey), []),
        "locate": (partial(radjax.locate, survey), ["locate", survey, "--out", folder / "out"]),
        "find_cracks": (partial(radjax.find_cracks, voltages), ["cracks", voltages, "--out", folder / "out"]),
        "sweep of two cells": (
            partial(radjax.sweep, radjax.locate, survey, vary={"background_rate": rates}),
            ["sweep", survey, "--vary", "background-rate=1.8,2.2"] * (size == "small"),
        ),
        "plan": (result.plan, ["plan", saved]),
        "update": (partial(result.update, more), []),
        "detection_limit": (result.detection_limit, []),
        "save": (partial(result.save, saved), []),
        "load": (partial(radjax.load, saved), []),
        "report": (partial(result.report, folder / "page.html"), ["report", saved]),
    }
    for name, (function, arguments) in jobs.items():
        measured = f"Python {warm_seconds(lambda _, function=function: function(), 1):.2g} s"
        if arguments:
            measured += (
                f"; command {warm_seconds(lambda _, a=arguments: run_command(*a, cache=folder), 1):.2g} s"
            )
        yield Row(f"{name}, {size}", measured)
