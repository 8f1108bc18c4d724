"""`radjax.sweep` and `radjax.study`, and what a sweep must know of radjax's own problems."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import lru_cache
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np

from radjax.cracks.finding import find_cracks
from radjax.cracks.measurements import Measurements, read_measurements
from radjax.cracks.model import problem as cracks
from radjax.errors import InputError
from radjax.infer import infer
from radjax.inference.samples import Progress
from radjax.model.model import Model
from radjax.radiation.analysis.study import SIMULATED, performance, trial
from radjax.radiation.locate import locate
from radjax.radiation.model.assumptions import DEFAULT_COUNT_PRIOR, Assumptions
from radjax.radiation.model.noise import Robust
from radjax.radiation.model.problem import Problem
from radjax.radiation.posing import pose, raw_counts
from radjax.radiation.survey.reading import read_positions, read_survey
from radjax.sweeps import designs
from radjax.sweeps.jobs import SAMPLING, Job, function_job, keywords_of, model_job, only
from radjax.sweeps.result import Sweep
from radjax.sweeps.running import run_sweep

SURVEY_UNITS = {
    "attenuation": "1/m",
    "background_rate": "cps",
    "calibration": "cps per µSv/h",
    "clock_offset": "s",
    "dead_time": "s",
    "depth": "m",
    "elevation": "m",
    "extent": "m",
    "position_drift": "m",
    "sensitivity": "cps at 1 m per MBq",
    "time_constant": "s",
    "exposure": "s",
    "height": "m",
    "position_error": "m",
    "within": "m",
}
ASSUMPTIONS = [field.name for field in fields(Assumptions)]
READING = ["column", "exposure", "calibration", "dose_unit", "detector", "energy_calibration"]
SURVEY_KEYWORDS = ["background", *ASSUMPTIONS, *READING, *SAMPLING]
SURVEY_PRIORS = [name for name in ASSUMPTIONS if name.endswith("_prior")]
SURVEY_DEFAULTS = {"count_prior": DEFAULT_COUNT_PRIOR} | {
    f"{name}_prior": prior for name, prior in Robust.priors.items()
}


def sweep(
    job: Callable | Model,
    /,
    *data: Any,
    vary: Mapping[str, Any],
    sobol: int | None = None,
    reweight: bool = False,
    checkpoint: str | PathLike | None = None,
    progress: Progress | None = None,
    **fixed: Any,
) -> Sweep:
    """Run one job under many settings, to see which of them the answer depends on.

    Args:
        job: `radjax.locate`, `radjax.find_cracks`, a `Model`, or a function that returns a `Model`,
            a `Result` or a dictionary of numbers.
        data: The job's first arguments, such as the survey.
        vary: The values of each setting, as a list, or as a dictionary by label. A setting is a keyword
            of the job or of `radjax.infer`, a model's prior, as `height_prior`, or a number in a
            prior, as `strength_prior_scale`.
        sobol: In place of the full grid, a Sobol design of this many samples, a power of two; it has
            `sobol * (len(vary) + 2)` cells. A setting may then also be a (low, high) range or a
            distribution, such as `"loguniform(1, 100)"`.
        reweight: Let cells that differ in their priors alone share a run, where that is reliable.
        checkpoint: A file that keeps the finished cells. The same call resumes from it.
        progress: Called with the share of the cells that is done.
        fixed: The settings that all cells share.

    Example:
        >>> cells = radjax.sweep(radjax.locate, "survey.csv", vary={"background_rate": [0.8, 0.9, 1.0]})
        >>> cells.summary()
    """
    if job is infer and data:
        job, data = data[0], data[1:]
    if not (callable(job) or isinstance(job, Model)):
        raise InputError(
            f"the job is a {type(job).__name__}; give radjax.locate, radjax.find_cracks, a Model or a "
            "function first, and its data after it."
        )
    own = ["survey"] if job is locate else ["voltages"] if job is find_cracks else None
    first = own or (["data"] if isinstance(job, Model) else keywords_of(job))
    if len(data) > 1:
        raise InputError("only one argument may follow the job; give the others by name.")
    fixed = dict(zip(first, data, strict=False)) | fixed
    design = _design(vary, sobol)
    asked = [*design.names, *fixed]
    if isinstance(job, Model):
        described = model_job(job)
    elif own:
        described = _locating() if job is locate else _finding()
    else:
        described = function_job(job, (fixed | cell for cell in design.cells), asked)
    return run_sweep(described, design, fixed, reweight=reweight, checkpoint=checkpoint, progress=progress)


def study(
    truth: Sequence[Sequence[float]] | np.ndarray = (),
    *,
    vary: Mapping[str, Any],
    repeats: int = 100,
    seed: int = 0,
    checkpoint: str | PathLike | None = None,
    progress: Progress | None = None,
    **fixed: Any,
) -> Sweep:
    """Simulate many surveys of known sources, and measure how well `radjax.locate` finds them.

    Each cell has `detection_probability`, `false_alarm_probability`, `false_alarms` a survey, the
    rms `position_error` beside its `cramer_rao_bound`, and the `coverage` of the 95% intervals.

    Args:
        truth: The sources, each as (x, y, strength).
        vary, fixed: Keywords of `radjax.simulate` and of `radjax.locate`; one that both take goes to
            both, unless `assumed_` before its name gives `locate` another value. Also `truth`;
            `strength`, for every source; and `within`, the metres within which a source counts as
            found, by default the spacing of the readings.
        repeats: Surveys a cell.
        seed: That of the first survey. Every cell uses the same seeds.
        checkpoint, progress: As for `radjax.sweep`.

    Example:
        >>> radjax.study([(40, 50, 300)], vary={"exposure": [1, 10]}, repeats=20).summary()
    """
    if not (isinstance(repeats, Integral) and isinstance(seed, Integral) and repeats > 0):
        raise InputError(f"repeats is {repeats} and seed {seed}; give whole numbers, and 1 or more repeats.")
    if "seed" in _design(vary, None).names:
        raise InputError("a study varies the seed itself; give repeats instead.")
    positions = _once(read_positions)

    def run(**settings: Any) -> Any:
        if isinstance(settings.get("positions"), str | PathLike):
            settings["positions"] = positions(settings["positions"])
        return trial(**settings)

    names = {"truth", "strength", "within", *SIMULATED, *SURVEY_KEYWORDS}
    names |= {f"assumed_{name}" for name in SURVEY_KEYWORDS if name in SIMULATED}
    units = SURVEY_UNITS | {f"assumed_{name}": unit for name, unit in SURVEY_UNITS.items()}
    units["strength"] = "µSv·m²/h" if "calibration" in {*vary, *fixed} else "cps at 1 m"
    trials = run_sweep(
        Job(run, names, trial, SURVEY_DEFAULTS, units=units),
        designs.grid({**vary, "seed": range(seed, seed + repeats)}),
        {"truth": truth, **fixed},
        checkpoint=checkpoint,
        progress=progress,
    )
    return Sweep.of(performance(trials))


def _design(vary: Mapping[str, Any], sobol: int | None) -> designs.Design:
    if not (isinstance(vary, Mapping) and vary):
        raise InputError("nothing is varied; give values by setting, as vary={'seed': range(5)}.")
    return designs.grid(vary) if sobol is None else designs.sobol_design(vary, sobol)


def _locating() -> Job:
    read = _once(read_survey)

    def with_surveys(settings: dict[str, Any]) -> dict[str, Any]:
        if "survey" not in settings:
            raise InputError("there is no survey; give it after radjax.locate, or vary it.")
        reading = only(settings, READING)
        surveys = {"survey": read(settings["survey"], **reading)}
        if settings.get("background") is not None:
            surveys["background"] = read(settings["background"], positions=False, **reading)
        return settings | surveys

    @_once
    def posed(survey: Any, background: Any = None, **settings: Any) -> Problem:
        given = with_surveys({"survey": survey, "background": background, **settings})
        assumed = Assumptions(**only(given, ASSUMPTIONS))
        return pose(raw_counts(given["survey"], assumed), given["background"], assumed)

    def model(**settings: Any) -> Model:
        others = {name: value for name, value in settings.items() if name not in SURVEY_PRIORS}
        assumed = Assumptions(**only(settings, ASSUMPTIONS))
        return replace(posed(**others), assumptions=assumed).to_model()

    return Job(
        lambda **settings: locate(**with_surveys(settings)),
        {"survey", *SURVEY_KEYWORDS},
        locate,
        SURVEY_DEFAULTS,
        SURVEY_PRIORS,
        model,
        SURVEY_UNITS,
    )


def _finding() -> Job:
    read, assumptions = _once(read_measurements), [field.name for field in fields(cracks.Assumptions)]

    def with_measurements(settings: dict[str, Any]) -> dict[str, Any]:
        if "voltages" not in settings:
            raise InputError("there are no voltages; give them after radjax.find_cracks, or vary them.")
        if not isinstance(settings["voltages"], Measurements):
            reading = {name: settings.pop(name, None) for name in ("electrodes", "reference")}
            settings["voltages"] = read(settings["voltages"], **reading)
        return settings

    def model(**settings: Any) -> Model:
        assumed = cracks.Assumptions(**only(settings, assumptions))
        return cracks.Problem(with_measurements(settings)["voltages"], assumed).to_model()

    return Job(
        lambda **settings: find_cracks(**with_measurements(settings)),
        {"voltages", "electrodes", "reference", "ladder", *assumptions, *SAMPLING},
        find_cracks,
        priors=("intensity", "variance_prior"),
        model=model,
    )


class _Same:
    """Any value as a key: equal to another only if that is the very same object."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: Any) -> bool:
        return self.value is other.value


def _once(function: Callable) -> Callable:
    """`function`, remembering its latest outcomes. Cells share their settings' very objects."""

    @lru_cache(maxsize=64)
    def remembered(*arguments: _Same, **keywords: _Same) -> Any:
        return function(
            *(same.value for same in arguments), **{k: same.value for k, same in keywords.items()}
        )

    return lambda *arguments, **keywords: remembered(
        *map(_Same, arguments), **{name: _Same(value) for name, value in keywords.items()}
    )
