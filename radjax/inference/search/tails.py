"""Further Laplace fits along a mode's long, curved tails.

A normal fit at the peak reaches such a tail so seldom that intervals come out too short. So each
coordinate in turn is dragged outwards on a soft spring while the rest follow. Where the
posterior gives way much further than its fit would, a second fit is made at that place.
"""

import numpy as np

from radjax.inference.search.climbing import Climbs, Spring, climb
from radjax.inference.search.edits import TRIES
from radjax.inference.search.modes import Mode, laplace_fit
from radjax.model.model import TracedModel

# The spring's rest, near and far, and its sd, in marginal sds. A normal gives way by a fifth of the pull.
PULL, FAR_PULL, SOFTNESS = 7.0, 13.0, 2.0
DEEPEST = 9.0  # Nats below the peak at which a tail stops mattering.
MOST = 3


def tail_fits(model: TracedModel, mode: Mode, starts: int) -> list[Mode]:
    """Fits in the tails of `mode` that its own fit underrates most."""
    spec = model.spec
    used, spreads = mode.coordinates(spec), np.sqrt(np.diag(mode.covariance))
    if not len(used):
        return []
    rows = np.arange(starts)
    near = starts * 3 // 4  # The remaining starts pull the least certain coordinates further.
    dragged = mode.least_certain_first()[rows % near // 2 % len(used)]
    pulls = np.where(rows < near, PULL, FAR_PULL) * (1 - 2 * (rows % 2))
    start = np.zeros(len(spec.rows))
    start[used] = mode.centre
    spring = Spring(np.zeros((starts, len(start))), np.tile(start, (starts, 1)))
    spring.stiffness[rows, used[dragged]] = (SOFTNESS * spreads[dragged]) ** -2
    spring.rest[rows, used[dragged]] += pulls * spreads[dragged]
    tries, counts = np.tile(start, (starts, TRIES, 1)), np.full(starts, mode.count, np.int32)
    peaks = climb(model, Climbs(tries, counts, spring, np.zeros(starts, bool)))

    heights = peaks.log_height + (spring.stiffness * (peaks.flat - spring.rest) ** 2).sum(axis=1) / 2
    offsets = peaks.flat[:, used] - mode.centre
    drops = mode.log_height - heights
    underrated = (offsets * np.linalg.solve(mode.covariance, offsets.T).T).sum(axis=1) / 2 - drops
    fits: list[Mode] = []
    for row in np.argsort(drops - np.minimum(underrated, 4)):
        if drops[row] < DEEPEST and underrated[row] > 1.5 and len(fits) < MOST:
            fit = laplace_fit(spec, mode.count, peaks, row, float(heights[row]))
            if all(other.distance(fit) > 4 for other in [mode, *fits]):
                fits.append(fit)
    return fits
