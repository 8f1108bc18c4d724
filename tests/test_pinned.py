"""Whole runs at default settings give the pinned answers, within Monte Carlo error."""

import json

import pinned
import pytest

QUICK = {"three sources, count free", "the example"}
PINS = json.loads(pinned.PINS.read_text())


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in pinned.CASES]
)
def test_the_answer_has_not_moved(name):
    function, path, keywords = pinned.CASES[name]
    if not path.exists():
        pytest.skip(f"{path.name} was measured by others and is not in ../shared/data")
    result = function(path, **keywords)
    found = pinned.figures(result)
    # Five errors, as there are some 200 figures and each error is itself an estimate.
    assert {figure: found[figure][0] for figure in PINS[name]} == {
        figure: pytest.approx(value, abs=5 * error) for figure, (value, error) in PINS[name].items()
    }
    if name in pinned.FLIGHTS:
        assert not result.hot_spots
        assert result.clear == (name != "drone_two_sources_added")
