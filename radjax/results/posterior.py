"""The draws of a run, their summaries, and how those read as text."""

import html
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from radjax.inference.diagnostics import CONVERGED
from radjax.model.model import Model, element_names
from radjax.results.clusters import separate_clusters
from radjax.results.estimates import align, describe, estimate
from radjax.results.predictive import Predictions

MOST_LISTED = 16  # The numbers of a shared array, in a summary.


class Record(NamedTuple):
    """What a file holds of a problem."""

    facts: dict[str, Any]  # Whatever JSON can hold, and NumPy arrays, which come back as lists.
    arrays: dict[str, np.ndarray]


class Text(str):
    """A string that shows as it prints, also as the last value of a notebook cell."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """How many components there are, where, and how surely.

    Attributes:
        count: The reported number of components: the most probable one, except under `pc`.
        count_probabilities: Of 0, 1, 2, ... components.
        log_evidence: The log probability of the data under the whole model, in nats.
        log_evidence_error: Its Monte Carlo standard error.
        count_log_evidence: The log evidence given each count; NaN for a count that no draw has.
        count_log_evidence_error: Its error, for each. Both are empty in a result saved by 0.1.0.
        information_gain: How far the data moved us from the prior, in nats.
        draws: Arrays of chain × draw, by name: `count`, `log_likelihood` and the shared
            parameters. A component's parameters have a last axis of slots. The first `count`
            slots are the reported components, in the same order in every draw; NaN means absent.
        parameters: The names in `draws` that belong to a component.
        diagnostics: How the sampler fared.
        fit: How well the answer explains the data.
        settings: What was assumed.
        observed: The data, and what was fitted to them.
        traces: What the sampler recorded along the way.
        units: By parameter.
        warnings: What to know before acting on the answer.
        problem: What was solved. From `radjax.infer` it is the `Model`, which is code and so is not saved.
        kinds: For each `radjax.components` block, its `parameters` and its `slots` in `draws`.
        derived: The names in `draws` that are deterministic or discrete.
        predictor: Gives the posterior predictive draws, if the model can make any.
    """

    noun: ClassVar[str] = "component"

    count: int
    count_probabilities: np.ndarray
    log_evidence: float
    log_evidence_error: float
    information_gain: float
    draws: dict[str, np.ndarray]
    parameters: list[str]
    diagnostics: dict[str, Any]
    fit: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    observed: dict[str, np.ndarray] = field(default_factory=dict)
    traces: dict[str, np.ndarray] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    problem: Any = None
    count_log_evidence: np.ndarray = field(default_factory=lambda: np.zeros(0))
    count_log_evidence_error: np.ndarray = field(default_factory=lambda: np.zeros(0))
    kinds: dict[str, dict[str, list]] = field(default_factory=dict)
    derived: list[str] = field(default_factory=list)
    predictor: Callable[[], Predictions] | None = None

    @cached_property
    def counts(self) -> dict[str, np.ndarray]:
        """For each kind of component, the probabilities of 0, 1, 2, ... of them."""
        if len(self.kinds) < 2:
            return dict.fromkeys(
                self.kinds or [f"{self.noun}s"] * bool(self.parameters), self.count_probabilities
            )
        there = {kind: ~np.isnan(self.draws[own["parameters"][0]]) for kind, own in self.kinds.items()}
        tallies = {
            kind: np.bincount(slots.sum(axis=-1).ravel(), minlength=len(self.count_probabilities))
            for kind, slots in there.items()
        }
        return {kind: tally / tally.sum() for kind, tally in tallies.items()}

    @cached_property
    def components(self) -> list[dict[str, Any]]:
        """Each reported component's probability, and the mean, sd and 95% interval of each parameter."""
        return [self._component(slot) for slot in range(self.count)]

    @cached_property
    def modes(self) -> list[list[dict[str, Any]]]:
        """The same figures for each separate place that a component may have; none if it has only one.

        A place's `probability` is given that the component is there at all.
        """
        if self.diagnostics.get("r_hat", 1) > CONVERGED:  # Runs that disagree would each pass for a mode.
            return [[] for _ in range(self.count)]
        modes = []
        for slot in range(self.count):
            draws = self.reported_points(slot)
            places = [values for name, values in draws.items() if name in self._place_parameters]
            parts = separate_clusters(np.column_stack(places)) if places else []
            modes.append(
                [
                    {"probability": len(rows) / sum(map(len, parts))}
                    | self._estimates({name: values[rows] for name, values in draws.items()})
                    for rows in parts
                    if len(parts) > 1
                ]
            )
        return modes

    @property
    def _place_parameters(self) -> list[str]:
        """Those by which a component's modes are told apart."""
        return [name for name in self.parameters if name not in self.derived]

    def reported_points(self, slot: int) -> dict[str, np.ndarray]:
        """By parameter, the points that a reported component's figures summarise: here, its draws."""
        names = self.parameters if (kind := self._kind_at(slot)) is None else self.kinds[kind]["parameters"]
        return {name: self.draws[name][..., slot].ravel() for name in names}

    def _component(self, slot: int) -> dict[str, Any]:
        draws = self.reported_points(slot)
        figures = {
            "probability": float(np.mean(~np.isnan(next(iter(draws.values()))))),
            **self._estimates(draws),
        }
        return {"kind": self._kind_at(slot), **figures} if len(self.kinds) > 1 else figures

    def _kind_at(self, slot: int) -> str | None:
        return next((kind for kind, own in self.kinds.items() if slot in own["slots"]), None)

    def _estimates(self, draws: dict[str, np.ndarray]) -> dict[str, Any]:
        return {name: estimate(values) for name, values in draws.items()}

    @cached_property
    def shared(self) -> dict[str, dict[str, float]]:
        """The same for each shared parameter that is one number."""
        others = {"count", "log_likelihood", *self.parameters}
        return {
            name: estimate(draws)
            for name, draws in self.draws.items()
            if name not in others and draws.ndim == 2
        }

    def estimates(self) -> list[dict[str, float]]:
        """The figures of every continuous parameter, of the components and shared."""
        own = [(name, one[name]) for one in self.components for name in self.parameters if name in one]
        return [figures for name, figures in [*own, *self.shared.items()] if name not in self.derived]

    def predictions(self) -> Predictions | None:
        """Replicates of the data and each observation's log-likelihood, if the model can give them."""
        return None if self.predictor is None else self.predictor()

    def recast[Kind: Posterior](self, kind: type[Kind], **changes: Any) -> Kind:
        """This result with these changes, as a problem's own kind."""
        return kind(**{part.name: getattr(self, part.name) for part in fields(self)} | changes)

    def problem_record(self) -> Record:
        """The problem as it is saved."""
        return Record({}, {})

    def with_saved_problem(self, record: Record | None, response: Any = None) -> Self:
        """A result that has just been read, with its problem. A file of format 1 has no record."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A `Model` may hold functions that cannot be pickled, so it stays behind as it does in a file."""
        return vars(self) | ({"problem": None, "predictor": None} if isinstance(self.problem, Model) else {})

    def to_dict(self) -> dict[str, Any]:
        """The answer in plain Python types, as `--json` prints it."""
        return {
            "count": self.count,
            "count_probabilities": self.count_probabilities.tolist(),
            **({"counts": {kind: own.tolist() for kind, own in self.counts.items()}} if self.kinds else {}),
            f"{self.noun}s": [
                component | ({"modes": modes} if modes else {})
                for component, modes in zip(self.components, self.modes, strict=True)
            ],
            "shared": self.shared,
            "log_evidence": self.log_evidence,
            "log_evidence_error": self.log_evidence_error,
            "count_log_evidence": {
                str(count): {"value": value, "error": error}
                for count, (value, error) in enumerate(
                    zip(self.count_log_evidence.tolist(), self.count_log_evidence_error.tolist(), strict=True)
                )
                if np.isfinite(value)
            },
            "information_gain": self.information_gain,
            "units": self.units,
            "fit": self.fit,
            "diagnostics": self.diagnostics,
            "settings": self.settings,
            "warnings": self.warnings,
        }

    def further_figures(self) -> dict[str, float]:
        """What a sweep should keep of this kind of result, besides the count and the components."""
        return {}

    def headline(self) -> str:
        """The answer in one line, which says so if the run's own checks failed."""
        return self._finding() + " (not converged)" * (not self.diagnostics.get("converged", True))

    def _finding(self) -> str:
        if not self.parameters:
            return "A model with no components"
        number = f"{self.count or 'No'} {self.noun}{'s' * (self.count > 1)}"
        return f"{number}, with probability {self.count_probabilities[self.count]:.3f}"

    def remarks(self) -> list[str]:
        """Sentences that belong beside the headline."""
        return [
            f"{self.noun.capitalize()} {number} has {len(modes)} possible places; its mean is none of them."
            for number, modes in enumerate(self.modes, 1)
            if modes
        ]

    def table(self, kind: str | None = None) -> list[list[str]]:
        """A header, then for each component: mean ± sd, the 95% interval, and a row for each of its modes."""
        columns = self._columns if kind is None else self.kinds[kind]["parameters"]
        rows = [[kind or self.noun, "probability", *map(self.label, columns)]]
        for number, (component, modes) in enumerate(zip(self.components, self.modes, strict=True), 1):
            if kind not in (None, self._kind_at(number - 1)):
                continue
            means, intervals = self._cells(component)
            rows += [
                [str(number), f"{component['probability']:.3f}", *means],
                ["", "95% interval", *intervals],
            ]
            for index, mode in enumerate(modes):
                rows.append(
                    ["", f"{'or' if index else 'either'} {mode['probability']:.2f}", *self._cells(mode)[0]]
                )
        return rows

    def tables(self) -> list[list[list[str]]]:
        """Every table of findings that has a row."""
        return [rows for rows in map(self.table, self.kinds or [None]) if rows[1:]]

    def _shared_table(self) -> list[list[list[str]]]:
        """The table of a user's shared parameters and small arrays, if there are any."""
        rows = [["shared", "mean ± sd", "95% interval"]]
        for name, draws in self.draws.items() if self.noun == Posterior.noun else ():
            if name not in ("count", "log_likelihood", *self.parameters) and draws[0, 0].size <= MOST_LISTED:
                for index, label in zip(
                    np.ndindex(shape := draws.shape[2:]), element_names(name, shape), strict=True
                ):
                    rows.append([label, *describe(estimate(draws[:, :, *index]))])
        return [rows] if rows[1:] else []

    @property
    def _columns(self) -> list[str]:
        return self.parameters

    def _cells(self, component: dict[str, Any]) -> tuple[list[str], list[str]]:
        cells = [describe(component[name]) for name in self.parameters if name in component]
        return [mean for mean, _ in cells], [interval for _, interval in cells]

    def label(self, name: str) -> str:
        return f"{name} ({self.units[name]})" if name in self.units else name

    def summary(self) -> Text:
        """The answer as a short table."""
        counts = {"Count": self.count_probabilities} if self.parameters else {}
        counts |= {f"Count of {kind}": own for kind, own in self.counts.items() if len(self.kinds) > 1}
        run = self.diagnostics
        r_hat = f"R-hat {run['r_hat']:.3f}, " if "r_hat" in run else ""  # Independent draws have none.
        facts = [
            *(
                [name, "  ".join(f"{k}: {p:.3f}" for k, p in enumerate(own) if p >= 0.0005)]
                for name, own in counts.items()
            ),
            [
                "Evidence",
                f"log {self.log_evidence:.2f} ± {self.log_evidence_error:.2f}, "
                f"information gain {self.information_gain:z.1f} nats",
            ],
            *([["Fit", self.fit["verdict"]]] if self.fit else []),
            [
                "Run",
                f"{run['method']}, {run['particles']} particles, {r_hat}on {run['device']}",
            ],
        ]
        table = [line for rows in self.tables() + self._shared_table() for line in (*align(rows), "")]
        warnings = [f"Warning: {text}" for text in self.warnings]
        return Text("\n".join([self.headline(), *self.remarks(), "", *table, *align(facts), *warnings]))

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"
