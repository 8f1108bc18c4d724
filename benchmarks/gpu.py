"""The targets for an H100, and the reference values on whatever device is there."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

import radjax
from benchmarks.common import Row, warm_seconds
from benchmarks.cracks import THREE_CRACKS, coordinates_covered
from benchmarks.large import baseline_step_rate, step_rate
from benchmarks.main_job import THREE_SOURCES, reference_values
from radjax.cracks.measurements import read_measurements
from radjax.cracks.simulation import PAPER_CRACKS, simulate_cracks
from radjax.cracks.solver import voltage_change
from radjax.runtime.devices import on_cpu
from radjax.runtime.programs import jit
from tests.cases import REFERENCE, THREE_FREE, moments

SHRINK = 2**8 if on_cpu() else 1  # Without a GPU this only shows that the suite runs.


def solve_rate(block: int) -> float:
    """Three-crack solves for one pattern a second, by the wall clock."""
    protocol = read_measurements(simulate_cracks([], patterns=1), electrodes=60).protocol
    ends = np.array(PAPER_CRACKS).T[..., None] + np.random.default_rng(0).normal(0, 0.005, (4, 3, block))
    arguments = jax.device_put((ends, protocol))
    solve = jit(
        jax.vmap(
            lambda ends, protocol: voltage_change(*ends, np.ones(3, bool), protocol, order=4), (-1, None)
        )
    )
    return block / warm_seconds(lambda _: solve(*arguments).block_until_ready())


def large_run(power: int) -> tuple[float, bool]:
    """The warm time with the count free, and whether the answer is the reference's."""
    known, runs = REFERENCE["three_sources"]["16s"], []
    locate = partial(radjax.locate, THREE_SOURCES, particles=2**power // SHRINK, **THREE_FREE)
    seconds = warm_seconds(lambda seed: runs.append(locate(seed=seed)), 1)
    is_right = 0.99 < runs[-1].count_probabilities[3] < 0.9995
    return seconds, is_right and np.all(
        np.abs(moments(runs[-1], "mean") - known["mean"]) < 0.1 * np.array(known["sd"])
    )


def checks() -> Iterator[Row]:
    yield from reference_values(range(10))
    result = radjax.find_cracks(THREE_CRACKS)
    covered = coordinates_covered(result) if result.count == 3 else 0
    yield Row("three_cracks.csv: coordinates covered", f"{covered} of 12", "10", covered >= 10)


def timings(b: float) -> Iterator[Row]:
    def row(name: str, measured: str, target: str, met: bool) -> Row:
        return (
            Row(f"{name} (no GPU: at 1/{SHRINK} of the size)", measured)
            if on_cpu()
            else Row(name, measured, target, met)
        )

    sizes = [2**power // SHRINK for power in (16, 18, 20)]
    ours, theirs = max(step_rate(size, 1) for size in sizes), max(map(baseline_step_rate, sizes))
    yield row("random-walk steps a second", f"{ours:.2e}", "2e9", ours >= 2e9)
    yield row(
        "the same, over the baseline's at its best size", f"{ours / theirs:.1f} ×", "3 ×", ours >= 3 * theirs
    )
    for power, most in ((20, 1), (24, 20)):
        seconds, is_right = large_run(power)
        measured = f"{seconds:.2f} s, and the answer is {'right' if is_right else 'wrong'}"
        yield row(f"2^{power} particles, count free", measured, f"{most} s", seconds <= most and is_right)
    rate = solve_rate(2**18 // SHRINK)
    yield row("three-crack solves a second", f"{rate:.2e}", "1e8", rate >= 1e8)
