"""What could have been missed: the weakest source at each place that the survey would have found.

The two steps are Currie's (1968), with `locate`'s own rule in place of a false-alarm rate.

1. The *critical strength* is the one whose readings give even odds on one more source. Its
   log-likelihood ratio must pay the Occam factor: the prior mass of all sources that look like it.
2. The *detection limit* is the strength whose estimate exceeds the critical one with the stated
   probability.

Whatever of a new source's signal the background and the known sources could absorb counts for nothing.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING

import jax
import numpy as np
from scipy.special import ndtri

from radjax.errors import InputError
from radjax.inference import priors
from radjax.inference.devices import in_parallel
from radjax.inference.model import Scene
from radjax.inference.quantiles import PROBABILITIES
from radjax.radiation import ground_choice
from radjax.radiation.physics import Readings, expected_counts
from radjax.radiation.planning_noise import noise_of
from radjax.radiation.problem import Problem
from radjax.radiation.rebuilding import rebuild, region_grid
from radjax.radiation.witnesses import Signature, Witnesses

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from radjax.radiation.result import SourceResult

# The sd of the log odds at one estimated strength, in nats, as set on simulated surveys.
SCATTER, SCATTER_WITH_TAILS = 2.6, 1.6
RIVALS = 40  # Along each side: the places over which the Occam factor is summed.
MOST_READINGS = 4096  # In a larger survey on even ground, a random few stand for the rest.
BOUNDLESS = 1e3  # Times the highest count: a source that must add as much has no limit.
ROOM = 2**19  # Numbers in one working array.


@dataclass(frozen=True, eq=False, repr=False)
class DetectionLimit:
    """The weakest further source that would have been found with `probability`, at places in metres."""

    result: SourceResult
    x: np.ndarray
    y: np.ndarray
    strength: np.ndarray
    probability: float

    def plot(self, ax: Axes | None = None) -> Axes:
        """The map, with the readings and the sources that were found."""
        from radjax.radiation.planning_plots import plot_limit

        if self.strength.ndim != 2:
            raise InputError("limits at chosen places make no map; leave out `places`.")
        if np.isfinite(self.strength).mean() < 0.05:
            raise InputError(
                "these readings set next to no limit; add some elsewhere, or give the background."
            )
        return plot_limit(self, ax)

    def __repr__(self) -> str:
        low, median, high = (f"{rounded(value):g}" for value in np.sort(self.strength, None)[self._ranks])
        unit = self.result.units["strength"]
        return f"{100 * self.probability:g}% detection limit: {low} to {high} {unit}, median {median}"

    @property
    def _ranks(self) -> list[int]:
        return [0, self.strength.size // 2, -1]


def detection_limit(
    result: SourceResult, probability: float = 0.95, *, grid: int = 61, places: np.ndarray | None = None
) -> DetectionLimit:
    """The weakest source that would have raised the reported count, had it been there as well.

    Args:
        result: From `radjax.locate`, `result.update` or `radjax.load`.
        probability: Of finding a source of that strength, from 0.5 to 0.999.
        grid: The map's points along each side of the region, edges included.
        places: Rows of (x, y) in metres, in place of a map.
    """
    if not (isinstance(probability, Real) and 0.5 <= probability <= 0.999):
        raise InputError(f"probability is {probability!r}; give a number from 0.5 to 0.999, such as 0.95.")
    if not (isinstance(grid, Integral) and 2 <= grid <= 1000):
        raise InputError(f"grid is {grid!r}; give a whole number from 2 to 1000.")
    problem = rebuild(result)
    if places is None:
        x, y = np.meshgrid(*(np.linspace(*problem.ranges[name][:2], grid) for name in "xy"))
    else:
        try:
            x, y = problem.axes.to_model(*np.atleast_2d(np.asarray_chkfinite(places, float)).T)
        except (TypeError, ValueError):
            raise InputError("the places cannot be used; give rows of finite x and y, in metres.") from None
    strength = _Detector(result, problem).limits(x.ravel(), y.ravel(), float(ndtri(probability)))
    east, north = problem.axes.to_user(x, y)
    return DetectionLimit(result, east, north, strength.reshape(x.shape), float(probability))


def upper_limit(result: SourceResult) -> dict[str, float | None]:
    """The 95% detection limit at the region's worst place, and its median; None if there is none."""
    limit = detection_limit(result, grid=16)
    worst = limit.strength.argmax()
    figures = limit.strength.max(), np.median(limit.strength)
    strength, median = (float(value) if value < np.inf else None for value in figures)
    return {
        "strength": strength,
        "x": float(limit.x.flat[worst]),
        "y": float(limit.y.flat[worst]),
        "median": median,
        "probability": limit.probability,
    }


def rounded(strength: float) -> float:
    """To the two digits that a limit is good for."""
    return float(f"{strength:.2g}")


class _Detector:
    """A survey, linearised about its answer."""

    def __init__(self, result: SourceResult, problem: Problem) -> None:
        model = problem.model()
        if problem.assumptions.likelihood == "gaussian" or result.settings["method"] == "pc":
            raise InputError(
                "detection limits are not worked out for the gaussian likelihood or the pc method; "
                "locate again without them."
            )
        weights = np.append(priors.count_probabilities(model.count, priors.MAX_COUNT), 0)
        fewer, more = weights[result.count : result.count + 2]
        if not more or result.count == problem.assumptions.max_sources:
            raise InputError(
                f"the settings allow no more than {result.count} sources, so no further one could be found; "
                "locate again without --sources, or with a wider count prior."
            )
        self.odds = (result.count + 1) * more / fewer  # The new source can take any place in the list.
        self.strengths = priors.tabulate(model.component["strength"], "the prior of strength")
        means = {
            name: np.array([source[name]["mean"] for source in result.sources]) for name in model.component
        }
        means["x"], means["y"] = problem.axes.to_model(means["x"], means["y"])
        self.shared = {name: value["mean"] for name, value in result.shared.items()}
        self.sources, self.readings = means, _informative_readings(result, problem)

        signal, background, blur = expected_counts(self._scene(means, self.shared), self.readings)
        self.mean, noise = signal + background, noise_of(problem, self.shared, self.readings, background)
        self.noise = noise._replace(constant=noise.constant + blur)
        self.scale = np.sqrt(self.readings.weight / self.noise.variance(self.mean + 1e-3))
        self.slack = self._slack()
        self.rivals = self._signature(
            *map(np.ravel, region_grid(problem.ranges["x"], problem.ranges["y"], RIVALS))
        ).telling
        self.rivals_squared = self.rivals**2

    def limits(self, x: np.ndarray, y: np.ndarray, score: float) -> np.ndarray:
        """The strengths whose estimates exceed the critical ones but for `score` standard deviations."""
        parts = np.array_split(np.arange(len(x)), math.ceil(len(x) * max(len(self.mean), RIVALS**2) / ROOM))
        return np.concatenate(
            in_parallel(
                lambda rows: self._limits(self._signature(x[rows], y[rows]), score), parts, on_host=True
            )
        )

    def _limits(self, own: Signature, score: float) -> np.ndarray:
        witnesses = Witnesses.of(own, self.mean, self.readings.weight, self.noise)
        critical = witnesses.strength_for(4.0)
        for _ in range(2):  # The Occam factor changes only slowly with the strength.
            cost = np.maximum(-np.log(self.odds * self._prior_mass(own, critical)), 0.5)
            critical = witnesses.strength_for(cost)
        # It matters where one reading sees the source: a likelihood with tails can call that an outlier.
        scatter = SCATTER_WITH_TAILS if self.noise.has_tails else SCATTER
        for_scatter, limit = witnesses.strength_for(cost + score * scatter) - critical, critical
        for _ in range(6):
            limit = critical + np.hypot(score * witnesses.estimate_sd(critical, limit), for_scatter)
        # The limit runs away where the background or a known source can absorb the whole signal.
        return np.where(limit * own.signal.max(axis=1) < BOUNDLESS * (self.mean.max() + 100), limit, np.inf)

    def _prior_mass(self, own: Signature, strength: np.ndarray) -> np.ndarray:
        """The prior mean, over all sources, of their likelihood relative to this one's."""
        precision = self.readings.weight / self.noise.variance(self.mean + strength[:, None] * own.signal)
        rivals = self.rivals
        weighted = precision * own.telling * strength[:, None]
        whole = np.sum(weighted * own.telling, axis=1) * strength
        # A rival's strength enters linearly, so its likelihood is a normal curve about the best one.
        information, overlap = precision @ self.rivals_squared.T + 1e-100, np.maximum(weighted @ rivals.T, 0)
        misfit = whole[:, None] - overlap**2 / information
        rows, _ = alike = np.nonzero(misfit < 12)
        masses = self._mass_about(overlap[alike] / information[alike], information[alike] ** -0.5)
        summed = np.bincount(rows, masses * np.exp(-misfit[alike] / 2), len(strength)) / len(rivals)
        # A dense survey tells apart places that lie between the rivals, though no more than it has readings.
        alone = self._mass_about(strength, strength / np.sqrt(whole + 1e-100))
        return np.maximum(summed, alone / max(len(rivals), self.readings.weight.sum())) + 1e-30

    def _mass_about(self, strength: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """The strength prior's mass under a normal curve of height 1, taken as a box of the same area."""
        strength, reach = np.minimum(strength, self.strengths[-1]), math.sqrt(math.pi / 2) * sd
        low, high = (
            np.interp(strength + side * reach, self.strengths[::16], PROBABILITIES[::16]) for side in (-1, 1)
        )
        return high - low

    def _signature(self, x: np.ndarray, y: np.ndarray) -> Signature:
        signals, tellings = [], []
        for rows in np.array_split(np.arange(len(x)), math.ceil(len(x) * len(self.mean) / ROOM)):
            probe = {"x": x[None, rows, None], "y": y[None, rows, None], "strength": np.ones((1, 1, 1))}
            even = self.readings._replace(ground=None, dead_time=None, position_variance=None)
            signal = change = expected_counts(self._scene(probe, self.shared), even).signal
            if self.readings.ground is not None:
                level = expected_counts(self._scene(self.sources, self.shared), even).background
                # The predictor is linear only for small deviations.
                step = 1e-3 / np.max(signal / level, axis=1, keepdims=True)
                change = signal - level * (self.readings.ground.predict(step * signal / level) - 1) / step
            signals.append(signal * self._live_share)
            tellings.append(self._unabsorbed(change) * self._live_share)
        return Signature(np.concatenate(signals), np.concatenate(tellings))

    def _unabsorbed(self, change: np.ndarray) -> np.ndarray:
        """What is left of a change in the counts once the answer's own parameters have adjusted to it."""

        def left(pull: np.ndarray) -> np.ndarray:
            return change - pull @ self.slack @ self.slack.T / np.where(self.scale, self.scale, np.inf)

        pull = change * self.scale
        fitted = left(pull)
        if not self.noise.has_tails or len(self.mean) == 1:
            return fitted
        # The highest reading may instead be called an outlier, and then it moves nothing else.
        ignored = left(np.minimum(pull, np.partition(pull, -2, axis=1)[:, -2, None]))
        return np.where(np.abs(ignored) < np.abs(fitted), ignored, fitted)

    @property
    def _live_share(self) -> np.ndarray:
        """The slope of the counts by the true rate: dead time takes its share twice."""
        return (1 - self.mean / self.readings.exposure * (self.readings.dead_time or 0)) ** 2

    def _slack(self) -> np.ndarray:
        """An orthonormal basis, in sds, of the changes that the answer's own parameters can make."""
        scenes = [
            self._scene(self.sources, self.shared | {name: v * 1.0001}) for name, v in self.shared.items()
        ]
        for name, values in self.sources.items():
            steps = 1e-4 * np.diag(values if name == "strength" else np.ones(len(values)))
            scenes += [self._scene(self.sources | {name: values + step}, self.shared) for step in steps]
        changes = [sum(expected_counts(scene, self.readings)[:2]) - self.mean for scene in scenes]
        columns = np.reshape(changes, (len(scenes), len(self.mean))).T * self.scale[:, None]
        lengths = np.linalg.norm(columns, axis=0)
        basis, sizes, _ = np.linalg.svd(columns[:, lengths > 0] / lengths[lengths > 0], full_matrices=False)
        return basis[:, sizes > 1e-6]

    @staticmethod
    def _scene(sources: dict, shared: dict) -> Scene:
        return Scene(sources, np.ones(sources["strength"].shape, bool), shared)  # type: ignore[arg-type]


def _informative_readings(result: SourceResult, problem: Problem) -> Readings:
    """The readings with their ground. Of very many, a sample whose weights make up for the rest."""
    readings, size = problem.readings, len(problem.survey)
    if "ground" in result.settings:
        x, y = problem.axes.to_model(result.draws["x"], result.draws["y"])
        centred = replace(result, draws=result.draws | {"x": x, "y": y})
        choice = ground_choice.revise(problem, ground_choice.Choice(None), centred)
        return readings._replace(ground=choice and choice.ground)
    rows = np.random.default_rng(0).permutation(size)[:MOST_READINGS]
    some = jax.tree.map(lambda column: column[rows] if np.ndim(column) else column, readings)
    return some._replace(weight=some.weight * size / len(rows))
