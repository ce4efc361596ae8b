"""Links: latency, loss and bandwidth."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from numbers import Real
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from netsim.base.arrays import Floats
from netsim.base.settings import Probability, Settings, seconds
from netsim.errors import InputError, require_known

_EXACT_VALUES = 1 << 16  # of a discrete law. Past them, its table has steps of `_GROWTH`
_GROWTH = 2.0**-12


def _delay(value: Any) -> Any:
    """Check a constant delay, a SciPy distribution, or a table that names one."""
    value = _by_name(dict(value)) if isinstance(value, Mapping) else seconds(value)
    if is_number(value):
        if not 0 <= value < np.inf:
            raise InputError(f"should be 0 or more seconds, not {value}")
        return float(value)
    if not _is_distribution(value):
        raise InputError(
            "should be seconds, or a distribution with its parameters, such as "
            'scipy.stats.expon(scale=0.05) or {distribution = "expon", scale = 0.05}'
        )
    lowest = float(value.support()[0])
    if np.isnan(lowest):
        raise InputError("the distribution's parameters are out of range")
    if lowest < 0:
        raise InputError("the distribution can give a negative delay; try lognorm or truncnorm")
    return value


def is_number(value: Any) -> bool:
    """Say whether this is a real number, of Python's or of NumPy's. True and False are not."""
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_distribution(value: Any) -> bool:
    """Tell a distribution from a family of them, such as `scipy.stats.expon`."""
    if isinstance(value, type) or not (hasattr(value, "ppf") or hasattr(value, "icdf")):
        return False
    return not getattr(value, "numargs", 0) and not (
        callable(value) and any(value is family for family in _families().values())
    )


def _families() -> dict[str, Any]:
    from scipy import stats

    return {
        name: family
        for name, family in vars(stats).items()
        if isinstance(family, stats.rv_continuous | stats.rv_discrete)
    }


def _by_name(table: dict[str, Any]) -> Any:
    families = _families()
    if "distribution" not in table:
        raise InputError('name a SciPy distribution, as in {distribution = "expon", scale = 0.05}')
    name = str(table.pop("distribution"))
    require_known("distribution", [name], families)
    shapes = (families[name].shapes or "").replace(",", " ").split()
    keys = [*shapes, "loc", *(["scale"] if hasattr(families[name], "pdf") else [])]
    require_known(f"parameter of {name}", table, keys)
    for key, number in table.items():
        if key in ("loc", "scale"):
            table[key] = seconds(number)
        if not is_number(table[key]):
            raise InputError(f"{key} should be a number, not {number!r}")
    if missing := [shape for shape in shapes if shape not in table]:
        raise InputError(f"{name} needs {' and '.join(missing)}")
    return families[name](**table)


Delay = Annotated[Any, BeforeValidator(_delay)]


def delay_quantiles(delay: Delay, shares: Floats) -> Floats:
    """Give the delays below which these shares fall."""
    if isinstance(delay, float):
        return np.full(len(shares), delay)
    return np.asarray(_quantile_function(delay)(shares), dtype=np.float64)


@lru_cache(maxsize=256)
def _quantile_function(law: Any) -> Callable[[Floats], Any]:
    """Give SciPy's own, unless it would search anew for every draw, which can take minutes."""
    family = getattr(law, "dist", law)
    if not hasattr(family, "_ppf"):
        return law.ppf if hasattr(law, "ppf") else law.icdf  # type: ignore[no-any-return]
    from scipy import stats
    from scipy.stats.sampling import NumericalInversePolynomial, UNURANError

    if type(family)._ppf in (stats.rv_discrete._ppf, stats.rv_continuous._ppf):
        if isinstance(family, stats.rv_discrete):
            return _tabulated(law)
        with suppress(UNURANError):
            return NumericalInversePolynomial(law, center=float(law.median())).ppf
    if law is not family and type(family).ppf is stats.rv_continuous.ppf:
        # `ppf` would check the parameters again in each call, which takes most of its time.
        shapes, loc, scale = family._parse_args(*law.args, **law.kwds)
        arrays = [np.atleast_1d(shape) for shape in shapes]
        return lambda shares: family._ppf(shares, *arrays) * scale + loc
    return law.ppf  # type: ignore[no-any-return]


def _tabulated(law: Any) -> Callable[[Floats], Floats]:
    lowest, highest = map(float, law.support())
    tail = np.exp(np.arange(np.log(_EXACT_VALUES), np.log(2.0**62), _GROWTH)).round()
    steps = np.concatenate([np.arange(_EXACT_VALUES), tail])
    steps = steps[steps <= highest - lowest]
    widths = np.diff(steps, append=steps[-1] + 1)
    values = lowest + steps + widths // 2
    totals = (law.pmf(values) * widths).cumsum()
    return lambda shares: values.take(totals.searchsorted(shares), mode="clip")


class Link(Settings):
    """What a message meets between two nodes: a queue, then loss, then latency.

    `latency` is seconds or a SciPy distribution. `loss` is the chance of losing a message.
    With a `bandwidth`, messages queue first in, first out, and each takes size / bandwidth seconds.
    Sizes default to 1, which makes the bandwidth a number of messages per second. With a `buffer`,
    a message is lost if it would make the size still to be sent greater than that.

    >>> Link(latency={"distribution": "expon", "scale": 0.05}).latency.mean().item()
    0.05
    """

    latency: Delay = 0.0
    loss: Probability = 0.0
    bandwidth: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    buffer: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
