"""The Python examples in the manual run as they are written."""

import re
import shlex
from inspect import signature
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import pytest
import typer

import radjax
from radjax.cli import app
from radjax.cli.cracks import cracks
from radjax.cli.locate import locate
from radjax.inference.samplers import PLAIN_OPTIONS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture
def a_users_things(tmp_path, monkeypatch):
    """The files and names that the examples take as given."""
    monkeypatch.chdir(tmp_path)
    survey = radjax.simulate([(30, 60, 3000)], grid=(8, 8), background_rate=0.9)
    survey.to_csv("survey.csv", index=False)
    survey.drop(columns="exposure").rename(columns={"counts": "TC_cps"}).to_csv("flight.csv", index=False)
    frames = [
        radjax.simulate_cracks(cracks, electrodes=8, patterns=2, current=1, noise_variance=0)
        for cracks in ([], [[0, 0, 0.5, 0]])
    ]
    rows = frames[0].to_numpy()[:, :4].astype(int).reshape(2, -1, 4) - 1
    protocol = SimpleNamespace(ex_mat=rows[:, 0, :2], meas_mat=rows[..., 2:])
    yield {
        "scan": protocol,
        "v0": frames[0]["voltage"],
        "v1": frames[1]["voltage"],
    }
    plt.close("all")


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
@pytest.mark.slow
def test_examples_run_and_their_own_assertions_hold(page, a_users_things):
    names = dict(a_users_things)
    for block in examples(page):
        exec(block, names)
    assert names.keys() - a_users_things.keys() - {"__builtins__", "radjax"}


def test_the_commands_in_the_manual_parse():
    root = typer.main.get_command(app)
    lines = [
        line
        for page in PAGES
        for line in re.findall(
            r"^ *radjax (?:locate|cracks|simulate|sweep|plan|report|update) .*",
            page.read_text().replace("\\\n", ""),
            re.MULTILINE,
        )
    ]
    assert len(lines) > 10
    for line in lines:
        _, name, *words = shlex.split(line, comments=True)
        root.commands[name].make_context(name, words)


@pytest.mark.parametrize(("command", "function"), [(locate, "locate"), (cracks, "find_cracks")])
def test_each_flag_is_a_keyword_of_the_same_name(command, function):
    keywords = {
        name for taker in (getattr(radjax, function), radjax.infer) for name in signature(taker).parameters
    }
    keywords |= PLAIN_OPTIONS
    flags = list(signature(command).parameters)[2:]
    assert set(flags) - keywords - {"together"} == {
        "example",
        "json",
        "out",
        "coordinator",
        "hosts",
        "host_id",
    }


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
