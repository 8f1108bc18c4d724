import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from shared_data import DATA, shared

import radjax
from radjax.cracks.electrodes import describe_numbering, electrode_angles
from radjax.cracks.measurements import Measurements, read_measurements
from radjax.cracks.simulation import simulate_cracks
from radjax.errors import InputError

EXAMPLE = pd.read_csv(DATA / "three_cracks.csv")
SOUND = simulate_cracks([], noise_variance=0)
SQUARE = np.array([0.5, 1, 1.5, 0]) * np.pi


def refusal(function, *arguments, **settings):
    with pytest.raises(InputError) as caught:
        function(*arguments, **settings)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_reads_the_example():
    measured = read_measurements(DATA / "three_cracks.csv")
    assert len(measured) == 672
    assert (*measured.rows[0], measured.current[0], measured.voltage[0]) == (51, 9, 1, 60, 420, -55.6021)
    assert measured.angles[15] == pytest.approx(np.pi / 2)
    assert measured.protocol.patterns.shape == (60, 12)
    assert "60 evenly spaced" in measured.notes[0]


def test_rows_at_a_driven_electrode_are_left_out_and_counted():
    table = EXAMPLE.copy()
    table.loc[0, "plus"], table.loc[1, "minus"] = 51, 9
    measured = read_measurements(table, electrodes=60)
    np.testing.assert_array_equal(measured.voltage, EXAMPLE.voltage[2:])
    assert measured.notes == ("Left out 2 of 672 rows, which touch a driven electrode.",)


def test_every_way_to_give_electrodes(tmp_path):
    path = tmp_path / "electrodes.csv"
    path.write_text("electrode,angle_deg,width_deg\n4,0,5\n1,90,5\n3,270,5\n2,180,5\n")
    for given in (
        path,
        str(path),
        SQUARE,
        pd.DataFrame({"angle_rad": SQUARE}),
        [[0, 2], [-2, 0], [0, -2], [2, 0]],
    ):
        np.testing.assert_allclose(electrode_angles(given) % (2 * np.pi), SQUARE)
    for given in 4, "4":
        np.testing.assert_allclose(electrode_angles(given), np.sort(SQUARE))


@pytest.mark.parametrize(
    ("electrodes", "message"),
    [
        (3, "3 electrodes cannot be used"),
        (16.5, "give a whole number"),
        ([0, 90, 180, 270], "numpy.radians"),
        (np.linspace(0, 2 * np.pi, 9), "electrodes 1 and 9 are at one place"),
        (pd.DataFrame({"angle": SQUARE}), "look like radians"),
        (pd.DataFrame({"electrode": [1, 2, 2, 4], "angle_rad": SQUARE}), "from 1 to 4 once"),
    ],
)
def test_refuses_electrodes(electrodes, message):
    assert message in refusal(electrode_angles, electrodes)


@pytest.mark.parametrize(
    ("column", "value", "electrodes", "message"),
    [
        ("plus", 61, 60, "only 60 electrodes"),
        ("plus", 99, None, "the rest end at 60"),
        ("source", 0, None, "numbered 1, 2, 3"),
        ("minus", 2.5, None, "numbered 1, 2, 3"),
        ("sink", 51, None, "equals source"),
        ("minus", 4, None, "equals plus"),
        ("current", 0, None, "correct or remove"),
    ],
)
def test_a_bad_cell_is_named(tmp_path, column, value, electrodes, message):
    table = EXAMPLE.astype(float)
    table.loc[3, column] = value
    table.to_csv(tmp_path / "bad.csv", index=False, float_format="%g")
    text = refusal(read_measurements, tmp_path / "bad.csv", electrodes=electrodes)
    assert f"bad.csv row 5: {column} is {value}" in text.replace("'", "")
    assert message in text


def test_a_reference_is_matched_whatever_its_order_repeats_and_currents():
    doubled = SOUND.assign(current=840, voltage=2 * SOUND.voltage)
    reference = pd.concat(
        [each.assign(voltage=each.voltage * by) for each, by in [(SOUND, 0.9), (doubled, 1.1)]]
    )
    measured = read_measurements(EXAMPLE, reference=reference.sample(frac=1, random_state=0))
    np.testing.assert_allclose(measured.reference, SOUND.voltage)


def test_a_reference_with_other_rows_is_refused():
    row = "row with source 51, sink 9, plus 1, minus 60"
    assert f"lacks the {row}" in refusal(read_measurements, EXAMPLE, reference=SOUND[1:])
    assert f"has an extra {row}" in refusal(read_measurements, EXAMPLE[1:], reference=SOUND)


def test_a_reversed_sign_is_named():
    swapped = EXAMPLE.rename(columns={"plus": "minus", "minus": "plus"})
    assert "sign of the voltages is reversed" in refusal(read_measurements, swapped)
    assert "sign of the voltages is reversed" in refusal(read_measurements, EXAMPLE, reference=swapped)
    partly = EXAMPLE.assign(current=np.where(EXAMPLE.source == 6, -420, 420))
    assert "source 6 and sink 24: the sign" in refusal(read_measurements, partly)


def test_neither_noise_nor_a_huge_crack_passes_for_a_reversed_sign():
    for seed in range(10):
        assert len(read_measurements(simulate_cracks([], electrodes=12, noise_variance=1e8, seed=seed))) == 96
    for kind in "insulating", "conducting":
        assert len(read_measurements(simulate_cracks([[-0.99, 0.05, 0.99, 0.05]], kind=kind))) == 672


def test_pyeit_numbering_positions_and_sign():
    drives = np.array([[k, (k + 1) % 8] for k in range(8)])
    senses = np.tile(drives[:, ::-1], (8, 1, 1))
    z = -np.exp(-2j * np.pi * np.arange(8) / 8)
    distance = abs(z - z[drives, None]) + 1e-3 * (np.arange(8) == drives[..., None])
    potential = np.log(distance[:, 1] / distance[:, 0]) / np.pi
    frame = (np.roll(potential, -1, axis=1) - potential).ravel()
    flat = np.column_stack([senses.reshape(-1, 2), np.repeat(np.arange(8), 8)])
    for meas_mat in senses, flat:
        measured = Measurements.from_pyeit(drives, meas_mat, [frame + 1, frame - 1], reference=2 * frame)
        assert len(measured) == 40
        assert measured.rows[0].tolist() == [1, 2, 4, 3]
        np.testing.assert_allclose(np.exp(1j * measured.angles[[0, 2]]), [-1, 1j], atol=1e-12)
        np.testing.assert_allclose(measured.voltage, measured.protocol.crack_free_voltage())
        np.testing.assert_allclose(measured.reference, 2 * measured.voltage)
    assert "pyEIT frame: the sign" in refusal(Measurements.from_pyeit, drives, senses, -frame)
    assert "protocol's 64 values" in refusal(Measurements.from_pyeit, drives, senses, frame[1:])
    assert "real numbers" in refusal(Measurements.from_pyeit, drives, senses, 1j * frame)
    assert "do not fit together" in refusal(Measurements.from_pyeit, drives[1:], senses, frame)


def test_the_empty_tank_looks_like_a_sound_disk():
    measured = read_measurements(
        shared("tank/sliver_and_star.csv"),
        electrodes=shared("tank/electrodes.csv"),
        reference=shared("tank/empty.csv"),
    )
    assert measured.angles[0] == pytest.approx(np.pi / 2)
    assert f"Left out {2356 - len(measured)} of 2356" in measured.notes[0]
    assert np.corrcoef(measured.reference, measured.protocol.crack_free_voltage())[0, 1] > 0.98


def ring(angles, centre=0, radius=1):
    z = centre + radius * np.exp(1j * angles)
    return np.column_stack([z.real, z.imag])


@pytest.mark.parametrize("turn", [2 * np.pi, np.pi / 2], ids=["ring", "arc"])
@pytest.mark.parametrize("centre", [0, 0.4, 11.5 + 11.5j, -3000 + 20j])
def test_coordinates_are_taken_about_their_own_centre(centre, turn):
    angles = 0.3 - turn * np.arange(16) / 16
    points = ring(angles, centre, 11.5)
    for given in points, np.c_[points, np.full(16, 7)], pd.DataFrame(points, columns=["x", "y"]):
        np.testing.assert_allclose(np.exp(1j * electrode_angles(given)), np.exp(1j * angles), atol=1e-9)


def test_coordinates_off_a_circle_are_refused():
    points = ring(np.arange(16) * np.pi / 8)
    moved = points.copy()
    moved[4] = 0, 1.5
    assert "the electrode at (0, 1.5) is" in refusal(electrode_angles, moved)
    for given in points * [1, 0.7], np.c_[points, np.arange(16) % 2]:
        assert "off the circle" in refusal(electrode_angles, given)
    for given in np.c_[np.arange(8), np.ones(8)], np.c_[np.arange(8), 1e-3 * (np.arange(8) - 3.5) ** 2]:
        assert "along a line" in refusal(electrode_angles, given)
    assert "one spot" in refusal(electrode_angles, np.zeros((8, 2)))


def test_a_reference_that_is_no_sound_disk_is_refused():
    faults = DATA / "faults"
    message = refusal(read_measurements, faults / "eit_order.csv", reference=faults / "eit_order_ref.csv")
    assert "eit_order_ref.csv: the reference is no sound disk" in message
    one = SOUND.copy()
    one.loc[one.source == 6, "voltage"] = np.roll(one.voltage[one.source == 6], 12)
    assert "no sound disk" in refusal(read_measurements, EXAMPLE, reference=one)
    assert "swapped" in refusal(read_measurements, simulate_cracks([]), reference=EXAMPLE)
    assert len(read_measurements(SOUND, reference=simulate_cracks([], noise_variance=25))) == 672


def test_the_tank_with_objects_is_no_reference():
    empty, full, electrodes = (
        shared(f"tank/{name}.csv") for name in ("empty", "sliver_and_star", "electrodes")
    )
    assert "swapped" in refusal(read_measurements, empty, reference=full, electrodes=electrodes)


def test_the_numbering_is_described():
    eidors = electrode_angles(pd.DataFrame({"angle_deg": 90 - 22.5 * np.arange(16)}))
    assert describe_numbering(eidors) == "Electrode 1 is at the top, and the numbers run clockwise."
    assert "on the right, and the numbers run anticlockwise" in describe_numbering(electrode_angles(16))
    result = radjax.load(DATA / "format_1" / "cracks.nc")
    assert result.numbering in result.summary()
    assert result.numbering == result.to_dict()["numbering"]
    assert result.numbering in result.plot(Figure().subplots()).get_xlabel()
