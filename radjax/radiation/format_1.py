"""Opening a result of format 1, which held no problem and no hot spots. Both follow from what it did hold."""

from typing import Any

import numpy as np

from radjax.model import priors
from radjax.radiation.analysis.hot_spots import hot_spots_of
from radjax.radiation.findings import Findings
from radjax.radiation.model.ground import SETTINGS
from radjax.radiation.model.records import from_record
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
    fitted = {SETTINGS[name]: value for name, value in settings.get("ground", {}).items()}
    record = Record(
        {"given": settings["given"], "axes": axes, "priors": ranges, "fitted": fitted}, result.observed
    )
    problem = from_record(record, result.observed, settings, None)
    problem.priors.update(problem.noise.priors)
    return {"problem": problem, "hot_spots": hot_spots_of(problem, result, problem.axes)}
