"""A weighted subsample of the readings, for working out what they would say of a source at a place.

Ranked by their information, the first few count singly and each later one stands for a growing run of
its neighbours in rank. So a place costs the same in a survey of any size.
"""

from typing import NamedTuple, Self

import jax
import numpy as np

from radjax.radiation.model.noise import Noise

SINGLE, RUNS = 32, 40


class Signature(NamedTuple):
    """The counts that a source of unit strength adds, as place × reading."""

    signal: np.ndarray
    unabsorbed: np.ndarray  # What remains once the background and the known sources have adjusted.


class Subsample(NamedTuple):
    """Each array is place × reading of the subsample."""

    signal: np.ndarray
    unabsorbed: np.ndarray
    weight: np.ndarray  # How many readings each stands for.
    noise: Noise  # Without the source.

    @classmethod
    def of(cls, own: Signature, weight: np.ndarray, noise: Noise) -> Self:
        size = len(weight)
        ends = np.geomspace(min(SINGLE, size), size, RUNS).round().astype(int)
        edges = np.union1d(np.arange(ends[0]), ends)
        information = own.unabsorbed**2 * (weight / noise.variance)
        rows = np.argsort(-information.astype(np.float32), axis=1)[:, (edges[:-1] + edges[1:]) // 2]
        signal, unabsorbed = (np.take_along_axis(array, rows, axis=1) for array in own)
        noise = jax.tree.map(lambda column: column[rows] if np.ndim(column) else column, noise)
        return cls(signal, unabsorbed, weight[rows] * np.diff(edges), noise)

    def variance(self, strength: np.ndarray) -> np.ndarray:
        return self.noise.with_mean(self.noise.mean + strength[:, None] * self.signal).variance

    def strength_for(self, nats: np.ndarray | float) -> np.ndarray:
        """The strength that is expected to beat its own absence by `nats`, by bisection of its logarithm."""
        information = np.sum(self.weight * self.unabsorbed**2 / (self.noise.variance + 1e-3), axis=1)
        # Were the noise normal and constant, an eighth of this would be the answer.
        strength = np.sqrt(2 * nats / (information + 1e-60)) * 8
        for step in 4.0 ** (0.5 ** np.arange(-1, 8)):
            truth = self.noise.mean + strength[:, None] * self.signal
            absent = np.maximum(truth - strength[:, None] * self.unabsorbed, self.noise.mean / 20 + 1e-9)
            nats_each = self.noise.with_mean(truth).divergence(self.noise.with_mean(absent))
            is_enough = np.sum(self.weight * nats_each, axis=1) > nats
            strength = strength * np.where(is_enough, 1 / step, step)
        return strength

    def estimate_sd(self, critical: np.ndarray, strength: np.ndarray) -> np.ndarray:
        """At this true strength, of an estimate that weighs readings as the likelihood does at `critical`."""
        shares = self.unabsorbed / self.variance(critical)
        shares /= np.sum(self.weight * shares * self.unabsorbed, axis=1, keepdims=True) + 1e-100
        return np.sqrt(np.sum(self.weight * shares**2 * self.variance(strength), axis=1))
