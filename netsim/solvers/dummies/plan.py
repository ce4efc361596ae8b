"""A dummy plan, and its CSV file."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from netsim.base.files import OutputKind, PathLike
from netsim.solvers.dummies.traffic import positive_rates
from netsim.trace.tables import Source, read_table, write_csv

GOALS = ("proportional", "maximin", "uniform")
PLAN_FILE = OutputKind("a plan from netsim")


@dataclass(frozen=True, eq=False)
class Plan:
    """Dummies per second that each sender sends, and that the mix sends to each receiver.

    >>> plan = Plan(senders={"ann": 1}, receivers={"bo": 2, "cy": 1})
    >>> plan.budget, plan.sender_share
    (4.0, 0.25)
    """

    senders: "pd.Series[float]"
    receivers: "pd.Series[float]"

    def __post_init__(self) -> None:
        for side in ("senders", "receivers"):
            object.__setattr__(self, side, positive_rates(getattr(self, side), side))

    @property
    def budget(self) -> float:
        """Dummies per second in all."""
        return float(self.senders.sum() + self.receivers.sum())

    @property
    def sender_share(self) -> float:
        """The part of the budget that senders spend; 0 if there is no budget."""
        return float(self.senders.sum()) / (self.budget or 1)

    def rates(self) -> dict[str, Any]:
        """Give the keywords for `Dummies(**plan.rates())`, which a `Simulation` takes."""
        return {"senders": self.senders.to_dict(), "receivers": self.receivers.to_dict()}

    def frame(self) -> pd.DataFrame:
        """One row for each user with dummies: `side` (sender or receiver), `user`, `rate`."""
        sides = {"sender": self.senders, "receiver": self.receivers}
        return pd.concat(sides, names=["side", "user"]).reset_index()

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the CSV file that `read_plan` reads.

        Any file but an earlier plan from netsim is replaced only with `overwrite`.
        """
        write_csv(self.frame(), path, PLAN_FILE, overwrite)


def read_plan(source: Source) -> Plan:
    """Read a table of `side` (sender or receiver), `user` and `rate` per second."""
    table = read_table(source, {"side": ["role"], "user": ["name"], "rate": ["dummies"]})
    side, user = table["side"].names().str.lower().str.removesuffix("s"), table["user"].names()
    table["side"].reject(
        ~side.isin(["sender", "receiver"]).to_numpy(), "must be sender or receiver"
    )
    twice = pd.concat([side, user], axis=1).duplicated().to_numpy()
    table["user"].reject(twice, "already has a rate on this side; keep one row")
    rates = pd.Series(table["rate"].rates(), index=user)
    sends = (side == "sender").to_numpy()
    return Plan(rates[sends], rates[~sends])
