"""The readings that would tell of a source at a place, and how much they would say.

Ranked by what they tell, the first few count singly and each later one stands for a growing run of
its neighbours in rank. So a place costs the same in a survey of any size.
"""

from typing import NamedTuple, Self

import jax
import numpy as np

from radjax.radiation.planning_noise import Noise

SINGLE, RUNS = 32, 40


class Signature(NamedTuple):
    """The counts that a source of unit strength adds, as place × reading."""

    signal: np.ndarray
    telling: np.ndarray  # What remains after the ground, the background and the known sources have adjusted.


class Witnesses(NamedTuple):
    """Each array is place × witness."""

    signal: np.ndarray
    telling: np.ndarray
    mean: np.ndarray  # Without the source.
    weight: np.ndarray  # How many readings each stands for.
    noise: Noise

    @classmethod
    def of(cls, own: Signature, mean: np.ndarray, weight: np.ndarray, noise: Noise) -> Self:
        size = len(mean)
        ends = np.geomspace(min(SINGLE, size), size, RUNS).round().astype(int)
        edges = np.union1d(np.arange(ends[0]), ends)
        say = own.telling**2 * (weight / noise.variance(mean))
        rows = np.argsort(-say.astype(np.float32), axis=1)[:, (edges[:-1] + edges[1:]) // 2]
        signal, telling = (np.take_along_axis(array, rows, axis=1) for array in own)
        noise = jax.tree.map(lambda column: column[rows] if np.ndim(column) else column, noise)
        return cls(signal, telling, mean[rows], weight[rows] * np.diff(edges), noise)

    def variance(self, strength: np.ndarray) -> np.ndarray:
        return self.noise.variance(self.mean + strength[:, None] * self.signal)

    def strength_for(self, nats: np.ndarray | float) -> np.ndarray:
        """The strength that is expected to beat its own absence by `nats`, by bisection of its logarithm."""
        information = np.sum(self.weight * self.telling**2 / self.noise.variance(self.mean + 1e-3), axis=1)
        # Were the noise normal and constant, an eighth of this would be the answer.
        strength = np.sqrt(2 * nats / (information + 1e-60)) * 8
        for step in 4.0 ** (0.5 ** np.arange(-1, 8)):
            truth = self.mean + strength[:, None] * self.signal
            absent = np.maximum(truth - strength[:, None] * self.telling, self.mean / 20 + 1e-9)
            is_enough = np.sum(self.weight * self.noise.log_ratio(truth, absent), axis=1) > nats
            strength = strength * np.where(is_enough, 1 / step, step)
        return strength

    def estimate_sd(self, critical: np.ndarray, strength: np.ndarray) -> np.ndarray:
        """At this true strength, of an estimate that weighs readings as the likelihood does at `critical`."""
        shares = self.telling / self.variance(critical)
        shares /= np.sum(self.weight * shares * self.telling, axis=1, keepdims=True) + 1e-100
        return np.sqrt(np.sum(self.weight * shares**2 * self.variance(strength), axis=1))
