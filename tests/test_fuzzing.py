"""A short run of the fuzzer on each reader."""

import pytest
from fuzzing import READERS, is_read


@pytest.mark.parametrize("reader", READERS)
def test_damage_gives_a_result_or_one_line(reader, tmp_path):
    outcomes = [is_read(reader, seed, tmp_path) for seed in range(300)]
    assert 30 < sum(outcomes) < 270  # Otherwise the damage would test little.
