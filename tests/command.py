"""The `radjax` command, as a user runs it."""

import subprocess
import sys

COMMAND = [sys.executable, "-m", "radjax"]


def radjax_command(*arguments, **keywords):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, timeout=300, **keywords
    )


def flags(settings):
    """Keywords as the flags of the same names."""
    return [
        str(part)
        for name, value in settings.items()
        for part in (f"--{name.replace('_', '-')}", *(value if isinstance(value, tuple) else [value]))
    ]
