"""`radjax.from_numpyro`: from a function and its arguments to a `Model`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist

from radjax.errors import InputError
from radjax.model import priors
from radjax.model.language import kinds, probing
from radjax.model.language.compiled import ARGUMENTS, MIXING, Arguments, Compiled, Shown
from radjax.model.language.handler import Latent
from radjax.model.language.tracing import Sites, find_sites
from radjax.model.model import KIND, Model, View, element_names
from radjax.model.quantiles import KNOTS
from radjax.runtime.fingerprints import digest_or_token

SLOTS = 5, 7  # An axis runs over the slots if its length follows these.


def from_numpyro(function: Callable, /, *args: Any, **kwargs: Any) -> Model:
    """The `Model` that a NumPyro function describes, for `radjax.infer`, sweeps and checks.

    The function may have any number of `radjax.components` blocks, or none. New arrays of the same shape
    compile nothing, as long as the function handles them with `jax.numpy`.

    Args:
        function: A NumPyro model with at least one observed site or factor.
        args, kwargs: Its arguments, the observed data among them.

    Raises:
        InputError: With the name of a site that cannot be supported, and what to write in its place.

    Example:
        >>> result = radjax.infer(radjax.from_numpyro(model, t, y=y))
        >>> result.counts["peaks"]
    """
    if not callable(function):
        raise InputError(f"the model is a {type(function).__name__}; give a NumPyro function.")
    given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    arguments = {key: value.to_numpy() if _is_series(value) else value for key, value in given.items()}
    sites = find_sites(function, arguments, SLOTS[0])
    shown = _shown(sites, find_sites(function, arguments, SLOTS[1])) if sites.blocks else {}
    model = _model(
        function, arguments, [key for key in arguments if _is_traced(arguments[key])], sites, shown
    )
    if not probing.can_trace(model):  # It does with an argument what only NumPy or Python can.
        model = _model(function, arguments, [], sites, shown)
    return replace(model, periodic=_periods(model, sites))


def _model(
    function: Callable, arguments: Mapping[Any, Any], traced: list, sites: Sites, shown: dict[str, Shown]
) -> Model:
    blocks = sites.blocks
    counts = kinds.combine(blocks) if len(blocks) > 1 else None
    constants = {key: value for key, value in arguments.items() if key not in traced}

    def parameter(site: str | None) -> str | None:
        return None if site is None else sites.latents[site].parameters[0]

    is_weighted = counts is not None and counts.is_weighted
    sorters = tuple((name, parameter(block.order_by)) for name, block in blocks.items())
    parts = tuple(sites.latents.items()), sorters, tuple(shown.items()), sites.is_gaussian, is_weighted
    compiled = _first_equal(Compiled(function, constants, digest_or_token(constants), *parts))
    view = _view(compiled, sites, shown)
    component, shared = _priors(sites)
    model = Model(
        compiled.log_likelihood,
        component=component,
        count=0,
        shared=shared,
        data=sites.data | {ARGUMENTS: Arguments.of({key: arguments[key] for key in traced})},
        residuals=compiled.residuals if sites.is_gaussian and not view.is_weighted else None,
        observe=compiled.observe if sites.data else None,
        view=view,
    )
    if counts is not None:
        return replace(
            model,
            component={KIND: "uniform(0, 1)"} | component,
            count=counts.total,
            data=model.data | {MIXING: counts.mixing},
            allowed=compiled.allowed if counts.is_constrained else None,
            work=max(16, *(np.size(leaf) for leaf in jax.tree.leaves(model.data))),
        )
    for name, block in blocks.items():
        kinds.count_prior(name, block)  # It refuses an impossible one by the block's name.
        weights = [name for name, site in sites.latents.items() if site.sums_to_one and not site.shape]
        amount = parameter(block.amount or next(iter(weights), None))
        model = replace(model, count=block.count, max_count=block.max_count, amount=amount)
    return model


@lru_cache(maxsize=64)
def _first_equal(compiled: Compiled) -> Compiled:
    """JAX recognises a bound method only if it is bound to the very same object."""
    return compiled


def _is_series(value: Any) -> bool:
    return hasattr(value, "to_numpy") and not hasattr(value, "columns")


def _is_traced(value: Any) -> bool:
    """Arrays and real numbers are, and trees of those. Whole numbers may be sizes."""
    leaves = jax.tree.leaves(value)
    return bool(leaves) and all(
        isinstance(leaf, float) or (isinstance(leaf, np.ndarray | jax.Array) and leaf.dtype.kind in "biufc")
        for leaf in leaves
    )


def _shown(sites: Sites, again: Sites) -> dict[str, Shown]:
    """The sites that have one value a slot, from two runs with different numbers of slots."""
    shown = {}
    for name in sites.shapes.keys() ^ again.shapes.keys():
        raise InputError(
            f"the site {name!r} comes and goes with the number of slots; sample it in the block."
        )
    for name, shape in sites.shapes.items():
        lengths = list(zip(shape, again.shapes[name], strict=True))
        varying = [axis for axis, (one, other) in enumerate(lengths) if one != other]
        sole = next(iter(sites.blocks)) if len(sites.blocks) == 1 and name not in sites.latents else None
        home = sites.homes.get(name, sole)
        if varying and (home is None or [lengths[axis] for axis in varying] != [SLOTS]):
            raise InputError(
                f"the shape of the site {name!r} depends on the number of slots; put it in its components "
                "block, with one axis over the slots."
            )
        if varying and home is not None:
            shown[name] = Shown(home, varying[0])
    return shown


def _priors(sites: Sites) -> tuple[dict[str, priors.Prior], dict[str, priors.Prior]]:
    """Those of a component's parameters, and of the shared ones."""
    component: dict[str, priors.Prior] = {}
    shared: dict[str, priors.Prior] = {}
    for name, site in sites.latents.items():
        if not site.is_own_base and f"{name}_base" in sites.names:
            raise InputError(f"the name '{name}_base' is taken; give that site another.")
        prior = sites.priors[name]
        table = priors.tabulate(prior, f"the prior of the site {name!r}")
        if site.block is None:
            is_whole = prior.batch_shape == site.shape
            shared[site.parameters[0]] = prior if is_whole else prior.expand(site.shape)
        elif not prior.batch_shape:
            component |= dict.fromkeys(site.parameters, prior)
        else:
            component |= zip(
                site.parameters, map(priors.from_quantiles, _rows(name, site, table)), strict=True
            )
    return component, shared


def _rows(name: str, site: Latent, table: np.ndarray) -> np.ndarray:
    """The quantiles of each number of a component, from those of a whole site."""
    shape = (*site.shape[: site.axis], SLOTS[0], *site.shape[site.axis :], len(KNOTS))
    by_slot = np.moveaxis(np.broadcast_to(table, shape), site.axis, 0)
    if np.any(by_slot != by_slot[0]):
        raise InputError(
            f"the prior of the site {name!r} differs from slot to slot; give all components the same, "
            "or make a block for each kind."
        )
    return by_slot[0].reshape(-1, len(KNOTS))


def _names(name: str, sites: Sites, shown: Mapping[str, Shown]) -> tuple[str, ...]:
    """A site's names in the result."""
    if name not in shown:
        return (name,)
    return element_names(name, tuple(np.delete(sites.shapes[name], shown[name].axis)))


def _view(compiled: Compiled, sites: Sites, shown: Mapping[str, Shown]) -> View:
    def names(own: Any) -> tuple[str, ...]:
        return tuple(element for name in own for element in _names(name, sites, shown))

    weights = {
        site.block: name for name, site in sites.latents.items() if site.sums_to_one and not site.shape
    }
    orders = {
        name: (block.order_by, 1) if block.order_by else (amount, -1)
        for name, block in sites.blocks.items()
        if (amount := block.amount or weights.get(name)) or block.order_by
    }
    return View(
        compiled.values,
        kinds={block: names(name for name in shown if shown[name].block == block) for block in sites.blocks},
        shared=tuple(name for name in sites.shapes if name not in shown),
        derived=names(name for name in sites.shapes if name not in sites.latents or name in sites.discrete),
        orders=orders,  # type: ignore[arg-type]
        factors=tuple(name for name in sites.log_terms if name not in sites.data),
        is_weighted=compiled.is_weighted or any(block.spacing != 1 for block in sites.blocks.values()),
        alternatives=_alternatives(sites),
    )


def _alternatives(sites: Sites) -> tuple[tuple[str, ...], ...]:
    """The first parameter of each kind, then the second, and so on.

    Those of a dependent prior are left out: they may have to follow a shared parameter, and others not.
    """
    plain = [site for site in sites.latents.values() if site.is_own_base]
    by_kind = (
        [name for site in plain if site.block == block for name in site.parameters] for block in sites.blocks
    )
    return tuple(tuple(filter(None, names)) for names in zip_longest(*by_kind))


def _periods(model: Model, sites: Sites) -> dict[str, float]:
    """Those that were declared, and the ranges of uniform priors over which the likelihood repeats."""
    ranges = {
        name: float(prior.high - prior.low)
        for site, prior in sites.priors.items()
        if type(prior) is dist.Uniform and not prior.batch_shape
        if sites.latents[site].is_own_base and site not in sites.periods
        for name in sites.latents[site].parameters
    }
    periods = probing.probe(model, ranges)
    for name, period in sites.periods.items():
        site = sites.latents[name]
        own = element_names(name, site.shape) if site.block else (name,)
        is_turned = site.is_own_base or type(sites.priors[name]) is dist.VonMises
        periods |= dict.fromkeys([*own, *site.parameters * is_turned], period) if period else {}
    return periods
