"""`radjax.sweep` and `radjax.study`: agreement with single runs, the Cramér-Rao bound, and speed."""

import itertools
import time
from collections.abc import Iterator

import jax
import numpy as np
import xarray as xr

import radjax
from benchmarks.common import DATA, Row, timed
from radjax.runtime import programs
from tests.cases import FAINT, THREE_FREE, moments

THREE_SOURCES = DATA / "three_sources_16s.csv"
PARAMETERS = ("x", "y", "strength")
REPEATS = 100


def priors(steps: int, scale: float = 8000) -> dict[str, np.ndarray]:
    return {
        "strength_prior_shape": np.linspace(1, 2.5, steps),
        "strength_prior_scale": np.geomspace(scale / 4, scale * 4, steps),
        "count_prior_p": np.linspace(0.1, 0.5, steps),
    }


def checks() -> Iterator[Row]:
    yield from cells_against_runs()
    yield from reweighting_against_runs("three sources", "three_sources_16s.csv", THREE_FREE, priors(3))
    yield from reweighting_against_runs("faint", "faint.csv", FAINT, priors(3, 15))
    yield from studies()


def cells_against_runs() -> Iterator[Row]:
    vary = {"background_rate": [0.8, 0.9, 1.0], "calibration": [4.0, 5.5]}
    cells, evidence, shifts = radjax.sweep(radjax.locate, THREE_SOURCES, vary=vary, **THREE_FREE), [], []
    for values in itertools.product(*vary.values()):
        settings = dict(zip(vary, values, strict=True))
        cell, run = cells.sel(settings), radjax.locate(THREE_SOURCES, seed=1, **THREE_FREE | settings)
        error = np.hypot(cell["log_evidence_error"].item(), run.log_evidence_error)
        evidence.append((cell["log_evidence"].item() - run.log_evidence) / error)
        means = np.transpose([cell[f"{name}_mean"] for name in PARAMETERS])
        shifts.append(np.abs((means - moments(run, "mean")) / moments(run, "sd")).max())
    name, score, shift = "cells against runs of another seed", rms(np.array(evidence)), max(shifts)
    yield Row(f"{name}: log evidence, rms in standard errors", f"{score:.2f}", "2", score <= 2)
    yield Row(f"{name}: worst mean, in sds", f"{shift:.3f}", "0.1", shift <= 0.1)


def reweighting_against_runs(case: str, file: str, settings: dict, vary: dict) -> Iterator[Row]:
    """Monte Carlo error is measured, as the gap between two real runs of each prior."""
    cells = radjax.sweep(radjax.locate, DATA / file, vary=vary, reweight=True, **settings)
    first, second = (
        radjax.sweep(radjax.locate, DATA / file, vary=vary, seed=seed, **settings) for seed in (1, 2)
    )
    served = (cells["status"] == "reweighted").values
    for figure, gap in gaps(cells, first).items():
        own, usual = gap.values[served], gaps(second, first)[figure].values[served]
        yield Row(
            f"{case}, {served.sum()} of {served.size} priors reweighted: {figure}, rms (worst) gap",
            f"{rms(own):.3f} ({np.nanmax(own):.3f})",
            f"twice that between runs, {rms(usual):.3f} ({np.nanmax(usual):.3f})",
            rms(own) <= 2 * rms(usual),
        )


def gaps(cells: xr.Dataset, runs: xr.Dataset) -> dict[str, xr.DataArray]:
    """The largest gaps in each cell. A source is held against the nearest, as the numbers may differ."""
    others = runs.rename(source="other")
    shifts = [
        abs(cells[f"{name}_mean"] - others[f"{name}_mean"]) / others[f"{name}_sd"] for name in PARAMETERS
    ]
    shift = xr.concat(shifts, "parameter").max("parameter").min("other").max("source")
    return {
        "log evidence": abs(cells["log_evidence"] - runs["log_evidence"]),
        "count probabilities": abs(cells["count_probabilities"] - runs["count_probabilities"]).max("number"),
        "means in sds": shift.where(cells["count"] == runs["count"]),
    }


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.nanmean(values**2)))


def studies() -> Iterator[Row]:
    """One source amid an 8 × 8 grid over 100 m."""
    survey = {"grid": 8, "exposure": 16, "background_rate": 1, "repeats": REPEATS}
    assumed = {"likelihood": "poisson", "count_prior": "binomial(4, 0.25)", "particles": 8192}
    cells = radjax.study([(40, 52, 0)], vary={"strength": [30, 1000]}, **survey, **assumed).sel(source=1)
    for strength in cells["strength"].values:
        cell, name = cells.sel(strength=strength), f"study, {strength} cps at 1 m"
        found, alarms = cell["detection_probability"].item(), cell["false_alarm_probability"].item()
        yield Row(f"{name}: found; false alarms", f"{found:.1%}; {alarms:.1%}")
        error, bound, coverage = (
            cell[key].item() for key in ("position_error", "cramer_rao_bound", "coverage")
        )
        rows = [
            Row(f"{name}: position error / bound", f"{error:.3g} m / {bound:.3g} m"),
            Row(f"{name}: coverage", f"{coverage:.1%}"),
        ]
        if strength == 1000:  # The posterior is then normal. Both targets are three standard errors wide.
            reach = 3 / np.sqrt(2 * REPEATS)
            rows[0] = rows[0]._replace(target=f"within {reach:.0%}", met=abs(error / bound - 1) <= reach)
            reach = 3 * np.sqrt(0.95 * 0.05 / REPEATS)
            rows[1] = rows[1]._replace(target=f"95 ± {reach:.1%}", met=abs(coverage - 0.95) <= reach)
        yield from rows


def timings(b: float, steps: int = 10) -> Iterator[Row]:
    compiled = []

    def listen(event: str, seconds: float, **_: object) -> None:
        compiled.append(event.endswith("backend_compile_duration"))

    def seconds_of(vary: dict, **keywords: object) -> tuple[float, int]:
        start = time.perf_counter()
        cells = radjax.sweep(radjax.locate, THREE_SOURCES, vary=vary, **THREE_FREE, **keywords)
        assert not (cells["status"] == "failed").any()
        return time.perf_counter() - start, int((cells["status"] == "run").sum())

    vary = priors(steps)
    settings = {"background_rate": np.linspace(0.7, 1.1, steps)} | vary
    del settings["strength_prior_shape"]
    # The first cell pays for the one compilation, which counts towards the time.
    jax.clear_caches()
    programs._shapes.clear()
    first, _ = seconds_of({"seed": [0]})
    jax.monitoring.register_event_duration_secs_listener(listen)
    seconds, cells = seconds_of(settings)
    jax.monitoring.unregister_event_duration_listener(listen)
    yield timed(f"sweep of {cells:,} settings, with its compilation", first + seconds, b, 40)
    yield Row("compilations after the first cell", str(sum(compiled)), "0", not any(compiled))
    seconds, runs = seconds_of(vary, reweight=True)
    yield timed(f"{cells:,} priors by reweighting, with {runs} runs", seconds, b, 2)
