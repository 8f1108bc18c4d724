"""A background that varies over the ground, integrated out of the likelihood.

The background's relative deviation from its level is a Gaussian process. Sampling it would take
a thousand parameters for one flight. Instead the readings are put in an order, and each one's
background is predicted from what the sources leave unexplained in the readings before it
(Vecchia, 1988). The product of these conditionals is a proper likelihood of the sources with the
field's uncertainty in it, and its cost grows only linearly with the survey.

Readings go in compact blocks. Each block is conditioned on its own earlier members and on the
nearest groups of earlier blocks. Where single readings are noisy, a group is several of them.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from radjax.runtime.arrays import fusion_barrier

BLOCK, NEIGHBOURS = 16, 32
GROUP_SIZES = (1, 4, 16)
LEAST_SHARE = 0.05  # The least share of its level that the background is predicted to keep.
WORK = 8  # What the prediction costs for each reading, in the units of `Model.work`.


class Predictor(NamedTuple):
    """The linear predictor of each reading's background, relative to the level."""

    shares: Any  # Each reading's weight in its group's mean.
    neighbours: Any  # block × NEIGHBOURS: the groups that a block is conditioned on; see `gather`.
    weights: Any  # block × BLOCK × (NEIGHBOURS + BLOCK); zero on the reading itself and on later ones.
    limit: Any  # A deviation beyond this is not the field's, and says no more about its neighbours.
    variance: Any  # Of the prediction, in counts squared.
    # The most signal to which model error applies. Since the field can make up for a source's mean, a
    # source would otherwise be a free way to add variance wherever the readings are rough.
    signal_limit: Any

    def predict(self, deviation: Any) -> Any:
        """The background over its level, from all readings' deviations on a last axis, in JAX or NumPy."""
        return (1 + self.linear(fusion_barrier(deviation.clip(-self.limit, self.limit)))).clip(LEAST_SHARE)

    def linear(self, deviation: Any) -> Any:
        """The predicted deviations, with no limits."""
        known = gather(deviation, self.shares, self.neighbours)
        if isinstance(known, np.ndarray):
            return (self.weights @ known[..., None]).reshape(deviation.shape)
        return jnp.einsum("bik,bk->bi", self.weights, known, precision="highest").ravel()


def gather(values: Any, shares: Any, neighbours: Any) -> Any:
    """For each block, the means of its neighbouring groups and then its own readings.

    Groups of every size are numbered in one row, smallest first, so one program serves all sizes.
    """
    xp, batch = values.__array_namespace__(), values.shape[:-1]
    sums = [values * shares]
    for _ in GROUP_SIZES[1:]:
        sums.append(sum(sums[-1][..., member::4] for member in range(4)))
    means = xp.concatenate(sums, axis=-1)
    around = means.take(neighbours, axis=-1, mode="clip")
    return xp.concatenate([around, values.reshape(*batch, -1, BLOCK)], axis=-1)


def compact_order(x: np.ndarray, y: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """An order in which every group and block is a compact patch, however the survey is turned."""
    points, order = x - x.mean() + 1j * (y - y.mean()), np.arange(len(x))
    points *= np.exp(-1j * np.angle(counts @ points))  # Axes that turn with the survey settle all ties.
    pending = [(0, len(x))]
    while pending:
        start, stop = pending.pop()
        grain = BLOCK if stop - start > BLOCK else GROUP_SIZES[1]
        offsets = points[order[start:stop]] - points[order[start:stop]].mean()
        # Along the patch's long axis, nudged off any line of symmetry.
        along = (
            offsets * np.exp(-0.5j * np.angle(offsets @ offsets + 1e-3j * np.vdot(offsets, offsets)))
        ).real
        order[start:stop] = order[start:stop][np.argsort(along, kind="stable")]
        if stop - start > grain:
            middle = start + grain * max(round((stop - start) / 2 / grain), 1)
            pending += [(start, middle), (middle, stop)]
    return order


def earlier_neighbours(points: np.ndarray, size: int) -> np.ndarray:
    """For each block of complex points, the nearest groups of `size` in earlier blocks; -1 for none."""
    groups, blocks = points.reshape(-1, size).mean(axis=1), points.reshape(-1, BLOCK)
    nearest = np.full((len(blocks), NEIGHBOURS), -1, np.int32)
    first = sum(len(points) // smaller for smaller in GROUP_SIZES if smaller < size)
    for block, members in enumerate(blocks[1:], 1):
        distances = np.abs(groups[: block * BLOCK // size] - members.mean())
        close = np.argpartition(distances, min(4 * NEIGHBOURS, len(distances) - 1))[: 4 * NEIGHBOURS]
        gaps = np.abs(groups[close, None] - members).min(axis=1)
        nearest[block, : len(close)] = first + close[np.argsort(gaps)[:NEIGHBOURS]]
    return nearest
