"""Replaying a log of who wrote to whom, and when."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from netsim.agents.behaviour import Behaviour, Process
from netsim.agents.poisson import Habits
from netsim.agents.user import User
from netsim.base.arrays import Floats, Ints
from netsim.base.ordering import groups
from netsim.base.settings import seconds
from netsim.base.wording import duration
from netsim.errors import InputError
from netsim.trace.outlook import Timetable
from netsim.trace.tables.logs import read_log


class Replay:
    """Every row of a message log, sent by its sender at its time. Time 0 is the earliest row.

    `log` is a file or a DataFrame; `columns` and `dayfirst` are as for `read_log`. With `skip`,
    the replay begins that far into the log. `size` is each message's.

    >>> import netsim
    >>> log = pd.DataFrame({"sender": ["ann", "bo"], "receiver": ["bo", "cy"], "time": [100, 170]})
    >>> sim = netsim.Simulation(netsim.TimedMix(period=60), seed=1)
    >>> sim.add_traffic(Replay(log))
    >>> sim.run().messages["delivered"].tolist()
    [60.0, 120.0]
    """

    def __init__(
        self,
        log: Any,
        *,
        columns: Sequence[str] | None = None,
        dayfirst: bool | None = None,
        skip: float | str = 0,
        size: float = 1,
    ) -> None:
        self._size = Habits(size=size).size
        self.log, self._skip = read_log(log, columns=columns, dayfirst=dayfirst), seconds(skip)
        if not 0 <= self._skip <= (end := self.log["time"].iloc[-1]):
            raise InputError(f"skip: should be from 0 to the log's length, {duration(end)}")

    def behaviours(
        self, rng: Callable[..., np.random.Generator]
    ) -> Iterator[tuple[str, Behaviour]]:
        """Give each sender's name, and the behaviour that sends its rows.

        :meta private:
        """
        codes, found = pd.factorize(pd.concat([self.log["sender"], self.log["receiver"]]))
        senders, receivers = np.split(codes, 2)
        names, times = np.array(found, dtype=object), self.log["time"].to_numpy() - self._skip
        sequence = ("replay", int(rng("replay").integers(2**63)))
        for sender, rows in groups(senders):
            contacts, choices = np.unique(receivers[rows], return_inverse=True)
            kept = slice(times[rows].searchsorted(0), None)
            sends = times[rows[kept]], tuple(names[contacts]), choices[kept]
            yield names[sender], _ReplayedSends(*sends, sequence, rows[kept], self._size)


@dataclass(eq=False, repr=False)
class _ReplayedSends(Behaviour):
    """One sender's rows. All senders share a sequence, so equal times keep the log's order."""

    _times: Floats
    contacts: Sequence[str] = field()
    _choices: Ints
    _sequence: object
    _rows: Ints
    _size: float

    def __post_init__(self) -> None:
        self.starts, self.ends = 0.0, float(self._times.max(initial=0))

    def timetable_left(self, name: str, now: float) -> Timetable | None:
        # A log's later senders are left out: waiting for them would make the rest look safe.
        if not 0 < (sent := int(self._times.searchsorted(now))) < len(self._times):
            return None
        return Timetable(name, self._receivers[sent:], self._times[sent:], sent)

    @cached_property
    def _receivers(self) -> np.ndarray:
        return np.array(self.contacts, object)[self._choices]

    def __call__(self, user: User) -> Process:
        addresses = user.addresses(self.contacts).take(self._choices)
        start = 0
        while start < len(self._times):
            block = slice(start, start := start + user.block_size())
            times = self._times[block]
            user.post(
                times, addresses[block], size=self._size, places=(self._sequence, self._rows[block])
            )
            yield user.wait_until(times[-1])
