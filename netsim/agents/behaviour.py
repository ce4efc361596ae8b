"""What a behaviour is, and what it may tell the simulation about itself."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np
import simpy

from netsim.agents.habits import Rhythm
from netsim.agents.user import User
from netsim.base.arrays import Floats
from netsim.base.clock import running_sum
from netsim.trace.outlook import Timetable

Process = Generator[simpy.Event, Any, Any]
Script = Callable[[User], Process]


class Behaviour:
    """A behaviour that says what it will do, where a plain generator function says nothing.

    With `reads_inbox` false, no mail is kept for it. `contacts` are the users it writes to, and
    `rates` its messages per second to each, if those hold for the whole run. `total_rate` counts
    all that it sends per second, and `ends` is when a finite behaviour sends its last. One that is
    `paced` only calls `user.send_slots`, and each of its user's real messages waits for a slot.
    """

    reads_inbox: ClassVar[bool] = False
    paced: ClassVar[bool] = False
    contacts: Sequence[str] = ()
    rates: Floats | None = None
    rhythm: Rhythm | None = None  # by which those rates swing
    fills_pools = True  # as the dummies of senders and of mixes do not
    starts = math.inf  # when its timetable begins, if it has one
    ends: float | None = None
    cover_cuts: Sequence[float] = ()  # the times at which its dummies get fewer

    @cached_property
    def total_rate(self) -> float:
        """By default, the sum of its `rates`."""
        return 0.0 if self.rates is None else float(np.sum(self.rates))

    @property
    def names_users(self) -> bool:
        """Whether it may write to users who are not its `contacts`: by default, if it has none."""
        return not len(self.contacts)

    def rate_steps(self) -> list[tuple[float, Floats]]:
        """Give each time at which the rates to its `contacts` change, and what they gain.

        :meta private:
        """
        return [] if self.rates is None else [(0, np.asarray(self.rates, float))]

    def timetable_left(self, name: str, now: float) -> Timetable | None:
        """Give what is left of its timetable.

        :meta private:
        """
        return None

    def __call__(self, user: User) -> Process:
        raise NotImplementedError


class UserGroup(Protocol):
    """Many users at once."""

    def behaviours(self, rng: Callable[..., np.random.Generator]) -> Iterable[tuple[str, Script]]:
        """Give each user's name and a behaviour. `rng(name)` starts a stream for made-up parts."""


def poisson_blocks(
    user: User, rng: np.random.Generator, rate: float, start: float, *, is_busy: bool = False
) -> Iterator[tuple[Floats, Floats]]:
    """Give a Poisson process's times, each with a number in [0, 1), the same for any block size."""

    def block() -> tuple[Floats, Floats]:
        nonlocal start
        draws = rng.random(2 * user.block_size(rate, is_busy=is_busy))
        times = running_sum(start, np.log(1.0 - draws[::2]) / -rate)
        start = times.item(-1)
        return times, draws[1::2]

    return iter(block, None)


class _Undeclared(Behaviour):
    reads_inbox = True


_UNDECLARED = _Undeclared()


def declared(script: Script) -> Behaviour:
    """Give what a script declares of itself. A plain function may do anything."""
    return script if isinstance(script, Behaviour) else _UNDECLARED
