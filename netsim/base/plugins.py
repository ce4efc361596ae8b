"""Plug-ins: a user's own behaviours, mixes and attacks, by the names that scenarios use."""

import os
import sys
from collections.abc import Callable, Iterable
from hashlib import blake2b
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from netsim.base.files import PathLike
from netsim.errors import InputError, SimulationError

T = TypeVar("T")

MIX_KINDS: dict[str, Any] = {}
BEHAVIOUR_KINDS: dict[str, Any] = {}
CLIENT_KINDS: dict[str, Any] = {}
TAP_KINDS: dict[str, Any] = {}
OBSERVER_KINDS: dict[str, Any] = {}
REGISTRIES = {
    "mix": MIX_KINDS,
    "behaviour": BEHAVIOUR_KINDS,
    "client": CLIENT_KINDS,
    "tap": TAP_KINDS,
    "observer": OBSERVER_KINDS,
}
_BUILT_INS = (
    "netsim.agents.taps",
    "netsim.mixes.built_in",
    "netsim.agents.replies",
    "netsim.agents.cover",
)
_GROUP_KINDS = ("poisson", "replay", "sharing")


def mix_kind(name: str) -> Callable[[T], T]:
    """Let scenarios use a mix class or generator function as `kind = name`, with its settings."""
    return _registrar(MIX_KINDS, name)


def behaviour_kind(name: str) -> Callable[[T], T]:
    """Let scenarios give users a behaviour as `kind = name`.

    The table's other keys go to the generator function after `user`, or to the class.
    """
    return _registrar(BEHAVIOUR_KINDS, name)


def client_kind(name: str) -> Callable[[T], T]:
    """Let scenarios use a generator function of one `Client` as `script = name`."""
    return _registrar(CLIENT_KINDS, name)


def tap_kind(name: str) -> Callable[[T], T]:
    """Let a scenario's `[[taps]]` use a generator function or a class as `kind = name`."""
    return _registrar(TAP_KINDS, name)


def observer_kind(name: str) -> Callable[[T], T]:
    """Let a scenario's `[[observers]]` use a generator function or a class as `kind = name`."""
    return _registrar(OBSERVER_KINDS, name)


def _registrar(kinds: dict[str, Any], name: str) -> Callable[[T], T]:
    if not isinstance(name, str):
        raise InputError('give the kind a name, as in @netsim.mix_kind("my-mix")')

    def register(kind: T) -> T:
        if not _is_built_in(kind):
            for module in _BUILT_INS:
                import_module(module)
            if name.lower() in _GROUP_KINDS or _is_built_in(kinds.get(name.lower())):
                raise InputError(f"{name!r} is a built-in kind; give yours another name")
        kinds[name.lower()] = kind
        return kind

    return register


def _is_built_in(kind: object) -> bool:
    return getattr(kind, "__module__", "").startswith("netsim.")


def load_plugins(paths: PathLike | Iterable[PathLike] | None) -> None:
    """Run these Python files, afresh each time, so that what they define can be named.

    As a script can, each may import the modules that lie beside it.
    """
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths or ()):
        if not path.is_file():
            raise InputError(f"{path}: no such plug-in file")
        source = path.read_bytes()
        module = ModuleType(f"netsim_plugin_{blake2b(source, digest_size=6).hexdigest()}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module
        if (folder := str(path.resolve().parent)) not in sys.path:
            sys.path.append(folder)
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except Exception as error:
            problem = f"{path}: the plug-in raised {type(error).__name__}: {error}"
            raise SimulationError(problem) from error
