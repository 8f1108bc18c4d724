"""Imports point one way and never in a circle, folders stay small, and importing changes nothing."""

import ast
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import radjax

PACKAGE = Path(radjax.__file__).parent
FILES = sorted(PACKAGE.rglob("*.py"))
# A part may import itself and the parts in earlier layers.
LAYERS = [
    {"errors"},
    {"runtime"},
    {"tables"},
    {"model"},
    {"inference"},
    {"results"},
    {"infer", "sample"},
    {"batches"},
    {"testing", "calibration"},
    {"radiation", "cracks", "sweeps"},
    {"loading", "sweeping"},
    {"__init__"},
    {"cli"},
    {"__main__"},
]


def imported_by(path):
    """The files of radjax that this one imports, also within a function or for its types alone."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("radjax."):
            home = PACKAGE.joinpath(*node.module.split(".")[1:])
            for name in node.names:
                yield next(
                    file
                    for file in (
                        home / f"{name.name}.py",
                        home / name.name / "__init__.py",
                        home.with_suffix(".py"),
                        home / "__init__.py",
                    )
                    if file in FILES
                )


def part_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def test_imports_point_one_way():
    depth = {part: level for level, parts in enumerate(LAYERS) for part in parts}
    for path in FILES:
        for other in imported_by(path):
            is_own = part_of(other) == part_of(path)
            assert is_own or depth[part_of(other)] < depth[part_of(path)], f"{path} imports {other}"


def test_no_files_import_each_other_in_a_circle():
    order = TopologicalSorter({path: set(imported_by(path)) for path in FILES}).static_order()
    assert sorted(order) == FILES


def test_no_folder_holds_more_than_fifteen_files():
    sizes = Counter(path.parent for path in FILES if path.name != "__init__.py")
    assert {folder: size for folder, size in sizes.items() if size > 15} == {}


def test_importing_changes_no_setting():
    code = "import jax; before = dict(jax.config.values); from radjax import *; "
    code += "assert before.items() <= jax.config.values.items()"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
