"""The traffic to be expected of a run's users, were the run to go on."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from netsim.base.arrays import Bools, Floats, Ints
from netsim.trace.outlook import as_rows, rate_table
from netsim.trace.run import Run

ENDS = ["sender", "receiver"]
_MOST_PACKETS = 1_000_000  # whose statistics leave an error far under that of any extrapolation
_NOT_FILLING = ["real", "sender-dummy", "mix-dummy"]
_BEYOND_LUCK = 4  # standard deviations


class Rates(NamedTuple):
    """Packets a second: the real ones of `pairs`, and all that each user `sends` and `gets`.

    So many in all are `entering` the pools.
    """

    pairs: pd.DataFrame
    sends: Floats
    gets: Floats
    entering: float


class Forecast:
    """Rates come from the configuration where there is one, and else from the run's counts.

    Users are numbered as in `users`. `burst` is the variance of a count of messages over its mean.
    `doubt` is the relative error of the traffic, from the part of it that was only counted.
    """

    def __init__(self, run: Run) -> None:
        self.run, self.observed = run, run.observed
        profiles = pd.concat([run.rates, rate_table(run.outlook.profiles)]).query("rate > 0")
        due = as_rows(run.outlook.due, "sent")
        names = [pd.Index(table[end], dtype="str") for table in (profiles, due) for end in ENDS]
        self.users = run.users.append(names).unique()
        numbers = [*map(self.users.get_indexer, names)]
        configured = profiles["rate"].set_axis(pd.MultiIndex.from_arrays(numbers[:2], names=ENDS))
        due = due.assign(**dict(zip(ENDS, numbers[2:], strict=True)))
        known_until = np.full(len(self.users), run.until)
        np.maximum.at(known_until, due["sender"], due["sent"])
        pairs = _counts(run, due, known_until).join(configured, how="outer")
        if pairs["replies"].any():  # then every message may draw one
            pairs = pairs.reindex(pairs.index.union(pairs.swaplevel().index.set_names(ENDS)))
        begins = due.groupby(ENDS)["sent"].min().rename("begins") - self.observed.start
        self._pairs = pairs = pairs.fillna(0).join(begins).reset_index()
        self.packets, self.sampled = _first_packets(run)
        self.watched = self._watched()

        own = pairs["own"] + pairs["due"]
        self.burst = max(float((pairs["swing"] ** 2).sum() / max(own.sum(), 1)), 1)
        expected = pairs["rate"] * run.outlook.activity(0, run.until) * run.until
        is_mixed = ~self.users.isin(run.rates["sender"])[pairs["sender"]]
        is_counted = (pairs["rate"] == 0) | (is_mixed & (self._surplus(own, expected) > 0))
        # A script may add a little to every configured pair.
        shared = is_mixed & ~is_counted
        if (usual := expected[shared].sum()) > 0:
            pairs.loc[shared, "rate"] *= 1 + max(self._surplus(own[shared].sum(), usual), 0) / usual
        pairs["rate"] *= ~is_counted
        counted, swings = own * is_counted, (pairs["swing"] * is_counted) ** 2
        pairs["counted"] = counted / known_until[pairs["sender"]]
        self._grain = self.burst * pairs["counted"].sum() / max(counted.sum(), 1)
        # Counts vary by luck as well as by habit, and only the habit will go on.
        squares, luck = (counted**2).sum(), swings.sum() - math.sqrt((swings**2).sum())
        self._habit = 1 - luck / squares if squares else 1
        self.doubt = math.sqrt(counted.sum() * self.burst) / max(counted.sum() + expected.sum(), 1)

    @cached_property
    def loops(self) -> Floats:
        """Each user's loops a second."""
        return self._cover(self.packets["sender"][self.packets["loop"]])

    @cached_property
    def traced(self) -> float:
        """The share of packets that pass through corrupt mixes alone."""
        corrupt = [name for name, mix in self.run.mixes.items() if mix["corrupt"]]
        hops = next(self.run.truth.hops(), None) if corrupt else None
        if hops is None or hops.empty:
            return 0.0
        is_seen = hops["mix"].isin(corrupt)
        routes = is_seen.groupby(hops["id"]).agg(["size", "all"])
        # Few packets may have finished their routes, so the hops are also taken one by one.
        whole = routes["all"][routes["size"] == routes["size"].max()].mean()
        return float(max(whole, is_seen.groupby(hops["hop"]).mean().to_numpy().prod()))

    @cached_property
    def so_far(self) -> Rates:
        """The rates to be expected while the observer did watch."""
        return self.rates(self.observed.end - self.observed.start)

    def rates(self, seconds: float) -> Rates:
        """Give the mean rates while an observer watches for so long.

        `pairs` has the `sender`, `receiver` and `rate`, and the `count` of messages so far. A pair
        whose messages all follow a timetable `begins` after so many seconds.
        """
        pairs, until, start = self._pairs, self.run.until, self.observed.start
        counted = pairs["counted"] * self._habit
        so_far, to_come = (
            pairs["rate"] * self.run.outlook.activity(*window)
            for window in [(0, until), (start, start + seconds)]
        )
        # The replies that were counted correct those expected, as under an exponential prior.
        luck = (pairs["replies"] + 1) / (self._replies(so_far + counted) * until + 1)
        foreseen = to_come + self._replies(to_come + counted) * luck
        count = pairs["own"] + pairs["replies"]
        messages = count.sum() * min(self.sampled / (until - start), 1) * (until - start) / until
        pieces = max(self.packets["real"].sum() / max(messages, 1), 1) if self.run.gateways else 1

        def everything(end: str) -> Floats:
            cover = self._cover(self.packets[end][~self.packets["real"] & (self.packets[end] >= 0)])
            own = _evened(self._sum(end, pairs["counted"]), self._grain)
            real = self._sum(end, foreseen) + np.maximum(own, self._sum(end, counted))
            return pieces * real + cover

        table = pairs[ENDS].assign(rate=pieces * (foreseen + counted), count=count)
        table["begins"] = (
            pairs["begins"].mask(count > 0, 0).where((pairs["due"] > 0) & (foreseen == 0))
        )
        entering = table["rate"].sum() + self.packets["fills"].sum() / self.sampled
        return Rates(
            table[table["rate"] > 0], everything("sender"), everything("receiver"), entering
        )

    def stretch(self, entering: float, then: float) -> float:
        """Say how much longer delays get as the packets `entering` a second change to `then`.

        Only a mix that waits for a threshold takes longer in thin traffic.
        """
        waits = any(mix.get("threshold") for mix in self.run.mixes.values())
        return entering / then if waits else 1.0

    def _cover(self, users: "pd.Series[int]") -> Floats:
        return _evened(np.bincount(users, minlength=len(self.users)), 1) / self.sampled

    def _replies(self, rate: "pd.Series[float]") -> "pd.Series[float]":
        """Give the replies that follow, and the replies to those, at each user's own chance."""
        pairs = self._pairs
        if not pairs["replies"].any():
            return 0 * rate
        replies, got = self._sum("sender", pairs["replies"]), self._sum("receiver", pairs["got"])
        chance = (replies + 2 * replies.sum() / got.sum()) / (got + 2)
        own, theirs = (chance[pairs[end]].clip(max=0.99) for end in ENDS)
        turned = rate.set_axis(pd.MultiIndex.from_frame(pairs[ENDS[::-1]]))
        back = turned.reindex(pd.MultiIndex.from_frame(pairs[ENDS])).set_axis(rate.index)
        whole: pd.Series[float] = (rate + back * own) / (1 - own * theirs)
        return whole - rate

    def _surplus(self, count: Any, expected: Any) -> Any:
        """Give what a count has over that expected, beyond any luck."""
        return count - expected - _BEYOND_LUCK * np.sqrt(self.burst * (expected + 1))

    def _sum(self, end: str, values: "pd.Series[float]") -> Floats:
        return np.bincount(self._pairs[end], values, len(self.users)).astype(float)

    def _watched(self) -> Bools:
        if not self.observed.system.partial:
            return np.ones(len(self.users), bool)
        seen = *self.observed.sent.names, *self.observed.delivered.names
        return self.users.isin([*(self.run.outlook.watched or ()), *seen])


def _evened(counts: Floats | Ints, grain: float) -> Floats:
    """Draw Poisson multiples of a `grain` towards their mean, as far as luck explains the rest."""
    luck = min(grain * counts.mean() / counts.var(), 1) if counts.var() else 0
    evened: Floats = counts + luck * (counts.mean() - counts)
    return evened


def _counts(run: Run, due: pd.DataFrame, known_until: Floats) -> pd.DataFrame:
    """Count by pair the `replies`, the sender's `own` messages, those `got` and those still `due`.

    `swing` is the messages but for replies in the first half of the time known, less the second's.
    """

    def counted(rows: pd.DataFrame, **columns: Any) -> pd.DataFrame:
        is_early = rows["sent"] < known_until[rows["sender"]] / 2
        rows = rows[ENDS].assign(**{"own": 0, "replies": 0, "got": 0, "due": 0} | columns)
        swing = (rows["own"] + rows["due"]) * np.where(is_early, 1, -1)
        return rows.assign(swing=swing).groupby(ENDS).sum().astype(float)

    parts = [counted(due, due=1)]
    for piece in run.truth.messages(False, [*ENDS, "kind", "sent", "delivered", "reply_to"]):
        real = _numbered(piece[piece["kind"] == "real"])
        own = real["reply_to"].isna()
        parts.append(counted(real, own=own, replies=~own, got=real["delivered"].notna()))
    return pd.concat(parts).groupby(ENDS).sum()


def _numbered(piece: pd.DataFrame) -> pd.DataFrame:
    return piece.assign(**{end: piece[end].cat.codes.astype(np.int64) for end in ENDS})


def _first_packets(run: Run) -> tuple[pd.DataFrame, float]:
    """Give the first packets in the observer's time, and the seconds that they span.

    Each has its `sender` and `receiver` or -1, when it was `sent`, whether it is `real` or a
    `loop`, and whether it is cover that `fills` a pool.
    """
    observed, parts, end = run.observed, [], run.observed.end
    unseen = ["mix-loop", *["ack"] * (observed.system.ack_size is not None)]
    for piece in run.truth.packets(True, [*ENDS, "kind", "sent"]):
        piece = piece[piece["sent"].between(observed.start, end) & ~piece["kind"].isin(unseen)]
        kinds = {kind: piece["kind"] == kind for kind in ("real", "loop")}
        kinds["fills"] = ~piece["kind"].isin(_NOT_FILLING)
        parts.append(_numbered(piece[[*ENDS, "sent"]]).assign(**kinds))
        if sum(map(len, parts)) > _MOST_PACKETS:
            end = float(piece["sent"].max())
            break
    return pd.concat(parts, ignore_index=True), end - observed.start
