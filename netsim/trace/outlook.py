"""What a run's users were set to go on doing, which a short run does not show."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from netsim.base.arrays import Floats

_MOST_DUE = 100_000  # messages, which are plenty to tell their rates by


class Profile(NamedTuple):
    """One behaviour's configured traffic, or what a change adds to it from its `start` on."""

    sender: str
    receivers: Sequence[str]
    rates: Floats
    start: float = 0.0


class Timetable(NamedTuple):
    """Messages set for later, with a receiver and a time for each. So many more are `sent`."""

    sender: str
    receivers: Sequence[str] | np.ndarray
    times: Floats
    sent: int = 0


def as_rows(lists: Sequence[Profile | Timetable], column: str) -> pd.DataFrame:
    """Give a row of `sender`, `receiver` and that `column` for each entry."""
    senders = pd.Index([each.sender for each in lists], dtype="str")
    return pd.DataFrame(
        {
            "sender": senders.repeat([len(each.receivers) for each in lists]),
            "receiver": pd.Index([name for each in lists for name in each.receivers], dtype="str"),
            column: np.concatenate([[], *(each[2] for each in lists)]),
        }
    )


def rate_table(profiles: Sequence[Profile]) -> pd.DataFrame:
    """Add up profiles into rows of `sender`, `receiver` and `rate`."""
    table = as_rows(profiles, "rate")
    if len({profile.sender for profile in profiles}) < len(profiles):
        table = table.groupby(["sender", "receiver"], as_index=False).sum()
    return table


class Outlook(NamedTuple):
    """`profiles` are the configured traffic that is not in `Run.rates`, as it is not the only one.

    `due` are the messages set for after the run. Each of the `waves` is the amplitude, peak and
    period of a cosine by which the configured traffic swings, as a share of its mean. `watched` are
    the users in view, unless all are. `cuts` are the times at which some dummies get fewer.
    Someone `reacts` if a behaviour that sent messages also read its mail.
    """

    profiles: Sequence[Profile] = ()
    due: Sequence[Timetable] = ()
    waves: Sequence[Sequence[float]] = ()
    watched: Sequence[str] | None = None
    cuts: Sequence[float] = ()
    reacts: bool = False

    def activity(self, start: Floats, end: float) -> Floats:
        """Give the seconds from each start to the end, weighted by the `waves`.

        >>> Outlook(waves=[(0.5, 0, 100)]).activity(np.array([-25, 30]), 25).round(1).tolist()
        [65.9, 0.0]
        """
        amplitude, peak, period = np.reshape(self.waves, (-1, 3)).T[..., None]
        middle = np.cos(2 * np.pi * ((start + end) / 2 - peak) / period)
        swing = (amplitude * middle * np.sinc((end - start) / period)).sum(axis=0)
        seconds: Floats = (end - start).clip(0) * (1 + swing)
        return seconds

    def soonest(self) -> list[Timetable]:
        """Give the earliest of the messages that are `due`."""
        times = np.concatenate([[], *(each.times for each in self.due)])
        last = np.sort(times)[:_MOST_DUE].max(initial=0)
        return [
            Timetable(sender, np.asarray(receivers)[is_soon].tolist(), times[is_soon], sent)
            for sender, receivers, times, sent in self.due
            if (is_soon := times <= last).any()
        ]

    def as_json(self) -> dict[str, Any]:
        """Give it as plain lists, which `from_json` reads."""
        return self._asdict() | {
            key: [(sender, [*names], values.tolist(), rest) for sender, names, values, rest in rows]
            for key, rows in [("profiles", self.profiles), ("due", self.soonest())]
        }

    @classmethod
    def from_json(cls, plain: Mapping[str, Any]) -> Self:
        """Read what `as_json` gave, or nothing."""
        outlook = cls(**plain)
        return outlook._replace(
            profiles=[
                Profile(*each[:2], np.array(each[2]), *each[3:]) for each in outlook.profiles
            ],
            due=[Timetable(*each[:2], np.array(each[2]), *each[3:]) for each in outlook.due],
        )
