"""Messages name keywords in Python, and flags in the command."""

import ast
import re
from pathlib import Path

import pytest

import radjax
from radjax.cli.messages import with_flags

PACKAGE = Path(radjax.__file__).parent


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("leave out `max_sources`.", "leave out --max-sources."),
        ('use `likelihood="robust"` or `particles=1024`', "use --likelihood robust or --particles 1024"),
        ("compare with `smooth_background=False`", "compare with --no-smooth-background"),
        ('give `column={"z": ""}`', "give --column z="),
        ('as in `column={"counts": "TC cps"}`', "as in --column counts='TC cps'"),
        ("put it into your own `rate`", "put it into your own `rate`"),
    ],
)
def test_the_command_shows_flags(message, shown):
    assert with_flags(message) == shown


def test_no_message_outside_the_command_names_a_flag():
    for path in set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("cli/*.py")):
        tree = ast.parse(path.read_text())
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in set(ast.walk(tree)) - docstrings:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                assert not re.search(r"(^|\s)--[a-z]", node.value), f"{path}: {node.value}"
