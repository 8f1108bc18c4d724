"""`radjax.infer`: any model in, a result out."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from numbers import Integral, Real
from typing import Any

import numpy as np

from radjax.errors import InputError
from radjax.inference import priors, quantiles
from radjax.inference.checks import log_allowed_share, prepare
from radjax.inference.devices import describe_devices
from radjax.inference.model import Model, TracedModel
from radjax.inference.samples import Progress, Samples
from radjax.inference.search import Search
from radjax.results.relabel import relabel
from radjax.results.result import Result

# Each names a module and its `function(search, *, guide, particles, seed, progress, **options) -> Samples`.
METHODS = {
    "smc": "guided_smc",
    "pc": "progressive_correction",
    "rjmcmc": "annealing",
    "tempering": "simulated_tempering",
}
_WHOLE = lambda value: isinstance(value, Integral) and 1 <= int(value) < 2**31, "a whole number, 1 or more"
# What the methods' options must be: a test, and the remedy.
OPTIONS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "alpha": (
        lambda value: isinstance(value, Real) and 0 < float(value) <= 1,
        "a number above 0 and at most 1, which trusts the likelihood in full",
    ),
    "annealing_rate": (
        lambda value: isinstance(value, Real) and 0 < float(value) < 1,
        "a small number between 0 and 1, such as 0.03",
    ),
    **dict.fromkeys(["iterations", "transitions", "max_stages", "measurements"], _WHOLE),
}
MAX_PARTICLES = 2**26
PRESSING = 0.05  # The probability of the largest count at which a default cap is raised.


def infer(
    model: Model,
    *,
    method: str = "smc",
    guide: bool = True,
    particles: int | None = None,
    seed: int = 0,
    start: Mapping[str, Sequence[float]] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Result:
    """Infer how many components a model has, and their parameters.

    Args:
        model: The priors and the likelihood.
        method: The sampler.
        guide: Whether to search for the modes first. Without, the sampler starts from the prior.
        particles: How many; by default, enough for count probabilities good to about 0.005.
        seed: The same seed gives the same result on the same kind of device.
        start: Components, as lists by parameter, from which the search should also climb.
        progress: Called now and then with the share of the run that is done.
        options: Settings of the method. `pc` takes `alpha`, `measurements` and `max_stages`;
            `rjmcmc` takes `iterations`, `transitions`, `annealing_rate` and `max_stages`.
    """
    if method not in METHODS:
        raise InputError(f"method {method!r} is not known; use one of {', '.join(METHODS)}.")
    if particles is not None and not (isinstance(particles, Integral) and 16 <= particles <= MAX_PARTICLES):
        raise InputError(f"particles is {particles}; give a whole number from 16 to {MAX_PARTICLES}.")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"seed is {seed}; give a whole number, 0 or more.")
    if model.max_count is None and priors.is_unbounded(model.count):
        model = replace(model, max_count=6, widen_to=model.widen_to or 48)
    module = import_module(f"radjax.inference.{METHODS[method]}")
    sampler, particles = getattr(module, METHODS[method]), particles and int(particles)
    options = _checked_options(method, sampler, options)
    for name, prior in {**model.component, **model.shared}.items():
        if isinstance(prior, str) and priors.family(prior)[0] == "bernoulliuniform":
            raise InputError(
                f"the prior of {name} switches components off, which only a source's strength can do; "
                "use uniform(0, max), and a count prior for the components that are on."
            )
    while True:
        traced = prepare(model)
        form, limit = traced.form, model.widen_to or 0
        search = Search(model, traced, np.random.default_rng(seed))
        is_guided = guide and form.differentiable
        if is_guided:
            with ThreadPoolExecutor(1) as aside:  # The sampler compiles while the search does.
                if hasattr(module, "warm_up"):
                    aside.submit(module.warm_up, traced, guide=is_guided, particles=particles)
                if start is not None:
                    search.start_from([traced.latent_on_host(start)[: form.slots]])
                search.run()
        can_widen = model.max_count is not None and model.max_count == form.slots < limit
        if not (can_widen and is_guided and search.modes[0].count == form.slots):
            samples = sampler(
                search,
                guide=is_guided,
                particles=particles,
                seed=int(seed),
                progress=progress,
                **options,
            )
            if not (can_widen and np.mean(samples.count == form.slots) > PRESSING):
                break
        if is_guided:
            values = quantiles.to_values(
                np.asarray(traced.tables), form.rows[: len(form.names)], search.modes[0].components.T
            )
            start = dict(zip(form.names, values, strict=True))
        model = replace(model, max_count=min(form.slots * 3 // 2 + 1, limit))
    result = _summarise(model, traced, samples)
    result.settings.update(method=method, guide=is_guided, seed=int(seed), **options)
    return result


def _checked_options(method: str, sampler: Callable, options: dict[str, Any]) -> dict[str, Any]:
    """The options in plain Python types, refused unless this method takes them."""
    parameters = inspect.signature(sampler).parameters
    own = [name for name in parameters if name not in ("search", "guide", "particles", "seed", "progress")]
    for name, value in options.items():
        if name not in own:
            others = f"its options are {', '.join(own)}" if own else "it has none"
            raise InputError(
                f"method {method} has no option {name} ({others}); leave it out or change method."
            )
        if name in OPTIONS and not (value is parameters[name].default or OPTIONS[name][0](value)):
            raise InputError(f"{name} is {value!r}; give {OPTIONS[name][1]}.")
    return {name: value.item() if isinstance(value, np.generic) else value for name, value in options.items()}


def _summarise(model: Model, traced: TracedModel, samples: Samples) -> Result:
    form, counts = traced.form, samples.count
    probabilities = np.bincount(
        counts, minlength=len(priors.count_probabilities(model.count, model.max_count))
    ) / len(counts)
    count = int(probabilities.argmax())
    if samples.count_probabilities is not None:
        probabilities = samples.count_probabilities[: len(probabilities)]
    latent = form.position(samples.flat, counts)
    places = relabel(
        latent.components,
        counts,
        count,
        int(np.where(counts == count, samples.log_likelihood, -np.inf).argmax()),
    )
    flat = np.concatenate(
        [
            np.take_along_axis(latent.components, places[:, None], axis=0).reshape(-1, len(counts)),
            latent.shared,
        ]
    )
    values = form.position(quantiles.to_values(np.asarray(traced.tables), form.rows, flat), counts)
    scene = form.scene(values, places >= 0)
    components = {name: np.where(scene.live, array, np.nan) for name, array in scene.components.items()}
    key = -components[form.amount] if form.amount else components[form.names[0]]
    order = np.r_[np.argsort(np.nanmean(key[:count], axis=1)), count : form.slots]
    log_likelihoods = samples.log_likelihood.astype(float) + model.log_likelihood_offset
    draws = {
        "count": counts,
        **{name: array[order] for name, array in components.items()},
        **scene.shared,
        "log_likelihood": log_likelihoods,
    }
    log_evidence = samples.log_evidence - log_allowed_share(traced)
    mean_log_likelihood = samples.mean_log_likelihood
    if mean_log_likelihood is None:
        mean_log_likelihood = float(samples.log_likelihood.mean(dtype=float))
    return Result(
        count=count,
        count_probabilities=probabilities,
        log_evidence=log_evidence + samples.power * model.log_likelihood_offset,
        log_evidence_error=samples.log_evidence_error,
        information_gain=samples.power * mean_log_likelihood - log_evidence,
        draws={
            name: np.moveaxis(array, -1, 0).reshape(samples.chains, -1, *array.shape[:-1])
            for name, array in draws.items()
        },
        parameters=list(form.names),
        diagnostics=samples.diagnostics | {"device": describe_devices()},
        traces=samples.traces,
        warnings=samples.warnings + _doubts(model, traced, samples, probabilities),
    )


def _doubts(model: Model, traced: TracedModel, samples: Samples, probabilities: np.ndarray) -> list[str]:
    form, doubts = traced.form, []
    if samples.diagnostics["r_hat"] > 1.1 or samples.log_evidence_error > 0.5:
        doubts.append("Independent runs disagree, so the probabilities are rough; use more particles.")
    if form.count_is_free and probabilities[-1] > 0.5 and len(probabilities) > 2:
        doubts.append(f"The count presses on its upper limit of {len(probabilities) - 1}; there may be more.")
    some = slice(None, None, math.ceil(len(samples.count) / 256))
    latent = form.position(samples.flat[:, some], samples.count[some])
    extreme = np.abs(np.where(np.arange(form.slots)[:, None, None] < latent.count, latent.components, 0)).max(
        axis=0
    )
    for name in np.array(form.names)[np.mean(extreme > 4.5, axis=1) > 0.5]:
        doubts.append(
            f"The data ask for a value of {name} that its prior all but rules out; widen that prior."
        )
    return doubts
