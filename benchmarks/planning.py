"""Detection limits, planned searches and updates: simulation studies, and speed."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import radjax
from benchmarks.common import DATA, Row, timed, warm_seconds
from radjax.radiation.result import SourceResult
from tests.cases import THREE_FREE, moments

POISSON: dict[str, Any] = {"likelihood": "poisson", "background_rate": 1.0}
# Each is the sources already there, the keywords of `simulate`, and those of `locate`.
LIMIT_CASES: dict[str, tuple[list, dict[str, Any], dict[str, Any]]] = {
    "poisson, 10 background counts": ([], {}, POISSON),
    "poisson, 1 background count": ([], {"exposure": 1}, POISSON),
    "poisson, beside a known source": ([(35, 60, 2000)], {}, POISSON),
    "defaults, 10 background counts": ([], {}, {}),
    "defaults, 300 background counts": ([], {"background_rate": 30}, {}),
}
HELD_OUT = 5000  # The first seed. The limit's constants were set on lower ones.

SEARCH = POISSON | {"region": (0, 100, 0, 100), "height": 1.0}
GOAL_M, BATCH, LARGEST_SIDE = 1.0, 3, 11

THREE_SOURCES = DATA / "three_sources_16s.csv"
FOURTH = (150, 110, 3000)


def checks() -> Iterator[Row]:
    for name, case in LIMIT_CASES.items():
        share = share_found(*case, surveys=100)
        yield Row(f"found at the 95% limit, {name}", f"{share:.0%} of 100", "90 to 99%", 0.9 <= share <= 0.99)
    yield from searches()
    for name, settings in (("poisson", THREE_FREE), ("defaults", {})):
        yield from updates(name, settings)


def share_found(known: list, simulating: dict, locating: dict, surveys: int) -> float:
    """How often a source at the limit, at a random place in the region, raises the count.

    Every twenty surveys share the map of one survey without that source.
    """
    survey, rng = partial(radjax.simulate, grid=(8, 8), **simulating), np.random.default_rng(HELD_OUT)
    locating = locating | {"particles": 1024}  # Only the count matters here.
    found: list[bool] = []
    for blank in range(HELD_OUT + surveys, HELD_OUT + 2 * surveys):
        result = radjax.locate(survey(known, seed=blank), **locating)
        if result.count != len(known):
            continue
        region = np.reshape(result.settings["region"], (2, 2))
        limit = result.detection_limit(places=rng.uniform(*region.T, (20, 2)))
        for source in zip(limit.x, limit.y, limit.strength, strict=True):
            seed = HELD_OUT + len(found)
            found.append(radjax.locate(survey([*known, source], seed=seed), **locating).count > len(known))
        if len(found) >= surveys:
            break
    return float(np.mean(found))


def searches(number: int = 50) -> Iterator[Row]:
    planned, grid = np.transpose([readings_needed(seed) for seed in range(number)])
    ratio = planned.sum() / grid.sum()
    measured = f"{planned.mean():.1f} against {grid.mean():.1f} or more: {ratio:.2f}"
    yield Row(f"{number} searches: readings to {GOAL_M:g} m, planned / grid", measured, "0.5", ratio <= 0.5)
    halved = f"{np.sum(2 * planned <= grid)}; the longest took {planned.max()}"
    yield Row(f"{number} searches: those that took at most half", halved)


def readings_needed(seed: int) -> tuple[int, int]:
    """To locate one source: by plans that start from a 3 × 3 grid, and by the coarsest grid that does."""
    rng = np.random.default_rng([seed, 7])
    truth = (*rng.uniform(0, 100, 2), 10 ** rng.uniform(2, 3))

    def measure(**where: Any) -> pd.DataFrame:
        return radjax.simulate([truth], height=1.0, seed=rng.integers(2**31), **where).drop(columns="z")

    def on_grid(side: int) -> SourceResult:
        half = 50 / side  # Readings at the centres of cells cover a square best.
        return radjax.locate(measure(grid=(side, side), region=(half, 100 - half) * 2), **SEARCH)

    result, planned = on_grid(3), 9
    while position_error(result, truth) > GOAL_M and planned < LARGEST_SIDE**2:
        result, planned = result.update(measure(positions=result.plan(BATCH).places)), planned + BATCH
    sides = (side for side in range(3, LARGEST_SIDE + 1) if position_error(on_grid(side), truth) <= GOAL_M)
    return planned, next(sides, LARGEST_SIDE + 1) ** 2


def position_error(result: SourceResult, truth: tuple) -> float:
    """The rms distance from the truth of the draws of the nearest reported source."""
    errors = [
        np.hypot(np.hypot(*(mean[:2] - truth[:2])), np.hypot(*sd[:2]))
        for mean, sd in zip(moments(result, "mean"), moments(result, "sd"), strict=True)
    ]
    return min(errors, default=np.inf)


def new_readings(result: SourceResult) -> dict[str, pd.DataFrame]:
    """Sets of ten further readings for `three_sources_16s.csv`, of the sources that it shows."""
    truth, rng = moments(radjax.locate(THREE_SOURCES, **THREE_FREE), "mean"), np.random.default_rng(0)
    old = pd.read_csv(THREE_SOURCES)[["x", "y"]].to_numpy()
    measure = partial(
        radjax.simulate, exposure=16, background_rate=0.9, calibration=THREE_FREE["calibration"]
    )
    return {
        "random places": measure(truth, positions=rng.uniform(old.min(axis=0), old.max(axis=0), (10, 2))),
        "planned places": measure(truth, positions=result.plan(10).places),
        "repeated places": measure(truth, positions=rng.choice(old, 10)),
        "a new source": measure([*truth, FOURTH], positions=rng.normal(FOURTH[:2], 15, (10, 2))),
    }


def updates(name: str, settings: dict, seeds: int = 6) -> Iterator[Row]:
    """The differences between updates and full runs, in the standard errors that their seeds show."""
    result = radjax.locate(THREE_SOURCES, **settings)
    for kind, new in new_readings(result).items():
        whole = pd.concat([pd.read_csv(THREE_SOURCES), new])
        updated = [result.update(new, seed=seed) for seed in range(seeds)]
        fresh = [radjax.locate(whole, seed=seeds + seed, **settings) for seed in range(seeds)]
        count = fresh[0].count
        if any(run.count != count for run in updated + fresh):
            yield Row(f"update, {name}, {kind}", "the counts differ", "the same", False)
            continue
        ours, theirs = (
            np.array(
                [
                    [run.log_evidence, run.count_probabilities[count], *moments(run, "mean").flat]
                    for run in runs
                ]
            )
            for runs in (updated, fresh)
        )
        gaps = np.abs(ours.mean(axis=0) - theirs.mean(axis=0))
        errors = np.sqrt((ours.var(axis=0, ddof=1) + theirs.var(axis=0, ddof=1)) / seeds)
        worst, shift = (gaps / (errors + 1e-4)).max(), (gaps[2:] / moments(fresh[0], "sd").ravel()).max()
        measured = f"{worst:.1f} (log evidence {gaps[0]:.3f}, P({count}) {gaps[1]:.3f}, means {shift:.2f} sd)"
        yield Row(f"update, {name}, {kind}: worst gap in standard errors", measured, "4", worst <= 4)


def timings(b: float) -> Iterator[Row]:
    for name, settings in (("poisson", THREE_FREE), ("defaults", {})):
        result = radjax.locate(THREE_SOURCES, **settings)
        seconds = warm_seconds(lambda seed, result=result: result.plan(10, seed=seed))
        yield timed(f"plan ten of 2,500 places, {name}", seconds, b, 1 / 5)
        seconds = warm_seconds(lambda _, result=result: result.detection_limit(), 1)
        yield timed(f"map of the detection limit, {name}", seconds, b)
        for kind in ("random places", "planned places"):
            yield update_time(f"{name}, {kind}", result, new_readings(result)[kind], settings)


def update_time(name: str, result: SourceResult, new: pd.DataFrame, settings: dict) -> Row:
    whole = pd.concat([pd.read_csv(THREE_SOURCES), new])
    fresh = warm_seconds(lambda seed: radjax.locate(whole, seed=seed, **settings), 9)
    seconds = warm_seconds(lambda seed: result.update(new, seed=seed), 9)
    measured = f"{seconds:.3g} s = {seconds / fresh:.2f} of a fresh run"
    return Row(f"update with ten readings, {name}", measured)
