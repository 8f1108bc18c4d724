"""One model with each of several data sets in the place of its own."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from radjax.errors import InputError
from radjax.model.model import Model


def with_each(model: Model, data_sets: Iterable[Any]) -> list[Model]:
    """A data set is a tree like `model.data` or, for a NumPyro function, some of its arguments by name."""
    if isinstance(data_sets, dict | str) or not isinstance(data_sets, Iterable):
        raise InputError(f"`data_sets` is a {type(data_sets).__name__}; give a list, with an entry for each.")
    data_sets = [jax.tree.map(_as_array, data) for data in data_sets]
    for number, data in enumerate(data_sets):
        _require_alike(data, data_sets[0], number)
    if model.view is None or not data_sets:
        return [replace(model, data=data) for data in data_sets]
    from radjax.model.language.arguments import with_arguments

    return with_arguments(model, data_sets)


def _as_array(leaf: Any) -> Any:
    return leaf.to_numpy() if hasattr(leaf, "to_numpy") else leaf


def _require_alike(data: Any, first: Any, number: int) -> None:
    own: Any = jax.tree.structure(data)
    if own != (wanted := jax.tree.structure(first)):
        raise InputError(
            f"`data_sets[{number}]` has the structure {own!s:.200} and the first has {wanted!s:.200}; "
            "give all the same, with arrays in place of lists of numbers."
        )
    for (path, leaf), other in zip(jax.tree.leaves_with_path(data), jax.tree.leaves(first), strict=True):
        if np.shape(leaf) != np.shape(other):
            raise InputError(
                f"`data_sets[{number}]{jax.tree_util.keystr(path)}` has shape {np.shape(leaf)} and the first "
                f"has {np.shape(other)}; pad them to one shape with a mask, or make a call for each shape."
            )
