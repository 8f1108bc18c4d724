"""What a problem supplies: a likelihood, and priors on the count, one component and shared parameters."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from radjax.errors import InputError
from radjax.model import priors, quantiles
from radjax.model.position import Position
from radjax.runtime.arrays import fusion_barrier, take_rows
from radjax.runtime.layout import vmap_last

FIRST_CAP, LAST_CAP = 6, 48  # On a count whose prior has no upper end.
MOST_BEYOND_CAP = 0.01  # The probability that a cap may cut off.
KIND, LOG_WEIGHT = "(kind)", "(log weight)"  # See `View.values`.
RESERVED = ("count", "log_likelihood", "chain", "draw")  # Names that a result uses.


class Scene(NamedTuple):
    """One hypothesis, as a likelihood sees it. Slots that are not live hold values to be ignored."""

    components: dict[str, Any]  # Each a float array over the slots: JAX's in a sampler, NumPy's on the host.
    live: Any  # A boolean array over the slots.
    shared: dict[str, Any]


class View(NamedTuple):
    """How a result shows a model whose parameters are not the user's own, as `from_numpyro` makes them.

    Attributes:
        values: `values(scene, data)` returns every quantity by name; those of a component have one value a
            slot. Under `KIND` is the number of each slot's kind, or -1. Under `LOG_WEIGHT` is the part of
            `Model.log_likelihood` that belongs to the prior.
        kinds: The quantities of each kind of component.
        shared: The other quantities.
        derived: Those of either sort that are deterministic or discrete.
        orders: By kind, the quantity by which to list its components, and 1 for rising or -1 for falling.
        factors: The terms of the likelihood that `Model.observe` does not cover.
        is_weighted: Whether `LOG_WEIGHT` is ever other than 0.
        alternatives: Groups of the model's parameters, each from another kind; see `radjax.model.packing`.
    """

    values: Callable[[Scene, Any], dict[str, Array]]
    kinds: Mapping[str, tuple[str, ...]]
    shared: tuple[str, ...]
    derived: tuple[str, ...]
    orders: Mapping[str, tuple[str, int]]
    factors: tuple[str, ...]
    is_weighted: bool
    alternatives: tuple[tuple[str, ...], ...]


def element_names(name: str, shape: tuple[int, ...]) -> tuple[str, ...]:
    """The name of each number of an array, such as `place[0]`; `name` itself for one number."""
    return tuple(f"{name}[{', '.join(map(str, index))}]" if index else name for index in np.ndindex(shape))


@dataclass(frozen=True)
class Model:
    """An unknown number of like components, seen through a likelihood.

    The functions are pure JAX functions of one `Scene` and `data`. Define them once, not in a
    loop: a new function compiles anew, while new data and new priors do not.

    Attributes:
        log_likelihood: Returns one number.
        component: The prior of each parameter of one component. It may be empty if `count` is 0.
        count: The prior on the number of components, or that number.
        max_count: Where to cut the count prior. One with no upper end is by default cut at 6,
            and widened as needed.
        widen_to: How far the cut may rise when the posterior presses on it.
        shared: The priors of parameters that belong to no component.
        data: Any tree of arrays, handed to the functions.
        residuals: Returns a vector r such that -r·r/2 has the log-likelihood's gradient, as
            (measured - predicted) / sd does. It gives the Fisher information cheaply; without
            it the Hessian serves. See `working_residual` for other noise.
        allowed: Returns whether the prior permits a scene. The prior is renormalised.
        amount: The parameter that adds up when two components merge, such as a strength.
            Results list the component with the most first.
        moves: Further proposals, as described in `radjax.inference.moves`.
        suggest: `suggest(rng, size, residuals, data)` returns NumPy guesses, by parameter, of a
            component that the residuals ask for. It only speeds up the search for modes.
        mirror: `mirror(components, data)` returns, in NumPy and by parameter, another place for each
            component that may fit as well, or NaN where it has none. The search tries those too.
        log_likelihood_offset: A constant added in double precision.
        work: About how many numbers the likelihood computes for each slot; by default the size
            of the largest array in `data`. It sets block sizes and the default effort.
        measurements: How many independent numbers the data hold, for the description length.
        periodic: The period of each parameter that is an angle, and whose prior covers one turn. It is
            moved and summarised on the circle.
        observe: Returns the NumPyro distribution of each observed array, under its key in the dictionary
            `data`. Predictive draws, calibration and ArviZ's `loo` need it.
        view: Set by `radjax.from_numpyro`.
    """

    log_likelihood: Callable[[Scene, Any], Array | float]
    _: KW_ONLY
    component: Mapping[str, priors.Prior]
    count: priors.CountPrior
    max_count: int | None = None
    widen_to: int | None = None
    shared: Mapping[str, priors.Prior] = field(default_factory=dict)
    data: Any = None
    residuals: Callable[[Scene, Any], Array] | None = None
    allowed: Callable[[Scene, Any], Array] | None = None
    amount: str | None = None
    moves: tuple[Callable, ...] = ()
    suggest: Callable[[np.random.Generator, int, np.ndarray, Any], Mapping[str, np.ndarray]] | None = None
    mirror: Callable[[Mapping[str, np.ndarray], Any], Mapping[str, np.ndarray]] | None = None
    log_likelihood_offset: float = 0.0
    work: int | None = None
    measurements: int | None = None
    periodic: Mapping[str, float] = field(default_factory=dict)
    observe: Callable[[Scene, Any], Mapping[str, Any]] | None = None
    view: View | None = None

    @property
    def can_widen(self) -> bool:
        """Whether the cap on the count may still rise, and the prior allows more than it does."""
        if self.max_count is None or self.max_count >= (self.widen_to or 0):
            return False
        return len(priors.count_probabilities(self.count, priors.MAX_COUNT)) > self.max_count + 1

    def is_pressed(self, counts: np.ndarray) -> bool:
        """Whether these draws call for a higher cap, and may have one."""
        return self.can_widen and presses_on_cap(np.bincount(counts, minlength=(self.max_count or 0) + 1))

    def widest(self) -> "Model":
        """With the highest cap that it may have."""
        return replace(self, max_count=self.widen_to) if self.can_widen else self

    def widened(self) -> "Model":
        cap = self.max_count or 0
        return replace(self, max_count=min(cap + max(cap // 3, 3), self.widen_to or 0))

    def traced(self) -> "TracedModel":
        """This model as the samplers take it."""
        probabilities = priors.count_probabilities(self.count, self.max_count)
        if not self.component and len(probabilities) > 1:
            raise InputError("the model's component has no parameter; give a prior for at least one.")
        # Positions always have a slot with a parameter, even if it is never live.
        component = self.component or {"(none)": "normal(0, 1)"}
        for name, period in () if self.view else self.periodic.items():
            if name not in {**component, **self.shared} or not period > 0:
                raise InputError(f"`periodic` has {name}: {period}; give a parameter and a period above 0.")
        if self.amount is not None and self.amount not in self.component:
            raise InputError(
                f"amount={self.amount!r} is no parameter; use one of {', '.join(self.component)}."
            )
        tables, shapes = [], []
        for name, prior in [*component.items(), *self.shared.items()]:
            table = priors.tabulate(prior, f"the prior of {name}")
            tables.append(table.reshape(-1, table.shape[-1]))
            shapes.append(table.shape[:-1])
        if any(shapes[: len(component)]):
            raise InputError("each parameter of a component is one number; give each element its own name.")
        sizes = [np.size(leaf) for leaf in jax.tree.leaves(self.data)]
        spec = StaticSpec(
            names=tuple(component),
            shared=tuple(zip(self.shared, shapes[len(component) :], strict=True)),
            slots=max(len(probabilities) - 1, 1),
            count_is_free=bool(np.count_nonzero(probabilities) > 1),
            work=(self.work or max([16, *sizes])) * max(len(probabilities) - 1, 1),
            log_likelihood=self.log_likelihood,
            residuals=self.residuals,
            allowed=self.allowed,
            amount=self.amount,
            moves=tuple(self.moves),
            periodic=tuple(self.periodic),
        )
        log_counts = np.full(spec.slots + 1, -np.inf)
        np.log(probabilities, out=log_counts[: len(probabilities)], where=probabilities > 0)
        # Copied, as another thread may convert them to another precision; see `runtime.constants`.
        data = jax.tree.map(lambda leaf: leaf.copy() if isinstance(leaf, np.ndarray) else leaf, self.data)
        return TracedModel(spec, *jax.device_put((np.concatenate(tables), log_counts, data)))


class StaticSpec(NamedTuple):
    """The part of a model that decides what is compiled."""

    names: tuple[str, ...]
    shared: tuple[tuple[str, tuple[int, ...]], ...]
    slots: int
    count_is_free: bool
    work: int
    log_likelihood: Callable
    residuals: Callable | None
    allowed: Callable | None
    amount: str | None
    moves: tuple[Callable, ...]
    differentiable: bool = True
    periodic: tuple[str, ...] = ()
    keeps_particles_last: bool = False  # Within the likelihood too; see `runtime.layout`.
    # Parameters that take another's latent number, with its column. Their quantile tables come last.
    aliases: tuple[tuple[str, int], ...] = ()

    @property
    def is_costly(self) -> bool:
        """Whether the likelihood outweighs all else that a sampler does with a particle."""
        return self.work > 4096

    @property
    def shared_size(self) -> int:
        return sum(math.prod(shape) for _, shape in self.shared)

    @property
    def rows(self) -> np.ndarray:
        """The row of the quantile tables that serves each coordinate of a flat position."""
        parameters, cut = len(self.names), self.slots * len(self.names)
        index = np.arange(cut + self.shared_size)
        return np.where(index < cut, index % parameters, index - cut + parameters)

    def rows_of(self, *names: str) -> np.ndarray:
        """The rows of the quantile tables that belong to these parameters."""
        owners = [*self.names, *(name for name, shape in self.shared for _ in range(math.prod(shape)))]
        return np.flatnonzero([owner in names for owner in owners])

    def position(self, flat: Any, count: Any) -> Any:
        """A `Position` from its flat coordinates, in NumPy or JAX."""
        cut = self.slots * len(self.names)
        return Position(flat[:cut].reshape(self.slots, len(self.names), *flat.shape[1:]), flat[cut:], count)

    def scene(self, values: Position, live: Any) -> Scene:
        """Name the coordinates of a position that holds values instead of latent numbers."""
        shared, start = {}, 0
        for name, shape in self.shared:
            size = math.prod(shape)
            shared[name] = values.shared[start : start + size].reshape(shape + values.shared.shape[1:])
            start += size
        return Scene({name: values.components[:, i] for i, name in enumerate(self.names)}, live, shared)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TracedModel:
    """A model as a tree of arrays, which passes through `jit` as an argument."""

    spec: StaticSpec = field(metadata={"static": True})
    tables: Float[Array, "row knot"]
    log_counts: Float[Array, " count"]
    data: Any

    def scene(self, position: Position) -> Scene:
        values = quantiles.to_values(self.tables, self.spec.rows, position.flatten())
        scene = self.spec.scene(self.spec.position(values, position.count), position.live)
        aliases = self.spec.aliases
        for row, (name, column) in enumerate(aliases, len(self.tables) - len(aliases)):
            rows = np.full(self.spec.slots, row)
            scene.components[name] = quantiles.to_values(self.tables, rows, position.components[:, column])
        return scene

    def with_slots(self, slots: int) -> "TracedModel":
        """This model with fewer slots. The counts that remain keep their prior probabilities."""
        spec = self.spec._replace(slots=slots, work=self.spec.work // self.spec.slots * slots)
        return replace(self, spec=spec, log_counts=jax.device_put(np.asarray(self.log_counts)[: slots + 1]))

    def log_count_prior(self, count: Int[Array, "*batch"]) -> Float[Array, "*batch"]:
        inside = (count >= 0) & (count <= self.spec.slots)
        return jnp.where(inside, take_rows(self.log_counts, count), -jnp.inf)

    def log_likelihood(self, position: Position) -> Float[Array, "*batch"]:
        """The log-likelihood of one position or a batch; minus infinity where the prior forbids it."""

        def of_scene(scene: Scene, data: Any) -> Array:
            value = jnp.asarray(self.spec.log_likelihood(scene, data), self.tables.dtype)
            if value.shape:
                raise InputError(f"log_likelihood returns shape {value.shape}; sum it to one number.")
            allowed = self.spec.allowed
            return value if allowed is None else jnp.where(allowed(scene, data), value, -jnp.inf)

        return self.of_scenes(of_scene, position)

    def allows(self, position: Position) -> Array:
        """Whether the constraint, if there is one, permits one position or each of a batch."""
        allowed = self.spec.allowed
        return jnp.ones(position.count.shape, bool) if allowed is None else self.of_scenes(allowed, position)

    def of_scenes(self, function: Callable[[Scene, Any], Array], position: Position) -> Array:
        """`function(scene, data)` of one position or a batch, with the batch on the last axes."""

        def of_scene(scene: Scene) -> Array:
            return function(scene, self.data)

        is_laid_out = self.spec.keeps_particles_last and position.count.ndim == 1
        mapped = vmap_last(of_scene) if is_laid_out else over_batch(of_scene, position)
        return mapped(fusion_barrier(self.scene(position)))

    def prior_draws(self, rng: np.random.Generator, size: int) -> Position:
        """Draws from the prior in NumPy, with no regard to `allowed`."""
        log_counts = np.asarray(self.log_counts, float)
        counts = rng.choice(len(log_counts), size, p=np.exp(log_counts - np.logaddexp.reduce(log_counts)))
        flat = rng.normal(size=(len(self.spec.rows), size))
        return self.spec.position(flat.astype(self.tables.dtype), counts.astype(np.int32))

    def scene_on_host(self, components: np.ndarray, shared: np.ndarray) -> Scene:
        """The scene of some latent components, parameter last, in NumPy and without padding."""
        spec = self.spec._replace(slots=len(components))
        values = quantiles.to_values(
            np.asarray(self.tables), spec.rows, np.concatenate([components.ravel(), shared])
        )
        return spec.scene(spec.position(values, len(components)), np.ones(len(components), bool))

    def latent_on_host(self, components: Mapping[str, Any]) -> np.ndarray:
        """The latent numbers of components given by value, parameter last, kept off the prior's ends.

        A parameter that is not given takes its prior's median.
        """
        tables = dict(zip(self.spec.names, np.asarray(self.tables), strict=False))
        if unknown := components.keys() - tables.keys():
            raise InputError(f"{unknown.pop()} is no parameter of a component; use {', '.join(tables)}.")
        latent = {name: quantiles.to_start(tables[name], values) for name, values in components.items()}
        return np.stack(np.broadcast_arrays(*(latent.get(name, 0.0) for name in tables)), axis=-1)


def presses_on_cap(frequencies: np.ndarray) -> bool:
    """Whether too much would lie beyond the last count, if the frequencies went on falling as there."""
    before, last = np.r_[0, frequencies][-2:] / frequencies.sum()
    return bool(last > MOST_BEYOND_CAP / 4 and last**2 > MOST_BEYOND_CAP * (before - last))


def over_batch(function: Callable, position: Position) -> Callable:
    """`function` of one particle, mapped over the trailing batch axes that `position` has."""
    for _ in range(position.count.ndim):
        function = jax.vmap(function, in_axes=-1, out_axes=-1)
    return function


def working_residual(quantity: Array, score: Array, information: Array) -> Array:
    """A residual for `Model.residuals` under any noise, as in iteratively reweighted least squares.

    `score` is the log-likelihood's derivative by `quantity`, a predicted mean for instance, and
    `information` is its expected curvature.
    """
    held = jax.lax.stop_gradient
    root = held(jnp.sqrt(information))
    return held(score) / root - root * (quantity - held(quantity))
