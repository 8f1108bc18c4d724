"""When a run on cracks must go again: the solver needs a higher order, or the rows more weight."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from radjax.cracks.fit import check_fit, needed_order, some_draws
from radjax.cracks.model.coordinates import NAMES
from radjax.cracks.model.problem import Problem
from radjax.model.model import Model
from radjax.model.tasks import Status, Task, Verdict
from radjax.results.result import Result

HIGHEST_ORDER = 16  # Beyond it a run takes minutes, so the user must ask.
ROUGH_PARTICLES = 256  # Where the model does not fit, more would only sharpen what cannot be trusted.


class Revision(StrEnum):
    ORDER_TOO_LOW = "order too low"
    WEIGHT_TOO_LOW = "row weight too low"


class Checks(NamedTuple):
    """What the accepted run showed."""

    fit: dict[str, Any]
    fitted: dict[str, np.ndarray]
    solver_error: float  # As a multiple of what can be neglected.


@dataclass(frozen=True)
class Finding(Task):
    problem: Problem
    is_smc: bool
    checks: Checks | None = None

    @cached_property
    def model(self) -> Model:
        return self.problem.to_model()

    def to_model(self) -> Model:
        return self.model

    @property
    def default_particles(self) -> int | None:
        return ROUGH_PARTICLES if self.problem.row_weight < 1 and self.is_smc else None

    def after_sampling(self, result: Result) -> Verdict:
        problem, assumed, draws = self.problem, self.problem.assumptions, some_draws(result)
        fit, fitted = check_fit(self.model.data, draws)
        needed = needed_order(self.model.data, draws, fit["unexplained"], assumed.order or HIGHEST_ORDER)
        # Powers of two, because each order is a new compilation.
        order = assumed.order or max(2 ** (needed.order - 1).bit_length(), problem.order)
        # Cracks crowd into a thick object until they touch, and no order makes that a right model.
        is_full = assumed.cracks is None and result.count == assumed.cap
        is_thick = is_full and problem.row_weight < 1 and not fit["passed"]
        if is_thick or (order == problem.order and fit["row_weight"] < 2 * problem.row_weight):
            return Verdict(Status.ACCEPTED, replace(self, checks=Checks(fit, fitted, needed.error)))
        revised = replace(problem, order=order, row_weight=max(problem.row_weight, fit["row_weight"]))
        status = Revision.ORDER_TOO_LOW if order > problem.order else Revision.WEIGHT_TOO_LOW
        return Verdict(
            status, replace(self, problem=revised), dict(zip(NAMES, draws[0].latent.tolist(), strict=True))
        )
