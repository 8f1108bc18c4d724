"""The `radjax` command. It parses, calls the Python function of the same job, and prints.

Nothing here imports JAX before a job needs it.
"""

import typer

from radjax.cli import cracks, locate, plan, report, simulate, sweep, update
from radjax.cli.interrupts import ending_on_interrupt
from radjax.cli.running import report_error
from radjax.errors import RadjaxError
from radjax.runtime.garbage import collect_garbage_rarely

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
app.command()(update.update)
app.command()(report.report)


def main() -> None:
    collect_garbage_rarely()
    try:
        with ending_on_interrupt():
            app()
    except RadjaxError as error:
        report_error(error)
        raise SystemExit(1) from None
