"""Misses and false alarms together: simulated field surveys, the real flights, and the fit check."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import kstest

import radjax
from benchmarks.common import SHARED, Row, absent
from benchmarks.simulator.score import score
from benchmarks.simulator.surveys import KINDS, survey

SEEDS = range(10)


def checks() -> Iterator[Row]:
    with_source = [kind for kind in KINDS if not kind.endswith("clean")]
    rows = pd.DataFrame([score(survey(kind, seed)) for kind in with_source for seed in SEEDS])
    found = rows["found"][rows["alarm"]]
    yield Row(
        "Sources with a finding in reach, where the alarm rings",
        f"{found.mean():.1%} in {len(found)} surveys",
        "98%",
        bool(found.mean() >= 0.98),
    )
    yield Row(
        "Surveys with one finding for each source and no other", f"{rows['right'].sum()} of {len(rows)}"
    )
    for platforms, most in ((("walk", "drone", "grid"), 0.05), (("drive",), 0.15)):
        runs = [radjax.locate(survey(f"{kind}_clean", seed).readings) for kind in platforms for seed in SEEDS]
        hot, sources = sum(bool(run.hot_spots) for run in runs), sum(run.count > 0 for run in runs)
        name = f"Source-free {', '.join(platforms)} surveys"
        yield Row(f"{name} with a hot spot", f"{hot} of {len(runs)}", f"{most:.0%}", hot <= most * len(runs))
        yield Row(f"{name} with a source", f"{sources} of {len(runs)}")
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
