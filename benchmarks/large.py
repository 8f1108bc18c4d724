"""Large runs: the rate of plain steps, and scaling in particles, readings, sources, cores and devices."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax
import numpy as np

import radjax
from benchmarks import baseline
from benchmarks.common import ROOT, Row, timed, warm_seconds
from benchmarks.main_job import THREE_SOURCES, run_command, three_source_model
from radjax.inference.guide.mixture import prior_guide
from radjax.inference.moves.random_walk import nudge_component
from radjax.inference.population import apply_moves, draw_population
from radjax.inference.target import Target
from radjax.runtime.devices import in_parallel
from radjax.runtime.programs import jit
from radjax.runtime.random_numbers import make_key
from tests.cases import THREE_FREE, position_errors
from tests.command import COMMAND, flags

STEPS = 100


def step_rate(size: int = baseline.PARTICLES, islands: int = 4) -> float:
    """Whole random-walk Metropolis steps a second, through the sampler's own sweep."""
    model = three_source_model().traced()
    target = Target(model, prior_guide(model))
    particles = jax.jit(draw_population, static_argnums=2)(make_key(0), target, size)
    move = partial(
        jit(apply_moves, static_argnums=3), make_key(1), particles, target, (nudge_component,) * STEPS
    )
    return (
        size
        * islands
        * STEPS
        / warm_seconds(lambda _: in_parallel(lambda _: jax.block_until_ready(move()), range(islands)))
    )


def baseline_step_rate(size: int = baseline.PARTICLES) -> float:
    """The same for the baseline's kernel, without the rest of its SMC."""

    def density(sources: jax.Array) -> jax.Array:
        return baseline.log_prior(sources) + baseline.log_likelihood(sources)

    def chain(key: jax.Array, sources: jax.Array) -> jax.Array:
        def step(state: tuple, key: jax.Array) -> tuple:
            return baseline.random_walk(key, state, density, baseline.nudge_one_source)[0], None

        return jax.lax.scan(step, baseline.blackjax.rmh.init(sources, density), jax.random.split(key, STEPS))[
            0
        ].position

    run, keys = jax.jit(jax.vmap(chain)), jax.random.split(jax.random.key(0), size)
    sources = jax.device_put(np.random.default_rng(0).uniform(1, 8, (size, 3, 3)))
    return size * STEPS / warm_seconds(lambda _: run(keys, sources).block_until_ready())


def three_sources_seconds(particles: int, repeats: int = 3) -> float:
    return warm_seconds(
        lambda seed: radjax.locate(THREE_SOURCES, particles=particles, seed=seed, **THREE_FREE).to_dict(),
        repeats,
    )


def in_child(expression: str, cores: int | None = None, devices: int = 1) -> float:
    """A number from this module, computed in a new process with so many cores and CPU devices."""
    pin = f"import os; os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{cores}])"
    code = f"{pin}; from benchmarks.large import *; print({expression})"
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=ROOT))


def scattered_sources(count: int, side: int) -> tuple[np.ndarray, object]:
    """A square grid of readings 5 m apart, over sources of 500 to 5,000 cps at 1 m."""
    rng, metres = np.random.default_rng(count), 5.0 * side
    truth = np.column_stack(
        [rng.uniform(0.05 * metres, 0.95 * metres, (count, 2)), 500 * 10 ** rng.random(count)]
    )
    return truth, radjax.simulate(
        truth, region=(0, metres, 0, metres), grid=(side, side), exposure=2, background_rate=2, height=1
    )


def checks() -> Iterator[Row]:
    """Twenty real kills of the command, each at a random moment after it has gone on from its checkpoint."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "run.npz"
        command = [*COMMAND, "locate", THREE_SOURCES, *flags(THREE_FREE), "--particles", str(2**21), "--json"]
        expected, killed = subprocess.check_output(command), 0
        command += ["--checkpoint", path]
        for _ in range(20):
            written = path.exists() and path.stat().st_mtime_ns
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
                while process.poll() is None and written == (path.exists() and path.stat().st_mtime_ns):
                    time.sleep(0.005)
                time.sleep(rng.uniform(0, 0.3))
                process.kill()
            killed += process.returncode == -signal.SIGKILL
        is_same = subprocess.check_output(command) == expected
    yield Row(
        f"after {killed} kills, the result",
        "the same" if is_same else "another",
        "the same",
        is_same and killed == 20,
    )


def timings(b: float) -> Iterator[Row]:
    ours, theirs = step_rate(), baseline_step_rate()
    yield Row(
        "random-walk steps",
        f"{ours / 1e6:.1f} million a second = {ours / theirs:.1f} × the baseline's",
        "4 ×",
        ours >= 4 * theirs,
    )
    gain = in_child("step_rate()", cores=2) / in_child("step_rate()", cores=1)
    yield Row("the same, two cores over one", f"{gain:.2f} ×", "1.6 ×", gain >= 1.6)

    few, many = three_sources_seconds(2**17), three_sources_seconds(10 * 2**17, 1)
    yield timed("three sources, count free, 2^17 particles", few, b)
    yield Row("ten times the particles", f"{many / few:.1f} × the time", "12 ×", many <= 12 * few)
    yield timed("2^17 particles on two CPU devices", in_child("three_sources_seconds(2**17)", devices=2), b)
    with tempfile.TemporaryDirectory() as cache:
        seconds, cores, memory = run_command(
            "locate",
            THREE_SOURCES,
            *flags(THREE_FREE),
            "--particles",
            2**22,
            "--out",
            cache,
            cache=Path(cache),
        )
    yield Row(
        "2^22 particles, cold command with --out",
        f"{seconds:.0f} s on {cores:.1f} cores, {memory:.2f} GB",
        "3 GB",
        memory <= 3,
    )

    times = {}
    for count, side in ((3, 32), (3, 100), (10, 100)):
        truth, survey = scattered_sources(count, side)
        results = []
        times[count, side] = warm_seconds(
            lambda seed, s=survey, r=results: r.append(radjax.locate(s, seed=seed)), 1
        )
        found = sum(distance < 2.5 for distance, *_ in position_errors(results[-1], truth))
        name = f"{side**2:,} readings, {count} sources, defaults"
        yield timed(name, times[count, side], b, 10 if count == 10 else None)
        yield Row(
            f"{name}: found",
            f"{found}, of {results[-1].count} reported",
            str(count),
            found == count == results[-1].count,
        )
    ratio = times[3, 100] / times[3, 32]
    yield Row("ten times the readings", f"{ratio:.1f} × the time", "12 ×", ratio <= 12)
