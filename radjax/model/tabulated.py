"""A prior known only by its table of quantiles, which is how a saved result holds a NumPyro one."""

from typing import Any

import jax.numpy as jnp
from numpyro.distributions import Distribution, constraints

from radjax.model.quantiles import PROBABILITIES


class Tabulated(Distribution):
    """The distribution with these quantiles at `quantiles.KNOTS`. The samplers ask it for nothing else."""

    arg_constraints: dict[str, Any] = {}  # noqa: RUF012
    pytree_data_fields = ("table",)
    support = constraints.real

    def __init__(self, table: Any) -> None:
        self.table = table
        super().__init__()

    def icdf(self, q: Any) -> Any:
        return jnp.interp(q, PROBABILITIES, self.table)
