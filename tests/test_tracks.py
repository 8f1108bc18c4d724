"""A detector that moves: its path, clock and ratemeter, the form of a source, and whole walks."""

from dataclasses import replace

import numpy as np
import pytest
from cases import DATA, typical_scene, walk

import radjax
from radjax.errors import InputError
from radjax.radiation.model.assumptions import Assumptions
from radjax.radiation.model.layout.track import is_track
from radjax.radiation.model.layout.visibility import are_visible
from radjax.radiation.model.response import InverseSquare, Ray
from radjax.radiation.posing import pose, raw_counts
from radjax.radiation.survey.joining import joined, together
from radjax.radiation.survey.survey import Frame, Survey

EXACT = {"position_drift": 0, "position_error": 0, "attenuation": 0, "dead_time": 0, "shadow": False}
EXACT |= {"elevation": 0, "cover": 0, "extent": 0}
SECONDS = np.arange(200.0)


def line(speed=1.0, interval=1.0, exposure=None, **columns):
    times = interval * SECONDS
    return Survey(speed * times, 0 * times, 100 + 0 * times, exposure or interval, time=times, **columns)


def signal(survey, source, options=(), **shared):
    problem = pose(survey, None, Assumptions(**EXACT | dict(options)))
    scene = typical_scene(problem, [source], **shared)
    return problem.model.expected(scene, problem.readings).signal[0, : len(survey)]


@pytest.mark.parametrize(
    ("survey", "expected"),
    [
        (line(), True),
        (line(interval=5), True),
        (line(speed=12, interval=10), True),
        (line(interval=30, exposure=2, frame=Frame(50, 14)), True),
        (line(speed=0.2, interval=25, exposure=10), False),  # Ten seconds at each peg.
        (line(speed=0.1, interval=60), False),
        (replace(line(), time=None), False),
        (replace(line(), x=np.random.default_rng(0).permutation(SECONDS)), False),
        (replace(line(), x=SECONDS % 20, detector=(SECONDS % 20).astype(str)), False),  # Fixed monitors.
    ],
)
def test_what_counts_as_a_track(survey, expected):
    assert is_track(survey) == expected


def test_lanes_with_a_row_every_few_metres_are_a_track():
    rows = np.arange(156)
    lane, along = np.divmod(rows, 12)
    x = 5.0 * np.where(lane % 2, 11 - along, along)
    lanes = Survey(x, 3.0 * lane, 600 + 0 * rows, 5, time=5.0 * rows)
    assert is_track(lanes)
    assert not is_track(replace(lanes, time=30.0 * rows, frame=Frame(50, 14)))  # Standing at each peg.


@pytest.mark.parametrize("rate", [0.05, 0.9, 1.35, 2.6, 120])
@pytest.mark.parametrize("over_water", [0, 500])
def test_the_prior_of_the_level_holds_the_commonest_surface(rate, over_water):
    seconds = np.arange(1500.0)
    counts = np.random.default_rng(0).poisson(rate * np.where(seconds < over_water, 0.3, 1))
    level = pose(Survey(seconds, 0 * seconds, counts, 1, time=seconds), None, Assumptions()).priors
    assert level["background_rate"].low < rate < level["background_rate"].high


def test_static_surveys_and_the_papers_likelihoods_have_no_motion():
    for survey, options in [(line(), {"moving": False}), (line(), {"likelihood": "poisson"})]:
        problem = pose(survey, None, Assumptions(**options))
        assert problem.readings.track is None
        assert "clock_offset" not in problem.priors
    assert not {"attenuation", "cover", "dead_time"} & problem.priors.keys()


@pytest.mark.parametrize(("speed", "beside", "tolerance"), [(1, 1, 0.002), (14, 8, 0.005), (5, 0, 0.02)])
@pytest.mark.parametrize("late", [0.0, 2.5])
def test_a_reading_holds_the_counts_along_the_path_before_its_fix(speed, beside, tolerance, late):
    survey, at = line(speed), 100.3 * speed
    ends, reach = speed * (SECONDS - late) - at, np.hypot(beside, 1)
    exact = 1e4 * (np.arctan(ends / reach) - np.arctan((ends - speed) / reach)) / (speed * reach)
    inferred = signal(survey, (at, beside, 1e4), clock_offset=late, height=1.0)
    given = signal(survey, (at, beside, 1e4), {"clock_offset": late}, height=1.0)
    np.testing.assert_allclose([inferred[10:], given[10:]], [exact[10:]] * 2, rtol=tolerance)


def test_the_shadow_falls_on_the_carriers_side():
    brisk, source, carried = line(3), (300, 0.01, 1e4), {"shadow": True}  # So the heading is not in doubt.
    share = signal(brisk, source, carried, shadow_ahead=-4.5) / signal(brisk, source)
    assert (share[50], share[150]) == pytest.approx((1, 0.36), abs=0.03)  # Before it is passed, and after.
    left = signal(brisk, (300, 20, 1e4), carried, shadow_left=4.5) / signal(brisk, (300, 20, 1e4))
    assert left[100] == pytest.approx(0.36, abs=0.03)


def test_the_shadow_is_in_doubt_where_the_carrier_turns():
    there_and_back = replace(line(), x=100 - np.abs(SECONDS - 100), y=np.clip(SECONDS - 99, 0, 2))
    problem = pose(there_and_back, None, Assumptions(**EXACT | {"shadow": True, "position_error": 1e-3}))
    scene = typical_scene(problem, [(100, -30, 1e6)], shadow_ahead=-4.5)
    expected = problem.model.expected(scene, problem.readings)
    relative_sd = (np.sqrt(expected.variance) / expected.signal)[0]
    assert relative_sd[98:103].max() > 0.15
    assert max(relative_sd[90], relative_sd[110]) < 0.05


def test_a_low_level_lets_no_hill_of_the_ground_pass_for_a_source():
    x, y = np.divmod(SECONDS, 20)
    hill = 100 * (1 + 0.6 * np.exp(-((x - 5) ** 2 + (y - 10) ** 2) / 10))
    survey = Survey(15 * x, 15 * y, hill.round(), 1, z=np.full(200, 20.0))

    def is_visible(survey, level):
        problem = pose(survey, None, Assumptions())
        scene = typical_scene(problem, [(75, 150, 2e5)], background_rate=level, background_variation=0.2)
        return are_visible(scene, problem.to_model().data)

    assert not is_visible(survey, 100.0)
    assert not is_visible(survey, 30.0)
    assert is_visible(replace(survey, counts=(100 + 8 * (hill - 100)).round()), 100.0)


@pytest.mark.parametrize("radius", [0.0, 0.5, 4.0])
def test_a_patch_is_the_mean_of_its_points(radius):
    east, number = np.linspace(0, 20, 41), np.arange(20_000) + 0.5
    points = radius * np.sqrt(number / len(number)) * np.exp(2.399963j * number)
    exact = np.mean(1 / (np.abs(east[:, None] - points) ** 2 + 1), axis=1)
    rate = InverseSquare().rate({"strength": 1.0, "extent": radius}, Ray(east, 0 * east, 1.0))
    np.testing.assert_allclose(rate, exact, rtol=0.03)


def test_cover_is_crossed_at_a_slant_and_air_has_build_up():
    ray, source = Ray(np.array([0.0, 3]), np.zeros(2), 16.0), {"strength": 1, "cover": 2, "attenuation": 0.01}
    paths = np.array([2.04, 2.55])
    np.testing.assert_allclose(InverseSquare(True).rate(source, ray), (1 + paths) * np.exp(-paths) / [16, 25])


def long_walk(rate, seed=0):
    seconds = np.arange(1500.0)
    mean = rate * (1 + 50 / (1 + (seconds - 700) ** 2 / 9))
    return Survey(seconds, 0 * seconds, np.random.default_rng(seed).poisson(mean), 1, time=seconds)


@pytest.mark.parametrize("rate", [2, 120])
@pytest.mark.parametrize("constant", [2, 10])
def test_a_ratemeter_is_undone(rate, constant):
    survey, shown = long_walk(rate), [float(rate)]
    for count in survey.counts:
        shown.append(shown[-1] + (count - shown[-1]) * -np.expm1(-1 / constant))
    averaged = replace(survey, counts=shown[1:])
    np.testing.assert_allclose(
        raw_counts(averaged, Assumptions(time_constant=constant)).counts[1:], survey.counts[1:], atol=1e-6
    )
    # The roughness of 900 quiet rows has an sd of 7%, which is 4% to 5% in the time constant.
    found = float(raw_counts(averaged, Assumptions()).notes[-1].split()[-2])
    assert found == pytest.approx(constant, rel=0.2)


def test_a_moving_mean_is_read_once_a_window():
    survey = long_walk(120)
    undone = raw_counts(
        replace(survey, counts=np.convolve(survey.counts, np.ones(6) / 6)[:1500]), Assumptions()
    )
    np.testing.assert_allclose(undone.counts, survey.counts.reshape(-1, 6).sum(axis=1))


@pytest.mark.parametrize("rate", [0.05, 2, 5000])
@pytest.mark.parametrize("scale", [0.3, 1])  # A wrong calibration makes raw counts look too steady.
def test_raw_counts_are_left_alone(rate, scale):
    for seed in range(10):
        survey = replace(long_walk(rate, seed), counts=scale * long_walk(rate, seed).counts)
        np.testing.assert_array_equal(raw_counts(survey, Assumptions()).counts, survey.counts)


def test_files_taken_together_each_have_an_efficiency_and_a_background():
    large, small = replace(walk(), name="b/large.csv"), replace(walk(0.1), name="a/small.csv")
    problem = pose(together([large, small]), None, Assumptions())
    assert "1 is large.csv, 2 is small.csv" in problem.notes[-1]
    scene = typical_scene(problem, [(30, 14, 2000)], efficiency_2=0.25, background_rate_2=7.0, dead_time=0.0)
    expected, size = problem.model.expected(scene, problem.readings), len(large)
    np.testing.assert_allclose(expected.signal[0, size : 2 * size], expected.signal[0, :size] / 4)
    np.testing.assert_allclose(expected.background[0, size:], 7)
    with pytest.raises(InputError, match="only one of"):
        together([large, replace(small, z=1)])


@pytest.mark.parametrize("has_times", [False, True])
def test_later_readings_do_not_join_the_earlier_path(has_times):
    problem = pose(line(), None, Assumptions())
    new = Survey([5, 90, 30], [4, 4, 4], [99, 99, 99], 60, time=[0, 100, 200] if has_times else None)
    both = pose(joined(problem.survey, new, problem.is_track), None, Assumptions())
    assert both.is_track
    np.testing.assert_allclose(both.readings.track.seconds[:203], np.r_[0, np.ones(199), 0, 0, 0])


@pytest.mark.parametrize(
    ("survey", "options", "message"),
    [
        (replace(line(), time=None), {"clock_offset": 2}, "needs the time"),
        (line(), {"time_constant": 2, "moving": False}, "moving=False"),
        (line(), {"moving": True, "likelihood": "poisson"}, "no place for `moving`"),
        (line(), {"clock_offset": np.nan}, "`clock_offset`"),
        (line(), {"cover": -1}, "`cover`"),
        ([], {}, "empty list"),
    ],
)
def test_impossible_motion_is_refused(survey, options, message):
    with pytest.raises(InputError, match=message):
        radjax.locate(survey, **options)


@pytest.fixture(scope="module")
def walked():
    return radjax.locate(walk())


@pytest.mark.slow
def test_a_walk_with_a_late_and_drifting_fix_has_one_source(walked):
    (source,) = walked.sources
    assert not walked.hot_spots
    for name, truth in {"x": 30, "y": 14, "strength": 2000}.items():
        assert abs(source[name]["mean"] - truth) < 4 * source[name]["sd"]
    assert abs(walked.shared["clock_offset"]["mean"] - 2) < 4 * walked.shared["clock_offset"]["sd"] < 2
    assert "cover" not in walked.summary()


@pytest.mark.slow
def test_a_walk_is_saved_plotted_reported_and_planned_from(walked, tmp_path):
    walked.save(tmp_path / "walk.nc")
    loaded = radjax.load(tmp_path / "walk.nc")
    assert loaded.to_dict() == walked.to_dict()
    (terms,) = loaded.to_arviz().log_likelihood.data_vars.values()
    np.testing.assert_allclose(terms.sum("row"), walked.draws["log_likelihood"][:, terms.draw], atol=0.02)
    loaded.report(tmp_path / "walk.html")
    assert all(name in (tmp_path / "walk.html").read_text() for name in loaded.further_plots())
    assert len(loaded.further_plots()) == 3
    assert np.hypot(*(loaded.plan(1).places[0, :2] - [30, 14])) < 15
    assert np.isfinite(loaded.detection_limit(places=[(5, 5)]).strength).all()


@pytest.mark.slow
def test_a_buried_source_is_one_finding_whose_strength_says_so():
    result = radjax.locate(walk(strength=3e4, cover=2))
    (source,) = result.sources
    assert not result.hot_spots
    assert source["strength"]["high"] > 3e4 / 2
    assert "may be covered" in result.summary()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "strength"), [("walk_smoothed", 2e3), ("walk_late_3s", 2e3), ("dead_time", 4e5)]
)
def test_a_faulty_instrument_gives_the_walks_source(name, strength):
    result = radjax.locate(DATA / "faults" / f"{name}.csv")
    (source,) = result.sources
    assert not result.hot_spots
    for key, truth in {"x": 31, "y": 14, "strength": strength}.items():
        assert abs(source[key]["mean"] - truth) < 4 * source[key]["sd"]
