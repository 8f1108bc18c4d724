"""The names that a sweep can vary: a job's keywords, and the numbers inside its priors.

With `strength_prior="gamma(1.5, 8000)"`, those numbers are `strength_prior_shape` and
`strength_prior_scale`. A NumPyro distribution's numbers go by NumPyro's names.
"""

import inspect
import re
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from radjax.errors import InputError
from radjax.model import priors

Settings = Mapping[str, Any]


def refuse_unknown(names: Iterable[str], valid: Collection[str], what: str = "setting") -> None:
    """Raise for the first name that is not valid, with the nearest that is."""
    for name in names:
        if name not in valid:
            nearest = get_close_matches(str(name), valid, n=1, cutoff=0)
            advice = f"did you mean {nearest[0]}?" if nearest else "there is none."
            if nearest and nearest[0].endswith("_prior") and name.startswith(nearest[0]):
                advice += " To vary a number in that prior, give the prior itself too."
            raise InputError(f"there is no {what} {name!r}; {advice}")


def hyperparameters(settings: Settings) -> dict[str, tuple[str, str]]:
    """For each number in the priors among `settings`: its prior, and its name there."""
    return {
        f"{name}_{part}": (name, part)
        for name, prior in settings.items()
        if name.endswith("_prior")
        for part in _parts(name, prior)[1]
    }


def resolved(settings: Settings, defaults: Settings) -> dict[str, Any]:
    """`settings` as the job's keywords, with each hyperparameter written into its prior."""
    keywords, known = dict(settings), {**defaults, **settings}
    changes: dict[str, dict[str, Any]] = {}
    for name, (prior, part) in hyperparameters(known).items():
        if name in keywords:
            changes.setdefault(prior, {})[part] = keywords.pop(name)
    for prior, changed in changes.items():
        family, parts = _parts(prior, known[prior])
        parts |= changed
        keywords[prior] = (
            f"{family}({', '.join(map(str, parts.values()))})" if isinstance(family, str) else family(**parts)
        )
    return keywords


def _parts(name: str, prior: Any) -> tuple[Any, dict[str, Any]]:
    """A prior's family and its numbers by name; no numbers if it has none that can be named."""
    if isinstance(prior, str):
        families = priors.DISCRETE if name == "count_prior" else priors.CONTINUOUS
        family, numbers = priors.parse(prior, families, name)
        fullest = re.findall(r"\((.*?)\)", families[family].usage)[-1]
        return family, dict(zip(fullest.split(", "), numbers, strict=False))
    if hasattr(prior, "log_prob"):
        taken = inspect.signature(type(prior).__init__).parameters
        return type(prior), {part: getattr(prior, part) for part in prior.arg_constraints if part in taken}
    return None, {}
