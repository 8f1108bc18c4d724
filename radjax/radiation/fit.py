"""The fit check: could the reported sources have given these readings?"""

from typing import Any

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from radjax.inference.model import Scene
from radjax.radiation.likelihoods import LIKELIHOODS
from radjax.radiation.physics import expected_counts
from radjax.radiation.problem import Problem
from radjax.results.result import Result

DRAWS = 16
ALARM = 0.001
LARGE_ERROR = 0.25  # A model error at which the robust likelihood fits by giving up.


def check_fit(problem: Problem, result: Result) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A verdict with its figures, and each reading's expected count and residual.

    Under a posterior draw, each count's place in its own distribution is turned into a normal
    score. If the model is right, those scores are standard normal (Johnson, 2004).
    """
    survey, rows = problem.survey, len(problem.survey)
    some = np.unravel_index(
        np.linspace(0, result.draws["count"].size - 1, DRAWS).astype(int), result.draws["count"].shape
    )
    sources = {name: result.draws[name][some].T[..., None].astype(float) for name in ("x", "y", "strength")}
    shared = {name: result.draws[name][some][:, None].astype(float) for name in result.shared}
    scene = Scene(
        {name: np.nan_to_num(values) for name, values in sources.items()}, ~np.isnan(sources["x"]), shared
    )  # type: ignore[arg-type]
    chances = LIKELIHOODS[problem.assumptions.likelihood].mid_probabilities(scene, problem.readings)[:, :rows]
    scores = ndtri(chances.clip(1e-15, 1 - 1e-15))
    signal, background, _ = expected_counts(scene, problem.readings)
    squares, residuals = (scores**2).sum(axis=1), scores.mean(axis=0)
    worst = int(np.abs(residuals).argmax())
    p_value = float(min(chdtrc(rows, squares).mean(), rows * 2 * ndtr(-abs(residuals[worst])) * 2, 1))

    errors = {
        part: result.shared[f"{part}_error"]["mean"]
        for part in ("signal", "background")
        if f"{part}_error" in shared
    }
    if not result.count:
        errors.pop("signal", None)
    is_loose = any(result.shared[f"{part}_error"]["low"] > LARGE_ERROR * 0.8 for part in errors)
    verdict = f"{'poor' if p_value < ALARM else 'loose' if is_loose else 'good'} (p = {p_value:.2g})"
    if errors:
        verdict += ", with model error of " + " and ".join(
            f"{100 * error:.0f}% of {part}" for part, error in errors.items()
        )
    fit = {
        "verdict": verdict,
        "passed": p_value >= ALARM and not is_loose,
        "p_value": p_value,
        "mean_square_residual": float(squares.mean() / rows),
        "worst": {
            "x": float(survey.x[worst]),
            "y": float(survey.y[worst]),
            "residual": float(residuals[worst]),
        },
    }
    return fit, {"expected": (signal + background).mean(axis=0)[:rows], "residual": residuals}
