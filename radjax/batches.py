"""`radjax.infer_many`: many data sets through one compiled program, with more effort where it is needed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from itertools import batched
from typing import Any

import jax
import numpy as np

from radjax.errors import SamplingError
from radjax.infer import infer
from radjax.inference.batched import (
    PARTICLES,
    block_length,
    first_target,
    island_size,
    moves_of,
    temper_block,
)
from radjax.inference.population import acceptance_rates
from radjax.inference.samplers.islands import ISLANDS, MAX_STAGES
from radjax.inference.samples import Progress, Samples, nan_warning, nothing_possible
from radjax.inference.target import Target
from radjax.model.checks import capped, require_seed
from radjax.model.data_sets import with_each
from radjax.model.model import Model
from radjax.model.precision import check_rounding, chosen_precision, is_unresolved
from radjax.model.tasks import Status
from radjax.results.result import Result
from radjax.results.summarising import summarise
from radjax.runtime.devices import explaining_failures, in_parallel, placed
from radjax.runtime.memory import require_room
from radjax.runtime.random_numbers import key_words
from radjax.runtime.sharding import Sharding

PASSES = 1, 3, 9  # The most at each temperature: in the first run, and in each that follows a disagreement.


def infer_many(
    model: Model,
    data_sets: Iterable[Any],
    *,
    particles: int = PARTICLES,
    seed: int = 0,
    device: str | None = None,
    precision: str | None = None,
    progress: Progress | None = None,
) -> list[Result]:
    """Infer one model from each of many data sets of one shape, in far less time than one by one.

    Each is sampled by tempered SMC on eight independent islands. One whose islands disagree runs again with
    more moves, and if they still do, its headline says "not converged". One in which scans keep finding a
    mode that the islands missed goes to `radjax.infer`, whose search is far wider.

    Args:
        model: The priors and the likelihood.
        data_sets: Trees of arrays like `model.data`. For a model from `radjax.from_numpyro`, dictionaries of
            the arguments that differ, by name.
        particles: How many draws for each, rounded up to a multiple of 128.
        seed, device, precision: As for `radjax.infer`.
        progress: Called now and then with the share of the data sets that are done.

    Returns:
        A `Result` for each data set, in their order.

    Example:
        >>> results = radjax.infer_many(model, spectra)
        >>> [result.count for result in results]
    """
    models = with_each(capped(model), data_sets)
    return infer_each(models, particles, seed, device, precision, progress)


def infer_each(
    models: Sequence[Model],
    particles: int = PARTICLES,
    seed: int = 0,
    device: str | None = None,
    precision: str | None = None,
    progress: Progress | None = None,
) -> list[Result]:
    """`infer_many` for models that have a cap on the count, and differ only in the numbers of their data."""
    require_seed(seed)
    size = island_size(particles)
    runs = [_Run(number, own, chosen_precision(own, precision)) for number, own in enumerate(models)]
    batch = _Batch(size, int(seed), len(runs), progress or (lambda share: None), {})
    while runs:
        alike = [run for run in runs if run.program == runs[0].program]
        runs = [run for run in runs if run.program != runs[0].program]
        with placed(device, alike[0].precision), explaining_failures():
            runs += batch.sample(alike)
    for number in sorted(set(range(len(models))) - batch.results.keys()):
        result = infer(models[number], particles=particles, seed=seed, device=device, precision=precision)
        result.diagnostics["revisions"].insert(0, str(Status.MISSED_MODE))
        batch.results[number] = result
        batch.progress(len(batch.results) / len(models))
    return [batch.results[number] for number in range(len(models))]


@dataclass(frozen=True)
class _Run:
    """One attempt at one data set."""

    number: int
    model: Model
    precision: str | None
    revisions: tuple[StrEnum, ...] = ()  # Why each earlier attempt was not the last.

    @property
    def reruns(self) -> int:
        return self.revisions.count(Status.ISLANDS_DISAGREE)

    @property
    def program(self) -> tuple:
        """Runs in which this is the same can go side by side."""
        return self.model.max_count, self.precision, self.reruns

    def again(self, status: StrEnum, **changes: Any) -> "_Run":
        return replace(self, revisions=(*self.revisions, status), **changes)


@dataclass(frozen=True)
class _Batch:
    """The settings of one call, and its results so far by number."""

    size: int
    seed: int
    total: int
    progress: Progress
    results: dict[int, Result]

    def sample(self, runs: list[_Run]) -> list[_Run]:
        """Sample runs of one program, a block on each device at a time. Returns those that must follow."""
        sharding, first = Sharding(), first_target(runs[0].model)
        require_room(len(first.model.spec.rows), ISLANDS * self.size)
        length = block_length(first.model.spec, self.size, -(-len(runs) // sharding.size))
        waves = list(batched(runs, length * sharding.size, strict=False))
        # Only the data differ, so all else is made and fetched once.
        work = partial(self._sample_wave, sharding, jax.device_get(first), length)
        # The first goes alone, so that the others find its program compiled.
        return [run for following in [work(waves[0]), *in_parallel(work, waves[1:])] for run in following]

    def _sample_wave(
        self, sharding: Sharding, first: Target, length: int, runs: Sequence[_Run]
    ) -> list[_Run]:
        targets = [first.with_data(run.model.data) for run in runs]
        keys = [key_words(self.seed, run.number, len(run.revisions)) for run in runs]
        inputs = list(zip(keys, targets, strict=True))
        inputs += inputs[-1:] * (-len(inputs) % length)
        blocks = [
            jax.tree.map(lambda *leaves: np.stack(leaves), *own)
            for own in batched(inputs, length, strict=True)
        ]
        outcomes = sharding.map(temper_block, blocks, PASSES[runs[0].reruns], MAX_STAGES, size=self.size)
        following = []
        for index, (run, target) in enumerate(zip(runs, targets, strict=True)):
            pooled = jax.tree.map(lambda leaf, row=index % length: leaf[row], outcomes[index // length])
            following += self._check(run, target, pooled)
        self.progress(len(self.results) / self.total)
        return following

    def _check(self, run: _Run, target: Target, pooled: Any) -> list[_Run]:
        """Keep the result of a NumPy `Pooled`, or return the next run; with neither, `infer` takes over."""
        model, precision = run.model, target.model.tables.dtype.name
        if not np.isfinite(pooled.log_evidence):
            raise SamplingError(f"for `data_sets[{run.number}]`, {nothing_possible()}")
        if not pooled.is_finished:
            raise SamplingError(
                f"for `data_sets[{run.number}]`, tempering did not end in {MAX_STAGES} stages; "
                "check the noise level."
            )
        if model.is_pressed(pooled.position.count):
            return [run.again(Status.COUNT_AT_LIMIT, model=model.widened())]
        if not pooled.is_converged and run.reruns + 1 < len(PASSES):
            return [run.again(Status.ISLANDS_DISAGREE)]
        if pooled.has_missed_a_mode:
            return []
        result = summarise(model, target.model, _as_samples(pooled, target))
        may_rise = run.precision is None and precision == "float32"
        if may_rise and is_unresolved(model, result.estimates, pooled.log_likelihood):
            return [run.again(Status.NEEDS_FLOAT64, precision="float64")]
        result.warnings.extend(check_rounding(model) if precision == "float64" else [])
        revisions = list(map(str, run.revisions))
        result.diagnostics.update(method="smc", guided=False, reruns=run.reruns, revisions=revisions)
        result.settings.update(method="smc", guide=False, seed=self.seed, precision=precision)
        self.results[run.number] = result
        return []


def _as_samples(pooled: Any, target: Target) -> Samples:
    components, shared, count = pooled.position
    diagnostics = {
        "particles": len(count),
        "islands": ISLANDS,
        "stages": int(pooled.stages),
        "sweeps": int(pooled.passes),
        "acceptance": acceptance_rates(pooled.tally, moves_of(target.model.spec)),
        "count_error": float(pooled.count_errors.max()),
        "r_hat": float(pooled.r_hat),
        "converged": bool(pooled.is_converged),
    }
    return Samples(
        np.concatenate([components.reshape(-1, len(count)), shared]),
        count,
        pooled.log_likelihood,
        ISLANDS,
        float(pooled.log_evidence),
        float(pooled.log_evidence_error),
        diagnostics,
        nan_warning(pooled.tally[:, 2].sum()),
        count_errors=pooled.count_errors.astype(float),
    )
