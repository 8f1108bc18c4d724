"""Running every cell of a design: side by side, resumably, and past the cells that fail."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from os import PathLike
from threading import Event
from typing import Any

import numpy as np

from radjax.errors import InputError, RadjaxError
from radjax.inference.samples import Progress
from radjax.runtime.devices import in_parallel
from radjax.sweeps.designs import Design
from radjax.sweeps.figures import Figures, assemble, figures_of
from radjax.sweeps.jobs import Job
from radjax.sweeps.journal import Journal
from radjax.sweeps.result import Sweep
from radjax.sweeps.reweighting import Beliefs, Reference, Unreliable
from radjax.sweeps.settings import Settings, hyperparameters, refuse_unknown, resolved

PATIENCE = 4  # Runs in a row that serve no other cell, after which the rest of a group are simply run.


def run_sweep(
    job: Job,
    design: Design,
    fixed: Settings,
    *,
    reweight: bool = False,
    checkpoint: str | PathLike | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """The figures of `job` in each cell, with `fixed` for the settings that the design leaves alone."""
    numbers = hyperparameters({**job.defaults, **fixed})
    refuse_unknown([*design.names, *fixed], {*job.names, *numbers})
    of_priors = [(numbers[name][0] if name in numbers else name) in job.priors for name in design.names]
    if reweight and not any(of_priors):
        usable = f"one of {', '.join(job.priors)}, or a number in it" if job.priors else "a model's prior"
        raise InputError(f"reweighting serves priors only; vary {usable}, or leave reweight out.")
    settings = [{**fixed, **cell} for cell in design.cells]
    cells = _Cells(job, design, settings, Journal(checkpoint, (job.identity, reweight), settings), progress)
    try:
        if reweight:  # Cells that differ in their priors alone can share a run.
            groups: dict[bytes, list[int]] = {}
            for cell in cells.pending():
                groups.setdefault(design.ranks[cell, np.logical_not(of_priors)].tobytes(), []).append(cell)
            cells.each(cells.reweight, list(groups.values()))
        cells.each(cells.run, cells.pending())
    finally:
        cells.journal.write()
    if len(cells.errors) == len(design.cells):
        raise InputError(f"every cell failed, the first with: {_reason(cells.errors[0])}") from cells.errors[
            0
        ]
    return Sweep.of(assemble(design, [cells.done[cell] for cell in range(len(design.cells))], job.units))


class _Cells:
    """The cells of one sweep, by their number, as they are finished."""

    def __init__(
        self,
        job: Job,
        design: Design,
        settings: Sequence[Settings],
        journal: Journal,
        progress: Progress | None,
    ) -> None:
        self.job, self.ranks, self.journal, self.progress = job, design.ranks, journal, progress
        self.settings = settings
        self.done = {cell: saved for cell in range(len(settings)) if (saved := journal.recall(cell))}
        self.errors: dict[int, Exception] = {}
        self.refusals: dict[int, str] = {}
        self.stop = Event()

    def pending(self) -> list[int]:
        return [cell for cell in range(len(self.settings)) if cell not in self.done]

    def each[Item](self, work: Callable[[Item], Any], items: Sequence[Item]) -> None:
        """The first item goes alone, so that the others find its programs compiled."""
        self.stop = Event()
        for item in items[:1]:
            work(item)
        in_parallel(work, items[1:], self.stop)

    def run(self, cell: int) -> Any:
        """Run one cell, and return its outcome; None if it failed."""
        try:
            outcome = self.job.run(**self._keywords(cell))
            figures = figures_of(outcome, reason=self.refusals.get(cell, ""))
        except Exception as error:
            self._fail(cell, error)
            return None
        self._finish(cell, figures)
        return outcome

    def reweight(self, group: list[int]) -> None:
        """Run the middle cell and reweight it to the others; then the same for those that it cannot serve."""

        @lru_cache(maxsize=2048)
        def beliefs(cell: int) -> Beliefs:
            assert self.job.model is not None
            return Beliefs(self.job.model(**self._keywords(cell)))

        barren = 0
        while len(group) > 1 and barren < PATIENCE and not self.stop.is_set():
            middle = group.pop(np.square(self.ranks[group] - self.ranks[group].mean(0)).sum(axis=1).argmin())
            if (outcome := self.run(middle)) is None:
                continue
            reference, before = Reference(beliefs(middle), outcome), len(group)
            for cell in group:
                try:
                    result, k, draws = reference.reweighted(beliefs(cell))
                    figures = figures_of(result, "reweighted", reason="", pareto_k=k, effective_draws=draws)
                except Unreliable as refusal:
                    self.refusals[cell] = f"not reweighted: {refusal}"
                except Exception as error:
                    self._fail(cell, error)
                else:
                    self._finish(cell, figures)
            group = [cell for cell in group if cell not in self.done]
            barren = barren + 1 if len(group) == before else 0

    def _keywords(self, cell: int) -> dict[str, Any]:
        return resolved(self.settings[cell], self.job.defaults)

    def _finish(self, cell: int, figures: Figures) -> None:
        self.done[cell] = figures
        if cell not in self.errors:  # A resumed sweep tries a failed cell again.
            self.journal.keep(cell, figures)
        if self.progress is not None:
            self.progress(len(self.done) / len(self.settings))

    def _fail(self, cell: int, error: Exception) -> None:
        # Only one traceback is ever shown, and each would keep a whole run's arrays alive.
        self.errors[cell] = error if cell == 0 else error.with_traceback(None)
        self._finish(cell, figures_of({}, "failed", reason=_reason(error)))


def _reason(error: Exception) -> str:
    first_line = str(error).partition("\n")[0]
    return first_line if isinstance(error, RadjaxError) else f"{type(error).__name__}: {first_line}"
