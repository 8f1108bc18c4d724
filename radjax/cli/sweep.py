"""`radjax sweep`."""

import ast
import math
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

import radjax
from radjax.cli import options, running
from radjax.cli.messages import with_flags
from radjax.cli.simulate import numbers
from radjax.errors import InputError

# The command's own parser leaves the other commands' arguments for theirs.
CONTEXT_SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True}
# By command: the argument that holds its files, the keyword that takes one, and its example.
INPUTS = {"locate": ("surveys", "survey", "survey.csv"), "cracks": ("voltages", "voltages", "voltages.csv")}
MOST_STEPS = 1_000_000


def sweep(
    context: Context,
    vary: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUES",
            help="A list a,b,c; LOW:HIGH:N evenly spaced; LOW:HIGH:N:log; or whole numbers LOW:HIGH. "
            "With --sobol, LOW:HIGH and LOW:HIGH:log are ranges. May be repeated.",
        ),
    ] = None,
    fixed: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A setting that has no flag here; may be repeated."),
    ] = None,
    sobol: Annotated[
        int | None, Option(metavar="N", help="A Sobol design of N samples, a power of two, not the grid.")
    ] = None,
    reweight: Annotated[
        bool, Option("--reweight", help="Let cells that differ in their priors alone share a run.")
    ] = False,
    repeats: Annotated[int | None, Option(help="simulate: surveys a cell, 100 by default.")] = None,
    json: Annotated[
        bool, Option("--json", help="Print one line of JSON.", rich_help_panel=options.OUTPUT)
    ] = False,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Write the dataset, a table and plots here. An interrupted sweep resumes from here.",
            rich_help_panel=options.OUTPUT,
        ),
    ] = None,
) -> None:
    """Run a command under many settings, and say which of them matter.

    Give locate (the default), cracks or simulate, with that command's own files and flags:

    radjax sweep locate survey.csv --likelihood poisson --vary background-rate=0.7:1.1:5

    Several files are one more setting. With simulate, each cell simulates surveys and scores the answers.
    """
    command, settings = _parsed(context)
    pairs = options.pairs(vary, "--vary") or {}
    if len({_name(name) for name in pairs}) < len(vary or []):
        raise InputError("--vary names one setting twice; give all its values at once, as NAME=a,b,c.")
    varied = {_name(name): _values(name, text, sobol is not None) for name, text in pairs.items()}
    settings |= {_name(name): _value(text) for name, text in (options.pairs(fixed, "--set") or {}).items()}
    if command == "simulate":
        if sobol is not None or reweight:
            raise InputError(
                "a simulation study runs every cell of a grid; leave out --sobol and --reweight."
            )
        settings["truth"] = [numbers(text, "--source", "X,Y,STRENGTH") for text in settings.pop("source", [])]
        settings |= {} if repeats is None else {"repeats": repeats}
    else:
        if repeats is not None:
            raise InputError("--repeats belongs to simulate; use --vary seed=0:9 to repeat a run.")
        argument, keyword, example = INPUTS[command]
        given = [Path(file) for file in settings.pop(argument, None) or []]
        files = running.inputs(given, settings.pop("example", False), example)
        if len(files) > 1:
            varied[keyword] = dict(zip(running.output_names(files), files, strict=True))
        settings |= {keyword: files[0], "sobol": sobol, "reweight": reweight}
        if "column" in settings:
            settings["column"] = options.pairs(settings["column"], "--column")
    if not varied:
        raise InputError("nothing is varied; add such as --vary seed=0:4.")

    if settings.keys() & {"coordinator", "hosts", "host_id"}:
        raise InputError("a sweep runs on one host's devices; give each host its own part of the values.")
    settings.setdefault("checkpoint", out and out / "sweep-cells.json")
    running.cache_compilations()
    with running.progress_bar("sweep") as progress:
        settings |= {"vary": varied, "progress": progress}
        if command == "simulate":
            cells = radjax.study(**settings)
        else:
            cells = radjax.sweep(radjax.locate if command == "locate" else radjax.find_cracks, **settings)
    running.deliver(cells.to_json() if json else with_flags(cells.summary()), cells, out and out / "sweep")


def _parsed(context: Context) -> tuple[str, dict[str, Any]]:
    """The command to sweep, and what was typed for it, as its own parser reads it."""
    words = list(context.args)
    name = words.pop(0) if words and words[0] in (*INPUTS, "simulate") else "locate"
    root: Any = context.find_root()
    own = root.command.get_command(root, name).make_context(name, words, parent=context)
    typed = {
        key: value for key, value in own.params.items() if own.get_parameter_source(key).name != "DEFAULT"
    }
    return name, typed


def _name(flag: str) -> str:
    return re.sub(r"[-.]", "_", flag.strip().lstrip("-"))


def _values(name: str, text: str, is_sobol: bool) -> Any:
    if ":" not in text:
        return [_value(part) for part in re.split(r",(?![^(]*\))", text) if part.strip()]
    parts = text.removesuffix(":log").split(":")
    is_log, ends = text.endswith(":log"), [_value(part) for part in parts]
    if all(isinstance(end, int | float) and math.isfinite(end) for end in ends) and len(ends) in (2, 3):
        low, high, *steps = ends
        if is_sobol and not steps:
            return f"{'log' * is_log}uniform({low}, {high})"
        if not (steps or is_log) and isinstance(low + high, int):
            return range(low, high + 1)
        if steps and steps[0] in range(2, MOST_STEPS) and not (is_log and min(low, high) <= 0):
            shares = [step / (steps[0] - 1) for step in range(int(steps[0]))]
            values = [
                low * (high / low) ** share if is_log else low + (high - low) * share for share in shares
            ]
            # Rounded, so that 0.9 is labelled 0.9 and a number of particles stays whole.
            return [_value(f"{value:.12g}") for value in values]
    raise InputError(
        f"--vary {name}={text} cannot be read; write a,b,c or LOW:HIGH:N, with N at least 2, "
        "and :log after it for equal ratios between positive ends."
    )


def _value(text: str) -> Any:
    """A number, a tuple of numbers, True, False or None if it reads as one, and otherwise the text."""
    try:
        return ast.literal_eval(text.strip().capitalize())
    except ValueError, SyntaxError, TypeError:
        return text.strip()
