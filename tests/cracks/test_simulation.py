import numpy as np
import pandas as pd
import pytest
from shared_data import DATA

from radjax.cracks.measurements import read_measurements
from radjax.cracks.order import host_voltage_change
from radjax.cracks.simulation import PAPER_CRACKS, simulate_cracks
from radjax.errors import InputError

# Three standard errors of a variance of 0.25 from 672 rows.
VARIANCE = pytest.approx(0.25, rel=3 * np.sqrt(2 / 672))


def test_defaults_measure_as_the_example_does():
    example, exact = pd.read_csv(DATA / "three_cracks.csv"), simulate_cracks(PAPER_CRACKS, noise_variance=0)
    pd.testing.assert_frame_equal(exact.drop(columns="voltage"), example.drop(columns="voltage"))
    assert np.mean((example.voltage - exact.voltage) ** 2) == VARIANCE
    assert np.mean((simulate_cracks(PAPER_CRACKS).voltage - exact.voltage) ** 2) == VARIANCE


def test_the_seed_fixes_the_noise():
    assert simulate_cracks([], seed=3).equals(simulate_cracks([], seed=3))
    assert not simulate_cracks([], seed=3).equals(simulate_cracks([], seed=4))


def test_a_sound_disk_has_the_textbook_voltage():
    table = simulate_cracks([], electrodes=4, patterns=[(1, 2)], current=2, noise_variance=0)
    # Van der Pauw: a symmetric sheet of unit conductance has the resistance ln 2 / π.
    np.testing.assert_allclose(table, [[1, 2, 4, 3, 2, 2 * np.log(2) / np.pi]])


def test_radius_kind_and_uneven_electrodes_reach_the_solver():
    angles = np.linspace(0, 2.4, 9) ** 2
    settings = {"electrodes": angles, "patterns": 3, "noise_variance": 0, "kind": "conducting"}
    table = simulate_cracks(14 * np.array(PAPER_CRACKS), radius=14, **settings)
    protocol = read_measurements(table, electrodes=angles).protocol
    change = host_voltage_change(PAPER_CRACKS, protocol, order=32, kind="conducting")
    np.testing.assert_allclose(table.voltage - protocol.crack_free_voltage(), change, atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cracks": [[0.6, 0, 0.7, 0], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]}, "cracks 2 and 3 cross"),
        ({"cracks": [[0, 0, 3, 0]], "radius": 2}, "crack 1 is not inside the disk of radius 2"),
        ({"cracks": [[0, 0, 0.5]]}, "x1, y1, x2, y2"),
        ({"cracks": [[0, 0, 0.5, 0], [0, 1]]}, "rows of one length"),
        ({"cracks": [[0, 0, np.nan, 0]]}, r"cracks\[0, 2\] is not finite"),
        ({"patterns": [(1, 9), (5, 5)]}, "pattern 2 is 5 to 5"),
        ({"patterns": [(1, 61)]}, "from 1 to 60"),
        ({"patterns": 0}, "positive whole number"),
        ({"patterns": [(1, 3)], "electrodes": 4}, "use more electrodes"),
        ({"kind": "open"}, "insulating or conducting"),
        ({"noise_variance": -1}, "`noise_variance` is -1"),
        ({"radius": 0}, "`radius` is 0"),
        ({"current": 0}, "`current` is 0"),
    ],
)
def test_refuses(settings, message):
    with pytest.raises(InputError, match=message):
        simulate_cracks(**{"cracks": [], **settings})


def test_warns_of_a_gap_too_narrow_to_resolve():
    with pytest.warns(UserWarning, match="widen the gaps"):
        simulate_cracks([[-0.8, 0.2, 0.8, 0.2], [0, 0.19999, 0, -0.9]], noise_variance=0)
