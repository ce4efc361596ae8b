"""Compiling the event loop with Numba, into machine code that needs nothing of Numba's to run."""

import operator
from collections.abc import Callable, Iterable
from typing import Any
from unittest.mock import patch

import llvmlite.binding as llvm  # type: ignore[import-untyped]
from llvmlite import ir
from numba import cfunc, config, from_dtype, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_jitable, register_model, type_callable

from netsim.engine.kernel.loop import advance
from netsim.engine.kernel.packets import prefetch
from netsim.engine.kernel.tables import PACKET, Tables


class _RowPointer(types.Type):  # type: ignore[misc]
    """A bare pointer to rows. Numba's own pointers cannot hold records, and its arrays need it."""

    def __init__(self, dtype: Any) -> None:
        self.row = from_dtype(dtype)
        super().__init__(f"Table{list(Tables()).index(dtype)}")  # a long name would slow every step


register_model(_RowPointer)(models.OpaqueModel)


@type_callable(operator.getitem)  # type: ignore[untyped-decorator]
def _type_of_getting(_: Any) -> Any:
    return lambda table, index: table.row if isinstance(table, _RowPointer) else None


@type_callable(operator.setitem)  # type: ignore[untyped-decorator]
def _type_of_setting(_: Any) -> Any:
    return lambda table, index, value: types.none if isinstance(table, _RowPointer) else None


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    rows = builder.bitcast(values[0], context.get_data_type(signature.args[0].row).as_pointer())
    return builder.gep(rows, [context.cast(builder, values[1], signature.args[1], types.intp)])


@lower_builtin(operator.getitem, _RowPointer, types.Integer)  # type: ignore[untyped-decorator]
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = _address(context, builder, signature, values)
    return context.unpack_value(builder, signature.return_type, address)


@lower_builtin(operator.setitem, _RowPointer, types.Integer, types.Any)  # type: ignore[untyped-decorator]
def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    row = signature.args[0].row
    value = context.cast(builder, values[2], signature.args[2], row)
    context.pack_value(builder, row, value, _address(context, builder, signature, values))
    return context.get_dummy_value()


@type_callable(prefetch)  # type: ignore[untyped-decorator]
def _type_of_prefetching(_: Any) -> Any:
    return lambda table, index: types.none


@lower_builtin(prefetch, _RowPointer, types.Integer)  # type: ignore[untyped-decorator]
def _prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
    arguments = [address, *map(cgutils.int32_t, (0, 3, 1))]  # to read, and keep near, as data
    form = ir.FunctionType(ir.VoidType(), [each.type for each in arguments])
    builder.call(builder.module.declare_intrinsic("llvm.prefetch", [address.type], form), arguments)
    return context.get_dummy_value()


def _entry(tables: Any, orders: Any, count: int, until: float) -> int:
    return advance(tables[0], orders, count, until)


@patch.multiple(config, DISABLE_JIT=False, BOUNDSCHECK=False)  # users set these for their own code
def object_code(machine: Any, symbol: str, functions: Iterable[Callable[..., Any]]) -> bytes:
    """Give an object file with one function, `symbol`: `advance`, taking the tables' addresses."""
    for function in functions:
        if function is not prefetch:
            register_jitable(error_model="numpy", no_cfunc_wrapper=True, _nrt=False)(function)
    tables = types.NamedTuple([_RowPointer(dtype) for dtype in Tables()], Tables)
    signature = types.int64(types.CPointer(tables), _RowPointer(PACKET), types.int64, types.float64)
    entry = cfunc(signature, error_model="numpy")(_entry)
    module = llvm.parse_assembly(entry.inspect_llvm())
    module.get_function(entry.native_name).name = symbol
    # Once LLVM sees every caller, it drops the code that would report exceptions through Numba.
    for function in module.functions:
        if not function.is_declaration and function.name != symbol:
            function.linkage = "internal"
            function.add_function_attribute("alwaysinline")
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    needed = [function.name for function in module.functions if function.is_declaration]
    assert not any(name.startswith(("numba", "NRT")) for name in needed), "the loop can raise"
    return bytes(machine.emit_object(module))
