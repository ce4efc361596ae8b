"""The `netsim` command. Commands import the library only when they run, so help is instant."""

import sys
from collections.abc import Sequence

import typer

from netsim.cli import attack, policy, sweep, watermark
from netsim.errors import NetsimError

app = typer.Typer(
    help="Simulate mix networks, and measure what an observer learns from them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(attack.attack)
app.command()(policy.policy)
app.command()(sweep.sweep)
app.add_typer(watermark.app, name="watermark")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. What the user can mend ends in a message and exit status 2."""
    try:
        app(arguments, prog_name="netsim")
    except NetsimError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _fail(message: str) -> None:
    print(f"netsim: {message}", file=sys.stderr)
    raise SystemExit(2)
