"""`radjax.find_cracks` from end to end. All runs share one compiled sampler."""

import json
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from shared_data import DATA
from typer.testing import CliRunner

import radjax
from radjax.cli import app, running
from radjax.cracks.fit import Draw, check_fit, needed_order
from radjax.cracks.layouts import end_point_draws
from radjax.cracks.measurements import read_measurements
from radjax.cracks.model.coordinates import END_POINTS, NAMES, to_latent
from radjax.cracks.model.problem import Assumptions, Problem
from radjax.cracks.simulation import PAPER_CRACKS

pytestmark = pytest.mark.slow

THREE_CRACKS = DATA / "three_cracks.csv"


@pytest.fixture(scope="module")
def three():
    return radjax.find_cracks(THREE_CRACKS)


def test_the_papers_three_cracks_are_found(three):
    assert three.count == 3
    covered = [
        crack[name]["low"] <= value <= crack[name]["high"]
        for crack, truth in zip(three.cracks, PAPER_CRACKS, strict=True)
        for name, value in zip(END_POINTS, truth, strict=True)
    ]
    assert sum(covered) >= 10
    assert three.noise_variance["mean"] == pytest.approx(0.25, rel=0.15)
    assert three.fit["passed"]
    assert not three.warnings


def test_a_sound_disk_has_no_crack_whatever_its_units():
    table = radjax.simulate_cracks([])
    result = radjax.find_cracks(table.assign(voltage=table.voltage * 1e-6))
    assert result.count == 0
    assert result.shared["conductivity"]["mean"] == pytest.approx(1e6, rel=0.01)
    result.plot(Figure().add_subplot())


def test_the_command_prints_json_in_the_users_units(three, monkeypatch):
    monkeypatch.setattr(running, "cache_compilations", lambda: None)
    printed = CliRunner().invoke(app, ["cracks", str(THREE_CRACKS), "--radius", "14", "--json"])
    answer = json.loads(printed.stdout)
    assert answer["cracks"][0]["x2"]["mean"] == pytest.approx(14 * three.cracks[0]["x2"]["mean"])
    assert answer["noise_variance"] == three.noise_variance


def test_a_result_is_written_drawn_and_loaded(three, tmp_path):
    saved, *pictures = three.write(tmp_path / "three")
    assert [picture.name for picture in pictures if picture.stat().st_size] == [
        "three.png",
        "three-probability.png",
    ]
    loaded = radjax.load(saved)
    assert loaded.summary() == three.summary()
    chance = loaded.crack_probability(cells=5)
    assert chance[2, 4] == 1  # The square from (0.6, -0.2) to (1, 0.2).
    assert chance[4, 2] < 0.02
    with pytest.raises(radjax.InputError, match='`method="tempering"`'):
        loaded.plot_traces()


def test_an_upright_crack_keeps_its_tips_apart(three):
    ends = np.array([0.2, -0.3, 0.2, 0.3])[:, None, None, None] + np.random.default_rng(0).normal(
        0, 0.01, (4, 2, 50, 1)
    )
    tips = end_point_draws(replace(three, count=1, draws=dict(zip(NAMES, to_latent(ends), strict=True))), 1)
    assert tips["y1"].std() < 0.02


def draws_at(cracks, **shared):
    return [
        Draw(to_latent(np.array(cracks, float).T), {"noise_variance": 0.25, "conductivity": 1.0} | shared)
    ]


def test_the_fit_check_sees_a_missed_crack_that_the_variance_would_hide():
    readings = Problem(read_measurements(THREE_CRACKS), Assumptions()).to_model().data
    assert check_fit(readings, draws_at(PAPER_CRACKS))[0]["passed"]
    fit, _ = check_fit(readings, draws_at(PAPER_CRACKS[::2], noise_variance=1.0))
    assert "thin cracks do not explain everything" in fit["verdict"]


def test_a_reference_takes_out_the_bodys_own_faults_and_its_drift():
    sound, cracked = (radjax.simulate_cracks(cracks, noise_variance=0) for cracks in ([], PAPER_CRACKS))
    faults = np.random.default_rng(0).normal(0, 5, len(sound))
    measured = read_measurements(
        cracked.assign(voltage=1.05 * (cracked.voltage / 2 + faults)),
        reference=sound.assign(voltage=sound.voltage / 2 + faults),
    )
    (draw,) = draws_at(PAPER_CRACKS, drift=1.05, conductivity=2.0)
    np.testing.assert_allclose(
        draw.expected(Problem(measured, Assumptions()).to_model().data), measured.voltage, atol=0.01
    )


def test_cracks_that_nearly_touch_get_a_higher_order():
    readings = Problem(read_measurements(THREE_CRACKS), Assumptions()).to_model().data
    assert needed_order(readings, draws_at(PAPER_CRACKS), 0, 16).order == 4
    assert needed_order(readings, draws_at([[-0.4, 0.2, 0.3, 0.2], [0, 0.17, 0, -0.35]]), 0, 16).order == 16


def test_units_in_the_headers_are_converted():
    table = radjax.simulate_cracks([], patterns=1)
    milli = table.assign(voltage=table.voltage * 1e3, current=table.current * 1e3)
    measured = read_measurements(milli.rename(columns={"voltage": "voltage (mV)", "current": "current [mA]"}))
    np.testing.assert_allclose([measured.voltage, measured.current], [table.voltage, table.current])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"radius": -1}, "`radius` is -1"),
        ({"kind": "wet"}, "insulating or conducting"),
        ({"cracks": 2, "max_cracks": 3}, "leave out `max_cracks`"),
        ({"max_cracks": 100}, "from 1 to 16"),
        ({"variance_prior": "normal(0, 1)"}, "negative variances"),
        ({"ladder": "paper"}, 'add `method="tempering"`'),
        ({"electrodes": 32}, "only 32 electrodes"),
    ],
)
def test_impossible_settings_are_refused(keywords, message):
    with pytest.raises(radjax.InputError, match=message):
        radjax.find_cracks(THREE_CRACKS, **keywords)


def test_the_command_simulates_voltages_and_refuses_crossing_cracks():
    def simulate(*arguments):
        return CliRunner().invoke(app, ["simulate", *arguments], catch_exceptions=False).stdout

    assert simulate("--crack", "0,0,0.5,0") == radjax.simulate_cracks([0, 0, 0.5, 0]).to_csv(index=False)
    assert simulate("--voltages") == radjax.simulate_cracks([]).to_csv(index=False)
    with pytest.raises(radjax.InputError, match="cracks 1 and 2 cross"):
        simulate("--crack", "0,0,0.5,0", "--crack", "0.2,-0.2,0.2,0.2")
    with pytest.raises(radjax.InputError, match="one or the other"):
        simulate("--crack", "0,0,0.5,0", "--exposure", "3")
