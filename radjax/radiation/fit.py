"""The fit check: could the reported sources have given these readings?"""

from typing import Any

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from radjax.radiation.likelihoods import LIKELIHOODS, robust
from radjax.radiation.physics import expected_counts
from radjax.radiation.problem import DRIFT, Problem
from radjax.radiation.scenes import some_scenes
from radjax.radiation.survey import Survey
from radjax.results.result import Result

DRAWS = 16
ALARM = 0.001
ORDINARY, MOST_SPIKES = 0.2, 100  # A high reading is listed if it is less likely than this to be no outlier.
LARGE_ERROR = 0.25  # A model error at which the robust likelihood fits by giving up.


def check_fit(problem: Problem, result: Result) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A verdict with its figures, and each reading's expected count and residual.

    Under a posterior draw, each count's place in its own distribution is turned into a normal
    score. If the model is right, those scores are standard normal (Johnson, 2004).
    """
    survey, rows = problem.survey, len(problem.survey)
    scene = some_scenes(result, DRAWS)
    chances = LIKELIHOODS[problem.assumptions.likelihood].mid_probabilities(scene, problem.readings)[:, :rows]
    scores = ndtri(chances.clip(1e-15, 1 - 1e-15))
    signal, background, _ = expected_counts(scene, problem.readings)
    squares, residuals = (scores**2).sum(axis=1), scores.mean(axis=0)
    worst = int(np.abs(residuals).argmax())
    p_value = float(min(chdtrc(rows, squares).mean(), rows * 2 * ndtr(-abs(residuals[worst])) * 2, 1))

    errors = {
        part: result.shared[f"{part}_error"]["mean"]
        for part in ("signal", "background")
        if f"{part}_error" in result.shared
    }
    if not result.count:
        errors.pop("signal", None)
    is_loose = any(result.shared[f"{part}_error"]["low"] > LARGE_ERROR * 0.8 for part in errors)
    verdict = f"{'poor' if p_value < ALARM else 'loose' if is_loose else 'good'} (p = {p_value:.2g})"
    if errors:
        verdict += ", with model error of " + " and ".join(
            f"{100 * error:.0f}% of {part}" for part, error in errors.items()
        )
    if problem.readings.ground is not None:
        verdict += ", over a background that varies"
    fit = {
        "verdict": verdict,
        "passed": p_value >= ALARM and not is_loose,
        "p_value": p_value,
        "mean_square_residual": float(squares.mean() / rows),
        "worst": {
            **_place(survey, worst),
            "residual": float(residuals[worst]),
        },
    }
    expected = (signal + background).mean(axis=0)[:rows]
    if problem.assumptions.likelihood == "robust":
        shares = robust.ordinary_share(*robust.moments(scene, problem.readings), problem.readings.counts)
        ratios = survey.counts / (expected + 1e-30)
        spikes = np.flatnonzero((shares.mean(axis=0)[:rows] < ORDINARY) & (ratios > 1))
        fit["spikes"] = [
            _place(survey, row) | {"ratio": float(ratios[row])}
            for row in spikes[np.argsort(-ratios[spikes])][:MOST_SPIKES]
        ]
    return fit, {"expected": expected, "residual": residuals}


def _place(survey: Survey, row: int) -> dict[str, float]:
    place = {"x": float(survey.x[row]), "y": float(survey.y[row])}
    if survey.frame is not None:
        place["lat"], place["lon"] = map(float, survey.frame.to_lat_lon(place["x"], place["y"]))
    return place


def fit_warnings(result: Result, likelihood: str) -> list[str]:
    fit, warnings = result.fit, []
    scale = result.shared.get("background_scale")
    if scale and not (scale["high"] > 1 / DRIFT and scale["low"] < DRIFT):
        warnings.append(
            f"The background came out at {scale['mean']:.2g} times the one given; check its units and "
            "its detector, or whether the whole site is contaminated."
        )
    if not fit["passed"]:
        remedy = (
            "check the background and the detectors" if likelihood == "robust" else "use --likelihood robust"
        )
        warnings.append(
            f"Point sources do not explain these readings well, so the answer may mislead; {remedy}."
        )
    if spikes := fit.get("spikes"):
        others = f", as were {len(spikes) - 1} more (see fit['spikes'])" if len(spikes) > 1 else ""
        where = "latitude {lat:.6f}, longitude {lon:.6f}" if "lat" in spikes[0] else "({x:.8g}, {y:.8g})"
        place, ratio = where.format(**spikes[0]), spikes[0]["ratio"]
        warnings.append(
            f"The reading at {place} is {ratio:.3g} times too high, and was taken for an outlier"
            f"{others}. A source right beside it would look the same; measure again near there."
        )
    return warnings
