"""The two methods and the second likelihood of Yee et al. (2011): are they right, and how fast?"""

import json
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import radjax
from benchmarks.common import DATA, Row, timed, warm_seconds
from radjax.radiation.model.noise.gaussian import signal_rate_moments

REFERENCE = json.loads((DATA / "reference.json").read_text())
SURVEY, TRUTH = DATA / "three_sources_16s.csv", np.array(REFERENCE["three_sources"]["truth"])
NAMES, CALIBRATION, BACKGROUND_RATE = ("x", "y", "strength"), 4.761905, 0.9
FIELD = {"calibration": CALIBRATION, "region": (-50, 200, -20, 150)}
GAMMA = {"count_prior": "binomial(4, 0.25)", "strength_prior": "gamma(1.5, 8000)"}
BERNOULLI = GAMMA | {"strength_prior": "bernoulli-uniform(0.25, 75000)"}
POISSON = {"likelihood": "poisson", "background_rate": BACKGROUND_RATE}
FAINT = {"region": (0, 40, 0, 40), "count_prior": "binomial(3, 0.3)", "strength_prior": "gamma(2, 15)"}
PARTICLES = 2048  # For the studies of a likelihood, which use the default method.


def checks() -> Iterator[Row]:
    yield from _moments()
    yield from _faint()
    yield from _three_sources(guide=True)
    yield from _false_alarms()
    yield from _coverage()
    yield from _three_sources(guide=False)


def timings(b: float) -> Iterator[Row]:
    jobs = [
        ("pc, 1 to 4 sources with MDL", {"method": "pc"} | POISSON | GAMMA, 1 / 4),
        ("rjmcmc, annealing and 50,000 draws, poisson", {"method": "rjmcmc"} | POISSON | GAMMA, 1 / 2),
        (
            "rjmcmc, annealing and 50,000 draws, gaussian",
            {"method": "rjmcmc"} | _gaussian(0) | BERNOULLI,
            1 / 2,
        ),
    ]
    for name, settings, most in jobs:
        locate = partial(radjax.locate, SURVEY, **FIELD, **settings)
        yield timed(name, warm_seconds(lambda seed, locate=locate: locate(seed=seed)), b, most)
        yield timed(
            f"{name}, as printed", warm_seconds(lambda seed, locate=locate: locate(seed=seed, guide=False)), b
        )


def _moments() -> Iterator[Row]:
    exact = {int(key): value for key, value in REFERENCE["signal_rate_moments"].items() if key.isdigit()}
    found = np.transpose(signal_rate_moments(np.array(list(exact)), 16, 22, 24))
    error = np.abs(found / list(exact.values()) - 1).max()
    yield Row("moments 2.26 to 2.28, relative error", f"{error:.1e}", "1e-5", bool(error <= 1e-5))


def _faint(seeds: int = 10) -> Iterator[Row]:
    locate = partial(radjax.locate, DATA / "faint.csv", method="rjmcmc", **POISSON, **FAINT)
    found = np.array([locate(seed=seed).count_probabilities for seed in range(seeds)])
    error = np.abs(found - REFERENCE["faint"]["count_probabilities"]).max()
    yield Row(
        f"rjmcmc, faint.csv, worst count probability of {seeds} seeds",
        f"{error:.3f}",
        "0.03",
        bool(error <= 0.03),
    )


def _three_sources(guide: bool, seeds: int = 20) -> Iterator[Row]:
    exact = REFERENCE["three_sources"]["16s"]
    for method in ("pc", "rjmcmc"):
        locate = partial(radjax.locate, SURVEY, method=method, guide=guide, **FIELD, **POISSON, **GAMMA)
        results = (locate(seed=seed) for seed in range(seeds))
        errors = [
            np.abs((_field(result, "mean") - exact["mean"]) / exact["sd"]).max()
            for result in results
            if result.count == 3
        ]
        found = sum(error <= 0.5 for error in errors)
        name, measured = f"{method}, three sources with means within 0.5 sd", f"{found} of {seeds}"
        if guide:
            yield Row(
                name,
                f"{measured}, worst {max(errors, default=np.inf):.2f} sd",
                "19 of 20",
                bool(found >= 0.95 * seeds),
            )
        else:
            yield Row(f"{name}, as printed", measured)


def _false_alarms(surveys: int = 200) -> Iterator[Row]:
    choices = {
        "the default priors": {},
        "the gamma prior": FIELD | GAMMA,
        "the Bernoulli-uniform prior": FIELD | BERNOULLI,
    }
    for name, priors in choices.items():
        alarms = sum(
            radjax.locate(
                _simulate([], 16, seed), particles=PARTICLES, seed=seed, **_gaussian(seed), **priors
            ).count
            > 0
            for seed in range(surveys)
        )
        yield Row(
            f"gaussian, false alarms under {name}", f"{alarms} of {surveys}", "5%", alarms <= 0.05 * surveys
        )


def _coverage(surveys: int = 100) -> Iterator[Row]:
    """The share of 95% intervals that hold the truth, over nine parameters, with the count known."""
    shares = {}
    for likelihood, exposure in product(("poisson", "robust", "gaussian"), (16, 48)):
        covered = []
        for seed in range(surveys):
            noise = _gaussian(seed) if likelihood == "gaussian" else POISSON | {"likelihood": likelihood}
            result = radjax.locate(
                _simulate(TRUTH, exposure, seed, model_error=0.05),
                sources=len(TRUTH),
                strength_prior=GAMMA["strength_prior"],
                particles=PARTICLES,
                seed=seed,
                **FIELD,
                **noise,
            )
            _, order = linear_sum_assignment(
                np.linalg.norm(TRUTH[:, None, :2] - _field(result, "mean")[:, :2], axis=-1)
            )
            covered.append((_field(result, "low")[order] <= TRUTH) & (_field(result, "high")[order] >= TRUTH))
        share = shares[likelihood, exposure] = float(np.mean(covered))
        name = f"{likelihood}, coverage at {exposure} s with 5% model error"
        if likelihood == "robust":
            yield Row(name, f"{share:.1%}", "90%", share >= 0.9)
        elif (likelihood, exposure) == ("poisson", 48):
            yield Row(name, f"{share:.1%}", "less than at 16 s", share < shares["poisson", 16])
        else:
            yield Row(name, f"{share:.1%}")


def _simulate(
    sources: np.ndarray | list, exposure: float, seed: int, model_error: float = 0.0
) -> pd.DataFrame:
    return radjax.simulate(
        sources,
        region=(-40, 80, -15, 75),
        grid=(9, 7),
        exposure=exposure,
        background_rate=BACKGROUND_RATE,
        calibration=CALIBRATION,
        model_error=model_error,
        seed=seed,
    )


def _gaussian(seed: int) -> dict:
    """The second measurement model, with a fresh background count of 24 s."""
    counts = np.random.default_rng([seed, 1]).poisson(BACKGROUND_RATE * 24, 1)
    return {"likelihood": "gaussian", "background": pd.DataFrame({"counts": counts, "exposure": 24.0})}


def _field(result: radjax.Result, statistic: str) -> np.ndarray:
    return np.array([[source[name][statistic] for name in NAMES] for source in result.components])
