"""`infer` at its defaults on standard problems of unknown dimension, which lie in `../shared/classics`."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

import radjax
from benchmarks.common import SHARED, Row, timed

FOLDER = SHARED.parent / "classics"
SEEDS = range(10)
MOST_B = {"aliases": 1 / 4, "faint_aliases": 1 / 4, "coal": 1 / 2, "two_kinds": 5, "forty_stars": 10}
PEERS = {"partition": "BayesBay", "two_kinds": "Eryn"}
SIDE = 100  # Pixels of the large image.


def module(name: str) -> ModuleType:
    """`problems`, which has the hand-written models and their answers, or `score`."""
    if str(FOLDER) not in sys.path:
        sys.path.append(str(FOLDER))
    return import_module(name)


def timings(b: float) -> Iterator[Row]:
    """The checks are here too, since the same long runs serve both."""
    if not FOLDER.exists():
        yield Row("Standard problems", "skipped: they are not in ../shared/classics")
        return
    scores = []
    for name, build in module("problems").PROBLEMS.items():
        problem = build()
        runs = [timed_run(problem.model, seed) for seed in SEEDS]
        verdicts = [verdict(problem, result) for result, _ in runs]
        right, silent = verdicts.count("right"), verdicts.count("SILENTLY WRONG")
        measured = f"{right} of {len(runs)}, {silent} silently wrong"
        yield Row(f"{name}: right", measured, "9 of 10, none", right >= 0.9 * len(runs) and not silent)
        warm = float(np.median([seconds for _, seconds in runs[1:]]))
        yield timed(f"{name}: warm", warm, b, MOST_B.get(name, 3))
        yield timed(f"{name}: compiling", runs[0][1] - warm, b, 5)
        values, errors = np.array([(result.log_evidence, result.log_evidence_error) for result, _ in runs]).T
        is_exact = problem.log_evidence is not None and not problem.slack
        misses = (
            values - problem.log_evidence
            if is_exact
            else (values - values.mean()) / np.sqrt(1 - 1 / len(runs))
        )
        scores += list(misses / errors)
    ratio = np.sqrt(np.mean(np.square(scores)))
    yield Row("True over stated errors of the evidence", f"{ratio:.2f}", "0.5 to 2", bool(0.5 <= ratio <= 2))
    yield from _large(b)
    if python := os.environ.get("PEERS_PYTHON"):
        yield from (beside_peer(python, *pair) for pair in PEERS.items())
    else:
        yield Row("BayesBay and Eryn", "skipped: set PEERS_PYTHON")


def beside_peer(python: str, name: str, peer: str, seed: int = 0) -> Row:
    """In processor time, since the peers use one core. Theirs ends once they stay right."""
    problem, began = module("problems").PROBLEMS[name](), time.process_time()
    for own in range(1, 4):
        radjax.infer(problem.model, seed=own)
    ours = (time.process_time() - began) / 3
    command = [python, Path(__file__).with_name("classics_peers.py"), peer, str(seed)]
    output = subprocess.check_output(command, input=json.dumps(problem.model.data.tolist()), text=True)
    seconds, miss, is_right = time_to_be_right(problem, **json.loads(output.splitlines()[-1]))
    theirs = f"{seconds:.0f} s" if is_right else f"off by {miss:.2f} after {seconds:.0f} s"
    return Row(f"{name} beside {peer}", f"{ours:.0f} s; {theirs}", "10 times sooner", seconds >= 10 * ours)


def time_to_be_right(problem: Any, seconds: float, frequencies: list) -> tuple[float, float, bool]:
    """The time, the last miss, and whether that is right. Each estimate drops its first quarter."""
    sums, steps = np.cumsum(frequencies, axis=0), np.arange(4, len(frequencies))
    kept = sums[steps] - sums[steps // 4]
    found = (kept / kept.sum(axis=1, keepdims=True))[:, list(problem.counts)]
    misses = np.abs(found - list(problem.counts.values())).max(axis=1)
    is_wrong = misses > 0.03 + problem.slack
    return seconds * steps[is_wrong].max(initial=4) / steps[-1], float(misses[-1]), not is_wrong[-1]


def _large(b: float) -> Iterator[Row]:
    runs = [timed_run(many_stars(), seed) for seed in range(2)]
    first, second = (result.draws["count"].mean() for result, _ in runs)
    yield Row(
        "200 stars: mean count", f"{first:.1f} and {second:.1f}", "within 2", bool(abs(first - second) < 2)
    )
    yield timed("200 stars", runs[1][1], b, 60)
    for number in (1, 4):
        models = [module("problems").planets(number, count).model for count in range(4)]
        sets = [[timed_run(model, seed) for model in models] for seed in range(2)]
        for count, pair in enumerate(zip(*sets, strict=True)):
            yield _agreement(f"Planet set {number}: log evidence of {count}", pair)
        yield timed(f"Planet set {number}", sum(seconds for _, seconds in sets[1]), b, 20)
    yield _agreement(
        "Sinusoids: log evidence (Brewer, 2014: -772.7)", [timed_run(sinusoids(), seed) for seed in range(3)]
    )


def _agreement(name: str, runs: Any) -> Row:
    values = [result.log_evidence for result, _ in runs]
    return Row(name, ", ".join(f"{value:.2f}" for value in values), "within 0.5", bool(np.ptp(values) <= 0.5))


def timed_run(model: radjax.Model, seed: int) -> tuple[radjax.Result, float]:
    start = time.perf_counter()
    return radjax.infer(model, seed=seed), time.perf_counter() - start


def verdict(problem: Any, result: radjax.Result) -> str:
    """The scorer's own verdict on a run that has been made."""
    with mock.patch.object(radjax, "infer", return_value=result):
        return module("score").score(problem, 0)[0]


def _image(x: Any, y: Any, flux: Any) -> jax.Array:
    across, down = (jnp.exp(-0.5 * (np.arange(SIDE)[:, None] + 0.5 - centre) ** 2) for centre in (x, y))
    return (across * flux / (2 * np.pi)) @ down.T


def _stars(scene: radjax.Scene, image: jax.Array) -> jax.Array:
    stars = scene.components
    flux = jnp.where(scene.live, 15 * jnp.exp(stars["excess"] / scene.shared["slope"]), 0)
    return _image(stars["x"], stars["y"], flux)


def _unit_noise(predicted: jax.Array, shared: dict, image: jax.Array) -> jax.Array:
    return -0.5 * jnp.sum((image - predicted) ** 2)


def many_stars(number: int = 200) -> radjax.Model:
    """The stars of the standard problems, in a larger image."""
    rng = np.random.default_rng(number)
    truth = *rng.uniform(0, SIDE, (2, number)), 15 * np.exp(rng.exponential(size=number) / 1.5)
    return radjax.Model(
        radjax.Sum(_stars, _unit_noise),
        component={"x": f"uniform(0, {SIDE})", "y": f"uniform(0, {SIDE})", "excess": "exponential(1)"},
        shared={"slope": "uniform(0.5, 3)"},
        count=f"poisson({number})",
        data=np.asarray(_image(*truth)) + rng.normal(size=(SIDE, SIDE)),
    )


def _waves(scene: radjax.Scene, data: tuple) -> jax.Array:
    waves = scene.components
    angles = 2 * np.pi * data[0][:, None] * jnp.exp(-waves["log_period"]) + waves["phase"]
    return jnp.sum(scene.live * scene.shared["mean"] * waves["size"] * jnp.sin(angles), axis=1)


def _unknown_noise(predicted: jax.Array, shared: dict, data: tuple) -> jax.Array:
    sd = shared["noise"]
    return -0.5 * jnp.sum((data[1] - predicted) ** 2) / sd**2 - len(predicted) * jnp.log(
        np.sqrt(2 * np.pi) * sd
    )


def sinusoids() -> radjax.Model:
    """Brewer's (2014) example, in which a second wave appears through a phase transition."""
    return radjax.Model(
        radjax.Sum(_waves, _unknown_noise),
        component={
            "log_period": "uniform(-10, 10)",
            "size": "exponential(1)",
            "phase": f"uniform(0, {2 * np.pi})",
        },
        shared=dict.fromkeys(["mean", "noise"], "loguniform(0.001, 1000)"),
        count="uniform(0, 10)",
        data=tuple(np.loadtxt(FOLDER / "sinusoids.txt").T),
    )
