"""The Survey: its own checks, pooling, and its frame on Earth."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Geod

from radjax.errors import InputError
from radjax.radiation.survey.reading import read_survey
from radjax.radiation.survey.survey import Frame, Survey

PLAIN = {"x": [0, 1], "y": [0, 0], "counts": [3, 4], "exposure": 2}


def test_arrays_become_its_own_float64():
    counts = np.array([3.0, 4.0])
    survey = Survey(**PLAIN | {"counts": counts}, detector=[1, 2])
    counts[0] = 9
    assert (len(survey), survey.counts.tolist(), survey.exposure.tolist()) == (2, [3, 4], [2, 2])
    assert (survey.x.dtype, survey.detector.tolist(), survey.z) == (np.float64, ["1", "2"], None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"counts": [3, -1]}, r"counts\[1\] is -1; counts cannot be negative"),
        ({"exposure": 0}, r"exposure\[0\] is 0"),
        ({"x": [0, np.nan]}, r"x\[1\] is nan"),
        ({"x": None}, r"x\[0\] is nan"),
        ({"y": [0, 1, 2]}, r"y has shape \(3,\)"),
        ({"z": ["low", "high"]}, "z must be an array of numbers"),
        ({"efficiency": [1, 0]}, r"efficiency\[1\] is 0"),
        ({"counts": []}, "at least one reading"),
    ],
)
def test_it_validates_itself(change, message):
    with pytest.raises(InputError, match=message):
        Survey(**PLAIN | change)


def test_pooling_keeps_expected_counts():
    pooled = Survey(
        x=0, y=0, z=[1, 1, 1, 2], detector=["b", "a", "b", "b"], counts=[1, 2, 4, 8], exposure=[1, 1, 3, 1],
        efficiency=[1, 1, 0.2, 1], background_rate=[2, 1, 6, 1],
    ).pooled()  # fmt: skip
    assert pooled.detector.tolist() == ["a", "b", "b"]
    assert pooled.z.tolist() == [1, 1, 2]
    assert pooled.counts.tolist() == [2, 5, 8]
    assert pooled.exposure.tolist() == [1, 4, 1]
    assert pooled.efficiency == pytest.approx([1, 0.4, 1])
    assert pooled.background_rate == pytest.approx([1, 5, 1])


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(st.integers(0, 2**32), st.integers(1, 40), st.booleans())
def test_pooling_ignores_row_order_and_frames_read_back(seed, size, on_earth):
    rng = np.random.default_rng(seed)
    columns = {name: rng.integers(0, 2, size) * 50.0 for name in ("x", "y", "z")}
    columns |= {name: rng.uniform(1, 9, size) for name in ("counts", "exposure", "efficiency", "time")}
    columns |= {"detector": rng.choice(["01", "b"], size), "background_rate": rng.uniform(0, 9, size)}
    order, frame = rng.permutation(size), Frame(48.8, 16.8) if on_earth else None
    table = Survey(**columns, frame=frame).pooled().to_frame()
    shuffled = Survey(**{name: values[order] for name, values in columns.items()}, frame=frame)
    assert table.equals(shuffled.pooled().to_frame())
    assert table.counts.sum() == pytest.approx(columns["counts"].sum())
    back = read_survey(table).to_frame()
    assert back.pop("detector").equals(table.pop("detector"))
    np.testing.assert_allclose(back, table, rtol=1e-12)


@pytest.mark.parametrize(("size", "span"), [(5, 0.1), (10_001, 0.1), (10_001, 8)])
@pytest.mark.parametrize("lon0", [16.8, 180])
def test_metres_are_geodesic_distance_and_bearing(size, span, lon0):
    lat, lon = np.random.default_rng(0).uniform(-span, span, (2, size)) + np.array([[48.8], [lon0]])
    lon = (lon + 180) % 360 - 180
    frame = Frame.around(lat, lon)
    x, y = frame.to_metres(lat, lon)
    bearing, _, metres = Geod(ellps="WGS84").inv(
        np.full(size, frame.lon0), np.full(size, frame.lat0), lon, lat
    )
    assert metres.max() < span * 2e5
    assert np.abs(y + 1j * x - metres * np.exp(1j * np.radians(bearing))).max() < 2e-4
    np.testing.assert_allclose(frame.to_lat_lon(x, y), [lat, lon], rtol=0, atol=1e-8)


def test_a_frame_is_on_earth():
    with pytest.raises(InputError, match="latitude first"):
        Frame(131.0, -25.3)
