"""The posterior after a change of data, from the draws of the one before.

Reweighting the old draws would fail just when new data matter most: one reading beside a source
leaves a handful of them, and none holds a source that only the new data show. So the old draws
only say where to climb. The modes that they reach, and any that a round of edits adds, make a
guide for the new posterior, and weighted draws from it mostly do without tempering.
The answer owes nothing to the old run's error, so a long chain of updates does not wear out.
"""

import numpy as np

from radjax.inference.position import Position
from radjax.inference.search import NEWS, Search


def resume_search(search: Search, earlier: Position) -> None:
    """Climb from earlier draws, in NumPy and the new priors' latent coordinates; search on if need be."""
    # Each count that the draws hold gets its turn, however rare it was.
    by_count = [np.flatnonzero(earlier.count == count) for count in np.unique(earlier.count)]
    chosen = [search.rng.choice(by_count[turn % len(by_count)]) for turn in range(search.starts)]
    components = [np.asarray(earlier.components[: earlier.count[draw], :, draw]) for draw in chosen]
    search.start_from(components, np.asarray(earlier.shared)[:, chosen].T)
    if search.modes:
        before = search.total_mass()
        search.edit(search.modes[:1])
        if search.total_mass() < before + NEWS:
            return
    search.run()
