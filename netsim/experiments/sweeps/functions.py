"""Sweeps of a Python function's arguments."""

import inspect
from collections.abc import Callable
from typing import Any

from netsim.errors import InputError, require_known
from netsim.experiments.sweeps.code import own_modules
from netsim.experiments.sweeps.request import SweepRequest
from netsim.experiments.sweeps.runner import Study


def function_study(function: Callable[..., Any], request: SweepRequest) -> Study:
    """Check that the function can be called at every point."""
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    signature = inspect.signature(function)
    open_ended = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    seeded = "seed" in signature.parameters or open_ended
    if not seeded and (request.repeats > 1 or request.seed is not None):
        raise InputError(f"{name} needs an argument called seed, so that its repeats can differ")
    for keys in {(*request.fixed, *point.values) for point in request.points}:
        if not open_ended:
            require_known("argument", keys, signature.parameters, name)
        try:
            signature.bind(**dict.fromkeys([*keys, *["seed"] * seeded]))
        except TypeError as error:
            raise InputError(f"{name}: {error}; give it in vary or fixed") from None
    return Study(
        name=name,
        function=function,
        modules=own_modules(function),
        points=request.points,
        fixed=request.fixed,
        repeats=request.repeats,
        seed=request.seed or 0 if seeded and "seed" not in request.varied else None,
        by=request.by,
    )
