"""The fit check: could the reported sources have given these readings?

Under a posterior draw, each count's place in its own distribution is turned into a normal score, with
ties broken at random (Dunn and Smyth, 1996). If the model is right, those scores are independent and
standard normal (Johnson, 2004). Three tests ask whether they are.
"""

from typing import Any

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from radjax.radiation.findings import Findings
from radjax.radiation.model.default_priors import BACKGROUND_DRIFT
from radjax.radiation.model.ground import EVEN, SETTINGS
from radjax.radiation.model.noise.correlated import Correlated
from radjax.radiation.model.problem import Problem
from radjax.radiation.model.readings import WINDOW
from radjax.radiation.model.scenes import some_scenes
from radjax.radiation.survey.neighbours import nearest
from radjax.results.result import Result

DRAWS, MOST_COUNTS = 16, 2**17  # A long survey is checked under fewer draws, down to one.
NEAR_SOURCE = 0.2  # The sources' share of a reading's counts.
ALARM = 0.001
LARGE_ERROR = 0.25  # A model error at which the robust likelihood fits by giving up.
# The tests' shares of the p-value. The robust likelihood widens its noise until the scores are small
# enough, so only their pattern can tell against it.
SHARES = {"pattern": 0.8, "size": 0.1, "worst": 0.1}


def check_fit(
    problem: Problem, result: Result, unexplained: float
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A verdict with its figures, and each reading's expected count, residual and ground rate.

    `unexplained` is the significance of the highest hot spot, or 0.
    """
    survey, rows = problem.survey, len(problem.survey)
    scenes = some_scenes(result, min(DRAWS, max(MOST_COUNTS // rows, 1)))
    noise = problem.model.predict(scenes, problem.readings)
    # Each window of each draw is a row of its own.
    below, at_most = (chances[..., :rows].reshape(-1, rows) for chances in noise.cdf_bounds(problem.readings))
    ties = np.random.default_rng([result.settings["seed"], int(survey.counts.sum() % 2**31)]).random(rows)
    scores = _scores(below + ties * (at_most - below))
    # Over uneven ground, a pattern far from every source would only test the model of the ground.
    is_near_source = (
        np.mean(noise.signal / noise.mean.clip(1e-30), axis=(0, WINDOW))[:rows] > NEAR_SOURCE
        if ground_of(result)
        else None
    )
    p_value = float(
        np.median(combined_p_value(scores, np.column_stack([survey.x, survey.y]), is_near_source))
    )
    p_value = min(p_value, rows * float(ndtr(-unexplained))) if unexplained else p_value

    errors = {
        part: result.shared[f"{part}_error"]["mean"]
        for part in ("signal", "background")
        if f"{part}_error" in result.shared
    }
    if not result.count:
        errors.pop("signal", None)
    is_loose = any(result.shared[f"{part}_error"]["low"] > LARGE_ERROR * 0.8 for part in errors)
    word = "poor" if p_value < ALARM else "loose" if is_loose else "good"
    verdict = f"{word} (p < 1e-10)" if p_value < 1e-10 else f"{word} (p = {p_value:.2g})"
    if errors:
        verdict += ", with model error of " + " and ".join(
            f"{100 * error:.0f}% of {part}" for part, error in errors.items()
        )
    if ground_of(result):
        verdict += ", over a background that varies"
    residuals = _scores((below + at_most) / 2).mean(axis=0)
    worst = int(np.abs(residuals).argmax())
    fit = {
        "verdict": verdict,
        "passed": word == "good",
        "p_value": p_value,
        "mean_square_residual": float(np.mean(scores**2)),
        "worst": survey.place(worst) | {"residual": float(residuals[worst])},
    }
    fitted = {"expected": noise.mean}
    if isinstance(noise, Correlated) and "background_variation" in result.shared:
        ground = noise.background * noise.ground(problem.readings.counts)
        fitted = {"expected": noise.signal + ground, "ground": ground / problem.readings.exposure}
    columns = {name: values.sum(WINDOW).mean(axis=0)[:rows] for name, values in fitted.items()}
    return fit, columns | {"residual": residuals}


def ground_of(result: Result) -> dict[str, float] | None:
    """The relative sd and the length of the background's variation, if it surely varies."""
    if result.shared.get("background_variation", {"low": 0})["low"] < EVEN:
        return None
    return {key: float(f"{np.median(result.draws[name]):.3g}") for key, name in SETTINGS.items()}


def combined_p_value(
    scores: np.ndarray, places: np.ndarray, is_near_source: np.ndarray | None = None
) -> np.ndarray:
    """For each row of scores, a p-value that is uniform if they are independent and standard normal.

    A pattern is looked for among the readings that `is_near_source` marks, or else among all.
    """
    rows, some = scores.shape[1], slice(None) if is_near_source is None else is_near_source
    log_complements = {
        "pattern": np.log1p(-_pattern_p_value(scores[:, some], places[some]).clip(max=1 - 1e-16)),
        "size": np.log1p(-chdtrc(rows, np.sum(scores**2, axis=1)).clip(max=1 - 1e-16)),
        "worst": rows * np.log1p(-2 * ndtr(-np.abs(scores).max(axis=1).clip(1e-9))),
    }
    # The smallest of the three, under Šidák's correction with weights.
    return -np.expm1(np.max([log_complements[test] / share for test, share in SHARES.items()], axis=0))


def _pattern_p_value(scores: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The chance that neighbouring readings would deviate so much alike: the test of Moran's I."""
    rows = len(places)
    if rows < 8:
        return np.ones(len(scores))
    others = nearest(places, 4)[1]
    pairs = np.sort([np.repeat(np.arange(rows), 4), others.ravel()], axis=0)
    first, second = np.divmod(np.unique(pairs[0] * rows + pairs[1]), rows)
    centred = scores - scores.mean(axis=1, keepdims=True)
    moran = np.array([np.mean(row[first] * row[second]) / (np.mean(row**2) + 1e-30) for row in centred])
    # Its moments for independent normal scores (Cliff and Ord, 1981).
    links, degrees = 2 * len(first), np.bincount(np.concatenate([first, second]))
    mean = -1 / (rows - 1)
    square = (2 * rows**2 * links - 4 * rows * float(degrees @ degrees) + 3 * links**2) / (rows**2 - 1)
    return ndtr((mean - moran) / np.sqrt(square / links**2 - mean**2))


def _scores(chances: np.ndarray) -> np.ndarray:
    return ndtri(chances.clip(1e-15, 1 - 1e-15))


def fit_warnings(result: Findings) -> list[str]:
    warnings = []
    if result.hot_spots:
        warnings.append(
            "A hot spot is a peak in the counts that no located source explains; "
            "treat it as a source until you have measured round it."
        )
    if result.unmeasured:
        warnings.append(
            "At an unmeasured place the detector logged no counts; "
            "that may be a fault, or an overload beside a strong source."
        )
    scale = result.shared.get("background_scale")
    if scale and not (scale["high"] > 1 / BACKGROUND_DRIFT and scale["low"] < BACKGROUND_DRIFT):
        warnings.append(
            f"The background came out at {scale['mean']:.2g} times the one given; check its units and "
            "its detector, or whether the whole site is contaminated."
        )
    if not result.fit["passed"] and (result.count or not result.hot_spots):
        remedy = (
            "check the background and the detectors"
            if result.problem.noise.is_robust
            else 'use `likelihood="robust"`'
        )
        warnings.append(
            f"Point sources do not explain these readings well, so the answer may mislead; {remedy}."
        )
    return warnings
