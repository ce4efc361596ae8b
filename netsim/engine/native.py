"""Loading the compiled event loop.

Importing Numba and opening its cache costs every process 0.5 s and 120 MB. The same machine code,
kept as an object file and linked by llvmlite alone, costs a tenth of that.
"""

import ctypes
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any

import llvmlite  # type: ignore[import-untyped]
import llvmlite.binding as llvm  # type: ignore[import-untyped]
from platformdirs import user_cache_path

from netsim.base.files import staged
from netsim.engine.kernel.loop import advance
from netsim.engine.kernel.tables import Tables

_SYMBOL = "netsim_advance"
_SIGNATURE = ctypes.PYFUNCTYPE(
    ctypes.c_int64, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int64, ctypes.c_double
)
_DIGEST = 16


@cache
def compiled_advance() -> Callable[[int, Any, int, float], int]:
    """Give `kernel.loop.advance`, which then takes the address of its tables' addresses."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(*cpu, opt=3, jit=True)
    functions = list(_with_callees(advance, set()))
    compiler = Path(__file__).with_name("compiler.py").read_bytes()
    recipe = llvmlite.__version__, target.triple, cpu, compiler, _description(functions)
    key = _digest(repr(recipe).encode()).hex()
    folders = [Path(__file__).with_name("__pycache__")]
    with suppress(RuntimeError):  # there may be no home folder
        folders.insert(0, user_cache_path("netsim"))
    paths = [folder / f"loop-{key}.bin" for folder in folders]
    code = _read(paths)
    if code is None:
        from netsim.engine.compiler import object_code

        _write(paths, code := object_code(machine, _SYMBOL, functions))
    linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    linker.add_object_file(llvm.ObjectFileRef.from_data(code))
    linker.finalize_object()
    function: Any = _SIGNATURE(linker.get_function_address(_SYMBOL))
    function.linker = linker, code  # which own the memory that it runs from
    return function  # type: ignore[no-any-return]


def _with_callees(function: Callable[..., Any], found: set[Any]) -> Iterator[Callable[..., Any]]:
    found.add(function)
    yield function
    for value in _globals(function):
        if inspect.isfunction(value) and value not in found:
            yield from _with_callees(value, found)


def _globals(function: Callable[..., Any]) -> Iterator[Any]:
    return map(function.__globals__.get, function.__code__.co_names)


def _description(functions: list[Callable[..., Any]]) -> list[Any]:
    """Describe the loop as it was imported. Its files may have been edited or upgraded since."""
    parts: list[Any] = [Tables()]
    for function in functions:
        code = function.__code__
        parts += [code.co_code, code.co_consts, code.co_names, function.__defaults__]
        parts += [
            getattr(value, "__name__", value)  # since a function's repr has its address
            for value in _globals(function)
        ]
    return parts


def _digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=_DIGEST).digest()


def _read(paths: list[Path]) -> bytes | None:
    for path in paths:
        with suppress(OSError):
            stored = path.read_bytes()
            if stored[:_DIGEST] == _digest(stored[_DIGEST:]):  # damaged code would crash Python
                return stored[_DIGEST:]
    return None


def _write(paths: list[Path], code: bytes) -> None:
    for path in paths:
        with suppress(OSError):
            with staged(path) as draft:
                draft.write_bytes(_digest(code) + code)
            return
