"""Components of several kinds, on fewer coordinates.

Such a component has the parameters of every kind, and uses those of one. Steps in the others are wasted, and
they hide which components are neighbours. So parameters of different kinds can share one latent number, which
each turns into a value under its own prior.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import jax
import numpy as np

from radjax.model.model import Model, TracedModel


class Packing(NamedTuple):
    """A model whose kinds share their coordinates, and the way there and back."""

    model: TracedModel
    columns: np.ndarray  # The coordinate of a packed component that serves each of the model's parameters.

    @classmethod
    def of(cls, model: Model, traced: TracedModel) -> Self:
        """A model of one kind stays as it is, and so does one whose moves or amount name its coordinates."""
        spec = traced.spec
        groups = () if model.view is None or model.moves or model.amount else model.view.alternatives
        first_of = {name: group[0] for group in groups for name in group[1:]}
        names = tuple(name for name in spec.names if name not in first_of)
        columns = np.array([names.index(first_of.get(name, name)) for name in spec.names])
        if not first_of:
            return cls(traced, columns)
        shared = range(len(spec.names), len(traced.tables))
        rows = [*map(spec.names.index, names), *shared, *map(spec.names.index, first_of)]
        packed = spec._replace(
            names=names,
            aliases=tuple((name, names.index(first)) for name, first in first_of.items()),
            periodic=tuple(first_of.get(name, name) for name in spec.periodic),
        )
        tables = jax.device_put(np.asarray(traced.tables)[rows])
        return cls(replace(traced, spec=packed, tables=tables), columns)

    def pack(self, components: np.ndarray) -> np.ndarray:
        """From component × parameter. Those that a start or a mode does not use are at 0, their medians."""
        return components @ np.eye(len(self.model.spec.names))[self.columns]

    def unpack(self, components: np.ndarray) -> np.ndarray:
        """From slot × coordinate × draw."""
        return components[:, self.columns]
