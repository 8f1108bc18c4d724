"""Imports point one way, and importing changes nothing."""

import ast
import subprocess
import sys
from pathlib import Path

import radjax

PACKAGE = Path(radjax.__file__).parent
# A part may import itself and the parts in earlier layers.
LAYERS = [
    {"errors"},
    {"files", "tables"},
    {"inference"},
    {"results", "testing"},
    {"radiation", "cracks", "sweeps"},
    {"loading", "sweeping"},
    {"__init__"},
    {"cli"},
    {"__main__"},
]


def test_imports_point_one_way():
    depth = {part: level for level, parts in enumerate(LAYERS) for part in parts}
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("radjax."):
                other = node.module.split(".")[1]
                assert other == part or depth[other] < depth[part], f"{path} imports {node.module}"


def test_importing_changes_no_setting():
    code = "import jax; before = dict(jax.config.values); from radjax import *; "
    code += "assert before.items() <= jax.config.values.items()"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
