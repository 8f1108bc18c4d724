"""Misses and false alarms together: simulated field surveys, the real flights, and the fit check."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import kstest

import radjax
from benchmarks.common import SHARED, Row, absent
from benchmarks.simulator.score import score
from benchmarks.simulator.surveys import KINDS, survey

SEEDS = range(1000, 1020)  # The model was built on seeds below 100.
LEAST_RIGHT = {"drive_clean": 0.85} | dict.fromkeys(["walk_clean", "drone_clean", "grid_clean"], 0.95)
LEAST_RIGHT |= {f"walk_{scene}": 0.8 for scene in ("buried", "shelf", "patch", "pot")} | {"grid_pot": 0.8}
# Changes to the simulator's instrument, each tried on these kinds.
INSTRUMENTS = {
    "Rows every 2 s": {"interval": 2},
    "Rows every 5 s": {"interval": 5},
    "A pocket detector": {"calibration": 150},
    "A probe at 0.1 m": {"height": 0.1},
    "A shadow to one side": {"shadow": (90, 35, 0.35)},
}
WALKS = [kind for kind in KINDS if kind.startswith("walk")]


def scores(kinds: Iterable[str] = KINDS, seeds: Iterable[int] = SEEDS, **changes: object) -> pd.DataFrame:
    alter = partial(replace, **changes)
    return pd.DataFrame(
        [{"kind": kind, **score(survey(kind, seed, alter))} for kind in kinds for seed in seeds]
    )


def verdicts(rows: pd.DataFrame) -> Iterator[Row]:
    """Of the surveys that `scores` has scored."""
    for kind, own in rows.groupby("kind", sort=False):
        right, least = int(own["right"].sum()), LEAST_RIGHT.get(str(kind), 0.9)
        measured = f"{right} of {len(own)}; {own['invented'].sum()} with a false finding"
        measured += f", {(own['found'] < 1).sum()} with a miss; the alarm rings in {own['alarm'].sum()}"
        yield Row(f"{kind}: right", measured, f"{least:.0%}", right >= least * len(own))
    found = rows["found"][rows["alarm"]].dropna()
    measured = f"{found.mean():.1%} in {len(found)} surveys"
    yield Row("Found where the alarm rings", measured, "99%", bool(found.mean() >= 0.99))
    for name, least in (("place", 0.88), ("strength", 0.85)):
        held = rows[f"{name}_held"].dropna().astype(float).mean()
        yield Row(f"Intervals of {name} that hold", f"{held:.0%}", f"{least:.0%}", bool(held >= least))
    ratio = rows["strength_ratio"].median()
    yield Row("Strength over truth, median", f"{ratio:.2f}", "0.8 to 1.25", bool(0.8 <= ratio <= 1.25))
    for name, most in (("error_m", 1.3), ("place_span_m", 6), ("strength_span", 3)):
        median = rows[name][rows["kind"] == "walk_bare"].median()
        yield Row(f"Bare source on a walk: median {name}", f"{median:.2f}", str(most), bool(median <= most))


def checks() -> Iterator[Row]:
    yield from verdicts(scores())
    for name, changes in INSTRUMENTS.items():
        yield from (row._replace(name=f"{name}. {row.name}") for row in verdicts(scores(WALKS, **changes)))
    for name in ("drone", "helicopter"):
        if (path := SHARED / "airborne" / f"{name}.csv").exists():
            result = radjax.locate(path)
            yield Row(f"Hot spots of the real {name}", str(len(result.hot_spots)), "0", not result.hot_spots)
        else:
            yield absent(f"Hot spots of the real {name}")
    for likelihood in ("robust", "poisson"):
        yield _fit_check(likelihood)


def _fit_check(likelihood: str, surveys: int = 200) -> Row:
    """Poisson counts of no source or one, on the default grid."""
    p_values = []
    for seed in range(surveys):
        sources = [(*np.random.default_rng(seed).uniform(10, 90, 2), 3000)][: seed % 2]
        table = radjax.simulate(sources, background_rate=5, height=1, seed=seed)
        p_values.append(radjax.locate(table, likelihood=likelihood).fit["p_value"])
    quartiles = ", ".join(f"{value:.2f}" for value in np.quantile(p_values, [0.25, 0.5, 0.75]))
    distance = kstest(p_values, "uniform").statistic
    measured = f"quartiles {quartiles}; {np.mean(np.less(p_values, 0.05)):.1%} under 0.05"
    return Row(f"Fit check's p on Poisson counts, {likelihood}", measured, "uniform to 0.15", distance < 0.15)
