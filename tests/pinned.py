"""Answers that a change of structure must not move. `python tests/pinned.py` pins them anew.

Each figure is stored as its mean over several seeds, and its Monte Carlo error in one run.
Cases on data measured by others are left as they are when those data are absent.
"""

import json
from pathlib import Path

import numpy as np
from cases import DATA, FAINT, THREE_FIXED, THREE_FREE
from shared_data import SHARED

import radjax
from radjax.radiation.model.response import GEOMETRY

PINS = DATA / "pinned.json"
SEEDS = range(100, 105)
EXAMPLES, IRSS = Path(radjax.__file__).parent / "examples", SHARED / "irss"

# Each case is a function, its file and its keywords.
REFERENCES = {
    "three sources, count fixed": (radjax.locate, DATA / "three_sources_16s.csv", THREE_FIXED),
    "three sources, count free": (radjax.locate, DATA / "three_sources_48s.csv", THREE_FREE),
    "faint sources": (radjax.locate, DATA / "faint.csv", FAINT),
    "the example": (radjax.locate, EXAMPLES / "survey.csv", {}),
}
DETECTORS = {
    f"IRSS {window} {run}": (
        radjax.locate,
        IRSS / window / f"{run}_run{1 if run != 'no_source' else 10:02}.csv",
        {"background": IRSS / f"background_{window}.csv"},
    )
    for window in ("cs137", "gross")
    for run in ("a_04", "c_01", "c_02", "e_02", "no_source")
}
FLIGHTS = {
    name: (radjax.locate, SHARED / "airborne" / f"{name}.csv", {})
    for name in ("drone", "drone_two_sources_added", "helicopter")
}
CRACKS = {
    "three cracks": (radjax.find_cracks, DATA / "three_cracks.csv", {}),
    "the example's cracks": (radjax.find_cracks, EXAMPLES / "voltages.csv", {}),
}
CASES = REFERENCES | DETECTORS | FLIGHTS | CRACKS


def figures(result):
    """By name, each figure and the Monte Carlo error that 500 independent draws would leave in it."""
    counts, probabilities = np.arange(len(result.count_probabilities)), result.count_probabilities
    mean = probabilities @ counts
    found = {
        "count": (result.count, 0),
        "mean count": (mean, np.sqrt(probabilities @ (counts - mean) ** 2 / 500) + 1 / 500),
        "log evidence": (result.log_evidence, result.log_evidence_error),
    }
    for number, component in enumerate(result.components, 1):
        for name in [name for name in result.parameters if name not in GEOMETRY]:  # Theirs are mostly priors.
            value = component[name]
            found[f"{name} {number}"] = value["mean"], value["sd"] / np.sqrt(500)
            # The end of a 95% interval is about three times as rough as the mean.
            found[f"{name} {number}, width"] = value["high"] - value["low"], 4 * value["sd"] / np.sqrt(500)
    return found


def pin(function, path, keywords):
    runs = [figures(function(path, seed=seed, **keywords)) for seed in SEEDS]
    shared = [name for name in runs[0] if all(name in run for run in runs)]
    values = {name: np.array([run[name] for run in runs]).T for name in shared}
    return {
        name: [float(f"{number:.6g}") for number in (value.mean(), max(value.std(ddof=1), error.mean()))]
        for name, (value, error) in values.items()
    }


if __name__ == "__main__":
    pins = json.loads(PINS.read_text()) if PINS.exists() else {}
    pins |= {name: pin(*case) for name, case in CASES.items() if case[1].exists()}
    PINS.write_text(
        "{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in pins.items()) + "\n}\n"
    )
