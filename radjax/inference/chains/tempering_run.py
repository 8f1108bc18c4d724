"""A run of parallel tempering, round by round.

Each round scans if that is due, respaces the ladder, sweeps, and refits each ensemble's library to its own
cold draws. The library is also the reference from which the ladder starts (after Surjanovic et al., 2022), so
that the ladder is short and the evidence cheap. Nothing passes between the ensembles unless they prove to
hold different modes.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from radjax.inference.chains import ladder, warm_up
from radjax.inference.chains.ensemble import Runner
from radjax.inference.chains.rounds import Assessment, Round, Trace, assess, settled
from radjax.inference.chains.scan import merged, scan
from radjax.inference.chains.sweeps import SWEEPS, Tally
from radjax.inference.chains.whole_moves import restart
from radjax.model.model import TracedModel
from radjax.model.position import Position
from radjax.model.sums import Sum, possible_sum
from radjax.runtime.arrays import join
from radjax.runtime.checkpoint import Checkpoint
from radjax.runtime.devices import on_cpu
from radjax.runtime.fingerprints import is_own
from radjax.runtime.sharding import Sharding

ENSEMBLES = 2  # At least; each device has one.
CHAINS_ON_CPU, CHAINS_ON_GPU = 64, 2048  # Of an ensemble.
SCAN_STARTS, LEAST_SCANS = 256, 2
# The share of checks that a running sum may fail, as rounding can make it. A declared sum is trusted further.
DRIFTING, DRIFTING_IF_DECLARED = 0.02, 0.5


class TemperingRun:
    """The ensembles and their rounds. Without a guide they temper from the prior, and do not scan."""

    assessment: Assessment  # Of the settled rounds, once there is one.

    def __init__(
        self,
        model: TracedModel,
        is_guided: bool,
        seed: tuple[int, ...],
        sharding: Sharding,
        is_late: Callable[[], bool],
    ) -> None:
        # radjax's own likelihoods are written for their readings to be the innermost axis.
        is_laid_out = on_cpu() and not is_own(model.spec.log_likelihood)
        model = replace(model, spec=model.spec._replace(keeps_particles_last=is_laid_out))
        self.model, self.is_guided, self.seed, self.is_late = model, is_guided, seed, is_late
        narrow, rng = model.with_slots(warm_up.first_slots(model)), np.random.default_rng(seed)
        self.runner = Runner(narrow, possible_sum(narrow), sharding, rng)
        # Scenes of hundreds of components take long to forget their start, so fewer chains run for longer.
        chains = CHAINS_ON_CPU // (4 if narrow.spec.slots > 64 else 1) if on_cpu() else CHAINS_ON_GPU
        hot = min(chains, ladder.RUNGS) * (2 if is_guided else 3) // 4
        self.ensembles = [
            warm_up.from_prior(narrow, chains, hot, rng) for _ in range(max(ENSEMBLES, sharding.size))
        ]
        self.rounds: list[Round] = []
        self.scans_due = LEAST_SCANS * is_guided  # The run is not over before they are made.

    def warm_up(self, start: tuple[np.ndarray, np.ndarray | None] | None) -> None:
        """Cool the chains from the prior, put some at `start`, and learn from where they are."""
        runner, is_cramped = self.runner, True
        while start is not None and len(start[0]) > runner.model.spec.slots:
            self._make_room(np.array(runner.model.spec.slots))
        while is_cramped:
            outcomes = warm_up.anneal(runner, self.ensembles, self.is_late)
            # Chains that have just been cooled hold more components than the posterior does.
            middle = np.median([own.position.count for own in self.ensembles])
            is_cramped = self._drop_false_sum([tally for _, tally in outcomes]) | self._make_room(middle)
        if start is not None and np.isfinite(np.asarray(self.model.log_counts)[len(start[0])]):
            self.ensembles = [warm_up.seeded(own, *start) for own in self.ensembles]
            outcomes = runner.advance(
                self.ensembles, [own.knowledge.proposals(runner.model, False) for own in self.ensembles], 1.0
            )
        traces = [Trace.of(own, record) for own, (record, _) in zip(self.ensembles, outcomes, strict=True)]
        warm_up.learn(runner, self.ensembles, [own.draws for own in traces], [tally for _, tally in outcomes])

    def next_round(self, calls: int, draws: int) -> None:
        """Sweep for so many calls, and keep enough positions for a result of so many draws."""
        runner = self.runner
        runner.rng = np.random.default_rng([*self.seed, runner.steps])
        if self.scans_due and not self.is_late():
            self._scan()
        learned = [own.knowledge.proposals(runner.model, self.is_guided) for own in self.ensembles]
        # A new reference moves the target of every rung but the cold ones, so the chains first settle.
        self._respace(self._sweep(learned, 1, 1)[0])
        per_sweep = sum(np.sum(own.all_betas == 1) for own in self.ensembles)
        traces, tallies = self._sweep(learned, calls, max(calls * SWEEPS * per_sweep // draws, 1))
        self.rounds.append(Round.of(self.ensembles, traces, tallies, runner.moves.index(restart)))
        self._respace(traces)
        # From all the settled draws, so that a mode which this round happened not to visit is not forgotten.
        drawn = join([warm_up.padded(own.draws, runner.model.spec.slots) for own in settled(self.rounds)])
        warm_up.learn(runner, self.ensembles, [Position(*own) for own in zip(*drawn, strict=True)], tallies)
        if self._drop_false_sum(tallies):
            self.rounds = []
            return
        if len(self.rounds) > 2 and not self.is_late():
            self._make_room(join([own.count for own in settled(self.rounds)]))
        self._assess()
        if self.assessment.are_apart and self.is_guided:
            self.scans_due = max(self.scans_due, 1)

    def save(self, checkpoint: Checkpoint, name: str) -> None:
        runner = self.runner
        figures = (
            len(self.rounds),
            runner.steps,
            runner.summed is not None,
            self.scans_due,
            len(self.ensembles),
        )
        for number, own in [*enumerate(self.rounds)][-1:]:
            checkpoint.keep(f"{name}/round {number}", own)
        checkpoint.keep(f"{name}/ensembles", self.ensembles)
        checkpoint.keep(f"{name}/figures", figures)
        if checkpoint.is_due():
            checkpoint.write()

    def resume(self, checkpoint: Checkpoint, name: str) -> bool:
        """Go on from what `save` has kept, if there is any."""
        if (figures := checkpoint.recall(f"{name}/figures")) is None:
            return False
        runner, like = self.runner, Round(0, 0, 0, Position(0, 0, 0), 0, 0, 0)  # type: ignore[arg-type]
        rounds, runner.steps, is_summed, self.scans_due, ensembles = map(int, figures)
        self.ensembles = checkpoint.recall(f"{name}/ensembles", self.ensembles[:1] * ensembles)
        self.rounds = [checkpoint.recall(f"{name}/round {number}", like) for number in range(rounds)]
        runner.model = self.model.with_slots(len(self.ensembles[0].position.components))
        runner.summed = runner.summed if is_summed else None
        if self.rounds:
            self._assess()
        return True

    def _sweep(self, learned: list, calls: int, stride: int) -> tuple[list[Trace], list[Tally]]:
        """Each ensemble's trace, with the positions of every so many sweeps, and its tally."""
        traces: list[list[Trace]] = [[] for _ in self.ensembles]
        tallies: Any = None
        for call in range(calls):
            records, news = zip(*self.runner.advance(self.ensembles, learned), strict=True)
            tallies = jax.tree.map(lambda *own: np.sum(own, 0, float), news, *[tallies] * (call > 0))
            for own, ensemble, record in zip(traces, self.ensembles, records, strict=True):
                own.append(Trace.of(ensemble, record, (call * SWEEPS + np.arange(SWEEPS)) % stride == 0))
            if self.is_late():
                break
        return list(map(join, traces)), list(tallies)

    def _scan(self) -> None:
        """A scan that beats all the chains calls for another, since what it found may have hidden more."""
        finds, heights = scan(self.runner, self.ensembles, SCAN_STARTS)
        is_lending = len(self.rounds) >= LEAST_SCANS and self.assessment.are_apart
        lent = [own.knowledge.found for own in self.ensembles] * is_lending
        self.ensembles = [
            own.knowing(found=merged(own.knowledge.found, new, *lent))
            for own, new in zip(self.ensembles, finds, strict=True)
        ]
        is_news = bool(self.rounds) and max(heights) > self.rounds[-1].log_likelihood.max()
        self.scans_due = max(self.scans_due - 1, int(is_news))

    def _respace(self, traces: list[Trace]) -> None:
        self.ensembles = [
            own._replace(betas=ladder.respaced(own.betas, trace.log_weights[..., SWEEPS // 4 :]))
            for own, trace in zip(self.ensembles, traces, strict=True)
        ]

    def _assess(self) -> None:
        self.assessment = assess(settled(self.rounds), self.runner.model.spec.slots)

    def _drop_false_sum(self, tallies: list[Tally]) -> bool:
        """Stop updating a running sum if it strays from the true likelihood, and say whether it did."""
        checks, drifts = np.sum([tally.drifts for tally in tallies], axis=0)
        most = DRIFTING_IF_DECLARED if isinstance(self.model.spec.log_likelihood, Sum) else DRIFTING
        if is_false := bool(drifts > most * checks):
            self.runner.summed = None
        return is_false

    def _make_room(self, counts: Any) -> bool:
        """Add slots if these counts press on them, and say whether they did."""
        slots = warm_up.slots_needed(self.model, self.runner.model.spec.slots, counts)
        if has_grown := slots > self.runner.model.spec.slots:
            self.runner.model = self.model.with_slots(slots)
            self.ensembles = [
                own._replace(position=warm_up.padded(own.position, slots)) for own in self.ensembles
            ]
        return has_grown
