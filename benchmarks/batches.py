"""Many data sets through `infer_many`, and the host's work on millions of draws."""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd

import radjax
from benchmarks.common import Row, timed
from benchmarks.main_job import THREE_SOURCES
from radjax.radiation.survey.geography import Frame
from tests.cases import THREE_FREE

ENERGY, NOISE = np.linspace(0, 10, 100), 0.3
DATA_SETS, COMPARED = 1000, 20


def log_likelihood(scene: radjax.Scene, spectrum: np.ndarray) -> object:
    """The peaks of `docs/own-model.md`."""
    peaks = scene.components
    shapes = jnp.exp(-2 * (ENERGY[:, None] - peaks["centre"]) ** 2)
    predicted = jnp.sum(shapes * peaks["height"] * scene.live, axis=1)
    return -jnp.sum((spectrum - predicted) ** 2) / (2 * NOISE**2)


COMPONENT = {"centre": "uniform(0, 10)", "height": "gamma(2, 1.5)"}
PEAKS = radjax.Model(log_likelihood, component=COMPONENT, count="binomial(4, 0.4)")


def spectra(number: int, seed: int) -> list[np.ndarray]:
    """Data sets from the model's own prior."""
    rng = np.random.default_rng(seed)
    return [
        np.exp(-2 * (ENERGY[:, None] - rng.uniform(0, 10, count)) ** 2) @ rng.gamma(2, 1.5, count)
        + rng.normal(0, NOISE, len(ENERGY))
        for count in rng.binomial(4, 0.4, number)
    ]


def root_mean_square(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def checks() -> Iterator[Row]:
    """Against `radjax.infer`, whose own errors are about a third as large."""
    data_sets = spectra(COMPARED, seed=1)
    singles = [radjax.infer(replace(PEAKS, data=data)) for data in data_sets]
    pairs = list(zip(radjax.infer_many(PEAKS, data_sets), singles, strict=True))
    misses = np.array([own.log_evidence - single.log_evidence for own, single in pairs])
    errors = np.array([np.hypot(own.log_evidence_error, single.log_evidence_error) for own, single in pairs])
    gaps = [np.abs(own.count_probabilities - single.count_probabilities).max() for own, single in pairs]
    name = f"infer_many less infer, {COMPARED} data sets"
    yield Row(f"{name}: log evidence", f"mean {misses.mean():.2f}, rms {root_mean_square(misses):.2f}")
    # With errors from eight islands the ratio has Student's distribution, whose rms is 1.18.
    ratio = root_mean_square(misses / errors)
    yield Row(f"{name}: the same over its stated error", f"rms {ratio:.2f}", "1.5", ratio <= 1.5)
    yield Row(
        f"{name}: the worst count's probability", f"rms {root_mean_square(gaps):.3f}, most {max(gaps):.2f}"
    )


def host_seconds(particles: int) -> float:
    """From the last draw to the written files, for three sources in latitude and longitude."""
    survey, reports = pd.read_csv(THREE_SOURCES), []
    survey["lat"], survey["lon"] = Frame(50, 8).to_lat_lon(survey.pop("x"), survey.pop("y"))
    settings = {name: value for name, value in THREE_FREE.items() if name != "region"}
    with tempfile.TemporaryDirectory() as folder:
        result = radjax.locate(
            survey, particles=particles, progress=lambda _: reports.append(time.perf_counter()), **settings
        )
        result.summary()
        result.write(Path(folder) / "survey")
        return time.perf_counter() - reports[-1]


def timings(b: float) -> Iterator[Row]:
    data_sets = spectra(DATA_SETS, seed=2)
    radjax.infer_many(PEAKS, data_sets[:1])
    start = time.perf_counter()
    results = radjax.infer_many(PEAKS, data_sets)
    yield timed(f"{DATA_SETS:,} data sets of peaks, 1,024 particles each", time.perf_counter() - start, b, 5)
    again = sum(result.diagnostics["reruns"] > 0 for result in results)
    failed = sum(not result.diagnostics["converged"] for result in results)
    yield Row("of those, run again; not converged in the end", f"{again}; {failed}")

    host_seconds(2**17)
    yield timed("the host's work on 2^22 draws, with latitudes and files", host_seconds(2**22), b, 1 / 2)
