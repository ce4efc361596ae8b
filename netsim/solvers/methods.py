"""Running an attack by name, and adding your own."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, TypeVar

from pydantic import ConfigDict, create_model

from netsim.errors import InputError, unknown
from netsim.settings import Settings
from netsim.solvers.estimate import Estimate
from netsim.trace.observed import Observed

Progress = Callable[[float], None]
Objection = Callable[[Observed], str | None]
_Attack = TypeVar("_Attack", bound=Callable[..., Any])

# Attacks hold several senders-by-senders and senders-by-receivers arrays of 8-byte numbers.
MAX_SENDERS = 6_000
MAX_PAIRS = 36_000_000

# Each module registers its method when it is first imported.
_BUILT_IN = {
    "auto": "auto",
    "least-squares": "least_squares.plain",
    "constrained-least-squares": "least_squares.constrained",
    "recursive-least-squares": "least_squares.recursive",
    "reply-aware-least-squares": "least_squares.replies",
    "sda": "sda",
    "contingency": "contingency",
    "bayes": "bayes",
}


@dataclass(frozen=True)
class _Method:
    run: Callable[..., Any]
    objection: Objection


_methods: dict[str, _Method] = {}


def attack_method(name: str, *, refuses: Objection | None = None) -> Callable[[_Attack], _Attack]:
    """Register a function as the attack called `name`.

    The function takes an `Observed`, then its options, which are checked against their type
    hints. One called `progress` receives a function to call with the share done. It returns an
    `Estimate`, or just the profiles in any form that `Estimate.of` takes. `refuses` gives the
    reason why the method cannot be used on an observation, or None if it can.
    """

    def register(function: _Attack) -> _Attack:
        if name in _BUILT_IN and not function.__module__.startswith(f"{__package__}."):
            raise InputError(f"{name!r} is a built-in attack; give yours another name")
        _methods[name] = _Method(function, refuses or (lambda _: None))
        return function

    return register


def method_names() -> list[str]:
    """List the built-in methods, then those that plug-ins added."""
    return list(_BUILT_IN | _methods)


def objection(observed: Observed, method: str) -> str | None:
    """Say why `method` cannot be used on `observed`, or give None if it can."""
    return _find(method).objection(observed)


def attack(
    observed: Observed, method: str = "auto", *, progress: Progress | None = None, **options: Any
) -> Estimate:
    """Estimate who writes to whom, from nothing but what the observer saw.

    `options` go to the method. A method that does not suit the system raises `InputError`,
    naming those that do.
    """
    if not isinstance(observed, Observed):
        raise InputError(
            f"an attack takes an observation, such as run.observed, not a {type(observed).__name__}"
        )
    function = _find(method).run
    options = _checked(method, function, options)
    _check_observation(observed)
    if reason := objection(observed, method):
        fit = [name for name in method_names() if not objection(observed, name)]
        raise InputError(f"{method} does not apply: {reason}. Methods that do: {', '.join(fit)}")
    if "progress" in inspect.signature(function).parameters:
        options["progress"] = progress or (lambda _: None)
    result = function(observed, **options)
    estimate = result if isinstance(result, Estimate) else Estimate.of(observed, result)
    # A method that hands over to another, as auto does, says in `why` that it did.
    return estimate if estimate.why else replace(estimate, method=method)


def _find(name: str) -> _Method:
    if name in _BUILT_IN:
        import_module(f"{__package__}.{_BUILT_IN[name]}")
    if name not in _methods:
        raise InputError(unknown("method", name, method_names()))
    return _methods[name]


class _Options(Settings):
    model_config = ConfigDict(protected_namespaces=())


def _checked(method: str, function: Callable[..., Any], given: dict[str, Any]) -> dict[str, Any]:
    _, *parameters = inspect.signature(function, eval_str=True).parameters.values()
    fields: dict[str, Any] = {
        option.name: (
            Any if option.annotation is option.empty else option.annotation,
            ... if option.default is option.empty else option.default,
        )
        for option in parameters
        if option.name != "progress" and option.kind is not option.VAR_KEYWORD
    }
    open_ended = any(option.kind is option.VAR_KEYWORD for option in parameters)
    if given and not fields and not open_ended:
        raise InputError(f"{method} takes no options, but was given {', '.join(given)}")
    named = {key: value for key, value in given.items() if key in fields or not open_ended}
    try:
        values = create_model(method, __base__=_Options, **fields)(**named)
    except InputError as error:
        raise InputError(f"options of {method}: {error}") from None
    return given | {key: getattr(values, key) for key in named}


def _check_observation(observed: Observed) -> None:
    senders, receivers = len(observed.sent.names), len(observed.delivered.names)
    if not senders or not receivers:
        missing = "deliveries" if senders else "sends"
        raise InputError(f"the observation holds no {missing}; watch for longer")
    if senders > MAX_SENDERS or senders * receivers > MAX_PAIRS:
        raise InputError(
            f"{senders:,} senders and {receivers:,} receivers are too many to attack: the limits "
            f"are {MAX_SENDERS:,} senders and {MAX_PAIRS:,} pairs. Simulate fewer users, or let "
            "the observer watch only some"
        )
    system = observed.system
    if not system.arrival * system.seen_sends * system.seen_deliveries:
        raise InputError("the system says that no message both arrives and is seen at each end")
