"""The mechanics of a sweep, on jobs that cost nothing."""

import json
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import radjax
from radjax import InputError


def product(a=1.0, b=1.0, c=0.0):
    if a < 0:
        raise ValueError("a is negative\nand a long trace follows")
    return {"y": a * b + c}


def answer(centres=(3.0, 7.0), shift=0.0, extra=False, swap=False, idle=0):
    """A result whose components have an sd of 0.1."""
    means = [centres[0] + shift, centres[1], *[20.0] * extra][:: -1 if swap else 1]
    draws = np.array(means) + 0.1 * stats.norm.ppf((np.arange(200) + 0.5) / 200)[None, :, None]
    probabilities = np.arange(len(means) + 1) == len(means)
    return radjax.Result(len(means), 1.0 * probabilities, 0, 0, 0, {"x": draws}, ["x"], {}, units={"x": "m"})


def test_a_grid_is_labelled_by_its_settings():
    cells = radjax.sweep(product, vary={"a": [1, 2, 3], "b": {"small": 10, "large": 100}}, c=0.5)
    assert isinstance(cells, xr.Dataset)
    assert cells["y"].dims == ("a", "b")
    assert cells["y"].sel(a=3, b="large") == 300.5
    assert cells.sel(a=2).summary().startswith("2 cells: 2 run")
    assert cells.sel(a=2, b="small").summary().startswith("1 cell: 1 run")


def test_a_failed_cell_is_marked_and_the_rest_go_on():
    cells = radjax.sweep(product, vary={"a": [-1, 1, 2]})
    assert cells["status"].values.tolist() == ["failed", "run", "run"]
    assert cells["reason"][0] == "ValueError: a is negative"
    np.testing.assert_array_equal(cells["y"], [np.nan, 1, 2])
    assert "Failed at a=-1: ValueError: a is negative" in cells.summary()
    with pytest.raises(InputError, match=r"every cell failed.*a is negative"):
        radjax.sweep(product, vary={"a": [-1, -2]})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"vary": {"backgrond_rate": [1]}}, "did you mean background_rate?"),
        ({"vary": {"seed": [1]}, "liklihood": "poisson"}, "did you mean likelihood?"),
        ({"vary": {"alfa": [1]}}, "did you mean alpha?"),
        ({"vary": {"strength_prior_scael": [1]}, "strength_prior": "gamma(2, 9)"}, "strength_prior_scale?"),
        ({"vary": {"strength_prior_scale": [1]}}, "give the prior itself"),
        ({"vary": {}}, "nothing is varied"),
        ({"vary": {"seed": 3}}, "give a list"),
        ({"vary": {"seed": []}}, "no values"),
        ({"vary": {"seed": [1, 1]}}, "same value twice"),
        ({"vary": {"seed": range(2000), "height": range(2000)}}, "keep it to"),
        ({"vary": {"seed": [1, 2]}, "sobol": 100}, "power of two"),
        ({"vary": {"height": (2, 1)}, "sobol": 8}, "low < high"),
        ({"vary": {"seed": [1, 2]}, "reweight": True}, "priors only"),
        ({"vary": {"seed": [1, 2]}}, "absent.csv"),
    ],
)
def test_bad_input_is_refused(keywords, message):
    with pytest.raises(InputError) as error:
        radjax.sweep(radjax.locate, "absent.csv", **keywords)
    assert message in str(error.value)


def test_numbers_inside_priors_are_settings():
    def job(size_prior, count_prior="binomial(4, 0.25)"):
        return {"size": size_prior if isinstance(size_prior, str) else size_prior.mean, "count": count_prior}

    vary = {"size_prior_scale": [5], "count_prior_p": [0.5]}
    cells = radjax.sweep(job, vary=vary, size_prior="gamma(2, 3)", count_prior="binomial(4, 0.25)")
    assert (cells["size"].item(), cells["count"].item()) == ("gamma(2.0, 5)", "binomial(4.0, 0.5)")
    cells = radjax.sweep(job, vary={"size_prior_rate": [1.0, 4.0]}, size_prior=dist.Gamma(2.0, 3.0))
    np.testing.assert_allclose(cells["size"], [2, 0.5])


def test_an_interrupted_sweep_resumes_unless_its_data_changed(tmp_path):
    data, calls, stop_at = tmp_path / "data.txt", [], [3]
    data.write_text("10")

    def job(file, a):
        if a in stop_at:
            raise KeyboardInterrupt
        calls.append(a)
        return {"y": a * float(file.read_text())}

    def run():
        return radjax.sweep(job, data, vary={"a": range(6)}, checkpoint=tmp_path / "cells.json")

    with pytest.raises(KeyboardInterrupt):
        run()
    assert {0, 1, 2} <= set(calls)
    stop_at.clear()
    assert run()["y"].values.tolist() == [0, 10, 20, 30, 40, 50]
    assert sorted(calls) == list(range(6))
    data.write_text("1")
    assert run()["y"].values.tolist() == [0, 1, 2, 3, 4, 5]


def test_a_checkpoint_that_is_another_file_is_left_alone(tmp_path):
    (tmp_path / "survey.csv").write_text("x,y")
    with pytest.raises(InputError, match="not a sweep's checkpoint"):
        radjax.sweep(product, vary={"a": [1]}, checkpoint=tmp_path / "survey.csv")
    assert (tmp_path / "survey.csv").read_text() == "x,y"


def ishigami(a, b, c):
    return {"y": np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a)}


@pytest.mark.parametrize("sobol", [None, 1024])
def test_sobol_indices_match_the_ishigami_functions(sobol):
    values = (-np.pi, np.pi) if sobol else np.pi * (np.arange(20) - 9.5) / 10
    indices = radjax.sweep(ishigami, vary=dict.fromkeys("abc", values), sobol=sobol).sobol_indices("y")
    # 1,024 plain random samples would err by about 1/32; the midpoint rule errs by less.
    np.testing.assert_allclose(indices["first_order"], [0.3139, 0.4424, 0], atol=1 / 32)
    np.testing.assert_allclose(indices["total"], [0.5576, 0.4424, 0.2437], atol=1 / 32)


@pytest.mark.parametrize("sobol", [None, 16])
def test_the_statement_names_what_matters(sobol):
    vary = {"shift": [0, 0.3], "extra": [False, True], "swap": [False, True]}
    shift, extra, swap = radjax.sweep(answer, vary=vary, sobol=sobol).statement().splitlines()
    assert shift.startswith("shift moves component")
    assert shift.endswith("x by 0.3 m (3.0 sd).")
    assert "changes the count" in extra
    assert "2 at False" in extra
    assert "moves" not in extra
    assert swap.startswith("swap does not matter")  # The order in which a cell lists them is no movement.


def test_the_statement_does_not_clear_a_setting_whose_cells_failed():
    assert "cannot be judged" in radjax.sweep(answer, vary={"shift": [0, "a"]}).statement()


def test_cells_without_any_component_are_summarised():
    def nothing(idle):
        return replace(answer(), count=0, count_probabilities=np.array([0.9, 0.1]))

    assert "idle does not matter" in radjax.sweep(nothing, vary={"idle": [0, 1]}).summary()


def test_files_hold_the_sweep_and_keep_text_as_text(tmp_path):
    cells = radjax.sweep(answer, vary={"idle": ["=1+1", "<b>$^$"], "shift": [0, 1, None]})
    saved, table, picture = cells.write(tmp_path / "sweep")
    xr.testing.assert_equal(radjax.load(saved), cells)
    assert radjax.load(saved).summary() == cells.summary()
    assert pd.read_csv(table)["idle"][0] == "'=1+1"
    assert "<b>$" not in cells._repr_html_()
    assert json.loads(cells.to_json())["cells"][2]["count"] is None
    with pytest.raises(InputError, match="not a radjax result"):
        radjax.load(picture)


@pytest.mark.parametrize("sobol", [None, 4])
def test_plots_take_axes_and_label_them(sobol):
    cells = radjax.sweep(answer, vary={"shift": [0, 1], "extra": [False, True]}, sobol=sobol)
    figure, (lines, heat, bars) = plt.subplots(3)
    assert cells.plot_lines("x_mean", ax=lines).get_ylabel() == "x mean (m)"
    assert cells.plot_heat_map(y="shift", ax=heat).get_xlabel() == "extra"
    assert cells.plot_indices(ax=bars) is bars
    with pytest.raises(InputError, match="did you mean x_mean"):
        cells.plot_lines("xmean")
    plt.close(figure)
