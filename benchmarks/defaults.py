"""What users run: default settings, on inputs that nothing was tuned to."""

import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import radjax
from benchmarks.common import DATA, Row, timed, warm_seconds
from benchmarks.main_job import run_command
from benchmarks.simulator.surveys import survey

FIRST_SEED = 2000


def random_layout(seed: int) -> pd.DataFrame:
    """Two sources among 64 readings, all at random places in 100 m × 100 m."""
    rng = np.random.default_rng(FIRST_SEED + seed)
    sources = [(*rng.uniform(10, 90, 2), rng.uniform(1000, 5000)) for _ in range(2)]
    return radjax.simulate(sources, positions=rng.uniform(0, 100, (64, 2)), seed=seed)


def long_track(rows: int = 200_000) -> pd.DataFrame:
    """A winding road with a reading every 2 m, past three sources."""
    along = 2.0 * np.arange(rows)
    road = np.column_stack([along, 300 * np.sin(along / 2000), np.ones(rows)])
    sources = [(road[row, 0], road[row, 1] + 8, 30_000) for row in rows * np.array([1, 2, 4]) // 5]
    return radjax.simulate(sources, positions=road, exposure=1, background_rate=50).assign(
        time=np.arange(rows)
    )


def timings(b: float) -> Iterator[Row]:
    seconds = warm_seconds(lambda seed: radjax.locate(random_layout(seed)).to_dict(), 15)
    yield timed("Two sources among 64 readings, random layouts", seconds, b, 1 / 20)
    for kind, name in (
        ("walk_bare", "A walk with one source"),
        ("drive_bare", "A 20 km drive with one source"),
    ):
        readings = survey(kind, FIRST_SEED).readings
        seconds = warm_seconds(lambda seed, own=readings: radjax.locate(own, seed=seed).to_dict(), 3)
        yield timed(f"{name}, {len(readings):,} rows", seconds, b, 1 / 2)
    yield from thirty_sources(b)
    with tempfile.TemporaryDirectory() as name:
        long_track().to_csv(Path(name, "track.csv"), index=False)
        seconds, _, memory = run_command("locate", Path(name, "track.csv"), "--out", name, cache=Path(name))
        count = radjax.load(Path(name, "track.nc")).count
    yield timed("The command on 200,000 readings, first run", seconds, b, 10)
    yield Row(
        "Its memory and its sources", f"{memory:.1f} GB, {count}", "2 GB, 3", memory <= 2 and count == 3
    )


def thirty_sources(b: float) -> Iterator[Row]:
    truth = np.array(json.loads((DATA / "faults" / "thirty_sources.json").read_text()))[:, :2]
    for seed in range(2):  # The first run compiles.
        start = time.perf_counter()
        result = radjax.locate(DATA / "faults" / "thirty_sources.csv", seed=seed)
    yield timed("thirty_sources.csv", time.perf_counter() - start, b, 3)
    places = np.array([[one[axis]["mean"] for axis in "xy"] for one in result.sources])
    found = int(np.sum(np.linalg.norm(truth[:, None] - places, axis=-1).min(axis=1) < 2))
    yield Row("Its sources found within 2 m", f"{found} of 30; {result.headline()}", "30", found == 30)
