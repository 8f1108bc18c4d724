"""`radjax.find_cracks`: boundary voltages in, cracks out."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

import numpy as np

from radjax.cracks import moves
from radjax.cracks.coordinates import END_POINTS, NAMES
from radjax.cracks.electrodes import Electrodes
from radjax.cracks.fit import best_layout, check_fit, needed_order, some_draws
from radjax.cracks.galerkin import Kind
from radjax.cracks.measurements import ROLES, Measurements, read_measurements
from radjax.cracks.problem import (
    FIRST_ORDER,
    FIRST_SLOTS,
    PAPER_INTENSITY,
    Assumptions,
    crack_model,
    shared_priors,
)
from radjax.cracks.result import CrackResult, end_point_draws
from radjax.errors import InputError
from radjax.infer import infer
from radjax.inference.moves.random_walk import nudge_shared
from radjax.inference.samples import Progress
from radjax.model.priors import Prior
from radjax.results.result import Result
from radjax.runtime.checkpoint import as_one_job
from radjax.runtime.devices import placed
from radjax.tables import Source

HIGHEST_ORDER = 16  # Beyond it a run takes minutes, so the user must ask.
ROUGH_PARTICLES = 256  # Where the model does not fit, more would only sharpen what cannot be trusted.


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

    Raises:
        InputError: With the file, the place and the remedy.
    """
    given = dict(locals())
    assumed = Assumptions(**{field.name: given[field.name] for field in fields(Assumptions)})
    if not isinstance(voltages, Measurements):
        voltages = read_measurements(voltages, electrodes=electrodes, reference=reference)
    elif electrodes is not None or reference is not None:
        raise InputError(
            "these Measurements are already read; give electrodes and reference when making them."
        )
    sampling = {name: given[name] for name in ("method", "guide", "particles", "seed", "progress")}
    sampling |= as_one_job(options, given)
    if ladder not in ("tuned", "paper"):
        raise InputError(f"--ladder {ladder!r} is not known; use tuned or paper.")
    if method != "tempering" and ladder == "paper":
        raise InputError("--ladder belongs to tempering; add --method tempering.")
    if "start" in options:
        raise InputError("cracks take no start; leave it out.")
    if ladder == "paper":
        nuisances = len(shared_priors(voltages, assumed)) - 1
        sweep = moves.PAPER_SWEEP + (nudge_shared,) * nuisances
        sampling |= {"guide": False, "temperatures": moves.TEMPERATURES, "moves": sweep}
    with placed(options.get("device"), options.get("precision")):
        result = _solve(voltages, assumed, sampling)
    if ladder == "paper":
        result.settings.update(ladder=ladder, temperatures="table 1")
    return result


def _solve(measured: Measurements, assumed: Assumptions, sampling: dict[str, Any]) -> CrackResult:
    """Infer, and while the cracks found need a higher order or earn the rows more weight, go on from them."""
    order, slots, weight, start = assumed.order or FIRST_ORDER, FIRST_SLOTS, 1.0, None
    if measured.reference is not None:  # A real body, whose model error is common to many rows.
        slots = assumed.cap
        model = crack_model(measured, assumed, order=order, slots=slots)
        weight = check_fit(model.data, [best_layout(model)])[0]["row_weight"]
    while True:
        model = crack_model(measured, assumed, order=order, slots=slots, weight=weight)
        is_rough = weight < 1 and sampling["method"] == "smc" and sampling["particles"] is None
        effort: dict[str, Any] = {"particles": ROUGH_PARTICLES} if is_rough else {}
        latent = infer(model, start=start, **sampling | effort)
        draws = some_draws(latent)
        fit, fitted = check_fit(model.data, draws)
        needed = needed_order(model.data, draws, fit["unexplained"], assumed.order or HIGHEST_ORDER)
        # Powers of two, because each order is a new compilation.
        enough = assumed.order or max(2 ** (needed.order - 1).bit_length(), order)
        # Cracks crowd into a thick object until they touch, and no order makes that a right model.
        is_thick = weight < 1 and assumed.cracks is None and latent.count == assumed.cap and not fit["passed"]
        if is_thick or (enough == order and fit["row_weight"] < 2 * weight):
            break
        order, weight = enough, max(weight, fit["row_weight"])
        start = dict(zip(NAMES, draws[0].latent.tolist(), strict=True))

    result = _as_cracks(latent, measured, assumed)
    result.settings["priors"] = {name: str(prior) for name, prior in model.shared.items()}
    result.diagnostics.update(order=order, row_weight=weight)
    result.observed.update(fitted)
    result.fit.update(fit)
    if needed.error > 10:
        result.warnings.append(
            f"At order {order} the solver errs by more than the noise for these cracks, which nearly touch "
            "or are measured very finely; raise --order."
        )
    if assumed.cracks is None and result.count == assumed.cap:
        result.warnings[:] = [text for text in result.warnings if "upper limit" not in text]
        result.warnings.append(
            f"The count stopped at its cap of {assumed.cap}. A thick object takes as many thin cracks as it "
            "is allowed, so read a cluster as one object; raise --max-cracks only if the cracks lie apart."
        )
    if not fit["passed"]:
        remedy = "an object may be thick, curved or of the other --kind"
        if weight < 1:
            remedy += f". The rows' errors are not independent, so each counted for {weight:.2g} of a row"
        if measured.reference is None:
            remedy += "; check --electrodes, and give a real body's --reference"
        result.warnings.append(
            f"Thin cracks do not explain everything, so the intervals may mislead; {remedy}."
        )
    return result


def _as_cracks(result: Result, measured: Measurements, assumed: Assumptions) -> CrackResult:
    others = {name: draws for name, draws in result.draws.items() if name not in NAMES}
    settings: dict[str, Any] = {
        name: value for name, value in vars(assumed).items() if isinstance(value, str | int | float)
    }
    settings |= {"radius": float(assumed.radius), "voltages": measured.name, "notes": list(measured.notes)}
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
        observed={name: np.asarray(values) for name, values in observed.items()},
    )
