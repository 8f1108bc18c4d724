"""What the loop in `radjax.infer` asks of a problem: a model, and whether a run on it can stand."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from radjax.model.model import Model, Scene

Components = Mapping[str, Any]
"""Arrays over some components, by parameter."""


class Status(StrEnum):
    """How an attempt ended. A task may have further statuses of its own."""

    ACCEPTED = "accepted"
    COUNT_AT_LIMIT = "count at its limit"
    POOR_GUIDE = "poor guide"
    MISSED_MODE = "missed mode"
    GUIDE_FAILED = "guide failed"
    ISLANDS_DISAGREE = "islands disagree"
    NEEDS_FLOAT64 = "needs float64"


class Verdict(NamedTuple):
    """A status, with the task from here on and the components from which its next search starts."""

    status: StrEnum
    task: Task
    start: Components | None = None


class Task(ABC):
    """A problem whose model may need revising in the light of a run. By default it never does."""

    is_sampled: bool = True  # Or else only searched.
    search_seed: int | None = None  # In place of the run's.

    @property
    def default_particles(self) -> int | None:
        """How many particles serve where the user names none; None leaves that to the sampler."""
        return None

    @abstractmethod
    def to_model(self) -> Model: ...

    def after_search(self, best: Scene, start: Components | None) -> Verdict:
        """Judge the best scene of a search that began at `start`, before any time goes on sampling."""
        return Verdict(Status.ACCEPTED, self)

    def after_sampling(self, result: Any) -> Verdict:
        """Judge the `Result` of a run."""
        return Verdict(Status.ACCEPTED, self)
