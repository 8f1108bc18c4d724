"""The targets for an H100, and the reference values on whatever device is there."""

from collections.abc import Iterator

import jax
import numpy as np

from benchmarks.common import Row, warm_seconds
from benchmarks.large import baseline_step_rate, step_rate, three_sources_seconds
from benchmarks.main_job import reference_values
from radjax.cracks.measurements import read_measurements
from radjax.cracks.simulation import PAPER_CRACKS, simulate_cracks
from radjax.cracks.solver import voltage_change
from radjax.inference.devices import on_cpu
from radjax.inference.programs import jit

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


def checks() -> Iterator[Row]:
    yield from reference_values(range(10))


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
        seconds = three_sources_seconds(2**power // SHRINK, 1)
        yield row(f"2^{power} particles, count free", f"{seconds:.2f} s", f"{most} s", seconds <= most)
    rate = solve_rate(2**18 // SHRINK)
    yield row("three-crack solves a second", f"{rate:.2e}", "1e8", rate >= 1e8)
