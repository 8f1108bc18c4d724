"""The `radjax` command. It parses, calls the Python function of the same job, and prints.

Nothing here imports JAX before a job needs it.
"""

import atexit
import gc

import typer

from radjax.cli import cracks, locate, plan, report, simulate, sweep
from radjax.cli.interrupts import ending_on_interrupt
from radjax.cli.running import report_error
from radjax.errors import RadjaxError

app = typer.Typer(
    help="How many hidden things are there, where, and how surely?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(locate.locate)
app.command()(cracks.cracks)
app.command()(simulate.simulate)
app.command(context_settings=sweep.CONTEXT_SETTINGS)(sweep.sweep)
app.command()(plan.plan)
app.command()(report.report)


def main() -> None:
    # Importing and tracing make millions of objects and few cycles; looking for those is a fifth of a run.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    try:
        with ending_on_interrupt():
            app()
    except RadjaxError as error:
        report_error(error)
        raise SystemExit(1) from None
