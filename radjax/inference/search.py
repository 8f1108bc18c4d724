"""A best-first search for the posterior's modes, over all counts.

Each round takes the best modes not yet tried and edits them in many ways at once: it adds a
component where the residuals or the prior suggest, splits one, removes one, or removes one and
adds another. Every edit is then climbed to its own mode. The search only informs the guide, so
nothing here needs to be exact.
"""

from collections.abc import Sequence

import jax
import numpy as np

from radjax.inference.guide import MAX_MODES
from radjax.inference.model import Model, TracedModel
from radjax.inference.modes import Mode, Spring, climb_from_best, laplace_fit
from radjax.inference.quantiles import KNOTS

TRIES = 16  # Random edits of which each climb starts from the best.
RELEVANT = 9.0  # Nats below the best mode at which another stops mattering.
PATIENCE = 2  # Rounds without news before the search ends.


class Search:
    """The modes found so far, and the means to find more."""

    def __init__(self, model: Model, traced: TracedModel, rng: np.random.Generator) -> None:
        self.model, self.traced, self.form, self.rng = model, traced, traced.form, rng
        self.starts = 32 if self.form.work <= 4096 else 16 if self.form.work <= 32768 else 8
        self.modes: list[Mode] = []
        self._tried: list[Mode] = []
        # A count that the prior rules out is still a step on the way to those above it.
        steps = -1e12 * np.arange(self.form.slots + 1, 0, -1)
        self._log_counts = np.maximum(np.asarray(traced.log_counts, float), steps)

    def log_mass(self, mode: Mode) -> float:
        return mode.log_mass + self._log_counts[mode.count]

    def best(self) -> list[Mode]:
        """The modes that the guide should have, the heaviest first."""
        floor = max(self.log_mass(self.modes[0]) - RELEVANT, -1e11) if self.modes else 0
        modes = [mode for mode in self.modes if self.log_mass(mode) > floor][: 4 * MAX_MODES]
        if len(modes) <= MAX_MODES:
            return modes
        # Climbs end all along a ridge or a ring. Favouring distant ones covers its far side too.
        chosen, gaps = [modes.pop(0)], dict.fromkeys(modes, 1e5)
        while len(chosen) < MAX_MODES:
            for mode, gap in gaps.items():
                gaps[mode] = min(gap, chosen[-1].distance(mode) if mode.count == chosen[0].count else 1e3)
            chosen.append(max(gaps, key=lambda mode: self.log_mass(mode) + np.log1p(gaps[mode]) / 2))
            del gaps[chosen[-1]]
        return chosen

    def start_from(self, components: Sequence[np.ndarray], shared: np.ndarray | None = None) -> list[Mode]:
        """Climb from these sets of latent components as they are; return the modes that were new."""
        rows = [row % len(components) for row in range(self.starts)]
        slots = np.zeros((self.starts, TRIES, self.form.slots, len(self.form.names)))
        for row, which in enumerate(rows):
            slots[row, :, : len(components[which])] = components[which]
        if shared is None:
            others = self.rng.normal(size=(self.starts, TRIES, self.form.shared_size))
            others[:, 0] = 0
        else:
            others = shared[rows, None].repeat(TRIES, axis=1)
        return self._climb(slots, others, np.array([len(components[which]) for which in rows]))

    def run(self) -> None:
        """Search until new rounds bring nothing that matters."""
        if not self.modes:
            none = np.zeros((0, len(self.form.names)))
            if self.form.shared_size:
                self.start_from([none])
            if not self.modes:  # Nothing to climb, or a model that cannot do without a component.
                self.modes = [
                    Mode(
                        none,
                        np.zeros(self.form.shared_size),
                        none,
                        np.eye(self.form.shared_size),
                        -1e30,
                        -1e30,
                        none,
                    )
                ]
                self.modes = self.start_from([none]) or self.modes
        stale, regroupings = 0, 0
        for _ in range(3 * self.form.slots + 6):
            parents, before = self._promising(), self._total()
            if parents and stale < PATIENCE:
                self._tried += parents
                self.edit(parents)
            elif regroupings < self.modes[0].count - 3:
                regroupings += 1
                self._regroup(self.modes[0])
            else:
                return
            stale = 0 if self._total() > before + 0.3 else stale + 1

    def edit(self, parents: Sequence[Mode]) -> list[Mode]:
        """One round of edits to `parents`; returns the modes that were new."""
        sizes = [len(rows) for rows in np.array_split(np.arange(self.starts), len(parents))]
        edits = [self._edits(parent, size) for parent, size in zip(parents, sizes, strict=True)]
        return self._climb(*map(np.concatenate, zip(*edits, strict=True)))

    def _regroup(self, parent: Mode) -> None:
        """Replace a few neighbours by as many, or one fewer, between them.

        A row of components can settle in the gaps between the true ones, and no single edit frees it.
        """
        rng, count, parameters = self.rng, parent.count, len(self.form.names)
        where = parent.components[:, [name != self.form.amount for name in self.form.names]]
        gaps = np.linalg.norm(where[:, None] - where, axis=-1) + np.diag(np.full(count, np.inf))
        slots = np.zeros((self.starts, TRIES, self.form.slots, parameters))
        counts = count - (rng.random(self.starts) < 0.7) * (self._log_counts[count - 1] > -1e11)
        for row in range(self.starts):
            chain = [int(rng.integers(count))]
            for _ in range(rng.integers(2, min(count, 6))):
                near = gaps[chain[-1]] * rng.uniform(1, 1.5, count)
                near[chain] = np.inf
                chain.append(int(near.argmin()))
            along = rng.uniform(0.25, 0.75, (TRIES, len(chain) - 1, 1))
            between = along * parent.components[chain[:-1]] + (1 - along) * parent.components[chain[1:]]
            others = np.vstack([np.delete(parent.components, chain, axis=0), parent.components[chain[-1]]])
            slots[row, :, : len(chain) - 1], slots[row, :, len(chain) - 1 : count] = between, others
        self._climb(slots, np.broadcast_to(parent.shared, (self.starts, TRIES, len(parent.shared))), counts)

    def _total(self) -> float:
        return float(np.logaddexp.reduce([self.log_mass(mode) for mode in self.modes]))

    def _promising(self) -> list[Mode]:
        """The two best untried modes. One with a component too many may hide a better arrangement."""
        best = self.modes[0]
        near = [mode for mode in self.modes if self.log_mass(mode) > self.log_mass(best) - RELEVANT]
        larger = [mode for mode in self.modes if mode.count == best.count + 1][:1]
        return [mode for mode in dict.fromkeys([best, *larger, *near]) if mode not in self._tried][:2]

    def _edits(self, parent: Mode, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rng, count, parameters = self.rng, parent.count, len(self.form.names)
        rows, place = np.arange(size), (np.arange(size) + rng.random()) / size
        removes = (count > 0) & ((place < 0.4) | (count == self.form.slots))
        adds = ~removes | (place > 0.1)
        slots: np.ndarray = np.zeros((size, self.form.slots, parameters))
        spreads = slots.copy()
        slots[:, :count], spreads[:, :count] = parent.components, parent.spreads
        # The least certain components come last, and are the likeliest to be wrong.
        victims = (count * np.sqrt(rng.random(size))).astype(int)
        removed, leeway = slots[rows, victims], spreads[rows, victims]
        for array in (slots, spreads):
            array[rows[removes], victims[removes]] = array[rows[removes], count - 1]
        kept = count - removes

        new = rng.normal(size=(size, TRIES, parameters)) * rng.uniform(1, 2, (size, TRIES, 1))
        kind = (rows + rng.integers(4)) % 4
        if self.model.suggest is not None and parent.residuals.size:
            guesses = self.model.suggest(rng, size * TRIES, parent.residuals, self.model.data)
            new[kind < 2] = self.traced.latent_on_host(guesses).reshape(new.shape)[kind < 2]
        # Put back some way off, a component can find its mirror image, or go round a detector.
        kicks = rows[removes & (kind % 2 == 0)]
        directions = rng.normal(size=(len(kicks), TRIES, parameters))
        directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
        lengths = np.minimum(leeway[kicks].max(axis=1) * np.exp(rng.uniform(1, 3, len(kicks))), 1)
        new[kicks] = removed[kicks, None] + lengths[:, None, None] * directions
        slots = slots[:, None].repeat(TRIES, axis=1)
        splits = rows[(kind == 3) & (kept > 0) & adds]
        hosts = (kept[splits] * rng.random(len(splits))).astype(int)
        reach = np.minimum(spreads[splits, hosts] * np.exp(rng.uniform(0.5, 4, (len(splits), 1))), 0.5)
        offsets = reach[:, None] * rng.normal(size=(len(splits), TRIES, parameters))
        new[splits] = slots[splits, :, hosts] + offsets
        slots[splits, :, hosts] -= offsets
        if self.form.amount is not None:
            column = self.form.names.index(self.form.amount)
            table, share = np.asarray(self.traced.tables)[column], rng.uniform(0.1, 0.9, (len(splits), TRIES))
            whole = np.interp(new[splits, :, column] - offsets[..., column], KNOTS, table)
            new[splits, :, column] = np.interp(share * whole, table, KNOTS).clip(-4.5, 4.5)
            slots[splits, :, hosts, column] = np.interp((1 - share) * whole, table, KNOTS).clip(-4.5, 4.5)
        slots[rows[adds], :, kept[adds]] = new[adds]
        return slots, np.broadcast_to(parent.shared, (size, TRIES, len(parent.shared))), kept + adds

    def _climb(self, slots: np.ndarray, shared: np.ndarray, counts: np.ndarray) -> list[Mode]:
        candidates = np.concatenate([slots.reshape(self.starts, TRIES, -1), shared], axis=-1).transpose(
            2, 0, 1
        )
        slack = Spring(*np.zeros((2, self.starts, len(candidates))))
        peaks = jax.device_get(climb_from_best(self.traced, candidates, counts.astype(np.int32), slack))
        new: list[Mode] = []
        for row in self._distinct(peaks.flat, peaks.log_height, counts):
            count, height = int(counts[row]), float(peaks.log_height[row])
            rivals = [mode for mode in self.modes if mode.count == count]
            if height < max([mode.log_height for mode in rivals], default=-np.inf) - 2 * RELEVANT:
                continue
            mode = laplace_fit(self.form, count, peaks, row, height)
            twin = next(
                (
                    rival
                    for rival in rivals
                    if abs(rival.log_height - height) < 5 and rival.distance(mode) < 3
                ),
                None,
            )
            if twin is None:
                new.append(mode)
                self.modes.append(mode)
            elif height > twin.log_height + 0.3:
                self.modes = [mode if other is twin else other for other in self.modes]
        self.modes.sort(key=self.log_mass, reverse=True)
        return new

    def _distinct(self, flat: np.ndarray, heights: np.ndarray, counts: np.ndarray) -> list[int]:
        """The highest few climbs of each count, less those that end where a higher one does."""
        components = self.form.position(flat.T, counts).components
        # Two sums over the live slots tell peaks apart whatever their labels, mirror images too.
        live = components * (np.arange(self.form.slots)[:, None, None] < counts)
        marks = np.vstack([live.sum(axis=0), np.abs(live).sum(axis=0), heights / 10]).T
        with np.errstate(invalid="ignore"):
            same = (np.abs(marks[:, None] - marks).max(axis=-1) < 0.01) & (counts[:, None] == counts)
        rows: list[int] = []
        for row in np.argsort(-heights).tolist():
            if (
                heights[row] > -np.inf
                and not same[row, rows].any()
                and np.sum(counts[rows] == counts[row]) < MAX_MODES
            ):
                rows.append(row)
        return rows
