"""The default sampler: weighted draws from a tuned guide if they suffice, and otherwise islands of SMC."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from radjax.inference import smc
from radjax.inference.guide.mixture import build_guide
from radjax.inference.guide.tuning import PILOT_SIZE, tuned_target
from radjax.inference.population import default_moves
from radjax.inference.samplers.base import Run, Sampler
from radjax.inference.samplers.importance import importance_sample
from radjax.inference.samplers.islands import ISLANDS, Islands, evidence
from radjax.inference.samples import Samples, count_variance
from radjax.inference.search.search import Search
from radjax.inference.target import Target
from radjax.model.model import StaticSpec, TracedModel
from radjax.runtime.devices import broadcast_decision, devices, in_parallel, on_cpu
from radjax.runtime.programs import is_new_shape
from radjax.runtime.random_numbers import key_words

MAX_ISLANDS = 32  # At default effort.
LARGEST_ON_CPU, LARGEST_ON_GPU = 2**14, 2**20  # Particles an island.
PILOT = 2**30  # A number that no island has.
# Further islands run only while the work of all steps stays under this: half a second or so.
BUDGET = 8e8
STEP_WORK, MODE_WORK = 27, 5.5  # For each coordinate, besides the likelihood's.
UNGUIDED_EFFORT = 6
MOST_WORK_FOR_CHAINS = 2**13  # Beyond this, their millions of steps would take many minutes.
CAREFUL_BUDGET = 3 * BUDGET  # A careful run takes about four times the work of the one that it replaces.
# By pace, the stages that an island needs only if its guide is poor.
STAGES_IF_POOR = {smc.GUIDED: 4, smc.COUNT_IN_DOUBT: 11}
IN_DOUBT = 0.15  # Of p (1 - p) for the likeliest count, whose probability p is then under about 0.8.


@dataclass(frozen=True)
class GuidedSMC(Sampler):
    """`method="smc"`. It has no options."""

    def sample(self, search: Search, run: Run) -> Samples:
        model, moves = search.traced, default_moves(search.spec, run.guide)
        # Another kind or number of devices would choose another size, which saved islands do not have.
        size = int(run.saved("size", island_size(model, run.particles)))
        target, doubt = tuned_target(search if run.guide else None, model, (*run.seed, PILOT), size, moves)
        guide, is_in_doubt = run.saved("guide", (target.guide, broadcast_decision(doubt > IN_DOUBT)))
        target, usual = target._replace(guide=guide), smc.COUNT_IN_DOUBT if is_in_doubt else smc.GUIDED
        pace = smc.UNGUIDED if not run.guide else smc.CAREFUL if run.is_careful else usual
        samples = importance_sample(run, target, size, moves) if pace is usual else None
        samples = samples or _temper(Islands(run, target, size, moves, pace), search.rng)
        samples.diagnostics["modes"] = int(target.guide.size)
        return samples

    def fallback(self, spec: StaticSpec) -> str | None:
        return "pt" if spec.work <= MOST_WORK_FOR_CHAINS else None

    def compile(self, model: TracedModel, particles: int | None) -> None:
        """Runs no stage of one island, once for each shape."""
        size, moves = island_size(model, particles), default_moves(model.spec)
        if is_new_shape(model, size, moves):
            target = Target(model, build_guide(model), 0.0, 0.1)
            jobs = []
            for own in sorted({min(size, PILOT_SIZE), size}):
                blank = smc.blank_island(model, own, moves)
                jobs += [partial(smc.advance, blank, target, 0, smc.GUIDED, moves=moves)]
                jobs += [partial(smc.start, key_words(0), target, size=own, moves=moves)]
            in_parallel(lambda job: job(), jobs, on_host=True)


def island_size(model: TracedModel, particles: int | None) -> int:
    """An even share of `particles`, rounded up to four significant bits so that it splits into blocks."""
    if particles is None:
        return _size_on_cpu(model.spec) * (1 if on_cpu() else 32)
    size = max(math.ceil(particles / _whole_waves(ISLANDS)), 16)
    grain = 2 ** max(size.bit_length() - 4, 0)
    return min(math.ceil(size / grain) * grain, LARGEST_ON_CPU if on_cpu() else LARGEST_ON_GPU)


def _size_on_cpu(spec: StaticSpec) -> int:
    """An island at default effort: fewer particles where each costs more."""
    return 1024 if spec.work <= 256 else 512 if spec.work <= 4096 else 256 if spec.work <= 16384 else 128


def _whole_waves(islands: float) -> int:
    return math.ceil(islands / len(devices())) * len(devices())


def _temper(plan: Islands, rng: np.random.Generator) -> Samples:
    """A first set of islands, and then as many more as were asked for or as the answer needs."""
    run, islands = plan.run, plan.sample(range(_whole_waves(ISLANDS)))
    if run.may_stop_early and broadcast_decision(_guide_is_poor(plan, islands)):
        return replace(plan.pool(islands, rng), guide_is_poor=True)
    needed = (
        run.particles / plan.size if run.particles else broadcast_decision(_islands_needed(plan, islands))
    )
    islands += plan.sample(range(len(islands), _whole_waves(needed)))
    return plan.pool(islands, rng)


def _guide_is_poor(plan: Islands, islands: list[smc.Island]) -> bool:
    """Whether the guide has turned out to be far from the posterior, and a careful run is affordable."""
    work = _work(plan, islands) / plan.size * _size_on_cpu(plan.target.model.spec)
    if plan.pace not in STAGES_IF_POOR or work >= CAREFUL_BUDGET:
        return False
    stages = np.median([island.schedule.stages for island in islands])
    return evidence(islands).error > 0.12 or bool(stages >= STAGES_IF_POOR[plan.pace])


def _work(plan: Islands, islands: list[smc.Island]) -> float:
    steps = sum(int(island.passes) for island in islands) * len(plan.moves) * plan.size
    spec, modes = plan.target.model.spec, int(plan.target.guide.size)
    return steps * (spec.work + len(spec.rows) * (STEP_WORK + MODE_WORK * modes))


def _islands_needed(plan: Islands, islands: list[smc.Island]) -> int:
    """Enough for the evidence and the count probabilities, as far as the budget goes."""
    counts = np.concatenate([island.particles.position.count for island in islands])
    variance = count_variance(counts)
    # As multiples of the run so far: an error of 0.05 in the log evidence, and 0.003 in a probability.
    wanted = max((evidence(islands).error / 0.05) ** 2, variance / len(counts) / 0.003**2)
    # A handful of draws would give a small probability too roughly.
    if 0 < variance * len(counts) < 10:
        wanted = max(wanted, 3)
    affordable = BUDGET / _work(plan, islands)
    effort = UNGUIDED_EFFORT if plan.pace is smc.UNGUIDED else 1
    return min(2 * int(len(islands) / 2 * effort * min(wanted, affordable)), effort * MAX_ISLANDS)
