"""How many hidden things are there, where, and how surely?

Names are imported on first use, so that `radjax --help` does not wait for JAX.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from radjax.errors import InputError, RadjaxError, SamplingError

if TYPE_CHECKING:
    from radjax.batches import infer_many
    from radjax.calibration import calibrate
    from radjax.cracks.finding import find_cracks
    from radjax.cracks.measurements import Measurements
    from radjax.cracks.simulation import simulate_cracks
    from radjax.infer import best_fit, infer
    from radjax.loading import load
    from radjax.model.language.building import from_numpyro
    from radjax.model.language.primitives import components, weights
    from radjax.model.model import Model, Scene
    from radjax.model.sums import Sum
    from radjax.radiation.analysis.planning import plan
    from radjax.radiation.locate import locate
    from radjax.radiation.model.response import Response
    from radjax.radiation.simulate import simulate
    from radjax.radiation.survey.reading import read_survey
    from radjax.radiation.survey.survey import Survey
    from radjax.results.predictive import prior_predictive
    from radjax.results.result import Result
    from radjax.sample import sample
    from radjax.sweeping import study, sweep
    from radjax.sweeps.result import Sweep

_HOMES = {
    "Measurements": "cracks.measurements",
    "Model": "model.model",
    "Response": "radiation.model.response",
    "Result": "results.result",
    "Scene": "model.model",
    "Sum": "model.sums",
    "Survey": "radiation.survey.survey",
    "Sweep": "sweeps.result",
    "best_fit": "infer",
    "calibrate": "calibration",
    "components": "model.language.primitives",
    "find_cracks": "cracks.finding",
    "from_numpyro": "model.language.building",
    "infer": "infer",
    "infer_many": "batches",
    "load": "loading",
    "locate": "radiation.locate",
    "plan": "radiation.analysis.planning",
    "prior_predictive": "results.predictive",
    "read_survey": "radiation.survey.reading",
    "sample": "sample",
    "simulate": "radiation.simulate",
    "simulate_cracks": "cracks.simulation",
    "study": "sweeping",
    "sweep": "sweeping",
    "weights": "model.language.primitives",
}
__all__ = ["InputError", "RadjaxError", "SamplingError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'radjax' has no attribute {name!r}")
    return getattr(import_module(f"radjax.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        """Importing the file `infer.py` must not hide the function `radjax.infer`."""
        if not (name in _HOMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
