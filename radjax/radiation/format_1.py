"""Opening a result of format 1, which held no problem and no hot spots. Both follow from what it did hold."""

from dataclasses import replace
from typing import Any

import numpy as np

from radjax.model import priors
from radjax.radiation.analysis.hot_spots import hot_spots_of
from radjax.radiation.findings import Findings
from radjax.radiation.model.field.residuals import Hyperparameters
from radjax.radiation.model.problem import FieldFit
from radjax.radiation.model.records import from_record
from radjax.radiation.model.scenes import best_scene
from radjax.results.posterior import Record


def migrated(result: Findings) -> dict[str, Any]:
    """The fields that this result lacks. Its draws already hold their allowance for shielding."""
    settings = result.settings
    corners = np.array(settings["region_corners"]) @ [1, 1j]
    centre, across, along = corners.mean(), corners[1] - corners[0], corners[3] - corners[0]
    ranges: dict[str, Any] = {
        name: (-abs(side) / 2, abs(side) / 2, False) for name, side in (("x", across), ("y", along))
    }
    ranges |= {name: priors.family(prior)[1] for name, prior in settings["priors"].items()}
    axes = (centre.real, centre.imag), float(np.angle(across))
    record = Record(
        {"given": settings["given"], "axes": axes, "priors": ranges, "field_fit": None}, result.observed
    )
    problem = from_record(record, result.observed, settings, None)
    problem.priors.update(problem.instrument.priors(problem.scales, problem.readings) | problem.priors)
    problem.priors.update(problem.noise.priors)
    if "ground" in settings:
        scene, field = best_scene(result, problem.axes), settings["ground"]
        start = Hyperparameters(field["amplitude"], field["length_m"], 0.02, 4)
        problem = replace(problem, field_fit=FieldFit(problem.residuals_of(scene).varying(start), scene))
    return {"problem": problem, "hot_spots": hot_spots_of(problem, result, problem.axes)}
