"""Whether a bump in the counts is a source or the ground.

The ground is fitted both without any source and with those that a fit has found, sources that do
not pay for themselves are dropped, and the best account wins. An even ground with all its sources
is one of the contenders.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from radjax.radiation.ground_fit import Residue, Texture

GROUND_COST = 6.0  # Nats that a varying ground must gain: the Occam factor of its amplitude and length.
NEAR_TIE = 5.0  # Nats by which sources must beat a varying ground that does without them.
USUAL, WILDEST = 0.4, 1.0  # The largest amplitude of ordinary ground, and of one that may replace sources.


class Account(NamedTuple):
    """Sources, and the ground that goes with them."""

    residue: Residue
    texture: Texture
    is_disputed: bool = False  # Further sources on even ground would do about as well.

    @property
    def merit(self) -> float:
        return self.residue.merit(self.texture) - GROUND_COST * bool(self.texture.amplitude)

    def keeping(self, live: np.ndarray) -> Account:
        """With other sources. They move the level, but the ground varies by as many counts as before."""
        residue, (amplitude, length, roughness, *kind) = self.residue.keeping(live), self.texture
        ratio = self.residue.level[0] / residue.level[0]
        return Account(residue, Texture(amplitude * ratio, length, roughness * ratio, *kind))

    def gains(self, even: Account) -> tuple[float, float]:
        """What this ground adds to its sources on even ground, and what the further sources of `even` add."""
        plain = Account(self.residue, self.residue.even()).merit
        return self.merit - plain, even.merit - plain

    def hides_sources(self, even: Account) -> bool:
        """Whether this is no ground, but the skirts of the sources of `even`.

        A smooth process follows a skirt more closely than a source can if the meter saturates, the
        height is wrong or a wall is in the way. So beyond the usual amplitude, sources need only explain
        most of what the ground does, or much of the readings' variance: the less, the wilder the ground
        and the fewer they are.
        """
        if self.texture.amplitude <= USUAL:
            return False
        of_ground, of_sources = self.gains(even)
        further = np.sum(even.residue.scene.live) - np.sum(self.residue.scene.live)
        if further and self.texture.amplitude > WILDEST:
            return True
        each = min(0.6 / self.texture.amplitude, 0.35 * max(further, 1))  # Nats a reading.
        return of_sources > min(0.75 * of_ground, each * self.residue.readings.weight.sum())

    def pruned(self) -> Account:
        """Without the sources for which this ground can stand in."""
        live = np.asarray(self.residue.scene.live)
        rivals = [self.keeping(live & (np.arange(len(live)) != slot)) for slot in np.flatnonzero(live)]
        best = max([self, *rivals], key=lambda account: account.merit)
        return self if best is self else best.pruned()


def best_account(found: Residue, must_vary: bool, start: Texture | None = None) -> Account:
    """The best of the accounts that keep all, some or none of the sources in `found`."""
    accounts, live = [], np.asarray(found.scene.live)
    for residue in [found, *([found.keeping(live & False)] if live.any() and start is None else [])]:
        if residue.is_patchy or (residue is found and (must_vary or start is not None)):
            fitted = Account(residue, residue.varying(start))
            kept, texture, _ = fitted.keeping(live).pruned()
            is_same = np.array_equal(kept.scene.live, residue.scene.live)
            accounts.append(fitted if is_same else Account(kept, kept.varying(texture)))
    if must_vary:
        return max(accounts, key=lambda account: account.merit)
    even = Account(found, found.even())
    accounts = [account for account in accounts if not account.hides_sources(even)]
    if not accounts:
        return even
    varying = max(accounts, key=lambda account: account.merit)
    of_ground, of_sources = varying.gains(even)
    # On even ground a disputed source would come out certain. On varying ground the sampler weighs it.
    is_tie = of_ground > NEAR_TIE / 2 and of_sources > 0 and abs(of_ground - of_sources) < NEAR_TIE
    if is_tie and varying.texture.amplitude <= USUAL:
        return varying._replace(is_disputed=True)
    return varying if of_ground > max(of_sources, 0) else even
