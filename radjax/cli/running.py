"""Running one job over many files: the compile cache, progress, printing and output files."""

from __future__ import annotations

import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import radjax
from radjax.cli.messages import with_flags
from radjax.errors import InputError, RadjaxError
from radjax.runtime.files import require_writable

if TYPE_CHECKING:
    from radjax.results.result import Result

EXAMPLES = Path(__file__).parent.parent / "examples"


def say(text: str, *, is_answer: bool = False) -> bool:
    """Print an answer, or else a remark on standard error. Returns False if its reader has gone."""
    stream = sys.stdout if is_answer else sys.stderr
    try:
        print(text, file=stream, flush=True)
    except OSError as error:
        with open(os.devnull, "w") as nowhere:  # Python would try again at exit.
            os.dup2(nowhere.fileno(), stream.fileno())
        if is_answer and not isinstance(error, BrokenPipeError):
            raise InputError(
                f"the answer cannot be printed ({error.strerror}); send it elsewhere."
            ) from error
        return False
    return True


def deliver(text: str, outcome: Any, stem: Path | None) -> bool:
    """Print the answer, and write the outcome's files whether or not anyone reads it. Returns as `say`."""
    try:
        return say(text, is_answer=True)
    finally:
        if stem is not None:
            say(f"Wrote {', '.join(map(str, outcome.write(stem)))}")


def report_error(error: RadjaxError, file: Path | None = None) -> None:
    place = "" if file is None or file.name in str(error) else f"{file}: "
    say(f"Error: {place}{with_flags(str(error))}")


def cache_compilations() -> None:
    """Keep compiled programs between runs, in the user's cache folder unless JAX was told of another."""
    from radjax.runtime.programs import keep_programs_in

    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("JAX_COMPILATION_CACHE_DIR") or home) / "radjax"
    if not keep_programs_in(folder) and os.path.isdir(folder):
        say(f"Note: others may write in {folder}, so no compiled program is kept there; delete that folder.")


def inputs(files: Sequence[Path] | None, example: bool, name: str) -> list[Path]:
    if bool(files) == example:
        raise InputError("give one or more files, or --example.")
    return list(files or [EXAMPLES / name])


def run_job(function: str, files: Sequence[Path] | None, example: str, given: dict[str, Any]) -> None:
    """Run `radjax.<function>` on each file. Each parsed option in `given` is the keyword of the same name."""
    own = {name: given.pop(name) for name in ("example", "json", "out", "coordinator", "hosts", "host_id")}
    files, out = inputs(files, own["example"], example), own["out"] and Path(own["out"])
    whole = list(files) if given.pop("together", False) else None
    files = files if whole is None else files[:1]
    if given["checkpoint"] and len(files) > 1:
        raise InputError("a checkpoint serves one file; run the files one at a time.")
    if out is not None and not own["host_id"]:
        require_writable(out)
    is_first = join_hosts(own["coordinator"], own["hosts"], own["host_id"])
    cache_compilations()
    job = partial(
        getattr(radjax, function), **{name: value for name, value in given.items() if value is not None}
    )
    try:
        each = job if whole is None else lambda _, progress: job(whole, progress=progress)
        run_each(files, each, as_json=own["json"], out=out, quiet=not is_first)
    except SystemExit:
        if own["hosts"]:  # An orderly exit would wait for hosts that may be gone.
            os._exit(1)
        raise


def join_hosts(coordinator: str | None, hosts: int | None, host_id: int | None) -> bool:
    """Meet the other hosts, if there are any. Returns whether this is the first."""
    if coordinator is hosts is host_id is None:
        return True
    if coordinator is None or ":" not in coordinator or hosts is None or host_id not in range(hosts):
        raise InputError("give --coordinator HOST:PORT, --hosts N and --host-id from 0 to N - 1 together.")
    import jax

    from radjax.runtime.devices import own_cards

    # The library that links CPU hosts chats on standard output, which is the answer's alone.
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding)
    os.dup2(2, 1)
    # Left to itself, the coordinator would listen on every interface.
    jax.distributed.initialize(
        coordinator,
        hosts,
        host_id,
        local_device_ids=own_cards(),
        coordinator_bind_address=coordinator,
        cluster_detection_method="deactivate",
    )
    return host_id == 0


def run_each(
    files: Sequence[Path], job: Callable[..., Result], *, as_json: bool, out: Path | None, quiet: bool = False
) -> None:
    """Run `job(file, progress=...)` on each file. A failure sets the exit status, and stops no other file."""
    failed = False
    for file, name in zip(files, output_names(files), strict=True):
        try:
            with progress_bar(file.name) as progress:
                result = job(file, progress=progress)
            if quiet:
                continue
            if not deliver(answer(result, file, as_json), result, out and out / name) and out is None:
                break
        except RadjaxError as error:
            report_error(error, file)
            failed = True
    if failed:
        raise SystemExit(1)


def answer(result: Result, file: Path, as_json: bool) -> str:
    """A result as the command prints it. Beside JSON, the warnings go to standard error."""
    if not as_json:
        text = "\n".join([*result.settings.get("notes", []), "", result.summary(), ""])
        return f"{file}\n{with_flags(text)}"
    for warning in result.warnings:
        say(f"Warning: {file}: {with_flags(warning)}")
    return json.dumps({"file": str(file), **result.to_dict()})


def output_names(files: Sequence[Path]) -> list[str]:
    """Each file's stem; numbered where two would otherwise overwrite each other."""
    uses = Counter(file.stem.casefold() for file in files)
    names: list[str] = []
    for file in files:
        name, number = file.stem, 0
        while uses[name.casefold()] > (number == 0):
            number += 1
            name = f"{file.stem}-{number}"
        uses[name.casefold()] += number > 0
        names.append(name)
    return names


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], Any] | None]:
    """A callback that draws progress on a terminal; None anywhere else."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(f"{label}: compiling and searching", total=None)
        yield lambda share: bar.update(task, description=f"{label}: sampling", total=1, completed=share)
