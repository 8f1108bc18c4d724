"""The cost of the crack solver. For one core: `taskset -c 0 python benchmarks/crack_solver.py`."""

import json
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import Array, lax

from radjax.cracks.forward.protocol import Protocol
from radjax.cracks.measurements import read_measurements
from radjax.cracks.simulation import PAPER_CRACKS, simulate_cracks
from radjax.cracks.solver import voltage_change
from radjax.runtime.programs import jit

PAPER_UNKNOWNS = 243
STEPS = 8


def best_seconds(run: Callable[[], object], repeats: int) -> float:
    """The least CPU time of some runs, after one to warm up."""
    times = []
    for _ in range(1 + repeats):
        start = time.process_time()
        jax.block_until_ready(run())
        times.append(time.process_time() - start)
    return min(times[1:])


def time_solver(
    slots: int, order: int, *, patterns: int = 12, jacobian: bool = False, block: int = 256
) -> dict[str, float]:
    """One sum of squares, or one JᵀJ, as a sampler takes it: for a block of particles, inside a loop.

    Every slot is live, which is the dearest case.
    """
    protocol = read_measurements(simulate_cracks([], patterns=patterns), electrodes=60).protocol
    cracks = np.concatenate([scale * np.array(PAPER_CRACKS) for scale in (1, -1, 0.3)])[:slots]
    ends = cracks.T[..., None] + np.random.default_rng(0).normal(0, 0.005, (4, slots, block))

    def loop(ends: Array, live: Array, protocol: Protocol) -> Array:
        def one(ends: Array, live: Array) -> Array:
            def change(flat: Array) -> Array:
                return voltage_change(*flat.reshape(4, slots), live, protocol, order=order)

            result = (jax.jacfwd(change) if jacobian else change)(ends.ravel())
            return jnp.dot(result.T, result, precision="highest").sum()

        # Each step feeds the next, so that the compiler cannot lift the work out of the loop.
        return lax.fori_loop(0, STEPS, lambda _, ends: ends + 1e-20 * jax.vmap(one, -1)(ends, live), ends)

    arguments = jax.tree.map(jnp.asarray, (ends, np.ones((slots, block), bool), protocol))
    start = time.process_time()
    compiled = jit(loop).lower(*arguments).compile()
    compile_s = time.process_time() - start
    seconds = best_seconds(lambda: compiled(*arguments), 2 if jacobian else 10)
    return {"microseconds": 1e6 * seconds / (STEPS * block), "compile_s": compile_s}


def measure(sizes: tuple[tuple[int, int], ...] = ((3, 4), (4, 4), (4, 6), (6, 6), (8, 8))) -> dict[str, Any]:
    """The speed-up over the paper's dense system, and the costs for each (slots, order) in `sizes`."""
    matrix = np.random.default_rng(0).normal(size=(PAPER_UNKNOWNS, PAPER_UNKNOWNS))
    dense_us = 1e6 * best_seconds(lambda: scipy.linalg.solve(matrix, matrix[0]), 50)
    solve_us = time_solver(3, 4, patterns=1)["microseconds"]
    return {
        "dense_microseconds": dense_us,
        "three_cracks_microseconds": solve_us,
        "speed_up": dense_us / solve_us,
        "twelve_patterns": [
            {
                "slots": slots,
                "order": order,
                "solve": time_solver(slots, order),
                "jacobian": time_solver(slots, order, jacobian=True),
            }
            for slots, order in sizes
        ],
    }


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
