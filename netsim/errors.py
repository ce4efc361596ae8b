"""The errors that netsim raises on purpose."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class NetsimError(Exception):
    """Something a user can mend. The command line prints its message, with no traceback."""


class InputError(NetsimError, ValueError):
    """A file, value or request that cannot be used. The message says where, and the fix."""


class SimulationError(NetsimError, RuntimeError):
    """A behaviour or a mix broke a rule of the simulation."""


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Put the name of a file or a key before any `InputError` that is raised within."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None


def require_known(what: str, words: Iterable[str], choices: Iterable[str], key: str = "") -> None:
    """Raise `InputError`, naming the `key`, unless all the `words` are among the `choices`.

    >>> require_known("user", ["ann", "bbo"], ["ann", "bob"], "observer.users")
    Traceback (most recent call last):
    netsim.errors.InputError: observer.users: unknown user 'bbo'; did you mean 'bob'?
    """
    known = set(choices)
    if unknowns := set(words) - known:
        raise InputError(f"{key}: {unknown(what, min(unknowns), known)}".removeprefix(": "))


def unknown(what: str, word: str, choices: Iterable[str]) -> str:
    """Say that `word` is none of `choices`, and suggest the nearest.

    >>> unknown("kind", "treshold", ["timed", "threshold"])
    "unknown kind 'treshold'; did you mean 'threshold'?"
    """
    known = sorted(choices)
    if close := get_close_matches(word.lower(), known, n=1):
        return f"unknown {what} {word!r}; did you mean {close[0]!r}?"
    if not known:
        return f"unknown {what} {word!r}; there are none to choose from"
    more = ", ..." if len(known) > 20 else ""
    return f"unknown {what} {word!r}; choose from: {', '.join(known[:20])}{more}"
