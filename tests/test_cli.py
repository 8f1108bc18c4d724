"""The command line."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import jax
import pytest
from cases import DATA, THREE_FREE
from command import COMMAND, flags, radjax_command

import radjax
from radjax.cli.running import output_names
from radjax.runtime.programs import Program

SURVEY = DATA / "three_sources_16s.csv"


def test_help_imports_no_jax():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "radjax", "locate", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "--background" in run.stdout
    assert "jax" not in [line.split("|")[-1].strip() for line in run.stderr.splitlines()]


def test_the_example():
    run = radjax_command("locate", "--example")
    assert (run.returncode, run.stderr) == (0, "")
    assert "3 sources, with probability 0." in run.stdout


@pytest.mark.slow
def test_many_files_with_one_bad_and_the_same_answer_as_python(tmp_path):
    (tmp_path / "bad.csv").write_text("x,y,counts,exposure\n0,0,5,1\n1,0,-2,1\n")
    files = SURVEY, tmp_path / "bad.csv", DATA / "three_sources_48s.csv"
    run = radjax_command("locate", *files, *flags(THREE_FREE), "--json", "--out", tmp_path / "out")
    answers = [json.loads(line) for line in run.stdout.splitlines()]
    assert run.returncode == 1
    assert "bad.csv row 3" in run.stderr
    assert [answer["count"] for answer in answers] == [3, 3]
    assert answers[0]["sources"] == radjax.locate(SURVEY, **THREE_FREE).sources
    assert answers[0]["sources"] == radjax.load(tmp_path / "out" / "three_sources_16s.nc").sources
    assert (tmp_path / "out" / "three_sources_48s.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_progress_shows_on_a_terminal():
    mine, theirs = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, "locate", SURVEY, *flags(THREE_FREE)],
        stderr=theirs,
        stdout=subprocess.DEVNULL,
        env=os.environ | {"TERM": "xterm"},
    ):
        os.close(theirs)
        shown = b""
        with os.fdopen(mine, "rb", 0) as terminal, pytest.raises(OSError, match="Input/output"):  # noqa: PT012
            while True:
                shown += terminal.read(4096)
    assert b"three_sources_16s.csv: sampling" in shown


@pytest.fixture
def outside_jaxs_cache():
    """As in the command: a program that has been through that cache cannot be filed."""
    least = jax.config.jax_persistent_cache_min_compile_time_secs
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 1e9)
    yield
    jax.config.update("jax_persistent_cache_min_compile_time_secs", least)


@pytest.mark.usefixtures("outside_jaxs_cache")
def test_a_damaged_program_is_compiled_again(tmp_path, monkeypatch):
    def double(numbers):
        return 2 * numbers

    monkeypatch.setattr("radjax.runtime.programs._folder", tmp_path)
    assert Program(double)(3.0) == 6
    (filed,) = tmp_path.iterdir()
    filed.write_bytes(filed.read_bytes()[:100])
    assert Program(double)(4.0) == 8
    monkeypatch.setattr(Program, "_compile", None)
    assert Program(double)(5.0) == 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["locate"], "--example"),
        (["locate", "nowhere.csv"], "nowhere.csv"),
        (["locate", SURVEY, "--strength-prior", "gamma(0, 1)"], "three_sources_16s.csv: --strength-prior"),
        (["locate", SURVEY, "--out", SURVEY / "results"], "cannot be written in"),
        (["simulate", "--source", "1,2"], "X,Y,STRENGTH"),
        (["simulate", "--source", "0,0,5"], "move it off the source"),
    ],
)
def test_bad_input_is_one_line(arguments, message):
    run = radjax_command(*arguments)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (1, "", 1)
    assert message in run.stderr


def test_simulate_does_not_replace_its_positions(tmp_path):
    (path := tmp_path / "walk.csv").write_text("x,y,counts\n1,2,3\n")
    assert "would replace this input" in radjax_command("simulate", "--positions", path, "--out", path).stderr
    assert path.read_text().endswith("1,2,3\n")


def test_simulate_is_its_python_function(tmp_path):
    (tmp_path / "places.csv").write_text("x;y\n1,5;2\n-30;4\n")
    run = radjax_command(
        "simulate",
        "--source",
        "-5,3,1e9",
        "--positions",
        tmp_path / "places.csv",
        "--exposure",
        2,
        "--seed",
        3,
    )
    table = radjax.simulate([(-5, 3, 1e9)], positions=[(1.5, 2), (-30, 4)], exposure=2, seed=3)
    assert run.stdout == table.to_csv(index=False)
    assert table["counts"].tolist() == pytest.approx([2e9 / 43.25, 2e9 / 626], rel=0.003)


def test_files_of_one_name_do_not_overwrite_each_other():
    names = output_names([Path("a/run.csv"), Path("b/Run.csv"), Path("run-1.csv"), Path("other.csv")])
    assert names == ["run-2", "Run-3", "run-1", "other"]
