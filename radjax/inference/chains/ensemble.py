"""Independent ensembles of chains, and running them side by side on all cores and devices."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from radjax.inference.chains import local_moves as local
from radjax.inference.chains import whole_moves as whole
from radjax.inference.chains.ladder import RUNGS
from radjax.inference.chains.learning import Knowledge
from radjax.inference.chains.state import ChainMove, Proposals
from radjax.inference.chains.sweeps import LONGEST_SWEEP, SWEEPS, Job, Record, Tally, sweep
from radjax.model.model import StaticSpec, TracedModel
from radjax.model.position import Position
from radjax.model.sums import Sum
from radjax.runtime.random_numbers import key_words
from radjax.runtime.sharding import Sharding

MOST_IN_ZIGZAG = 64  # Slots. Its cost grows with their square.


class Ensemble(NamedTuple):
    """Chains that search and learn together, and apart from all others. In NumPy."""

    position: Position  # In the order of the rungs, ladder after ladder.
    betas: np.ndarray  # Of one ladder, up to the first cold rung. The rest are cold too.
    knowledge: Knowledge

    def knowing(self, **changes: Any) -> "Ensemble":
        return self._replace(knowledge=self.knowledge._replace(**changes))

    @property
    def rungs(self) -> int:
        return min(len(self.position.count), RUNGS)

    @property
    def all_betas(self) -> np.ndarray:
        return np.resize(
            np.pad(self.betas, (0, self.rungs - len(self.betas)), mode="edge"), len(self.position.count)
        )


def chain_moves(spec: StaticSpec, is_summed: bool = False) -> dict[ChainMove, float]:
    """Each move, with its share of the steps that a sweep spends on single components."""
    shares: dict[ChainMove, float] = {local.walk_component: 4, local.nudge_parameter: 1}
    shares |= {local.replace_component: 1.5, local.redraw_parameters: 0.5}
    if spec.count_is_free:
        shares[local.library_birth_or_death] = 4
    if spec.slots > 1:
        shares[local.nudge_neighbours] = 1
    if spec.slots > 1 and spec.count_is_free:
        shares[local.split_or_merge_neighbours] = 2
    if 2 < spec.slots <= MOST_IN_ZIGZAG and not is_summed:
        shares[whole.zigzag] = 0.5
    others: list[ChainMove] = [whole.stay, whole.restart, *map(whole.OwnMove, spec.moves)]
    others += [whole.walk_shared, whole.nudge_shared, whole.follow_shared] * bool(spec.shared_size)
    return dict.fromkeys(others, 0.0) | shares


def sweep_orders(
    spec: StaticSpec, is_summed: bool, ensemble: Ensemble, rng: np.random.Generator
) -> list[list[ChainMove]]:
    """The moves of each sweep of one call: a few for each component, and for each shared parameter."""
    shares, count = chain_moves(spec, is_summed), float(ensemble.position.count.mean())
    steps = (4 + 4 * count) * (count > 0 or spec.count_is_free) / sum(shares.values())
    each: list[ChainMove] = [*map(whole.OwnMove, spec.moves)]
    each += [whole.walk_shared, whole.nudge_shared] * min(spec.shared_size, 256)
    each += [whole.follow_shared] * bool(ensemble.knowledge.symmetries.any())
    # In a sum, each of those costs as much as a step of every slot. They get half of the time at most.
    chance = (4 + 4 * count) / max(spec.slots * len(each), 1) if is_summed else 1
    orders = []
    for index in range(SWEEPS):
        order = [move for move in each if rng.random() < chance]
        order += [move for move, share in shares.items() for _ in range(int(share * steps + rng.random()))]
        # A fresh scene costs as much as all its components, and is seldom accepted if they are many.
        order += [whole.restart] * (index % min(round(count) or 1, SWEEPS // 2) == 0)
        orders.append([order[i] for i in rng.permutation(len(order))])
    return orders


@dataclass
class Runner:
    """One model's program, and the work that it has done."""

    model: TracedModel
    summed: Sum | None
    sharding: Sharding
    rng: np.random.Generator
    steps: int = 0  # Of all chains together.

    @property
    def moves(self) -> tuple[ChainMove, ...]:
        return tuple(chain_moves(self.model.spec, self.summed is not None))

    def job(
        self,
        position: Position,
        learned: Proposals,
        betas: Any,
        orders: list[list[ChainMove]],
        rungs: int = 1,
    ) -> Job:
        """With swaps within ladders of so many rungs."""
        number = {move: i for i, move in enumerate(self.moves)}
        order, steps = np.zeros((SWEEPS, LONGEST_SWEEP), np.int32), np.zeros(SWEEPS, np.int32)
        for index, moves in enumerate(orders):
            own = [*[0] * (index % (SWEEPS // 2) == 0), *map(number.__getitem__, moves)][:LONGEST_SWEEP]
            order[index, : len(own)], steps[index] = own, len(own)
        chains, real = len(position.count), self.model.tables.dtype
        position = Position(
            position.components.astype(real), position.shared.astype(real), position.count.astype(np.int32)
        )
        key, swaps_up = key_words(int(self.rng.integers(2**62))), np.arange(chains) % rungs < rungs - 1
        return Job(key, position, learned, np.full(chains, betas, real), swaps_up, order, steps)  # type: ignore[arg-type]

    def run(self, jobs: list[Job]) -> list[tuple[Record, Tally]]:
        self.steps += sum(int(job.steps.sum()) * len(job.betas) for job in jobs)
        return self.sharding.map(sweep, jobs, self.model, moves=self.moves, summed=self.summed)

    def advance(
        self, ensembles: list[Ensemble], learned: list[Proposals], beta: float | None = None
    ) -> list[tuple[Record, Tally]]:
        """Move the ensembles on by one call, in place: on their ladders, or with all chains at `beta`."""
        jobs = []
        for own, proposals in zip(ensembles, learned, strict=True):
            betas, rungs = (own.all_betas, own.rungs) if beta is None else (beta, 1)
            jobs.append(
                self.job(
                    own.position,
                    proposals,
                    betas,
                    sweep_orders(self.model.spec, self.summed is not None, own, self.rng),
                    rungs,
                )
            )
        outcomes = self.run(jobs)
        ensembles[:] = [
            own._replace(position=last(record)) for own, (record, _) in zip(ensembles, outcomes, strict=True)
        ]
        return outcomes


def last(record: Record) -> Position:
    return jax.tree.map(lambda leaf: leaf[-1], record.position)


def take(tree: Any, chains: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[..., chains], tree)


def flattened(tree: Any) -> Any:
    """A record with its sweeps laid end to end on the last axis."""
    return jax.tree.map(
        lambda leaf: np.moveaxis(leaf, 0, -2).reshape(*leaf.shape[1:-1], len(leaf) * leaf.shape[-1]), tree
    )
