"""Other samplers on three_sources_16s.csv: time, evidence, and whether they find the weak source.

`particles`, Eryn and BayesBay are not dependencies, and Eryn needs an older NumPy.
Name a Python that has them:

    python3 -m venv /tmp/peers && /tmp/peers/bin/pip install particles eryn bayesbay 'numpy<2.4'
    PEERS_PYTHON=/tmp/peers/bin/python python -m benchmarks peers classics
"""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from blackjax.ns import utils as nested
from blackjax.smc import extend_params
from blackjax.smc.tuning.from_particles import particles_covariance_matrix
from matplotlib.axes import Axes

import radjax
from benchmarks import baseline
from benchmarks.common import Row, save_picture, timed
from benchmarks.main_job import THREE_SOURCES
from radjax.results.plots import colour, figure_of
from tests.cases import REFERENCE, THREE_FIXED

SEEDS = range(1, 4)
TRUTH = REFERENCE["three_sources"]["16s"]["log_evidence"]


def prior_draws(seed: int, size: int) -> jax.Array:
    rng, shape = np.random.default_rng(seed), (size, 3)
    draws = [rng.uniform(-50, 200, shape), rng.uniform(-20, 150, shape), np.log(rng.gamma(1.5, 8000, shape))]
    return jnp.asarray(np.stack(draws, -1).reshape(size, 9))


def log_prior(flat: jax.Array) -> jax.Array:
    return baseline.log_prior(flat.reshape(3, 3))


def log_likelihood(flat: jax.Array) -> jax.Array:
    return baseline.log_likelihood(flat.reshape(3, 3))


@jax.jit
def stock_stage(key: jax.Array, state: tuple) -> tuple:
    """BlackJAX's adaptive tempered SMC, with a random walk tuned to the particles' covariance."""
    factor = jnp.linalg.cholesky(particles_covariance_matrix(state.particles) + 1e-6 * jnp.eye(9)) * 2.38 / 3

    def walk(key: jax.Array, chain: tuple, density: Callable, factor: jax.Array) -> tuple:
        return baseline.random_walk(key, chain, density, blackjax.mcmc.random_walk.normal(factor))

    algorithm = blackjax.adaptive_tempered_smc(
        log_prior,
        log_likelihood,
        walk,
        blackjax.rmh.init,
        extend_params({"factor": factor}),
        blackjax.smc.resampling.systematic,
        target_ess=0.5,
        num_mcmc_steps=baseline.STEPS,
    )
    state, info = algorithm.step(key, state)
    return state, info.log_likelihood_increment


def stock_smc(seed: int) -> float:
    state, key, total = baseline.smc.init(prior_draws(seed, baseline.PARTICLES)), jax.random.key(seed), 0.0
    while state.tempering_param < 1:
        key, stage_key = jax.random.split(key)
        state, increment = stock_stage(stage_key, state)
        total += float(increment)
    return total


SLICES = blackjax.nss(log_prior, log_likelihood, num_inner_steps=27, num_delete=250)
nested_step = jax.jit(SLICES.step)


def nested_sampling(seed: int) -> float:
    key, dead = jax.random.key(seed), []
    state = SLICES.init(prior_draws(seed, 1000))
    while not state.integrator.logZ_live - state.integrator.logZ < -3:
        key, step_key = jax.random.split(key)
        state, info = nested_step(step_key, state)
        dead.append(info)
    log_weights = nested.log_weights(key, nested.finalise(state, dead))
    return float(jax.nn.logsumexp(log_weights, axis=0).mean())


def ours(seed: int) -> float:
    return radjax.locate(THREE_SOURCES, seed=seed, **THREE_FIXED).log_evidence


class Runs(NamedTuple):
    """One sampler's seeds."""

    seconds: list[float]
    errors: np.ndarray  # Of the log evidence.

    @classmethod
    def of(cls, sampler: Callable[[int], float]) -> "Runs":
        sampler(0)
        seconds, evidences = [], []
        for seed in SEEDS:
            start = time.perf_counter()
            evidences.append(sampler(seed))
            seconds.append(time.perf_counter() - start)
        return cls(seconds, np.array(evidences) - TRUTH)

    def row(self, name: str, b: float) -> Row:
        # Without the weak source the evidence is 25 nats lower or worse.
        outcome = f"log evidence off by {np.sqrt(np.mean(self.errors**2)):.2g} rms; "
        outcome += f"all three found in {np.sum(self.errors > -10)} of {len(self.errors)}"
        return Row(name, f"{timed(name, float(np.median(self.seconds)), b).measured}; {outcome}")


def timings(b: float) -> Iterator[Row]:
    samplers = {
        "radjax": ours,
        "B: BlackJAX SMC, one source at a time": baseline.log_evidence,
        "BlackJAX SMC, stock random walk": stock_smc,
        "BlackJAX nested sampling": nested_sampling,
    }
    runs = {name: Runs.of(sampler) for name, sampler in samplers.items()}
    if python := os.environ.get("PEERS_PYTHON"):
        seconds, evidences = in_own_python(python, "particles", "log_evidence")
        runs["particles, waste-free SMC"] = Runs(seconds, np.array(evidences) - TRUTH)
    yield from (own.row(name, b) for name, own in runs.items())
    if python:
        seconds, counts = in_own_python(python, "eryn", "count")
        spent = timed("", float(np.median(seconds)), b).measured
        yield Row(
            "Eryn, count free", f"{spent}; no evidence; count right in {counts.count(3)} of {len(counts)}"
        )
    else:
        yield Row("particles and Eryn", "skipped: set PEERS_PYTHON")
    yield save_picture(figure_of(partial(plot, runs), (7.5, 4.2)), "peers.png")


def in_own_python(python: str, name: str, figure: str) -> tuple[list[float], list[float]]:
    script = Path(__file__).with_name("numpy_peers.py")
    runs = [
        json.loads(subprocess.check_output([python, script, name, str(seed)]).splitlines()[-1])
        for seed in SEEDS
    ]
    return [run["seconds"] for run in runs], [run[figure] for run in runs]


def plot(runs: dict[str, Runs], ax: Axes) -> None:
    for index, (name, own) in enumerate(runs.items()):
        ax.loglog(own.seconds, np.abs(own.errors), "osD^v"[index], color=colour(index), label=name)
    ax.axhline(0.1, color="0.5", linewidth=0.8, linestyle="--", label="target")
    ax.set(
        xlabel="warm time (s)",
        ylabel="error of the log evidence (nats)",
        title="Three sources, one mark a seed",
    )
    ax.legend(frameon=False, fontsize="small")
