"""A best-first search for the posterior's modes, over all counts.

Each round takes the best modes not yet tried and edits them in many ways at once. Every edit is
then climbed to its own mode. The search only informs the guide, so nothing here needs to be exact.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, combinations, islice
from typing import Any

import numpy as np

from radjax.inference.guide.mixture import MAX_MODES
from radjax.inference.search.climbing import Climbs, Peak, Spring, climb
from radjax.inference.search.edits import TRIES, Starts, regroupings, single_edits
from radjax.inference.search.modes import Mode, laplace_fit
from radjax.model.model import Model, Scene, TracedModel
from radjax.model.position import Position
from radjax.runtime.devices import in_parallel

RELEVANT = 9.0  # Nats below the best mode at which another stops mattering.
MIN_GAIN_NATS, PATIENCE = 0.3, 3  # The search ends after so many rounds that gain fewer nats than this.
MOST_SEARCHES, DISAGREEMENT_NATS = 4, 1.0  # Laplace's estimates of one ridge differ by about so much.


class Search:
    """The modes found so far, and the means to find more."""

    def __init__(
        self,
        model: Model,
        traced: TracedModel,
        rng: np.random.Generator,
        start: Mapping[str, Any] | None = None,
    ) -> None:
        self.start = None if start is None else traced.latent_on_host(start)[: traced.spec.slots]
        self.model, self.traced, self.spec, self.rng = model, traced, traced.spec, rng
        self.starts = 32 if self.spec.work <= 4096 else 16 if self.spec.work <= 32768 else 8
        self.modes: list[Mode] = []
        self._tried: list[Mode] = []
        # A count that the prior rules out is still a step on the way to those above it.
        steps = -1e12 * np.arange(self.spec.slots + 1, 0, -1)
        self._log_counts = np.maximum(np.asarray(traced.log_counts, float), steps)

    def log_mass(self, mode: Mode) -> float:
        return mode.log_mass + self._log_counts[mode.count]

    def relevant(self) -> list[Mode]:
        """The modes that may hold mass that matters, the heaviest first."""
        floor = max(self.log_mass(self.modes[0]) - RELEVANT, -1e11) if self.modes else 0
        return [mode for mode in self.modes if self.log_mass(mode) > floor]

    def best(self) -> list[Mode]:
        """The modes that the guide should have, the heaviest first."""
        modes = self.relevant()[: 4 * MAX_MODES]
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
        slots = np.zeros((self.starts, TRIES, self.spec.slots, len(self.spec.names)))
        for row, which in enumerate(rows):
            slots[row, :, : len(components[which])] = components[which]
        if shared is None:
            others = self.rng.normal(size=(self.starts, TRIES, self.spec.shared_size))
            others[:, 0] = 0
        else:
            others = shared[rows, None].repeat(TRIES, axis=1)
        return self._climb(Starts(slots, others, np.array([len(components[which]) for which in rows])))

    def first_guess(self) -> tuple[np.ndarray, np.ndarray | None] | None:
        """The latent components and shared parameters of the best mode or, if there is none, the start."""
        if self.modes:
            return self.modes[0].components, self.modes[0].shared
        return None if self.start is None else (self.start, None)

    def run(self) -> None:
        """Search until new rounds bring nothing that matters."""
        if not self.modes:
            none = np.zeros((0, len(self.spec.names)))
            # From a start that is wrong, no single edit may lead back to no component.
            starts = ([] if self.start is None else [self.start]) + [none] * bool(self.spec.shared_size)
            if starts:
                self.start_from(starts)
            if not self.modes:  # Nothing to climb, or a model that cannot do without a component.
                shared = np.zeros(self.spec.shared_size)
                self.modes = [Mode(none, shared, none, np.eye(len(shared)), -1e30, -1e30, none)]
                self.modes = self.start_from([none]) or self.modes
        stale, regrouped = 0, 0
        for _ in range(3 * self.spec.slots + 6):
            if self.is_full():
                return
            parents, before = self._promising(), self.total_mass()
            if parents and stale < PATIENCE:
                self._tried += parents
                self.edit(parents)
            elif regrouped < self.modes[0].crowded() - 3:
                regrouped += 1
                self._climb(regroupings(self.traced, self.modes[0], self.starts, self.rng))
            else:
                break
            stale = 0 if self.total_mass() > before + MIN_GAIN_NATS else stale + 1
        self._try_mirror_images()

    def run_until_confirmed(self) -> None:
        """Search twice, independently, and go on with further searches for as long as they disagree."""
        others = [self._fresh()]
        in_parallel(Search.run, [self, *others], on_host=True)
        for _ in range(MOST_SEARCHES - 2):
            lighter = min(self.total_mass(), others[-1].total_mass())
            self._absorb(others[-1])
            if self.is_full() or self.total_mass() < lighter + DISAGREEMENT_NATS:
                return
            others.append(self._fresh())
            others[-1].run()
        self._absorb(others[-1])

    def _fresh(self) -> "Search":
        other = Search(self.model, self.traced, self.rng.spawn(1)[0])
        other.start = self.start
        return other

    def _absorb(self, other: "Search") -> None:
        new = [mode for mode in other.relevant() if self._twin(mode, mode.log_height) is None]
        self.modes = sorted([*self.modes, *new], key=self.log_mass, reverse=True)

    def _twin(self, place: Mode | Position, log_height: float) -> Mode | None:
        """The known mode that a climb which ends here has reached, if any."""
        alike = (mode for mode in self.modes if abs(mode.log_height - log_height) < 5)
        return next((mode for mode in alike if mode.distance(place) < 3), None)

    def _try_mirror_images(self) -> None:
        """Climb from the best mode with its components exchanged for their images, the fewest first."""
        best = self._plain_best()
        if self.model.mirror is None or not best.count:
            return
        images = self.traced.latent_on_host(self.model.mirror(self.best_scene().components, self.model.data))
        slots = np.flatnonzero(np.isfinite(images).all(axis=1))
        subsets = chain.from_iterable(combinations(slots, size + 1) for size in range(len(slots)))
        starts = [
            np.where(np.isin(np.arange(best.count), subset)[:, None], images, best.components)
            for subset in islice(subsets, self.starts)
        ]
        if starts:
            self.start_from(starts, np.tile(best.shared, (len(starts), 1)))

    def edit(self, parents: Sequence[Mode]) -> list[Mode]:
        """One round of edits to `parents`; returns the modes that were new."""
        sizes = [len(rows) for rows in np.array_split(np.arange(self.starts), len(parents))]
        edits = [
            single_edits(self.model, self.traced, parent, size, self.rng)
            for parent, size in zip(parents, sizes, strict=True)
        ]
        return self._climb(Starts(*map(np.concatenate, zip(*edits, strict=True))))

    def total_mass(self) -> float:
        """The log of the evidence that the modes hold, by Laplace's estimate."""
        return float(np.logaddexp.reduce([self.log_mass(mode) for mode in self.modes]))

    def has_too_many_modes(self) -> bool:
        """Whether it has met so many modes with no `suggest` to go by that it must have missed some."""
        return self.model.suggest is None and len(self.relevant()) > 3 * MAX_MODES

    def is_full(self) -> bool:
        """Whether the best mode fills a cap that can rise, so that the search had better go on above it."""
        return self._plain_best().count == self.spec.slots and self.model.can_widen

    def best_scene(self) -> Scene:
        """The best mode, in NumPy."""
        best = self._plain_best()
        return self.traced.scene_on_host(best.components, best.shared)

    def _plain_best(self) -> Mode:
        """The heaviest mode whose components are all distinct, unless none comes near the heaviest of all."""
        return next((mode for mode in self.relevant() if not mode.has_twins()), self.modes[0])

    def _promising(self) -> list[Mode]:
        """The two best untried modes. One with a component too many may hide a better arrangement."""
        best = self.modes[0]
        near = [mode for mode in self.modes if self.log_mass(mode) > self.log_mass(best) - RELEVANT]
        larger = [mode for mode in self.modes if mode.count == best.count + 1][:1]
        return [mode for mode in dict.fromkeys([best, *larger, *near]) if mode not in self._tried][:2]

    def _climb(self, starts: Starts) -> list[Mode]:
        slots, shared, counts = starts
        tries = np.concatenate([slots.reshape(self.starts, TRIES, -1), shared], axis=-1)
        slack = Spring(*np.zeros((2, self.starts, tries.shape[-1])))
        may_cross = np.arange(self.starts) % 3 == 0
        peaks = climb(self.traced, Climbs(tries, counts.astype(np.int32), slack, may_cross))
        new: list[Mode] = []
        for row in self._distinct(peaks, counts):
            count, height = int(counts[row]), float(peaks.log_height[row])
            rivals = [mode for mode in self.modes if mode.count == count]
            if height < max([mode.log_height for mode in rivals], default=-np.inf) - 2 * RELEVANT:
                continue
            twin = self._twin(self.spec.position(peaks.flat[row], count), height)
            if twin is None:
                new.append(laplace_fit(self.spec, count, peaks, row, height))
                self.modes.append(new[-1])
            elif height > twin.log_height + MIN_GAIN_NATS:
                self.modes[self.modes.index(twin)] = laplace_fit(self.spec, count, peaks, row, height)
        self.modes.sort(key=self.log_mass, reverse=True)
        return new

    def _distinct(self, peaks: Peak, counts: np.ndarray) -> list[int]:
        """The highest few climbs of each count, less those that end where a higher one does."""
        heights, is_live = np.asarray(peaks.log_height), np.arange(self.spec.slots)[:, None, None] < counts
        precisions = np.diagonal(peaks.local.information, axis1=1, axis2=2)
        with np.errstate(invalid="ignore"):
            components, spreads = (
                self.spec.position(flat.T, counts).components for flat in (peaks.flat, precisions**-0.5)
            )
            # Sorted by their first parameter, the components of one peak are the same whatever their labels.
            order = np.argsort(np.where(is_live, components, np.inf)[:, :1], axis=0)
            marks, reach = (
                np.take_along_axis(np.where(is_live, part, 0), order, axis=0).reshape(-1, 1, len(counts))
                for part in (components, np.minimum(6 * spreads, 0.01))
            )
            same = (np.abs(marks - marks.swapaxes(1, 2)) <= reach).all(axis=0) & (counts[:, None] == counts)
            same &= np.abs(heights[:, None] - heights) < 0.1
        rows, taken, is_open = [], Counter[int](), heights > -np.inf
        for row in np.argsort(-heights).tolist():
            if is_open[row] and taken[counts[row]] < MAX_MODES:
                rows.append(row)
                taken[counts[row]] += 1
                is_open &= ~same[row]
        return rows
