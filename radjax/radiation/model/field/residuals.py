"""Fitting the background field's amplitude and length by maximum likelihood, on the host."""

import math
from collections.abc import Callable
from copy import copy
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from radjax.model.model import Scene
from radjax.radiation.model.field.predictor import (
    BLOCK,
    GROUP_SIZES,
    LEAST_SHARE,
    NEIGHBOURS,
    Predictor,
    earlier_neighbours,
    gather,
)
from radjax.radiation.model.model import RadiationModel
from radjax.radiation.model.readings import WINDOW, Readings

FITTED_BLOCKS = 96  # Enough to fix three numbers.
DEGREES, SCALE = 8, 0.82  # A Student-t that shrugs off outliers, and its squared scale on normal noise.
LIMIT = 5.0  # Standard deviations.
NEARBY = 13  # Readings that judge how far those at one place disagree; more than a sharp peak spans.
DISCORD = 2.0  # Their squared disagreement, over the usual, that chance may well reach.
UNKNOWN = 1e12  # The noise variance of padding, relative to the level.


class Hyperparameters(NamedTuple):
    """A Matérn process of relative deviations from the background's level."""

    amplitude: float  # Its sd; 0 for a constant background.
    length: float  # Metres, at which its correlation is about a half.
    roughness: float  # The sd of what differs from one reading to the next, beyond counting noise.
    group: int  # Readings in each group of neighbours.
    is_smooth: bool = True  # Matérn 3/2, as seen from the air; or 1/2, with detail at every scale.

    def correlation(self, distances: np.ndarray) -> np.ndarray:
        scaled = np.minimum(distances * ((math.sqrt(3) if self.is_smooth else math.log(2)) / self.length), 30)
        return (1 + scaled) * np.exp(-scaled) if self.is_smooth else np.exp(-scaled)


class Residuals:
    """What some sources leave unexplained of the gross counts, relative to a constant background."""

    def __init__(
        self,
        model: RadiationModel,
        readings: Readings,
        scene: Scene,
        neighbours: Callable[[int], np.ndarray] | None = None,
    ) -> None:
        self.model, self.readings, self.scene = model.without_field(), readings, scene
        self._neighbours = neighbours or cache(partial(earlier_neighbours, readings.x + 1j * readings.y))
        expected = self.model.expected(scene, readings)
        signal = self.signal = expected.signal.sum(WINDOW)
        blur = np.broadcast_to(expected.variance, expected.signal.shape).sum(WINDOW)
        shape, left = (
            readings.exposure * readings.background.sum(WINDOW),
            readings.counts.sum(WINDOW) - signal,
        )
        of_signal = signal + (scene.shared["signal_error"] * signal) ** 2 + blur
        self.level = _level(left, shape, of_signal, readings.weight) * shape
        self.deviation = readings.weight * (left / self.level - 1)
        noise = (self.level + of_signal) / self.level**2 + readings.background_variance
        self.noise = np.where(readings.weight > 0, noise, UNKNOWN * (1 + noise))
        self._layouts: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def keeping(self, live: np.ndarray) -> Residuals:
        """The residuals with only these of the sources."""
        return Residuals(self.model, self.readings, self.scene._replace(live=live), self._neighbours)

    @cached_property
    def is_patchy(self) -> bool:
        """A quick, lenient test: whether readings of one group or block deviate alike."""
        scores = np.tanh(self.deviation / np.sqrt(self.noise) / 3)
        scores = self.readings.weight * (scores - np.average(scores, weights=self.readings.weight))
        for size in GROUP_SIZES[1:]:
            sums, squares = (values.reshape(-1, size).sum(axis=1) for values in (scores, scores**2))
            if np.sum(sums**2 - squares) > 2.5 * np.sqrt(2 * (squares @ squares - np.sum(scores**4)) + 1e-9):
                return True
        return False

    def penalised_score(self, field: Hyperparameters) -> float:
        """The log-likelihood less a Schwarz penalty for each source, in nats."""
        each = 1.5 * math.log(self.readings.weight.sum()) + 2
        return self._score(field) - each * int(np.sum(self.scene.live))

    def even(self) -> Hyperparameters:
        """The best fit with no field, so with roughness alone."""
        fields = [Hyperparameters(0, 1, roughness, 1) for roughness in np.geomspace(0.005, 1, 16)]
        return max(fields, key=self._score)

    def varying(self, start: Hyperparameters | None = None) -> Hyperparameters:
        """The best field: of the same order as `start`, or else of either."""
        if start is not None:
            return self._climb(start)
        smooth = self._climb(None)
        rough = self._climb(smooth._replace(length=2 * smooth.length, is_smooth=False))
        return max(smooth, rough, key=self._score)

    def _climb(self, start: Hyperparameters | None) -> Hyperparameters:
        """A compass search on the logarithms of amplitude, length and roughness."""
        points = (self.readings.x + 1j * self.readings.y)[self.readings.weight > 0]
        extent = 2 * np.abs(points - points.mean()).max() or 1.0
        # A shorter length would be no more than roughness.
        shortest = max(np.median(np.abs(np.diff(points))), extent * 1e-4)
        low, high = np.log([[0.01, shortest, 0.005], [10, max(extent, shortest), 1]])
        some = slice(None, None, math.ceil(len(self.noise) / BLOCK / FITTED_BLOCKS))
        score = cache(lambda field: self._score(field, some))
        best = start or Hyperparameters(0.2, math.sqrt(shortest * extent), 0.02, GROUP_SIZES[1])
        for step in (1.0, 0.4, 0.15)[start is not None :]:
            before = None
            while best != before:
                before = best
                for move in step * np.vstack([np.eye(3), [1, 1, 0]]):
                    for sign in (1, -1):
                        values = np.exp(np.clip(np.log(best[:3]) + sign * move, low, high).round(9))
                        trial = Hyperparameters(values[0], values[1], values[2], *best[3:])
                        if score(trial) > score(best) + 0.2:
                            best = trial
                            break
            if step == 0.4:
                # Larger groups reach further, so they win a near tie.
                options = [best._replace(group=size) for size in self._group_sizes()]
                best = max(options, key=lambda field: score(field) + math.log(field.group))
        return best

    def predictor(self, field: Hyperparameters) -> Predictor:
        """The predictor that the likelihood uses."""
        local = self._with_discord(field)._with_discord(field)
        shares, neighbours, _ = local._layout(field.group)
        factor = np.linalg.cholesky(local._covariance(field, slice(None)))
        spread = factor.diagonal(axis1=1, axis2=2)[:, NEIGHBOURS:]
        weights = np.tril(-spread[..., None] * np.linalg.inv(factor)[:, NEIGHBOURS:], NEIGHBOURS - 1)
        variance = self.readings.weight * (spread.ravel() ** 2 - self.noise - field.roughness**2).clip(0)
        # Numbers too small to matter would be subnormal in single precision, which is slow.
        weights[np.abs(weights) < 1e-8] = 0
        made = Predictor(shares, neighbours.clip(0), weights, self._limit(field), variance, 2 * self.signal)
        # As in `_score`, but fixed here, or the sampler would invent far sources to tune it.
        return made._replace(variance=variance * (self.level * made.predict(self.deviation)) ** 2)

    def _with_discord(self, field: Hyperparameters) -> Residuals:
        """With more noise wherever most readings contradict their neighbours, as two passes may."""
        distances = self._layout(field.group)[2]
        precision = np.linalg.inv(self._covariance(field, slice(None)))[:, NEIGHBOURS:]
        variance = 1 / precision[..., NEIGHBOURS:].diagonal(axis1=1, axis2=2)
        left_out = variance * (precision @ self._known(field)[..., None])[..., 0]
        nearby = np.argsort(distances[:, NEIGHBOURS:, NEIGHBOURS:], kind="stable")[..., :NEARBY]
        squares = np.take_along_axis((left_out**2 / variance)[:, None], nearby, axis=-1)
        excess = np.median(squares, axis=-1) / 0.455 - DISCORD  # That is the median of a normal's square.
        noisier = copy(self)
        noisier.noise, noisier._layouts = self.noise + (variance * excess.clip(0)).ravel(), {}
        return noisier

    def _group_sizes(self) -> list[int]:
        """Those that reach readings which a smaller one does not."""
        return [size for size in GROUP_SIZES if size <= 4 or len(self.noise) > size * NEIGHBOURS / 4]

    def _limit(self, field: Hyperparameters) -> np.ndarray:
        return LIMIT * np.sqrt(field.amplitude**2 + field.roughness**2 + self.noise)

    def _layout(self, group: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Readings' shares in their groups, each block's neighbours, and the distances among all those."""
        if group not in self._layouts:
            precision, neighbours = 1 / self.noise.reshape(-1, group), self._neighbours(group)
            shares = (precision / precision.sum(axis=1, keepdims=True)).ravel()
            points = gather(self.readings.x + 1j * self.readings.y, shares, neighbours)
            self._layouts[group] = shares, neighbours, np.abs(points[:, None] - points[..., None])
        return self._layouts[group]

    def _known(self, field: Hyperparameters) -> np.ndarray:
        limit, (shares, neighbours, _) = self._limit(field), self._layout(field.group)
        return gather(self.deviation.clip(-limit, limit), shares, neighbours)

    def _covariance(self, field: Hyperparameters, blocks: slice) -> np.ndarray:
        shares, neighbours, distances = self._layout(field.group)
        noise = gather(self.noise + field.roughness**2, shares**2, neighbours)
        noise[:, :NEIGHBOURS][neighbours < 0] = UNKNOWN
        covariance = field.amplitude**2 * field.correlation(distances[blocks])
        np.einsum("bii->bi", covariance)[:] += noise[blocks]
        return covariance

    def _score(self, field: Hyperparameters, blocks: slice = slice(None)) -> float:
        def own(values: np.ndarray) -> np.ndarray:
            return values.reshape(-1, BLOCK)[blocks]

        miss, spread = own(self.deviation), np.sqrt(own(self.noise) + field.roughness**2)
        if field.amplitude:
            known = self._known(field)[blocks]
            # Bordered by the data, a Cholesky factor has the whitened data as its last row.
            bordered = np.full((len(known), known.shape[1] + 1, known.shape[1] + 1), 1e100)
            bordered[:, :-1, :-1], bordered[:, -1, :-1] = self._covariance(field, blocks), known
            factor = np.linalg.cholesky(bordered)
            spread = factor.diagonal(axis1=1, axis2=2)[:, NEIGHBOURS:-1]
            predicted = known[:, NEIGHBOURS:] - spread * factor[:, -1, NEIGHBOURS:-1]
            miss, noise = miss - predicted, own(self.noise)
            # A higher background varies more; without that, its peaks would pass for sources.
            spread = np.sqrt(noise + (spread**2 - noise).clip(0) * (1 + predicted).clip(LEAST_SHARE) ** 2)
        tails = (DEGREES + 1) / 2 * np.log1p((miss / spread) ** 2 / (DEGREES * SCALE))
        return -float(np.sum(own(self.readings.weight) * (tails + np.log(spread * own(self.level)))))


def _level(left: np.ndarray, shape: np.ndarray, of_signal: np.ndarray, weight: np.ndarray) -> float:
    """The factor on `shape` that best gives `left`, with little say for readings near a source or far off."""
    least = 0.5 / (weight @ shape)
    level = max(np.median((left / shape)[weight > 0]), least)
    for _ in range(4):
        variance = level * shape + 1 + of_signal + (0.3 * level * shape) ** 2
        miss, precision = left - level * shape, weight * shape / variance
        step = precision @ miss.clip(-4 * np.sqrt(variance), 4 * np.sqrt(variance)) / (precision @ shape)
        level = max(level + step, least)
    return float(level)
