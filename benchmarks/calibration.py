"""Simulation-based calibration of every exact sampler, and the defaults under a wrong model."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure

import radjax
from benchmarks.common import Row, save_picture
from radjax.results.plots import colour
from radjax.runtime.devices import in_parallel
from tests import calibration, wrong_models
from tests.calibration import POINTS, Trial

# The simulator, the number of data sets, and the sampler. `pc` keeps one count's draws, so that is fixed.
STUDIES = {
    "poisson, smc": (calibration.poisson, 1000, {}),
    "robust, smc": (calibration.robust, 1000, {}),
    "cracks, smc": (calibration.cracked, 200, {}),
    "poisson, rjmcmc": (calibration.poisson, 200, {"method": "rjmcmc"}),
    "poisson, tempering": (calibration.poisson, 200, {"method": "tempering"}),
    "poisson, pc": (partial(calibration.poisson, count=2), 200, {"method": "pc"}),
}
SURVEYS = 100


def checks() -> Iterator[Row]:
    yield from verdicts({name: trials(name) for name in STUDIES})
    yield from under_wrong_models()
    yield from room_for_shielding()


def trials(name: str) -> list[Trial]:
    simulate, size, sampling = STUDIES[name]
    first = 10_000 * (1 + list(STUDIES).index(name))  # Each study has data sets of its own.
    return in_parallel(partial(calibration.trial, simulate, **sampling), range(first, first + size))


def verdicts(studies: dict[str, list[Trial]]) -> Iterator[Row]:
    plots = sum(len(study[0].ranks) for study in studies.values())
    level = 0.01 / plots  # So that all bands together hold with 99% or more.
    for name, study in studies.items():
        strays, title = calibration.strays(study, level), f"{name}, {len(study):,} data sets"
        yield Row(
            f"{title}: ranks outside their band, of {len(study[0].ranks)}",
            ", ".join(strays) or "none",
            "none",
            not strays,
        )
        reach, covered = 0.02 * np.sqrt(1000 / len(study)), calibration.coverage(study)
        yield Row(
            f"{title}: 95% intervals cover",
            f"{covered:.1%}",
            f"95 ± {reach:.1%}",
            abs(covered - 0.95) <= reach,
        )
        gap = calibration.worst_reliability(study)
        yield Row(f"{title}: count probabilities against frequencies", f"{gap:.1f} sd", "3.5 sd", gap <= 3.5)
        yield Row(f"{title}: runs with a warning", str(sum(one.warned for one in study)))
    yield save_picture(rank_plots(studies, level), "calibration.png")


def rank_plots(studies: dict[str, list[Trial]], level: float) -> Figure:
    figure = Figure((10, 5.2), layout="constrained")
    for ax, (name, study) in zip(figure.subplots(2, 3, sharex=True).flat, studies.items(), strict=True):
        size = len(study)
        ax.fill_between(
            POINTS, *(edge / size - POINTS for edge in calibration.band(size, level)), color="0.88"
        )
        for summary, below in calibration.ranks_below(study).items():
            shade = {"count": colour(0), "log_likelihood": colour(1)}.get(summary, "0.4")
            ax.plot(POINTS, below / size - POINTS, color=shade, linewidth=0.6 if shade == "0.4" else 1.5)
        ax.set_title(f"{name}, {size:,} data sets", fontsize="medium")
    figure.supxlabel(
        "rank of the truth; orange: count, blue: log-likelihood, grey: other summaries", fontsize="medium"
    )
    figure.supylabel("share of ranks below, less the uniform's", fontsize="medium")
    return figure


def under_wrong_models() -> Iterator[Row]:
    for fault, name in wrong_models.FAULTS.items():
        alarms = np.mean(in_parallel(partial(wrong_models.false_alarm, fault), range(1000, 1000 + SURVEYS)))
        yield Row(f"{name}: false alarms in {SURVEYS} surveys", f"{alarms:.0%}", "5%", alarms <= 0.05)
        held = np.concatenate(in_parallel(partial(wrong_models.covered, fault), range(1000, 1000 + SURVEYS)))
        yield Row(
            f"{name}: of {len(held)} sources, covered", f"{held.mean():.0%}", "85%", held.mean() >= 0.85
        )


def room_for_shielding(surveys: int = 40) -> Iterator[Row]:
    """What the wider positions cost on clean data, and what they buy."""
    seeds = range(1000, 1000 + surveys)

    def widening(seed: int) -> list[float]:
        result = radjax.locate(wrong_models.survey(None, 1 + seed % 2, np.random.default_rng(seed))[1])
        variances = [(source["x"]["sd"] ** 2 + source["y"]["sd"] ** 2) / 2 for source in result.sources]
        return list((1 - np.square(result.diagnostics["shielding_sd"]) / variances).clip(1e-4) ** -0.5)

    median = np.median(np.concatenate(in_parallel(widening, seeds)))
    yield Row(f"{surveys} clean surveys: positions' sds over those with no room, median", f"{median:.1f}")
    for fault in ("shield", "jitter"):
        held = np.concatenate(in_parallel(partial(wrong_models.covered, fault, shielding=False), seeds))
        yield Row(
            f"{wrong_models.FAULTS[fault]}, with no room: of {len(held)}, covered", f"{held.mean():.0%}"
        )
