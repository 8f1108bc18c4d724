"""Room in a source's position for errors that neighbouring readings share.

The likelihood takes model errors as independent. Shielding on one side of a source, or a misplaced
reading beside it, is not: it passes for a shift of the source, and leaves next to nothing in the
residuals. So the fitted position is only the apparent one, and the true one lies a normal step away.

The step's size is the jackknife error from leaving out, in turn, each third of the directions round
the source. Where that only shows how few readings there are, the model error bounds it instead.
"""

from dataclasses import replace

import numpy as np

from radjax.inference.model import Scene
from radjax.radiation.likelihoods import robust
from radjax.radiation.problem import Problem
from radjax.radiation.scenes import NAMES, best_scene
from radjax.results.result import Result

BEARINGS = np.exp(2j * np.pi * np.arange(16) / 16)
LOPSIDED = 3.0  # The most by which one side of a source may be dimmer, in signal errors.


def allow_for_shielding(problem: Problem, result: Result) -> Result:
    """The result with each reported source's draws spread by its step, within the region."""
    steps, rng = _steps(problem, result), np.random.default_rng([result.settings["seed"], 1])
    for name in "xy":
        edge = problem.ranges[name]
        for slot, step in enumerate(steps):
            draws = result.draws[name][..., slot]
            moved = draws + step * rng.standard_normal(draws.shape, np.float32)
            draws[...] = (2 * moved.clip(edge.low, edge.high) - moved).clip(edge.low, edge.high)
    added = {"shielding_sd": steps, "spread_by": ["signal_error"] * bool(steps)}
    return replace(result, diagnostics=result.diagnostics | added)


def _steps(problem: Problem, result: Result) -> list[float]:
    """The sd along each axis, in metres, for each reported source; from a linear fit about the best draw."""
    readings, count = problem.readings, result.count
    if not count:
        return []
    scene = best_scene(result)
    x, y, strength = (scene.components[name][:count] for name in NAMES)
    size = problem.ranges["x"].high - problem.ranges["x"].low
    # Each parameter in units of its prior's width. The last is the background's level.
    widths = np.concatenate([np.full(2 * count, size), strength])
    tried = np.concatenate([x, y, strength])[:, None] + 1e-7 * widths[:, None] * np.eye(
        3 * count, 3 * count + 2
    )
    level = "background_scale" if "background_scale" in scene.shared else "background_rate"
    shared = scene.shared | {level: scene.shared[level] * (1 + 1e-7 * np.eye(3 * count + 2)[-2, :, None])}
    sources = dict(zip(NAMES, tried.reshape(3, count, -1, 1), strict=True))
    means, variances = robust.moments(Scene(sources, np.True_, shared), readings)
    mean, variance = means[-1], variances[-1]
    slopes, miss = (means[:-1] - mean) / 1e-7, readings.counts - mean
    weights = readings.weight * robust.precision(mean, variance, readings.counts)

    def fit(kept: np.ndarray) -> np.ndarray:
        """Each parameter's change and variance, from these readings alone."""
        weighted = slopes * (weights * kept)
        covariance = np.linalg.inv(weighted @ slopes.T + np.eye(len(slopes)))
        return np.array([size * covariance @ (weighted @ miss), size**2 * covariance.diagonal()])

    steps, whole = [], fit(np.ones(len(miss)))
    for slot in range(count):
        offsets = readings.x - x[slot] + 1j * (readings.y - y[slot])
        changes = np.array(
            [fit((offsets / bearing).real < np.abs(offsets) / 2) - whole for bearing in BEARINGS]
        )
        shifts, expected = changes[..., [slot, count + slot]].swapaxes(0, 1)
        # Leaving out a third, the variance is twice the mean square shift, which may be small by luck.
        jackknife = np.sqrt(2 * max(np.mean(shifts**2), np.mean(expected)))
        # A side that is dimmer by a share s looks like a shift of s d / 2, seen from the distance d.
        say = weights * slopes[2 * count + slot] ** 2
        distances = np.sqrt(np.abs(offsets) ** 2 + readings.height_squared + scene.shared["height"] ** 2)
        distance = np.average(distances, weights=say + 1e-300)
        steps.append(float(min(jackknife, LOPSIDED * result.shared["signal_error"]["mean"] * distance / 2)))
    return steps
