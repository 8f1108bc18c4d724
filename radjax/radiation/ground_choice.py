"""Choosing the ground before sampling, and checking that choice against the answer."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from radjax.inference.model import Scene
from radjax.radiation.ground import Ground
from radjax.radiation.ground_accounts import USUAL, Account, best_account
from radjax.radiation.ground_fit import Residue, Texture
from radjax.radiation.problem import Problem
from radjax.radiation.scenes import NAMES, best_scene
from radjax.results.infer import best_fit
from radjax.results.result import Result

REVISIONS = 2
SCOUTED = 100  # With fewer readings, a whole run on even ground is as quick as a look ahead.
WORTH_A_RERUN = 5.0  # Nats.
NOISIER = 5.0


class Choice(NamedTuple):
    """A ground, which is None if even, and sources from which to search on it."""

    sources: Mapping[str, Any] | None
    ground: Ground | None = None
    texture: Texture | None = None
    noise: np.ndarray | float = 0.0  # The variance of each reading's deviation that the ground allows for.
    is_disputed: bool = False

    def settings(self) -> dict[str, Any]:
        if self.texture is None:
            return {}
        amplitude, length = (float(f"{value:.3g}") for value in self.texture[:2])
        return {"smooth_background": True, "ground": {"amplitude": amplitude, "length_m": length}}

    def notes(self) -> list[str]:
        if self.texture is None:
            return []
        length = float(f"{self.texture.length:.2g}")
        return [f"The background varies over the ground, by {self.texture.amplitude:.0%} over {length:g} m."]

    def warnings(self) -> list[str]:
        if self.texture is None or not (self.is_disputed or self.texture.amplitude > USUAL):
            return []
        why = (
            "a source would explain that about as well"
            if self.is_disputed
            else "that is enough to hide a source"
        )
        return [
            f"The background was taken to vary by {self.texture.amplitude:.0%}, but {why}; "
            "compare with --no-smooth-background."
        ]


def scout(problem: Problem, start: Mapping[str, Any] | None) -> Choice:
    """Search for sources on even ground first, lest a varying one take their skirts for its own."""
    must_vary = bool(problem.assumptions.smooth_background)
    if not (must_vary or (problem.ground_may_vary and len(problem.survey) >= SCOUTED)):
        return Choice(start)
    nothing = Scene(dict.fromkeys(NAMES, np.ones(1)), np.zeros(1, bool), {"signal_error": 0.0})  # type: ignore[arg-type, dict-item]
    if not (must_vary or Residue.of(problem.readings, nothing).is_patchy):
        return Choice(start)
    model = problem.model()
    while True:
        scene = best_fit(replace(model, widen_to=None), start=start)
        account = best_account(Residue.of(problem.readings, scene), must_vary)
        # If every source that there was room for pays its way, the ground may be standing in for more.
        is_full = np.sum(account.residue.scene.live) == model.max_count
        if not (is_full and account.texture.amplitude and model.can_widen):
            return _choice(account)
        model, start = model.widened(), scene.components


def revise(problem: Problem, used: Choice, result: Result) -> Choice | None:
    """Another ground, if the sources in `result` call for one."""
    if not problem.ground_may_vary:
        return None
    found = Residue.of(problem.readings._replace(ground=None), best_scene(result))
    best = best_account(found, bool(problem.assumptions.smooth_background), used.texture)
    if used.texture is None:
        return _choice(best) if best.texture.amplitude else None
    # The predictor must know of each strong source, so as to trust the readings near it less.
    has_more = np.any(best.residue.noise > NOISIER * used.noise)
    gain = best.merit - Account(best.residue, used.texture).merit
    return _choice(best) if has_more or gain > WORTH_A_RERUN else None


def _choice(account: Account) -> Choice:
    scene, texture = account.residue.scene, account.texture
    sources = {name: scene.components[name][scene.live] for name in NAMES}
    if not texture.amplitude:
        return Choice(sources)
    return Choice(
        sources, account.residue.ground(texture), texture, account.residue.noise, account.is_disputed
    )
