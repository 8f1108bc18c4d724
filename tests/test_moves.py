"""Every move leaves its target invariant, and the harness that shows it catches a move that does not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toy import peaks_model

from radjax.inference.moves import birth_death
from radjax.inference.moves.birth_death import birth_or_death
from radjax.inference.moves.guided import jump, orbit
from radjax.inference.moves.langevin import langevin
from radjax.inference.moves.random_walk import nudge_component, nudge_shared
from radjax.inference.moves.split_merge import split_or_merge
from radjax.inference.population import default_moves
from radjax.testing import prior_recovery


def gentle_residuals(scene, _):
    """Weak enough that steps along them are often accepted under the prior alone."""
    peaks = scene.components
    return jnp.stack(
        [
            (jnp.sin(peaks["centre"] / 3) * peaks["height"] / 3) @ scene.live,
            peaks["height"] / 4 @ scene.live - 1,
        ]
    )


def apart(scene, _):
    centres = scene.components["centre"]
    close = (jnp.abs(centres[:, None] - centres) < 1) & scene.live & scene.live[:, None]
    return close.sum() == scene.live.sum()


MODEL = peaks_model(residuals=gentle_residuals)


@pytest.mark.parametrize(
    "move", [birth_or_death, split_or_merge, nudge_component, nudge_shared, langevin, jump, orbit]
)
def test_each_move_alone_returns_the_prior(move):
    recovery = prior_recovery(MODEL, [move])
    assert recovery.passed, recovery
    assert recovery.acceptance[move.__name__] > 0.1


@pytest.mark.slow
def test_split_and_merge_need_no_amount():
    recovery = prior_recovery(peaks_model(amount=None), [split_or_merge])
    assert recovery.passed, recovery


def test_all_moves_together_return_a_constrained_prior():
    model = peaks_model(residuals=gentle_residuals, allowed=apart)
    recovery = prior_recovery(model, default_moves(model.traced().spec), sweeps=8)
    assert recovery.passed, recovery


@pytest.mark.parametrize("move", [birth_or_death, split_or_merge, langevin, orbit])
@pytest.mark.slow
def test_a_move_with_a_slightly_wrong_ratio_is_caught(move):
    def broken(noise, particle, target):
        proposal = move(noise, particle, target)
        return proposal._replace(log_ratio=0.8 * proposal.log_ratio)

    assert not prior_recovery(MODEL, [broken]).passed


def test_birth_and_death_work_alone_in_the_style_of_blackjax():
    model = peaks_model(count="binomial(3, 0.4)")
    algorithm, chains = birth_death.as_top_level_api(model, beta=0.0), 4000

    def chain(key):
        start = algorithm.init(birth_death.empty(model))
        return jax.lax.scan(lambda state, key: algorithm.step(key, state), start, jax.random.split(key, 60))[
            0
        ]

    counts = jax.jit(jax.vmap(chain))(jax.random.split(jax.random.key(0), chains)).position.count
    exact = np.array([0.216, 0.432, 0.288, 0.064])
    assert np.all(np.abs(np.bincount(counts) / chains - exact) < 4 * np.sqrt(exact * (1 - exact) / chains))
