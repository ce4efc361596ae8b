"""The two interfaces on which every mix, built in or your own, is written."""

import math
from collections.abc import Callable, Generator
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from netsim.base.arrays import Floats, Ints
from netsim.base.clock import ticks
from netsim.base.settings import PositiveSeconds, Settings
from netsim.errors import InputError
from netsim.mixes.laws import Holding, Quota
from netsim.trace.system import Flushes, Rounds

Random = Callable[[], Floats]
Size = Annotated[int, Field(ge=1)]

_RULES = ("departures", "rounds_kept", "release", "process")


class Mix(Settings):
    """A mixing rule. Its settings are annotated fields, checked when it is made.

    A rule declares what it is, and the rest of netsim asks only that. It is `memoryless` if what
    leaves is a random pick from all that it holds; with None, the run finds out. It is
    `independent` if no message's delay depends on another message.
    """

    memoryless: ClassVar[bool | None] = False
    independent: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)

        def distance(name: str) -> float:
            return next((n for n, base in enumerate(cls.__mro__) if name in vars(base)), math.inf)

        # A new rule, even from a mix-in, must not inherit what was declared of the one it replaces.
        rule = min(_RULES, key=distance)
        undeclared = {
            "delay_law": cls._law_of_any_rule,
            "closed_form": Mix.closed_form,
            "memoryless": None if rule == "release" else False,
        }
        for name, default in undeclared.items():
            if distance(name) > distance(rule):
                setattr(cls, name, default)

    @classmethod
    def __pydantic_on_complete__(cls) -> None:
        # Or a class made inside a function takes all its locals along to a sweep's workers.
        cls.__pydantic_parent_namespace__ = None

    @property
    def firing_period(self) -> float | None:
        """The time between firings of its timer, if it has one."""
        return None

    @property
    def firing_threshold(self) -> int | None:
        """How many messages make it fire, if any number does."""
        return None

    @property
    def capacity(self) -> int:
        """How many messages it may hold before any leaves."""
        return 0

    def closed_form(self) -> Holding | Quota | None:
        """Give the rule in a form that the event loop runs by itself. With None, it is called.

        :meta private:
        """
        return None

    def _law_of_any_rule(self) -> Rounds | Flushes | None:
        return None

    def delay_law(self) -> Rounds | Flushes | None:
        """Give the delay law in closed form. With None, it is measured on a copy of the mix."""
        return None


class DelayMix(Mix):
    """A mix that treats each message by itself.

    >>> class UniformMix(DelayMix):
    ...     longest: float
    ...     def departures(self, arrivals, random):
    ...         return arrivals + self.longest * random()
    >>> import netsim
    >>> netsim.check_mix(UniformMix(longest=2))
    """

    independent: ClassVar[bool] = True

    def departures(self, arrivals: Floats, random: Random) -> Floats:
        """Say when each message leaves, given when it arrived.

        Each call of `random()` gives every message a new number between 0 and 1. The arrivals are
        any of the mix's messages in any order, so no answer may depend on the others.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method `departures`")


class RoundMix(DelayMix):
    """A mix that fires at each multiple of `period`, and keeps each message some rounds.

    A message that arrives exactly at a firing waits for the next.
    """

    period: PositiveSeconds

    @property
    def firing_period(self) -> float:
        return self.period

    def rounds_kept(self, random: Random) -> Ints | int:
        """Say how many firings each message sits out."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `rounds_kept`")

    def departures(self, arrivals: Floats, random: Random) -> Floats:
        kept = self.rounds_kept(random)
        if np.asarray(kept).dtype.kind not in "iub":
            raise TypeError("`rounds_kept` should give whole numbers; try .astype(int)")
        return (ticks(arrivals, self.period) + (kept + 1)) * self.period


class Pool:
    """What a `PoolMix` sees when it fires: `size`, `now`, `arrived` and its own stream, `rng`."""

    __slots__ = ("_arrived", "now", "rng", "size")

    def __init__(self, rng: np.random.Generator, arrived: Callable[[], Floats]) -> None:
        self.rng = rng
        self.size = 0
        self.now = 0.0
        self._arrived = arrived

    @property
    def arrived(self) -> Floats:
        """When each message in the pool arrived, oldest first."""
        return self._arrived()


class PoolMix(Mix):
    """A mix whose choice depends on what it holds.

    It fires at each multiple of `period`, or on holding `threshold` messages, or both.

    >>> class HalfMix(PoolMix):
    ...     def release(self, pool):
    ...         return (pool.size + 1) // 2
    >>> import netsim
    >>> netsim.check_mix(HalfMix(period=10))
    """

    period: PositiveSeconds | None = None
    threshold: Size | None = None

    @model_validator(mode="after")
    def _fires(self) -> Self:
        if self.period is None and self.threshold is None:
            raise InputError("give a period or a threshold, or the mix never fires")
        return self

    @property
    def firing_period(self) -> float | None:
        return self.period

    @property
    def firing_threshold(self) -> int | None:
        return self.threshold

    @property
    def capacity(self) -> int:
        return self.threshold or self.smallest_pool()

    def release(self, pool: Pool) -> Any:
        """Say how many messages leave, to be picked at random, or which: positions or a mask."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `release`")

    def smallest_pool(self) -> int:
        """Say how full the pool must be for the timer to fire, so that idle time costs nothing."""
        return 1

    def _law_of_any_rule(self) -> Flushes:
        return Flushes(threshold=self.threshold, period=self.period)


class ProcessMix(Mix):
    """A mix that is a SimPy process. A plain generator function of one `Node` also makes one.

    >>> class StopAndGo(ProcessMix):
    ...     mean_delay: float
    ...     def process(self, node):
    ...         while True:
    ...             packet = yield node.receive()
    ...             node.forward(packet, after=node.rng.exponential(self.mean_delay))
    >>> import netsim
    >>> netsim.check_mix(StopAndGo(mean_delay=2))
    """

    def process(self, node: Any) -> Generator[Any, Any, Any]:
        """Receive packets from `node`, and forward, drop or inject them."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `process`")


class Scripted(ProcessMix):
    """The mix that a generator function makes."""

    script: Callable[..., Any]

    def process(self, node: Any) -> Generator[Any, Any, Any]:
        return self.script(node)  # type: ignore[no-any-return]

    def __deepcopy__(self, memo: object = None) -> Self:
        return self  # its state is in each node's generator, and what it shares is meant to be


def as_mix(given: object, where: str) -> Mix:
    """Accept a mix, or a generator function."""
    if isinstance(given, Mix):
        return given
    if callable(given) and not isinstance(given, type):
        return Scripted(script=given)
    raise InputError(
        f"{where} should be a mix, such as netsim.TimedMix(period=60), or a generator function, "
        f"not {given!r}"
    )
