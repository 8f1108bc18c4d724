"""`radjax.infer`, and the loop behind every job: search, sample, check, and go again on a named status."""

import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from enum import StrEnum
from os import PathLike
from typing import Any

import numpy as np

from radjax.errors import InputError
from radjax.inference.chains.warm_up import first_slots
from radjax.inference.samplers import make_sampler
from radjax.inference.samplers.base import Run, Sampler
from radjax.inference.samples import Progress, Samples
from radjax.inference.sampling import Sampling
from radjax.inference.search.missed_modes import TOO_MUCH, missed_share, missed_warning, search_further
from radjax.inference.search.search import Search
from radjax.model import priors
from radjax.model.checks import capped, prepare
from radjax.model.model import Model, Scene
from radjax.model.precision import check_rounding, chosen_precision, is_unresolved
from radjax.model.tasks import Components, Status, Task
from radjax.results.result import Result
from radjax.results.summarising import summarise
from radjax.runtime.devices import broadcast_decision, explaining_failures, placed, with_placement
from radjax.runtime.memory import require_room

MOST_SHARED_FOR_CHAINS = 24
MOST_RERUNS = 2  # Of one model, for the sake of its guide.


def infer(
    model: Model,
    *,
    method: str | None = None,
    guide: bool = True,
    particles: int | None = None,
    seed: int = 0,
    start: Mapping[str, Any] | None = None,
    device: str | None = None,
    precision: str | None = None,
    checkpoint: str | PathLike | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Result:
    """Infer how many components a model has, and their parameters.

    Args:
        model: The priors and the likelihood.
        method: The sampler: `pt`, `smc`, `pc`, `rjmcmc` or `tempering`. The default is `pt`, or `smc` for a
            model that can `suggest` its components or has more than 24 shared parameters.
        guide: Whether to search for the modes first. Without, the sampler starts from the prior.
        particles: How many draws; by default, enough for count probabilities good to about 0.01, or 0.02
            where the likelihood is expensive.
        seed: The same seed gives the same result on the same kind of device.
        start: Components, as lists by parameter, from which the search should also climb.
        device: `cpu` or `gpu`; by default JAX's choice.
        precision: `float32` or `float64`, for this run only. By default it is JAX's setting, but float64
            where float32 cannot hold the model's numbers, such as Unix times or Julian dates.
        checkpoint: A file to save to as the run goes, and to resume from.
        progress: Called now and then with the share of the run that is done.
        options: Settings of the method. `pt` takes `max_seconds`; `pc` takes `alpha`, `measurements` and
            `max_stages`; `rjmcmc` takes `iterations`, `transitions`, `annealing_rate` and `max_stages`;
            and `tempering` takes `iterations`, `chains`, `temperatures` and `moves`.

    Example:
        >>> model = radjax.Model(log_likelihood, component={"centre": "uniform(0, 10)"}, count="poisson(2)")
        >>> radjax.infer(model).count_probabilities
    """
    task = _Fixed(capped(model))
    if method is None:
        method = _default_method(task.model)
    options |= {"method": method, "guide": guide, "particles": particles, "seed": seed, "progress": progress}
    options |= {"device": device, "precision": precision, "checkpoint": checkpoint}
    sampling = Sampling({"model": task.model, "start": start}, **options)
    return solve(task, start, sampling)[1]


def best_fit(model: Model, *, start: Mapping[str, Any] | None = None, seed: int = 0) -> Scene:
    """The posterior's heaviest mode, as a scene of NumPy arrays. It is `infer`'s search, with no sampling.

    `model`, `start` and `seed` are as for `radjax.infer`.

    Example:
        >>> radjax.best_fit(model).components["centre"]
    """
    search = _loop(_Fixed(capped(model), is_sampled=False), start, Sampling({}, seed=seed)).search
    if search is None or not search.modes:
        raise InputError("this likelihood has no gradient to climb; use radjax.infer, which needs none.")
    return search.best_scene()


def _default_method(model: Model) -> str:
    """Climbing to modes pays where the model says where to look, or where random steps would be too slow."""
    shared = sum(
        math.prod(priors.tabulate(prior, f"the prior of {name}").shape[:-1])
        for name, prior in model.shared.items()
    )
    return "smc" if model.suggest is not None or shared > MOST_SHARED_FOR_CHAINS else "pt"


def solve(task: Task, start: Components | None, sampling: Sampling) -> tuple[Any, Result]:
    """The task as it stood at the end, and its result."""
    last = _loop(task, start, sampling)
    assert last.result is not None
    return last.task, last.result


@dataclass(frozen=True)
class _Fixed(Task):
    model: Model
    is_sampled: bool = True

    def to_model(self) -> Model:
        return self.model


@dataclass(frozen=True)
class _Attempt:
    """What one pass of the loop starts from and, after the last, what it ended with."""

    task: Task
    model: Model
    start: Components | None
    precision: str | None
    search: Search | None = None  # It carries over for as long as the model stays the same.
    reruns: int = 0
    is_careful: bool = False
    fallback: str | None = None  # The method that has taken over.
    result: Result | None = None


def _loop(task: Task, start: Components | None, sampling: Sampling) -> _Attempt:
    attempt, history = _first_attempt(task, task.to_model(), start, sampling.precision), []
    while True:
        with placed(sampling.device, attempt.precision), explaining_failures():
            status, attempt = _search(attempt, sampling)
            if status is Status.ACCEPTED and attempt.task.is_sampled:
                status, attempt = _sample_and_check(attempt, sampling)
        if status is Status.ACCEPTED:
            break
        history.append(str(status))
    if attempt.result is not None:
        attempt.result.diagnostics["revisions"] = history
    return attempt


def _first_attempt(task: Task, model: Model, start: Components | None, precision: str | None) -> _Attempt:
    """With room for more components than `start` has."""
    while start and model.can_widen and np.size(next(iter(start.values()))) >= (model.max_count or 0):
        model = model.widened()
    return _Attempt(task, model, start, chosen_precision(model, precision))


def _search(attempt: _Attempt, sampling: Sampling) -> tuple[StrEnum, _Attempt]:
    """Find the modes, if there is to be a guide, and ask whether they already call for another model."""
    if attempt.search is not None:
        return Status.ACCEPTED, attempt
    task, model = attempt.task, attempt.model
    seed = sampling.seed if task.search_seed is None else task.search_seed
    wants_modes = sampling.sampler.uses_modes or model.suggest is not None
    if not wants_modes:  # Such a sampler takes only the slots that it needs.
        model = model.widest()
    search = Search(model, prepare(model, wants_modes), np.random.default_rng(seed), attempt.start)
    if sampling.particles is not None:
        slots = search.spec.slots if sampling.sampler.uses_modes else first_slots(search.traced)
        require_room(len(search.spec._replace(slots=slots).rows), sampling.particles)
    if wants_modes and search.spec.differentiable and (sampling.guide or not task.is_sampled):
        with ThreadPoolExecutor(1) as aside:
            if task.is_sampled:
                particles = sampling.particles or task.default_particles
                aside.submit(with_placement(sampling.sampler.compile), search.traced, particles)
                search.run_until_confirmed()
            else:
                search.run()
        best = search.best_scene()
        status, task, start = task.after_search(best, attempt.start)
        if status is not Status.ACCEPTED:
            return status, _first_attempt(task, task.to_model(), start, attempt.precision)
        if search.is_full():
            return Status.COUNT_AT_LIMIT, _first_attempt(task, model, best.components, attempt.precision)
    return Status.ACCEPTED, replace(attempt, task=task, model=model, search=search)


def _sample_and_check(attempt: _Attempt, sampling: Sampling) -> tuple[StrEnum, _Attempt]:
    task, model, search = attempt.task, attempt.model, attempt.search
    assert search is not None
    doubts = check_rounding(model) if search.traced.tables.dtype == np.float64 else []
    sampler = make_sampler(attempt.fallback, {}) if attempt.fallback else sampling.sampler
    is_guided = sampling.guide and (search.spec.differentiable or not sampler.uses_modes)
    may_rerun = is_guided and attempt.reruns < MOST_RERUNS
    samples = _sample(attempt, search, sampler, sampling, is_guided, may_rerun)

    if samples.guide_is_poor:
        search_further(search, samples)
        return Status.POOR_GUIDE, replace(attempt, reruns=attempt.reruns + 1, is_careful=True)
    missed, has_news = missed_share(search, samples)
    has_missed = broadcast_decision(missed > TOO_MUCH)
    if has_missed and may_rerun and broadcast_decision(has_news):
        search.run()
        return Status.MISSED_MODE, replace(attempt, reruns=attempt.reruns + 1)
    doubts += [missed_warning(is_guided)] * has_missed
    samples = replace(samples, log_evidence_error=math.hypot(samples.log_evidence_error, math.log1p(missed)))
    if broadcast_decision(model.is_pressed(samples.count)):
        best = search.best_scene().components if search.modes else None
        return Status.COUNT_AT_LIMIT, _first_attempt(task, model.widened(), best, attempt.precision)

    result = summarise(model, search.traced, samples)
    precision = search.traced.tables.dtype.name
    may_rise = attempt.precision is None and precision == "float32"
    if may_rise and broadcast_decision(is_unresolved(model, result.estimates, samples.log_likelihood)):
        return Status.NEEDS_FLOAT64, _first_attempt(task, model, attempt.start, "float64")
    result.warnings.extend(doubts)
    result.diagnostics.update(
        method=attempt.fallback or sampling.settings["method"], guided=is_guided, reruns=attempt.reruns
    )
    result.settings.update(sampling.settings, guide=is_guided, precision=precision)
    status, task, start = task.after_sampling(result)
    if status is not Status.ACCEPTED:
        return status, _first_attempt(task, task.to_model(), start, attempt.precision)
    has_failed = has_missed or broadcast_decision(samples.is_rough or search.has_too_many_modes())
    if sampling.guide and has_failed and (fallback := sampler.fallback(search.spec)):
        return Status.GUIDE_FAILED, replace(attempt, fallback=fallback)
    return status, replace(attempt, task=task, result=result)


def _sample(
    attempt: _Attempt, search: Search, sampler: Sampler, sampling: Sampling, is_guided: bool, may_rerun: bool
) -> Samples:
    checkpoint, particles = sampling.checkpoint, sampling.particles or attempt.task.default_particles
    name = checkpoint.name_of(
        search.traced, is_guided, particles, attempt.reruns, attempt.is_careful, attempt.fallback
    )
    seed = sampling.seed, attempt.reruns
    run = Run(is_guided, particles, seed, may_rerun, attempt.is_careful, sampling.progress, checkpoint, name)
    try:
        return sampler.sample(search, run)
    finally:
        checkpoint.write()
