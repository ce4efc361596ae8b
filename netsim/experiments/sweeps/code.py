"""Users' code as data: packed for workers that cannot import it, and hashed to notice edits."""

import dis
import functools
import io
import sys
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
from joblib.hashing import NumpyHasher

from netsim.base.files import file_digest
from netsim.errors import InputError

_CACHED = type(functools.cache(len))
_GLOBAL_READS = ("LOAD_GLOBAL", "LOAD_NAME")


def own_modules(*functions: Any) -> list[ModuleType]:
    """List the loaded modules of the projects that `functions` come from, unless installed."""
    homes = [_home(function) for function in functions]
    roots = {_project(home) for home in homes} or {Path.cwd()}
    made_in_memory = [home for home in homes if home and not home.__spec__ and not _file(home)]
    return made_in_memory + [
        module
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType)
        and name == vars(module).get("__name__")
        and (top := name.partition(".")[0]) != "netsim"
        and top not in sys.stdlib_module_names
        and (file := _file(module)).endswith(".py")
        and "-packages" not in file
        and any(map(Path(file).absolute().is_relative_to, roots))
    ]


def _home(function: Any) -> ModuleType | None:
    while isinstance(function, functools.partial):
        function = function.func
    return sys.modules.get(getattr(function, "__module__", ""))


def _file(module: ModuleType) -> str:
    return vars(module).get("__file__") or ""


def _project(home: ModuleType | None) -> Path:
    if not home or not _file(home):
        return Path.cwd()  # a notebook
    depth = home.__package__.count(".") + 1 if home.__package__ else 0
    return Path(_file(home)).absolute().parents[depth]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # Pickle would send a cached function by name, and a worker has no script to find it in.
        if isinstance(value, _CACHED) and _is_own(
            value, cloudpickle.list_registry_pickle_by_value()
        ):
            return _cache, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, Path):  # a worker may run another system, with another kind of Path
            return Path, (value.as_posix(),)
        return super().reducer_override(value)


def _cache(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _is_own(value: Any, modules: set[str]) -> bool:
    home = value.__module__
    nested = "<" in value.__qualname__
    return home == "__main__" or home in modules or home not in sys.modules or nested


def pack(values: list[Any], modules: list[ModuleType]) -> list[bytes]:
    """Pickle each value, together with the code that it needs from `modules`."""
    known = cloudpickle.list_registry_pickle_by_value()
    added = [module for module in modules if module.__name__ not in known]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        return [_dumps(value) for value in values]
    except Exception as error:
        raise InputError(
            f"the function or an argument cannot be sent to workers ({error}); "
            "make open files, locks and generators inside the function"
        ) from error
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


def _dumps(value: Any) -> bytes:
    stream = io.BytesIO()
    _Pickler(stream).dump(value)
    return stream.getvalue()


def fingerprint(value: Any, modules: list[ModuleType]) -> str:
    """Hash `value`, following the user's functions into the code and the globals that they use.

    Comments, line numbers and functions that are never reached do not count. No library does
    this: `joblib.hash` misses every edit to a function, while `dask.base.tokenize` and a hash of
    cloudpickle's bytes change with a comment, and in each process if the function uses a class.
    Bytecode is what will run, whereas the source on disk may be newer, or absent in a notebook.
    """
    return str(_Hasher({module.__name__ for module in modules}).hash(value))


class _Hasher(NumpyHasher):  # type: ignore[misc]
    def __init__(self, modules: set[str]) -> None:
        super().__init__("sha1")
        self._modules = modules
        self._visited: dict[int, Any] = {}  # holding each object keeps its id from being reused

    def save(self, value: Any) -> None:
        super().save(self._canonical(value))

    def _canonical(self, value: Any) -> Any:
        if isinstance(value, frozenset):
            return set(value)  # joblib puts sets in order
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        if isinstance(value, ModuleType):
            own = value.__name__ in self._modules and _file(value)
            return file_digest(Path(_file(value))) if own else value.__name__
        if isinstance(value, _CACHED | staticmethod | classmethod):
            return [value.__wrapped__]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, functools.cached_property):
            return [value.func]
        if type(value).__module__.startswith("numba.") and hasattr(value, "py_func"):
            return [value.py_func]  # Numba's wrapper pickles with a random id
        if not isinstance(value, FunctionType | type) or not _is_own(value, self._modules):
            return value
        if id(value) in self._visited:
            return value.__qualname__
        self._visited[id(value)] = value
        if isinstance(value, type):
            return [value.__qualname__, value.__bases__, _members(value)]
        used = {name: value.__globals__.get(name) for name in _names(value.__code__)}
        cells = [each.cell_contents for each in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used]


def _members(kind: type) -> dict[str, Any]:
    # Pydantic moves the defaults out of a class, such as a custom mix, into its fields.
    defaults = {name: field.default for name, field in getattr(kind, "model_fields", {}).items()}
    return defaults | {
        name: member
        for name, member in vars(kind).items()
        if not name.startswith("__annotate")  # from Python 3.14; it leads to line numbers
        and (
            isinstance(member, FunctionType | staticmethod | classmethod | property)
            or not (name.startswith("_") or hasattr(member, "__objclass__"))
        )
    }


def _names(code: CodeType) -> set[str]:
    """List the globals that a function and the functions nested in it read."""
    inner = [_names(each) for each in code.co_consts if isinstance(each, CodeType)]
    read = {op.argval for op in dis.get_instructions(code) if op.opname in _GLOBAL_READS}
    return read.union(*inner)
