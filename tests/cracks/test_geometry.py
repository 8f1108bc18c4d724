import jax
import numpy as np
import pytest

from radjax.cracks.geometry import allowed

BAR = [-0.5, 0, 0.25, 0]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ([0, -0.5, 0, 0.5], False),
        ([0, 0, 0, 0.5], False),
        ([0, 0.001, 0, 0.5], True),
        ([0.25, 0, 0.5, 0.5], False),
        ([0.125, 0, 0.75, 0], False),
        ([0.5, 0, 0.75, 0], True),
        ([-0.5, 0.001, 0.25, 0.001], True),
        ([0.5, 0.5, 0.8, 0.8], False),
        ([0.5, 0, 1, 0], False),
        ([0.5, 0.5, np.nan, 0.5], False),
    ],
)
def test_a_second_crack_counts_only_while_it_is_live(other, expected):
    for cracks in [BAR, other], [other, BAR]:
        assert allowed(*np.transpose(cracks), np.array([True, True])) == expected
    assert allowed(*np.transpose([BAR, other]), np.array([True, False]))


def test_random_pairs_agree_with_solving_for_the_intersection():
    ends = np.random.default_rng(0).uniform(-0.7, 0.7, (4, 2, 2000))
    start, step = ends[:2], ends[2:] - ends[:2]
    along = np.linalg.solve((step * [[1], [-1]]).transpose(2, 0, 1), (start[:, 1] - start[:, 0]).T[..., None])
    cross = ((along > 0) & (along < 1)).all(axis=(1, 2))
    np.testing.assert_array_equal(jax.vmap(allowed, in_axes=-1)(*ends, np.ones((2, 2000), bool)), ~cross)
    # Two segments with uniform ends in a square cross with probability 25/108.
    assert cross.mean() == pytest.approx(25 / 108, abs=0.04)
