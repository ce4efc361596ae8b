"""What a run's users were set to go on doing, which a short run does not show."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from netsim.base.arrays import Floats

MOST_DUE = 200_000  # messages, which are plenty to tell their rates by


class Profile(NamedTuple):
    """One behaviour's configured traffic."""

    sender: str
    receivers: Sequence[str]
    rates: Floats


class Timetable(NamedTuple):
    """Messages that a script has posted for later, with a receiver and a time for each."""

    sender: str
    receivers: Sequence[str]
    times: Floats


def as_rows(lists: Sequence[Profile | Timetable], column: str) -> pd.DataFrame:
    """Give a row of `sender`, `receiver` and that `column` for each entry."""
    senders = pd.Index([sender for sender, _, _ in lists], dtype="str")
    return pd.DataFrame(
        {
            "sender": senders.repeat([len(values) for _, _, values in lists]),
            "receiver": pd.Index([name for _, names, _ in lists for name in names], dtype="str"),
            column: np.concatenate([[], *(values for _, _, values in lists)]),
        }
    )


def rate_table(profiles: Sequence[Profile]) -> pd.DataFrame:
    """Add up profiles into rows of `sender`, `receiver` and `rate`."""
    table = as_rows(profiles, "rate")
    if len({profile.sender for profile in profiles}) < len(profiles):
        table = table.groupby(["sender", "receiver"], as_index=False).sum()
    return table


class Outlook(NamedTuple):
    """`profiles` are those of the senders who had other traffic too, and so are not in `Run.rates`.

    `due` are the messages posted for after the run. Each of the `waves` is the amplitude, peak and
    period of a cosine by which the configured traffic swings, as a share of its mean. `watched` are
    the users in view, unless all are.
    """

    profiles: Sequence[Profile] = ()
    due: Sequence[Timetable] = ()
    waves: Sequence[Sequence[float]] = ()
    watched: Sequence[str] | None = None

    def activity(self, start: float, end: float) -> float:
        """Give the configured traffic between two times, over its long-run mean.

        >>> Outlook(waves=[(0.5, 0, 100)]).activity(-25, 25) == 1 + 1 / np.pi
        True
        """
        amplitude, peak, period = np.reshape(self.waves, (-1, 3)).T
        middle = np.cos(2 * np.pi * ((start + end) / 2 - peak) / period)
        return float(1 + amplitude @ (middle * np.sinc((end - start) / period)))

    def as_json(self) -> dict[str, Any]:
        """Give it as plain lists, which `from_json` reads."""
        return self._asdict() | {
            key: [(sender, [*names], values.tolist()) for sender, names, values in lists]
            for key, lists in [("profiles", self.profiles), ("due", self.due)]
        }

    @classmethod
    def from_json(cls, plain: Mapping[str, Any]) -> Self:
        """Read what `as_json` gave, or nothing."""
        outlook = cls(**plain)
        return outlook._replace(
            profiles=[Profile(*each[:2], np.array(each[2])) for each in outlook.profiles],
            due=[Timetable(*each[:2], np.array(each[2])) for each in outlook.due],
        )
