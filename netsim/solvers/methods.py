"""Running an attack by name, and adding your own."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, TypeVar

from netsim.base.settings import checked_arguments
from netsim.errors import InputError, NetsimError, SimulationError, unknown
from netsim.solvers.estimate import MAX_PAIRS, Estimate
from netsim.trace.observed import Observed

Progress = Callable[[float], None]
Method = str | Callable[..., Any]
Objection = Callable[[Observed], str | None]
_Attack = TypeVar("_Attack", bound=Callable[..., Any])

MAX_SENDERS = 6_000  # for methods that hold tables of senders by senders
_UNTESTED = (
    "the logs are too weak to confirm the system's delays, and may not even belong together, so "
    "any link may be false, and finding none does not show that the system is safe"
)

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
    "flow-matching": "correlation.flows",
    "inbox-correlation": "correlation.inboxes",
    "intersection": "correlation.intersection",
    "packet-tracing": "tracing.attack",
}


@dataclass(frozen=True)
class _Method:
    run: Callable[..., Any]
    objection: Objection
    helps: Callable[[Observed], bool] | None = None


METHODS: dict[str, _Method] = {}


def attack_method(
    name: str, *, refuses: Objection | None = None, helps: Callable[[Observed], bool] | None = None
) -> Callable[[_Attack], _Attack]:
    """Register a function as the attack called `name`.

    The function takes an `Observed`, then its options, which are checked against their type
    hints. One called `progress` receives a function to call with the share done. It returns an
    `Estimate`, or just the profiles in any form that `Estimate.of` takes. `refuses` gives the
    reason why the method cannot be used on an observation, or None if it can. `helps` tells `auto`
    where a built-in method may find what `bayes` cannot.
    """
    if not isinstance(name, str):
        raise InputError('give the attack a name, as in @netsim.attack_method("my-attack")')

    def register(function: _Attack) -> _Attack:
        if name in _BUILT_IN and not function.__module__.startswith(f"{__package__}."):
            raise InputError(f"{name!r} is a built-in attack; give yours another name")
        METHODS[name] = _Method(function, refuses or _ignore, helps)
        return function

    return register


def method_names() -> list[str]:
    """List the built-in methods, then those that plug-ins added."""
    return list(_BUILT_IN | METHODS)


def helpers(observed: Observed) -> list[str]:
    """List the built-in methods that may add to what `bayes` finds in `observed`."""
    methods = {name: _find(name) for name in _BUILT_IN}
    return [
        name
        for name, method in methods.items()
        if method.helps and not method.objection(observed) and method.helps(observed)
    ]


def too_many_pairs(observed: Observed) -> str | None:
    """Object to an observation that is too large for tables of every pair."""
    senders, receivers = len(observed.sent.names), len(observed.delivered.names)
    if senders > MAX_SENDERS or senders * receivers > MAX_PAIRS:
        return (
            f"{senders:,} senders and {receivers:,} receivers are too many for it; its limits are "
            f"{MAX_SENDERS:,} senders and {MAX_PAIRS:,} pairs"
        )
    return None


def objection(observed: Observed, method: Method) -> str | None:
    """Say why `method` cannot be used on `observed`, or give None if it can."""
    with _blaming(method):
        return _find(method).objection(observed)


def checked_options(method: Method, options: dict[str, Any]) -> dict[str, Any]:
    """Check that `method` exists and takes these options. Gives them as it will get them."""
    function, method = _find(method).run, _name(method)
    parameters = list(inspect.signature(function).parameters.values())[1:]
    known = [each.name for each in parameters if each.name != "progress"]
    if options and not known:
        raise InputError(f"{method} takes no options, but was given {', '.join(options)}")
    if taken := options.keys() & {"observed", "method", "progress"}:
        raise InputError(f"options of {method}: {min(taken)} is not one")
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    if (stray := options.keys() - set(known)) and not takes_any:
        raise InputError(f"options of {method}: {unknown('key', min(stray), known)}")
    reporter = {"progress": _ignore} if len(known) < len(parameters) else {}
    try:
        checked = checked_arguments(function, options | reporter, skip=1)
    except InputError as error:
        raise InputError(f"options of {method}: {error}") from None
    return {key: checked[key] for key in options}


def _ignore(_: object) -> None:
    return None


def attack(
    observed: Observed, method: Method = "auto", *, progress: Progress | None = None, **options: Any
) -> Estimate:
    """Estimate who writes to whom, from nothing but what the observer saw.

    `method` is a name, or a function as `attack_method` describes, and `options` go to it. A method
    that does not suit the system raises `InputError`, naming those that do.
    """
    if not isinstance(observed, Observed):
        raise InputError(
            f"an attack takes an observation, such as run.observed, not a {type(observed).__name__}"
        )
    function = _find(method).run
    options = checked_options(method, options)
    observed = observed.without_acks()
    _check_observation(observed)
    if reason := objection(observed, method):
        fit = [name for name in method_names() if not objection(observed, name)]
        raise InputError(
            f"{_name(method)} does not apply: {reason}. Methods that do: {', '.join(fit)}"
        )
    if "progress" in inspect.signature(function).parameters:
        options["progress"] = progress or _ignore
    with _blaming(method):
        result = function(observed, **options)
    estimate = result if isinstance(result, Estimate) else Estimate.of(observed, result)
    if observed.system.untested:
        estimate = replace(estimate, diagnostics={"caution": _UNTESTED} | estimate.diagnostics)
    # A method that hands over to another, as auto does, says in `why` that it did.
    return estimate if estimate.why else replace(estimate, method=_name(method))


@contextmanager
def _blaming(method: Method) -> Iterator[None]:
    """Report an exception in a plug-in's code as that attack's."""
    try:
        yield
    except Exception as error:
        if isinstance(error, NetsimError) or method in list(_BUILT_IN):
            raise
        raise SimulationError(
            f"the attack {_name(method)!r} raised {type(error).__name__}: {error}"
        ) from error


def _name(method: Method) -> str:
    return method if isinstance(method, str) else getattr(method, "__name__", "your function")


def _find(name: Method) -> _Method:
    if callable(name):
        return next((m for m in METHODS.values() if m.run is name), _Method(name, _ignore))
    if name in _BUILT_IN:
        import_module(f"{__package__}.{_BUILT_IN[name]}")
    if name not in METHODS:
        raise InputError(unknown("method", name, method_names()))
    return METHODS[name]


def _check_observation(observed: Observed) -> None:
    senders, receivers = len(observed.sent.names), len(observed.delivered.names)
    if not senders or not receivers:
        missing = "deliveries" if senders else "sends"
        raise InputError(f"the observation holds no {missing}; watch for longer")
    system = observed.system
    if not system.arrival * system.seen_sends * system.seen_deliveries:
        raise InputError("the system says that no message both arrives and is seen at each end")
