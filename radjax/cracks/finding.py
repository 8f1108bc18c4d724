"""`radjax.find_cracks`: boundary voltages in, cracks out."""

from dataclasses import replace
from typing import Any

import numpy as np

from radjax.cracks import moves
from radjax.cracks.electrodes import Electrodes
from radjax.cracks.fit import best_layout, check_fit
from radjax.cracks.forward.galerkin import Kind
from radjax.cracks.layouts import end_point_draws
from radjax.cracks.measurements import ROLES, Measurements, read_measurements
from radjax.cracks.model.coordinates import END_POINTS, NAMES
from radjax.cracks.model.problem import FIRST_ORDER, PAPER_INTENSITY, Assumptions, Problem, shared_priors
from radjax.cracks.result import CrackResult
from radjax.cracks.revisions import Checks, Finding
from radjax.errors import InputError
from radjax.infer import solve
from radjax.inference.moves.random_walk import nudge_shared
from radjax.inference.samples import Progress
from radjax.inference.sampling import Sampling
from radjax.model.priors import Prior
from radjax.results.result import Result
from radjax.runtime.devices import placed
from radjax.tables import Source


def find_cracks(
    voltages: Source | Measurements,
    *,
    electrodes: Electrodes | None = None,
    reference: Source | None = None,
    radius: float = 1.0,
    kind: Kind = "insulating",
    conductivity: float | None = None,
    cracks: int | None = None,
    max_cracks: int | None = None,
    intensity: float = PAPER_INTENSITY,
    variance_prior: Prior | None = None,
    order: int | None = None,
    method: str = "smc",
    ladder: str = "tuned",
    guide: bool = True,
    particles: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> CrackResult:
    """Find an unknown number of straight cracks in a disk, from voltages on its edge.

    Args:
        voltages: A file or DataFrame of `source,sink,plus,minus,current,voltage`, or `Measurements`,
            such as `radjax.Measurements.from_pyeit` makes of pyEIT's arrays.
        electrodes: A number, evenly spaced, or their angles; by default the table's highest number.
        reference: The same rows without cracks. Drift and model error are then inferred too.
        radius: Of the disk, in the units that the results should have.
        kind: `insulating` cracks block the current; `conducting` ones are the paper's form.
        conductivity: Times the thickness, in current per voltage, if it is known.
        cracks: The count, if it is known.
        max_cracks: The largest count to consider; 8 by default.
        intensity: The prior's λ. Were cracks free to cross, their mean count would be λπ².
        variance_prior: Of the noise variance, such as `"loguniform(0.01, 10)"`; by default vague.
        order: The solver's terms for each crack; by default, as many as the noise level calls for.
        ladder: With `method="tempering"`, `paper` takes the temperatures, steps and moves of table 1
            of Andersen et al. (2001), and starts from the prior.
        method, guide, particles, seed, progress, options: As for `radjax.infer`.

    Returns:
        A result with `cracks`, each with the end points x1, y1, x2 and y2 in the units of `radius`.

    Raises:
        InputError: With the file, the place and the remedy.

    Example:
        >>> radjax.find_cracks("voltages.csv", electrodes=16, reference="sound.csv").cracks
    """
    assumed = Assumptions(kind, radius, conductivity, cracks, max_cracks, intensity, variance_prior, order)
    inputs = {"voltages": voltages, "electrodes": electrodes, "reference": reference, **vars(assumed)}
    if not isinstance(voltages, Measurements):
        voltages = read_measurements(voltages, electrodes=electrodes, reference=reference)
    elif electrodes is not None or reference is not None:
        raise InputError(
            "these Measurements are already read; give electrodes and reference when making them."
        )
    if ladder not in ("tuned", "paper"):
        raise InputError(f"`ladder` {ladder!r} is not known; use tuned or paper.")
    if method != "tempering" and ladder == "paper":
        raise InputError('`ladder` belongs to tempering; add `method="tempering"`.')
    if "start" in options:
        raise InputError("cracks take no start; leave it out.")
    if ladder == "paper":
        nuisances = (nudge_shared,) * (len(shared_priors(voltages, assumed)) - 1)
        guide = False
        options |= {"temperatures": moves.TEMPERATURES, "moves": moves.PAPER_SWEEP + nuisances}
    sampling = Sampling(
        inputs, method=method, guide=guide, particles=particles, seed=seed, progress=progress, **options
    )

    problem = Problem(voltages, assumed, assumed.order or FIRST_ORDER)
    with placed(sampling.device, sampling.precision):
        if voltages.reference is not None:  # A real body, whose model error is common to many rows.
            model = problem.to_model()
            problem = replace(
                problem, row_weight=check_fit(model.data, [best_layout(model)])[0]["row_weight"]
            )
        task, latent = solve(Finding(problem, method == "smc"), None, sampling)
    result = _as_cracks(latent, task.problem, task.checks)
    if ladder == "paper":
        result.settings.update(ladder=ladder, temperatures="table 1")
    return result


def _warnings(result: Result, problem: Problem, checks: Checks) -> list[str]:
    assumed, warnings = problem.assumptions, result.warnings
    if checks.solver_error > 10:
        warnings.append(
            f"At order {problem.order} the solver errs by more than the noise for these cracks, which nearly "
            "touch or are measured very finely; raise `order`."
        )
    if assumed.cracks is None and result.count == assumed.cap:
        warnings = [text for text in warnings if "upper limit" not in text]
        warnings.append(
            f"The count stopped at its cap of {assumed.cap}. A thick object takes as many thin cracks as it "
            "is allowed, so read a cluster as one object; raise `max_cracks` only if the cracks lie apart."
        )
    if not checks.fit["passed"]:
        remedy = "an object may be thick, curved or of the other `kind`"
        if problem.row_weight < 1:
            share = f"{problem.row_weight:.2g} of a row"
            remedy += f". The rows' errors are not independent, so each counted for {share}"
        if problem.measurements.reference is None:
            remedy += "; check `electrodes`, and give a real body's `reference`"
        warnings.append(f"Thin cracks do not explain everything, so the intervals may mislead; {remedy}.")
    return warnings


def _as_cracks(result: Result, problem: Problem, checks: Checks) -> CrackResult:
    measured, assumed = problem.measurements, problem.assumptions
    others = {name: draws for name, draws in result.draws.items() if name not in NAMES}
    settings: dict[str, Any] = {
        name: value for name, value in vars(assumed).items() if isinstance(value, str | int | float)
    }
    settings |= {"radius": float(assumed.radius), "voltages": measured.name, "notes": list(measured.notes)}
    settings["priors"] = {name: str(prior) for name, prior in result.problem.shared.items()}
    observed = dict(zip(ROLES, measured.rows.T, strict=True))
    observed |= {"current": measured.current, "voltage": measured.voltage, "electrode_angle": measured.angles}
    if measured.reference is not None:
        observed["reference"] = measured.reference
    return result.recast(
        CrackResult,
        draws=end_point_draws(result, assumed.radius) | others,
        parameters=list(END_POINTS),
        units=dict.fromkeys(("x", "y", *END_POINTS), "radii") if assumed.radius == 1 else {},
        settings=result.settings | settings,
        observed={name: np.asarray(values) for name, values in observed.items()} | checks.fitted,
        diagnostics=result.diagnostics | {"order": problem.order, "row_weight": problem.row_weight},
        fit=checks.fit,
        warnings=_warnings(result, problem, checks),
        problem=problem,
    )
