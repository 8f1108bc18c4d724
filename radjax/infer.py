"""`radjax.infer`: any model in, a result out."""

import inspect
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from numbers import Integral, Real
from typing import Any

import jax
import numpy as np

from radjax.errors import InputError
from radjax.inference.samples import Progress
from radjax.inference.search.search import Search
from radjax.model.checks import capped, prepare, require_seed
from radjax.model.model import Model, Scene
from radjax.model.precision import check_rounding, chosen_precision, is_unresolved
from radjax.results.result import Result
from radjax.results.summarising import summarise
from radjax.runtime.checkpoint import as_one_job
from radjax.runtime.devices import broadcast_decision, explaining_failures, placed, with_placement
from radjax.runtime.memory import require_room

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


def infer(
    model: Model,
    *,
    method: str = "smc",
    guide: bool = True,
    particles: int | None = None,
    seed: int = 0,
    start: Mapping[str, Any] | None = None,
    device: str | None = None,
    precision: str | None = None,
    progress: Progress | None = None,
    review: Callable[[Scene], None] | None = None,
    **options: Any,
) -> Result:
    """Infer how many components a model has, and their parameters.

    Args:
        model: The priors and the likelihood.
        method: The sampler.
        guide: Whether to search for the modes first. Without, the sampler starts from the prior.
        particles: How many; by default, enough for count probabilities good to about 0.005, or 0.02
            where each particle is dear.
        seed: The same seed gives the same result on the same kind of device.
        start: Components, as lists by parameter, from which the search should also climb.
        device: `cpu` or `gpu`; by default JAX's choice.
        precision: `float32` or `float64`, for this run only. By default it is JAX's setting, but float64
            where float32 cannot hold the model's numbers, such as Unix times or Julian dates.
        progress: Called now and then with the share of the run that is done.
        review: Called with the search's best scene before sampling; raise to give up early.
        options: Settings of the method. `smc` takes `checkpoint`, a file to save to and
            resume from; `pc` takes `alpha`, `measurements` and `max_stages`;
            `rjmcmc` takes `iterations`, `transitions`, `annealing_rate` and `max_stages`.
    """
    given = dict(locals())
    if method not in METHODS:
        raise InputError(f"method {method!r} is not known; use one of {', '.join(METHODS)}.")
    if particles is not None and not (isinstance(particles, Integral) and 16 <= particles <= MAX_PARTICLES):
        raise InputError(f"particles is {particles}; give a whole number from 16 to {MAX_PARTICLES}.")
    module = import_module(f"radjax.inference.{METHODS[method]}")
    sampler, particles = getattr(module, METHODS[method]), particles and int(particles)
    options = as_one_job(_checked_options(method, sampler, options), given)
    with placed(device, chosen_precision(model, precision)), explaining_failures():
        doubts = check_rounding(capped(model)) if jax.enable_x64.value else []
        while True:
            search = _search(model, seed, start, guide, review, particles, getattr(module, "warm_up", None))
            model, traced = search.model, search.traced
            is_guided = guide and traced.spec.differentiable
            samples = sampler(
                search, guide=is_guided, particles=particles, seed=int(seed), progress=progress, **options
            )
            if not broadcast_decision(model.is_pressed(samples.count)):
                break
            del samples  # The next run needs their room.
            model, start = model.widened(), search.best_scene().components if is_guided else None
        result = summarise(model, traced, samples)
    if precision is None and traced.tables.dtype == np.float32:
        estimates = [component[name] for component in result.components for name in result.parameters]
        if broadcast_decision(
            is_unresolved(model, [*estimates, *result.shared.values()], samples.log_likelihood)
        ):
            del samples, result, given["options"]
            given.update(options, precision="float64")
            return infer(**given)
    result.warnings.extend(doubts)
    options = {name: _plain(value) for name, value in options.items() if name != "checkpoint"}
    result.settings.update(
        method=method, guide=is_guided, seed=int(seed), precision=traced.tables.dtype.name, **options
    )
    return result


def best_fit(model: Model, *, start: Mapping[str, Any] | None = None, seed: int = 0) -> Scene:
    """The posterior's heaviest mode, as a scene of NumPy arrays. It is `infer`'s search, with no sampling."""
    with placed(None, chosen_precision(model)):
        search = _search(model, seed, start)
    if not search.modes:
        raise InputError("this likelihood has no gradient to climb; use radjax.infer, which needs none.")
    return search.best_scene()


def _search(
    model: Model,
    seed: int,
    start: Mapping[str, Any] | None,
    guide: bool = True,
    review: Callable[[Scene], None] | None = None,
    particles: int | None = None,
    warm_up: Callable[..., None] | None = None,
) -> Search:
    """A finished search, if there is to be a guide; under a wider cap for as long as it fills that."""
    require_seed(seed)
    model = capped(model)
    while True:
        while start and model.can_widen and np.size(next(iter(start.values()))) >= (model.max_count or 0):
            model = model.widened()
        search = Search(model, prepare(model), np.random.default_rng(seed))
        if particles is not None:
            require_room(search.spec, particles)
        if not (guide and search.spec.differentiable):
            return search
        with ThreadPoolExecutor(1) as aside:
            if warm_up is not None:  # The sampler compiles while the search does.
                aside.submit(with_placement(warm_up), search.traced, particles=particles)
            search.run(start)
        if review is not None:
            review(search.best_scene())
        if not search.is_full():
            return search
        start = search.best_scene().components


def _plain(option: Any) -> Any:
    """As a file can hold it: a move by its name, and an array as a list."""
    if callable(option):
        return getattr(option, "__name__", "move")
    return list(map(_plain, option)) if np.ndim(option) else np.asarray(option).item()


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
