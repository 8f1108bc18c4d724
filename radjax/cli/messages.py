"""Messages name Python keywords in backticks. The command shows each as the flag of the same name."""

import ast
import re
import shlex

KEYWORD = re.compile(r"`([a-z][a-z_]*)(?:=([^`]+))?`")
PYTHON_ONLY = {"response", "rate", "start", "measurements", "temperatures", "windows", "if"}


def with_flags(text: str) -> str:
    """`text` with each keyword, such as `max_sources=3`, written as --max-sources 3."""

    def as_flag(match: re.Match) -> str:
        if match[1] in PYTHON_ONLY:
            return match[0]
        flag = match[1].replace("_", "-")
        try:
            value = ast.literal_eval(match[2] or "True")
        except ValueError, SyntaxError:
            value = match[2]
        if isinstance(value, bool):
            return f"--{flag}" if value else f"--no-{flag}"
        if isinstance(value, dict):
            return " ".join(f"--{flag} {name}={part and shlex.quote(part)}" for name, part in value.items())
        return f"--{flag} {shlex.quote(str(value))}"

    return KEYWORD.sub(as_flag, text)
