"""Crack finding: its statistical checks and its times."""

import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from matplotlib.path import Path

import radjax
from benchmarks import crack_solver
from benchmarks.common import DATA, SHARED, Row, absent, timed, warm_seconds
from radjax.cracks.geometry import crossing, inside
from radjax.cracks.measurements import read_measurements
from radjax.cracks.model.coordinates import END_POINTS
from radjax.cracks.model.problem import PAPER_INTENSITY, Assumptions, Problem
from radjax.cracks.result import CrackResult
from radjax.cracks.simulation import PAPER_CRACKS

THREE_CRACKS, TANK = DATA / "three_cracks.csv", SHARED / "tank"
SEEDS, LAYOUTS = 20, 50
# Five cracks are the most that its figure 6 shows.
PAPER_RUN = {
    "method": "tempering",
    "ladder": "paper",
    "iterations": 50_000,
    "conductivity": 1,
    "max_cracks": 5,
}


def checks() -> Iterator[Row]:
    for study in (three_cracks, crack_free, random_layouts, prior, tank):
        yield from study()


def timings(b: float) -> Iterator[Row]:
    speed_up = crack_solver.measure(sizes=())["speed_up"]
    yield Row(
        "Three-crack solve, against 243 unknowns", f"{speed_up:.0f} times faster", "300", speed_up >= 300
    )
    for name, most, options in (("defaults", 2, {}), ("tempering", None, {"method": "tempering"})):
        seconds = warm_seconds(
            lambda seed, given=options: radjax.find_cracks(THREE_CRACKS, seed=seed, **given)
        )
        yield timed(f"three_cracks.csv, {name}", seconds, b, most)
    one_pattern = radjax.simulate_cracks(PAPER_CRACKS, patterns=1)
    seconds = warm_seconds(lambda seed: radjax.find_cracks(one_pattern, seed=seed, **PAPER_RUN))
    yield timed("The 50,000 iterations of Andersen et al.", seconds, b, 1 / 2)


def three_cracks() -> Iterator[Row]:
    probabilities = []
    for method in ("smc", "tempering"):
        results = [radjax.find_cracks(THREE_CRACKS, method=method, seed=seed) for seed in range(SEEDS)]
        right = [result for result in results if result.count == 3]
        covered = min((coordinates_covered(result) for result in right), default=0)
        error = max(abs(result.noise_variance["mean"] / 0.25 - 1) for result in results)
        name = f"three_cracks.csv, {method}"
        yield Row(f"{name}: three cracks", f"{len(right)} of {SEEDS} seeds", "19", len(right) >= 19)
        yield Row(f"{name}: coordinates covered, worst seed", f"{covered} of 12", "10", covered >= 10)
        yield Row(f"{name}: error of the variance, worst seed", f"{error:.1%}", "15%", error <= 0.15)
        probabilities.append([np.resize(np.r_[r.count_probabilities, np.zeros(9)], 9) for r in results])
    gap = float(np.abs(np.subtract(*probabilities)).max())
    yield Row(
        "three_cracks.csv: the methods' count probabilities differ by", f"{gap:.3f}", "0.05", gap <= 0.05
    )


def crack_free() -> Iterator[Row]:
    empty = sum(
        radjax.find_cracks(radjax.simulate_cracks([], seed=seed), seed=seed).count == 0
        for seed in range(SEEDS)
    )
    yield Row("Crack-free data: no crack", f"{empty} of {SEEDS}", "95%", empty >= 0.95 * SEEDS)


def random_layouts() -> Iterator[Row]:
    rng, right = np.random.default_rng(0), 0
    for seed in range(LAYOUTS):
        cracks = random_layout(rng, seed % 5)
        right += radjax.find_cracks(radjax.simulate_cracks(cracks, seed=seed), seed=seed).count == len(cracks)
    yield Row("Random layouts of 0 to 4 cracks: count right", f"{right} of {LAYOUTS}", "45", right >= 45)


def prior() -> Iterator[Row]:
    model = Problem(
        read_measurements(radjax.simulate_cracks([], electrodes=8, patterns=1)), Assumptions()
    ).to_model()
    model = replace(model, log_likelihood=_nothing, residuals=None, max_count=8)
    exact = rejection_counts(np.random.default_rng(0), 8)
    for method in ("smc", "tempering"):
        found = radjax.infer(model, method=method, particles=2**14).count_probabilities
        gap = float(np.abs(found - exact).max())
        yield Row(
            f"Likelihood off, {method}: counts against rejection sampling", f"{gap:.3f}", "0.02", gap <= 0.02
        )


def tank() -> Iterator[Row]:
    if not TANK.exists():
        yield absent("The real tank")
        return
    result = radjax.find_cracks(
        TANK / "sliver_and_star.csv", reference=TANK / "empty.csv", electrodes=TANK / "electrodes.csv"
    )
    objects = json.loads((TANK / "truth.json").read_text())["sliver_and_star"]
    tips, sliver = means(result).reshape(-1, 2, 2), np.reshape(objects[0]["longest_chord"], (2, 2))
    ends = min(np.linalg.norm(tips - way, axis=2).max(axis=1).min() for way in (sliver, sliver[::-1]))
    stray = max(min(_distance(point, each["outline"]) for each in objects) for point in tips.mean(axis=1))
    yield Row("Tank: a crack's ends from the sliver's", f"{ends:.3f} radii", "0.2", bool(ends <= 0.2))
    yield Row("Tank: the furthest midpoint from an object", f"{stray:.3f} radii", "0.15", stray <= 0.15)
    yield Row("Tank: the fit check", result.fit["verdict"].split()[0], "poor", not result.fit["passed"])
    yield Row("Tank: cracks", str(result.count), "8 at most", result.count <= 8)


def means(result: CrackResult) -> np.ndarray:
    return np.array([[crack[name]["mean"] for name in END_POINTS] for crack in result.cracks])


def coordinates_covered(result: CrackResult) -> int:
    """How many true coordinates lie in the 95% intervals of the nearest reported crack."""
    nearest = [result.cracks[np.abs(means(result) - truth).sum(axis=1).argmin()] for truth in PAPER_CRACKS]
    return sum(
        crack[name]["low"] <= value <= crack[name]["high"]
        for crack, truth in zip(nearest, PAPER_CRACKS, strict=True)
        for name, value in zip(END_POINTS, truth, strict=True)
    )


def random_layout(rng: np.random.Generator, count: int) -> np.ndarray:
    """Cracks anywhere in the disk, 0.2 to 0.6 long and at least 0.1 apart."""
    cracks, points = np.zeros((0, 4)), np.zeros(0)
    while len(cracks) < count:
        centre = np.sqrt(rng.random()) * np.exp(2j * np.pi * rng.random())
        line = centre + rng.uniform(0.1, 0.3) * np.exp(1j * np.pi * rng.random()) * np.linspace(-1, 1, 100)
        ends = line[[0, -1]].view(float)
        if inside(ends) and np.abs(line[:, None] - points).min(initial=1) >= 0.1:
            cracks, points = np.vstack([cracks, ends]), np.r_[points, line]
    return cracks


def rejection_counts(rng: np.random.Generator, cap: int, draws: int = 40_000) -> np.ndarray:
    """The prior's count probabilities, from uniform end points and none of the sampler's coordinates."""
    kept = np.zeros(cap + 1)
    for count in rng.poisson(PAPER_INTENSITY * np.pi**2, draws):
        tips = np.sqrt(rng.random((count, 2))) * np.exp(2j * np.pi * rng.random((count, 2)))
        if count <= cap and not crossing(tips.view(float).T).any():
            kept[count] += 1
    return kept / kept.sum()


def _nothing(*_: object) -> float:
    return 0.0


def _distance(point: np.ndarray, outline: list) -> float:
    return (
        0.0 if Path(outline).contains_point(point) else float(np.linalg.norm(outline - point, axis=1).min())
    )
