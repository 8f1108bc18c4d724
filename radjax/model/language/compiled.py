"""A NumPyro function as the functions of a `Model`, each of one scene and the data."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpyro.distributions import Distribution

from radjax.model.language import reparam
from radjax.model.language.handler import Handler, Latent
from radjax.model.language.primitives import Block
from radjax.model.model import KIND, LOG_WEIGHT, Scene, element_names

ARGUMENTS, MIXING = "(arguments)", "(mixing)"  # The keys of `Model.data` that are not observed sites.


class Shown(NamedTuple):
    """Where a site of one value a slot has its slots."""

    block: str
    axis: int


@dataclass(frozen=True)
class Compiled:
    """All that decides what is compiled. Equal ones give equal programs.

    Attributes:
        function: The user's.
        constants: Its arguments that are not traced, of which `digest` is the fingerprint.
        latents: By site.
        blocks: The name of each kind, with the parameter by which its slots are sorted, if any.
        shown: The latent and deterministic sites that have one value a slot.
        is_gaussian: Whether the likelihood is that of `residuals`.
        is_weighted: Whether the kinds' counts need the weight of `kinds.Mixing`.
    """

    function: Callable
    constants: Mapping[int | str, Any] = field(compare=False)
    digest: str
    latents: tuple[tuple[str, Latent], ...]
    blocks: tuple[tuple[str, str | None], ...]
    shown: tuple[tuple[str, Shown], ...]
    is_gaussian: bool
    is_weighted: bool

    def log_likelihood(self, scene: Scene, data: dict) -> Array:
        run = _Run(self, scene, data)
        if not self.is_gaussian:
            return sum((terms.sum() for terms in run.log_terms.values()), run.log_weight())
        total = run.log_weight()
        for misses, sd in run.standardised():
            # The constant is summed apart, so that a batch of scenes works it out once.
            total -= jnp.sum(misses**2) / 2 + misses.size * jnp.log(math.sqrt(2 * math.pi) * sd).mean()
        return total

    def residuals(self, scene: Scene, data: dict) -> Array:
        return jnp.concatenate([misses.ravel() for misses, _ in _Run(self, scene, data).standardised()])

    def allowed(self, scene: Scene, data: dict) -> Array:
        return data[MIXING].allows(self.counts(scene, data))

    def observe(self, scene: Scene, data: dict) -> dict[str, Distribution]:
        observations = _Run(self, scene, data).observations
        return {name: noise for name, (noise, _) in observations.items() if name in data}

    def values(self, scene: Scene, data: dict) -> dict[str, Array]:
        """See `View.values`."""
        run, shown = _Run(self, scene, data), dict(self.shown)
        values = {KIND: self.kinds(scene, data), LOG_WEIGHT: run.log_weight()}
        for name, value in run.values.items():
            if name not in shown:
                values[name] = value
                continue
            by_slot = jnp.moveaxis(value, shown[name].axis, -1)[..., run.ranks[shown[name].block]]
            names = element_names(name, by_slot.shape[:-1])
            values.update(zip(names, by_slot.reshape(len(names), -1), strict=True))
        return values

    def kinds(self, scene: Scene, data: dict) -> Array:
        """The number of each slot's kind, or -1 if it is not live."""
        kinds = data[MIXING].kind_of(scene.components[KIND]) if len(self.blocks) > 1 else 0
        return jnp.where(scene.live, kinds, -1)

    def counts(self, scene: Scene, data: dict) -> Array:
        return jnp.sum(self.kinds(scene, data) == np.arange(len(self.blocks))[:, None], axis=1)


class _Run(Handler):
    """The function's run on one scene."""

    def __init__(self, compiled: Compiled, scene: Scene, data: dict) -> None:
        super().__init__()
        self.compiled, self.scene, self.data, self.latents = compiled, scene, data, dict(compiled.latents)
        self.ranks: dict[str, Any] = {}  # By block, the place to which each of the scene's slots is sorted.
        self._orders: dict[str, Any] = {}
        self.run(compiled.function, {**compiled.constants, **dict(data[ARGUMENTS].by_key())})

    def open_block(self, name: str, block: Block) -> Array:
        sorters, live = dict(self.compiled.blocks), jnp.asarray(self.scene.live)
        if len(sorters) > 1:
            live = self.compiled.kinds(self.scene, self.data) == list(sorters).index(name)
        self.ranks[name] = self._orders[name] = slice(None)
        if (sorter := sorters[name]) is None:
            return live
        # For a batch of short lists, counting is many times faster than XLA's sort.
        keys, slots = jnp.where(live, self.scene.components[sorter], jnp.inf), np.arange(len(live))
        is_before = jnp.where(slots < slots[:, None], keys <= keys[:, None], keys < keys[:, None])
        self.ranks[name] = ranks = is_before.sum(axis=1)
        self._orders[name] = jnp.sum((ranks == slots[:, None]) * slots, axis=1)
        return live.sum() > slots

    def latent(self, message: dict) -> tuple[Latent, Array]:
        site = self.latents[message["name"]]
        if site.block is None:
            return site, jnp.asarray(self.scene.shared[site.parameters[0]])
        rows = [
            jnp.asarray(self.scene.components[name])[self._orders[site.block]] for name in site.parameters
        ]
        if not site.shape:
            return site, rows[0]
        return site, jnp.moveaxis(jnp.stack(rows).reshape(*site.shape, -1), -1, site.axis)

    def observed(self, message: dict) -> Any:
        return self.data.get(message["name"], message["value"])

    def log_weight(self) -> Array:
        """The part of the prior that is no product over the parameters."""
        weight = jnp.asarray(self.log_spacing)
        if self.compiled.is_weighted:
            weight += self.data[MIXING].log_weight(self.compiled.counts(self.scene, self.data))
        return weight

    def standardised(self) -> list[tuple[Array, Array]]:
        """For each normal observed site, (measured - predicted) / sd, and the sd."""
        parts = []
        for noise, value in self.observations.values():
            normal, shape = reparam.unwrapped(noise), jnp.broadcast_shapes(noise.shape(), jnp.shape(value))
            parts.append((jnp.broadcast_to((value - normal.loc) * (1 / normal.scale), shape), normal.scale))
        return parts


class Arguments(NamedTuple):
    """The function's traced arguments."""

    positional: dict[int, Any]
    keywords: dict[str, Any]

    @classmethod
    def of(cls, by_key: Mapping[Any, Any]) -> "Arguments":
        """From one mapping that has the positional ones under their numbers."""
        parts: Any = ({key: by_key[key] for key in by_key if isinstance(key, kind)} for kind in (int, str))
        return cls(*parts)

    def by_key(self) -> dict[int | str, Any]:
        return {**self.positional, **self.keywords}  # type: ignore[dict-item]
