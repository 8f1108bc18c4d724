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
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from scipy.special import ndtri

from radjax.errors import InputError
from radjax.model import priors
from radjax.model.model import Scene
from radjax.model.quantiles import PROBABILITIES
from radjax.radiation.analysis.reading_subsample import Signature, Subsample
from radjax.radiation.findings import Findings
from radjax.radiation.model.bands import splits_in
from radjax.radiation.model.noise.correlated import Correlated
from radjax.radiation.model.problem import Problem
from radjax.radiation.model.ranges import cell_centres
from radjax.radiation.model.readings import WINDOW, Readings
from radjax.radiation.model.response import Response
from radjax.radiation.model.scenes import mean_scene
from radjax.runtime.devices import in_parallel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The sd of the log odds at one estimated strength, in nats, as set on simulated surveys.
SCATTER, SCATTER_WITH_TAILS = 2.6, 1.6
RIVALS = 40  # Along each side: the places over which the Occam factor is summed; fewer in a long survey.
MOST_READINGS = 4096  # In a larger survey with no field, a random few stand for the rest.
BOUNDLESS = 1e3  # Times the highest count: a source that must add as much has no limit.
ROOM = 2**19  # Numbers in one working array.


@dataclass(frozen=True, eq=False, repr=False)
class DetectionLimit:
    """The weakest further source that would have been found with `probability`, at places in metres."""

    result: Findings
    x: np.ndarray
    y: np.ndarray
    strength: np.ndarray
    probability: float

    def plot(self, ax: Axes | None = None) -> Axes:
        """The map, with the readings and the sources that were found."""
        from radjax.radiation.output.maps import plot_limit

        if self.strength.ndim != 2:
            raise InputError("limits at chosen places make no map; leave out `places`.")
        if np.isfinite(self.strength).mean() < 0.05:
            raise InputError(
                "these readings set next to no limit; add some elsewhere, or give the background."
            )
        return plot_limit(self.result, self.x, self.y, self.strength, self.probability, ax)

    def __repr__(self) -> str:
        low, median, high = map(rounded, np.sort(self.strength, None)[[0, self.strength.size // 2, -1]])
        unit = self.result.units["strength"]
        return f"{100 * self.probability:g}% detection limit: {low} to {high} {unit}, median {median}"


def detection_limit(
    result: Findings, probability: float, grid: int, places: np.ndarray | None
) -> DetectionLimit:
    """See `SourceResult.detection_limit`."""
    if not (isinstance(probability, Real) and 0.5 <= probability <= 0.999):
        raise InputError(f"`probability` is {probability!r}; give a number from 0.5 to 0.999, such as 0.95.")
    if not (isinstance(grid, Integral) and 2 <= grid <= 1000):
        raise InputError(f"`grid` is {grid!r}; give a whole number from 2 to 1000.")
    problem = result.problem
    if places is None:
        x, y = np.meshgrid(*(np.linspace(*problem.ranges[name][:2], grid) for name in "xy"))
    else:
        try:
            x, y = problem.axes.to_model(*np.atleast_2d(np.asarray_chkfinite(places, float)).T)
        except TypeError, ValueError:
            raise InputError("the places cannot be used; give rows of finite x and y, in metres.") from None
    strength = Linearised(result, problem, mean_scene(result, problem.axes)).limits(
        x.ravel(), y.ravel(), float(ndtri(probability))
    )
    east, north = problem.axes.to_user(x, y)
    return DetectionLimit(result, east, north, strength.reshape(x.shape), float(probability))


def upper_limit(result: Findings) -> dict[str, float | None]:
    """The 95% detection limit at the region's worst place, and its median; None if there is none."""
    limit = detection_limit(result, 0.95, 16, None)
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


def rounded(strength: float) -> str:
    """To the two digits that a limit is good for."""
    return f"{float(f'{strength:.2g}'):g}"


class Linearised:
    """A survey, linearised about `scene`. A further source may have its own `geometry` and `response`."""

    def __init__(
        self,
        result: Findings,
        problem: Problem,
        scene: Scene,
        geometry: Mapping[str, float] = MappingProxyType({}),
        response: Response | None = None,
    ) -> None:
        model = problem.to_model()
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
                "locate again without `sources`, or with a wider count prior."
            )
        self.odds = (result.count + 1) * more / fewer  # The new source can take any place in the list.
        # The spectrum's help is left out, but not its price: about a nat for each band that must be fitted.
        self.odds /= math.exp(len(splits_in(model.component)))
        self.strengths = priors.tabulate(model.component["strength"], "the prior of strength")
        # A further source has the median of each prior that its response adds.
        self.typical = {
            name: np.median(priors.tabulate(prior, name)) for name, prior in model.component.items()
        } | dict(geometry)
        self.model, self.readings = problem.model, _some_readings(problem)
        self.further = replace(self.model, response=response or self.model.response)
        self.visibility = problem.visibility
        self.scene = scene
        self.predicted = self.model.predict(self.scene, self.readings)
        self.noise = self.predicted.gross()
        self.mean = self.noise.mean
        self.scale = np.sqrt(self.readings.weight / (self.noise.variance + 1e-3))
        self.slack = self._slack()
        grid = cell_centres(
            problem.ranges["x"], problem.ranges["y"], min(RIVALS, math.isqrt(32 * ROOM // len(self.mean)) + 1)
        )
        self.rivals = self._signature(*grid).unabsorbed
        self.rivals_squared = self.rivals**2

    def limits(self, x: np.ndarray, y: np.ndarray, score: float, rival: Callable | None = None) -> np.ndarray:
        """The strengths whose estimates exceed the critical ones but for `score` standard deviations.

        `rival` takes the signals at each reading, and gives the strengths that would show in another way.
        """
        parts = np.array_split(np.arange(len(x)), math.ceil(len(x) * max(len(self.mean), RIVALS**2) / ROOM))

        def of_part(rows: np.ndarray) -> np.ndarray:
            own = self._signature(x[rows], y[rows])
            limits = np.maximum(self._limits(own, score), self._least_visible(x[rows], y[rows]))
            return limits if rival is None else np.minimum(limits, rival(own.signal))

        return np.concatenate(in_parallel(of_part, parts, on_host=True))

    def _least_visible(self, x: np.ndarray, y: np.ndarray) -> np.ndarray | float:
        """The prior leaves out sources that could not be seen."""
        if self.visibility is None:
            return 0.0
        probes = self.model.fixed | self.scene.shared | self.typical | {"x": x, "y": y, "strength": 1.0}
        with np.errstate(divide="ignore"):
            return 1 / self.visibility.margins(self.further, probes)[0][0]

    def _limits(self, own: Signature, score: float) -> np.ndarray:
        subsample = Subsample.of(own, self.readings.weight, self.noise)
        critical = subsample.strength_for(4.0)
        for _ in range(2):  # The Occam factor changes only slowly with the strength.
            cost = np.maximum(-np.log(self.odds * self._prior_mass(own, critical)), 0.5)
            critical = subsample.strength_for(cost)
        # It matters where one reading sees the source: a likelihood with tails can call that an outlier.
        scatter = SCATTER_WITH_TAILS if self.noise.is_robust else SCATTER
        for_scatter, limit = subsample.strength_for(cost + score * scatter) - critical, critical
        for _ in range(6):
            limit = critical + np.hypot(score * subsample.estimate_sd(critical, limit), for_scatter)
        # The limit runs away where the background or a known source can absorb the whole signal.
        return np.where(limit * own.signal.max(axis=1) < BOUNDLESS * (self.mean.max() + 100), limit, np.inf)

    def _prior_mass(self, own: Signature, strength: np.ndarray) -> np.ndarray:
        """The prior mean, over all sources, of their likelihood relative to this one's."""
        precision = (
            self.readings.weight / self.noise.with_mean(self.mean + strength[:, None] * own.signal).variance
        )
        rivals = self.rivals
        weighted = precision * own.unabsorbed * strength[:, None]
        whole = np.sum(weighted * own.unabsorbed, axis=1) * strength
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
        shared = self.model.fixed | self.scene.shared
        ideal, plain = replace(self.further, fixed={}), {k: v for k, v in shared.items() if k != "dead_time"}
        # The slope of the counts by the true rate: dead time takes its share twice.
        slope = (1 - self.mean / self.readings.exposure * shared.get("dead_time", 0)) ** 2
        signals, remainders = [], []
        for rows in np.array_split(np.arange(len(x)), math.ceil(len(x) * len(self.mean) / ROOM)):
            values: dict[str, Any] = self.typical | {"x": x[rows], "y": y[rows], "strength": 1.0}
            values = {name: np.reshape(value, (1, -1, 1, 1)) for name, value in values.items()}
            probe = Scene(values, True, plain)
            signal = ideal.expected(probe, self.readings).signal.sum(WINDOW)
            change = signal
            if isinstance(self.predicted, Correlated):
                change = self.predicted.surprise(signal, self.readings, shared)
            signals.append(signal * slope)
            remainders.append(self._unabsorbed(change) * slope)
        return Signature(np.concatenate(signals), np.concatenate(remainders))

    def _unabsorbed(self, change: np.ndarray) -> np.ndarray:
        """What is left of a change in the counts once the answer's own parameters have adjusted to it."""

        def left(pull: np.ndarray) -> np.ndarray:
            return change - pull @ self.slack @ self.slack.T / np.where(self.scale, self.scale, np.inf)

        pull = change * self.scale
        fitted = left(pull)
        if not self.noise.is_robust or self.readings.weight.sum() <= 1:
            return fitted
        # The highest reading may instead be called an outlier, and then it moves nothing else.
        ignored = left(np.minimum(pull, np.partition(pull, -2, axis=1)[:, -2, None]))
        return np.where(np.abs(ignored) < np.abs(fitted), ignored, fitted)

    def _slack(self) -> np.ndarray:
        """An orthonormal basis, in sds, of the changes that the answer's own parameters can make."""
        by = self.model.jacobian(self.scene, self.readings)
        columns = np.column_stack([*by.components.values(), *by.shared.values()]) * self.scale[:, None]
        lengths = np.linalg.norm(columns, axis=0)
        basis, sizes, _ = np.linalg.svd(columns[:, lengths > 0] / lengths[lengths > 0], full_matrices=False)
        return basis[:, sizes > 1e-6]


def _some_readings(problem: Problem) -> Readings:
    """All readings or, of very many with no field, a sample whose weights make up for the rest."""
    readings, size = problem.readings._replace(bands=None, log_odd_spectrum=None), len(problem.survey)
    if readings.predecessors is not None or size <= MOST_READINGS:
        return readings
    rows = np.random.default_rng(0).permutation(size)[:MOST_READINGS]
    some = jax.tree.map(lambda column: column[..., rows] if np.ndim(column) else column, readings)
    return some._replace(weight=some.weight * size / len(rows))
