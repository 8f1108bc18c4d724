"""The default sampler: islands of SMC from a tuned guide, checked against a last search for modes."""

import math
from collections import deque

import jax
import numpy as np

from radjax.inference.guide.mixture import build_guide
from radjax.inference.guide.tuning import PILOT_SIZE, tuned_target
from radjax.inference.population import default_moves
from radjax.inference.samplers import smc
from radjax.inference.samplers.importance import importance_sample
from radjax.inference.samplers.islands import ISLANDS, Run, evidence
from radjax.inference.samples import Progress, Samples, count_variance
from radjax.inference.search.missed_modes import missed_warning, misses_a_mode, some_draws
from radjax.inference.search.search import Search
from radjax.inference.target import Target
from radjax.model.model import StaticSpec, TracedModel
from radjax.runtime.checkpoint import Checkpoint
from radjax.runtime.devices import broadcast_decision, devices, on_cpu
from radjax.runtime.random_numbers import key_words

MAX_ISLANDS = 32  # At default effort.
LARGEST_ON_CPU, LARGEST_ON_GPU = 2**14, 2**20  # Particles an island.
PILOT = 2**30  # A number that no island has.
# Further islands run only while the work of all steps stays under this: half a second or so.
BUDGET = 8e8
STEP_WORK, MODE_WORK = 27, 5.5  # For each coordinate, besides the likelihood's.
UNGUIDED_EFFORT = 6
WORTH, QUICK_WORTH = 0.75, 0.25  # At default effort, weighted draws alone are tried first.
CAREFUL_BUDGET = 3 * BUDGET  # A careful run takes about four times the work of the one that it replaces.
_warm: deque[tuple] = deque(maxlen=32)


def guided_smc(
    search: Search,
    *,
    guide: bool,
    particles: int | None,
    seed: int,
    progress: Progress | None,
    checkpoint: Checkpoint | None = None,
) -> Samples:
    """Sample the posterior, starting from the modes in `search` or, without the guide, from the prior."""
    return _sample(search, guide, particles, seed, progress, checkpoint or Checkpoint(None), WORTH)


def quick_sample(search: Search, seed: int) -> Samples:
    """The same, but content with fewer weighted draws, and with no last search after those."""
    return _sample(search, True, None, seed, None, Checkpoint(None), QUICK_WORTH)


def _sample(
    search: Search,
    guide: bool,
    particles: int | None,
    seed: int,
    progress: Progress | None,
    checkpoint: Checkpoint,
    target_ess: float,
) -> Samples:
    traced, spec = search.traced, search.spec
    size, moves = island_size(traced, particles), default_moves(spec, guide)
    origin = checkpoint.name_of(traced, guide, particles, seed)
    # Another kind or number of devices would choose another size, which the saved islands do not have.
    size = int(checkpoint.recall(f"{origin}/size", size) or size)
    checkpoint.keep(f"{origin}/size", size)
    pace = smc.GUIDED if guide else smc.UNGUIDED
    for attempt in range(3):
        name = f"{origin}/{attempt}"
        target = tuned_target(search if guide else None, traced, key_words(seed, attempt, PILOT), size, moves)
        # A GPU need not repeat its sums to the last bit, and saved islands belong to the saved guide.
        target = target._replace(guide=checkpoint.recall(f"{name}/guide", target.guide) or target.guide)
        checkpoint.keep(f"{name}/guide", target.guide)
        run = Run(target, size, moves, pace, (seed, attempt), progress, checkpoint, name)
        try:
            samples = _attempt(run, search, particles, target_ess, may_retry=attempt < 2)
        finally:
            checkpoint.write()
        if samples is None:
            pace = smc.CAREFUL
            continue
        is_quick = target_ess == QUICK_WORTH and not samples.diagnostics["sweeps"]
        missed = spec.differentiable and not is_quick and broadcast_decision(misses_a_mode(search, samples))
        if not (missed and guide):
            break
        search.run()
    assert samples is not None
    if progress is not None:
        progress(1.0)
    samples.diagnostics.update(modes=int(target.guide.size), guided=guide, reruns=attempt)
    if missed:
        samples.warnings.append(missed_warning(guide))
    return samples


def warm_up(traced: TracedModel, *, particles: int | None) -> None:
    """Compile the guided sampler's programs, by running no stage of one island; once for each shape."""
    size, moves = island_size(traced, particles), default_moves(traced.spec)
    leaves, structure = jax.tree.flatten(traced)
    if (shape := (structure, size, moves, *map(jax.typeof, leaves))) not in _warm:
        target = Target(traced, build_guide(traced), 0.0, 0.1)
        for own in sorted({min(size, PILOT_SIZE), size}):
            island, _ = smc.start(key_words(0), target, size=own, moves=moves)
            smc.advance(island, target, 0, smc.GUIDED, moves=moves)
        _warm.append(shape)


def island_size(traced: TracedModel, particles: int | None) -> int:
    """An even share of `particles`, rounded up to four significant bits so that it splits into blocks."""
    if particles is None:
        return _size_on_cpu(traced.spec) * (1 if on_cpu() else 32)
    size = max(math.ceil(particles / _whole_waves(ISLANDS)), 16)
    grain = 2 ** max(size.bit_length() - 4, 0)
    return min(math.ceil(size / grain) * grain, LARGEST_ON_CPU if on_cpu() else LARGEST_ON_GPU)


def _size_on_cpu(spec: StaticSpec) -> int:
    """An island at default effort: fewer particles where each costs more."""
    return 1024 if spec.work <= 256 else 512 if spec.work <= 4096 else 256 if spec.work <= 16384 else 128


def _whole_waves(islands: float) -> int:
    return math.ceil(islands / len(devices())) * len(devices())


def _attempt(
    run: Run, search: Search, particles: int | None, target_ess: float, *, may_retry: bool
) -> Samples | None:
    """Weighted draws if they suffice, or else islands. None, after a wider search, asks for a careful run."""
    if run.pace is smc.GUIDED and particles is None:
        samples = importance_sample(run.target, run.size, run.moves, run.seed, target_ess=target_ess)
        if samples is not None:
            return samples
    islands = run.islands(range(_whole_waves(ISLANDS)))
    if may_retry and broadcast_decision(_deserves_care(run, islands)):
        # Whatever made this posterior hard to follow may have hidden modes from the search too.
        rough = run.combine(islands, search.rng)
        for _ in range(4):
            search.edit(some_draws(search, rough))
            search.edit(search.modes[:1])
        return None
    needed = particles / run.size if particles else broadcast_decision(_islands_needed(run, islands))
    islands += run.islands(range(len(islands), _whole_waves(needed)))
    return run.combine(islands, search.rng)


def _deserves_care(run: Run, islands: list[smc.Island]) -> bool:
    """Whether the guide has turned out to be far from the posterior, and a careful run is affordable."""
    work = _work(run, islands) / run.size * _size_on_cpu(run.target.model.spec)
    if run.pace is not smc.GUIDED or work >= CAREFUL_BUDGET:
        return False
    return evidence(islands).error > 0.12 or bool(np.median([island.stages for island in islands]) >= 4)


def _work(run: Run, islands: list[smc.Island]) -> float:
    steps = sum(int(island.sweeps) for island in islands) * len(run.moves) * run.size
    spec, modes = run.target.model.spec, int(run.target.guide.size)
    return steps * (spec.work + len(spec.rows) * (STEP_WORK + MODE_WORK * modes))


def _islands_needed(run: Run, islands: list[smc.Island]) -> int:
    """Enough for the evidence and the count probabilities, as far as the budget goes."""
    counts = np.concatenate([island.particles.position.count for island in islands])
    variance = count_variance(counts)
    # As multiples of the run so far: an error of 0.05 in the log evidence, and 0.003 in a probability.
    wanted = max((evidence(islands).error / 0.05) ** 2, variance / len(counts) / 0.003**2)
    # A handful of draws would give a small probability too roughly.
    if 0 < variance * len(counts) < 10:
        wanted = max(wanted, 3)
    affordable = BUDGET / _work(run, islands)
    effort = UNGUIDED_EFFORT if run.pace is smc.UNGUIDED else 1
    return min(2 * int(len(islands) / 2 * effort * min(wanted, affordable)), effort * MAX_ISLANDS)
