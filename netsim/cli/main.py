"""The `netsim` command. Commands import the library only when they run, so help is instant."""

import io
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

import typer

from netsim.base.memory import rare_collections
from netsim.cli import (
    attack,
    demo,
    design,
    dummies,
    observe,
    policy,
    preset,
    report,
    run,
    sweep,
    watermark,
)
from netsim.cli.output import notes_shown
from netsim.errors import NetsimError, SimulationError

app = typer.Typer(
    help="Simulate mix networks, and measure what an observer learns from them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(preset.preset)
app.command()(run.run)
app.command()(observe.observe)
app.command()(attack.attack)
app.command()(report.report)
app.command()(dummies.dummies)
app.command()(policy.policy)
app.command()(sweep.sweep)
app.command()(design.design)
app.add_typer(watermark.app, name="watermark")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. What the user can mend ends in a message and exit status 2."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # Windows redirects in a code page that lacks Ł
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with notes_shown(), rare_collections():
            app(arguments, prog_name="netsim")
    except SimulationError as error:
        if error.__cause__:
            _print_authors_traceback(error.__cause__)
        _fail(str(error))
    except NetsimError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        _fail("out of memory; use fewer users or messages")


def _print_authors_traceback(error: BaseException) -> None:
    """Show where in a plug-in's own code the error came from, without netsim's frames."""
    report, ours = traceback.TracebackException.from_exception(error), Path(__file__).parents[1]
    report.stack[:] = [
        frame
        for frame in report.stack
        if not Path(frame.filename).is_relative_to(ours)
        and "simpy" not in Path(frame.filename).parts
    ]
    if report.stack or isinstance(error, SyntaxError):
        report.print(chain=False)


def _fail(message: str) -> None:
    print(f"netsim: {message}", file=sys.stderr)
    raise SystemExit(2)
