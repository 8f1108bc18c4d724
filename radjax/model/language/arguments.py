"""A model from NumPyro with other arrays for some of its function's arguments, without building it anew."""

import annotationlib
import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from radjax.errors import InputError
from radjax.model.language.building import SLOTS
from radjax.model.language.compiled import ARGUMENTS, Arguments, Compiled
from radjax.model.language.tracing import Sites
from radjax.model.model import Model

Key = int | str  # An argument's position or keyword.


def with_arguments(model: Model, data_sets: list[Mapping[str, Any]]) -> list[Model]:
    """The model for each dictionary of arguments by name. All have the same names and shapes.

    An observed site whose value is computed from those arguments leaves `data`, and is computed as it runs.
    """
    compiled, old = model.view.values.__self__, model.data[ARGUMENTS]  # type: ignore[union-attr]
    keys = _keys(compiled, old, data_sets[0])
    unchanged, sources = _observed_sites(compiled, old, list(keys.values()))
    kept = {name: own for name, own in model.data.items() if name in unchanged or name not in sources}
    models = []
    for data in data_sets:
        new = old.by_key() | {key: data[name] for name, key in keys.items()}
        observed = {site: new[key] for site, key in sources.items() if key is not None and site in model.data}
        models.append(replace(model, data=kept | observed | {ARGUMENTS: Arguments.of(new)}))
    return models


def _keys(compiled: Compiled, old: Arguments, data: Any) -> dict[str, Key]:
    """Where each argument that `data` names was given."""
    parameters = inspect.signature(
        compiled.function, annotation_format=annotationlib.Format.STRING
    ).parameters
    by_position = [name for name, own in parameters.items() if own.kind <= own.POSITIONAL_OR_KEYWORD]
    usable: dict[str, Key] = {name: key for key, name in enumerate(by_position) if key in old.positional}
    usable |= {name: name for name in old.keywords}
    if not isinstance(data, Mapping) or data.keys() - usable.keys():
        raise InputError(
            "a data set of a NumPyro model is a dictionary of array arguments that the function handles with "
            f"jax.numpy; use {', '.join(usable) or 'jax.numpy on them, in place of NumPy'}."
        )
    for name, value in data.items():
        shapes, wanted = (jax.tree.map(np.shape, own) for own in (value, old.by_key()[usable[name]]))
        if shapes != wanted:
            raise InputError(
                f"`{name}` has shape {shapes!s:.200} and the model's has {wanted}; "
                "build the model with one of the data sets."
            )
    return {name: usable[name] for name in data}


class _Watched(Sites):
    """A run in which some arguments are tracers, so that whatever depends on them is one too."""

    def __init__(self, changing: Mapping[Key, Any]) -> None:
        super().__init__(SLOTS[0])
        self.changing, self.sources = changing, dict[str, Key | None]()

    def observed(self, message: dict) -> Any:
        same = (key for key, value in self.changing.items() if value is message["value"])
        self.sources[message["name"]] = next(same, None)
        return super().observed(message)


def _observed_sites(compiled: Compiled, old: Arguments, keys: list[Key]) -> tuple[set[str], dict[str, Any]]:
    """The observed sites that these arguments leave as they are, and the argument that each site is, if any.

    A model's priors were tabulated when it was built, so one that depends on the arguments is refused.
    """
    arguments, runs = {**compiled.constants, **old.by_key()}, list[_Watched]()

    def run(values: list[Any]) -> None:
        runs.append(sites := _Watched(dict(zip(keys, values, strict=True))))
        sites.trace(compiled.function, {**arguments, **sites.changing})

    remedy = "give it fixed numbers, or build a model for each data set and use radjax.infer."
    try:
        jax.eval_shape(run, [arguments[key] for key in keys])
    except InputError as error:
        raise InputError(f"a prior depends on the arguments that a data set replaces; {remedy}") from error
    for name, site in compiled.latents:
        if runs[0].latents[name] != site:
            raise InputError(
                f"the prior of {name!r} depends on an argument that a data set replaces; {remedy}"
            )
    return set(runs[0].data), runs[0].sources
