"""The simulated surveys whose posteriors are known, and the settings that they are known under."""

import json
from pathlib import Path

import numpy as np

DATA = Path(__file__).resolve().parent / "data"
REFERENCE = json.loads((DATA / "reference.json").read_text())

THREE = {
    "likelihood": "poisson",
    "background_rate": 0.9,
    "calibration": 4.761905,
    "region": (-50, 200, -20, 150),
    "strength_prior": "gamma(1.5, 8000)",
}
THREE_FIXED = THREE | {"sources": 3}
THREE_FREE = THREE | {"count_prior": "binomial(4, 0.25)"}
FAINT = {
    "likelihood": "poisson",
    "background_rate": 0.9,
    "region": (0, 40, 0, 40),
    "strength_prior": "gamma(2, 15)",
    "count_prior": "binomial(3, 0.3)",
}


def moments(result, kind):
    """The means or sds of a result's sources, as rows of x, y and strength."""
    return np.array([[source[name][kind] for name in ("x", "y", "strength")] for source in result.sources])


def position_errors(result, truth):
    """For each true source that has a match: the distance, and whether x and y lie in their intervals."""
    from scipy.optimize import linear_sum_assignment

    if not (result.count and len(truth)):
        return []
    distances = np.linalg.norm(moments(result, "mean")[:, None, :2] - np.asarray(truth)[:, :2], axis=-1)
    return [
        (
            distances[i, j],
            *(
                result.sources[i][axis]["low"] <= truth[j][k] <= result.sources[i][axis]["high"]
                for k, axis in enumerate("xy")
            ),
        )
        for i, j in zip(*linear_sum_assignment(distances), strict=True)
    ]
