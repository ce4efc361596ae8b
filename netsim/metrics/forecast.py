"""The traffic to be expected of a run's users, were the run to go on."""

import math
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from netsim.base.arrays import Bools, Floats, Ints
from netsim.errors import InputError
from netsim.trace.observed import Observed
from netsim.trace.outlook import as_rows
from netsim.trace.run import Run

ENDS = ["sender", "receiver"]
_MOST_PACKETS = 1_000_000  # whose statistics leave an error far under that of any extrapolation
_NOT_FILLING = ["real", "sender-dummy", "mix-dummy"]
_BEYOND_LUCK = 4  # standard deviations
_IDLE = 1e-15  # the rate of a pair that writes only at other times, which keeps its place
_PERIODS = 4  # of a rhythm, after which its mean is within 8% of the long run's


class Rates(NamedTuple):
    """Packets a second: the real ones of `pairs`, and all that each user `sends` and `gets`.

    So many in all are `entering` the pools.
    """

    pairs: pd.DataFrame
    sends: Floats
    gets: Floats
    entering: float


class Forecast:
    """Rates come from the configuration and from timetables, and else from the run's counts.

    Users are numbered as in `users`. `burst` is the variance of a count of messages over its mean.
    Mean rates stop changing once the observer has watched for `settles` seconds. The forecast
    `holds` for so many: until some dummies are cut, or not at all if the counted traffic is rising.
    """

    def __init__(self, run: Run) -> None:
        self.run, self.observed, outlook = run, run.observed, run.outlook
        start, self._length = self.observed.start, run.until - self.observed.start
        if self._length <= 0:
            raise InputError("the observer has not begun to watch; run for longer")
        timetables = outlook.soonest()
        starts = [each.start for each in outlook.profiles for _ in each.receivers]
        steps = as_rows(outlook.profiles, "rate").assign(start=np.array(starts, float))
        steps = pd.concat([run.rates.assign(start=0.0), steps]).query("rate != 0")
        due = as_rows(timetables, "sent")
        names = [pd.Index(table[end], dtype="str") for table in (steps, due) for end in ENDS]
        self.users = run.users.append(names).unique()
        numbers = [*map(self.users.get_indexer, names)]
        keys = [pd.MultiIndex.from_arrays(ends, names=ENDS) for ends in (numbers[:2], numbers[2:])]
        pairs = _counts(run)
        index = pairs.index.append(keys).unique()
        if pairs["replies"].any():  # then every message may draw one
            turned = pd.MultiIndex.from_frame(index.to_frame()[ENDS[::-1]], names=ENDS)
            index = index.append(turned).unique()
        self._pairs = pairs = pairs.reindex(index := index.sort_values()).fillna(0).reset_index()
        self._steps, self._due = (
            table.assign(pair=index.get_indexer(key))
            for table, key in zip((steps, due), keys, strict=True)
        )
        self.packets, self.sampled = _first_packets(run)
        self.watched = self._watched()

        owner = pairs["sender"]
        pairs["begins"] = self._due.groupby("pair")["sent"].min() - start
        pairs["ends"] = pairs["sender"].map(due["sent"].groupby(numbers[2]).max() - start)
        halves = pairwise(np.linspace(start, run.until, 3))
        early, late = (self._configured(*half) * self._length / 2 for half in halves)
        pairs["expected"], pairs["swing"] = early + late, pairs["swing"] - (early - late)
        senders = self.users.get_indexer(pd.Index([each.sender for each in timetables]))
        posted = np.bincount(senders, [each.sent for each in timetables], len(self.users))
        self._count(posted[owner], ~self.users.isin(run.rates["sender"])[owner])

        swings = pairs["swing"] * (pairs["counted"] > 0)
        is_rising = -swings.sum() > _BEYOND_LUCK * np.linalg.norm(swings)
        cut = min((time - start for time in outlook.cuts if time > start), default=math.inf)
        self.holds = 0.0 if is_rising else cut
        changes = [*(_PERIODS * period for _, _, period in outlook.waves), pairs["ends"].max()]
        # A step in the configured rates takes as long to show in their mean.
        changes += [_PERIODS**2 * (steps["start"].max() - start), self.observed.end - start]
        self.settles = float(np.nanmax(changes))

    def _count(self, posted: Floats | Ints, is_mixed: Bools) -> None:
        """Find the `extra` messages that no rate explains, and the rate `counted` from them.

        That leaves out as many as each sender has `posted` in timetables that still run.
        """
        pairs, own, expected = self._pairs, self._pairs["own"], self._pairs["expected"]
        loose = 1 - (posted / self._sum("sender", own)[pairs["sender"]].clip(1)).clip(max=1)
        pairs["swing"] *= loose
        self.burst = max(float((pairs["swing"] ** 2).sum() / max((own * loose).sum(), 1)), 1)
        is_extra = is_mixed & (self._surplus(own, expected) > 0)
        is_extra |= ~pairs.index.isin(self._steps["pair"])
        # A script may add a little to every configured pair.
        shared = is_mixed & ~is_extra
        usual = expected[shared].sum()
        more = max(self._surplus(own[shared].sum(), usual), 0) / (usual or 1)
        pairs["scale"], pairs["extra"] = 1 + shared * more, (own - expected) * is_extra
        counted = (pairs["extra"] - own * (1 - loose)).clip(lower=0)
        pairs["counted"], swings = counted / self._length, (pairs["swing"] * is_extra) ** 2
        # Counts vary by luck as well as by habit, and only the habit will go on.
        squares, luck = (counted**2).sum(), swings.sum() - math.sqrt((swings**2).sum())
        self._habit = max(1 - luck / squares, 0) if squares else 1

    def doubt(self, sender: str | None = None) -> float:
        """Give the error in the log of a time that comes from counting all traffic, or a sender's.

        Where others' traffic hides a sender's, the time goes with the square of its rate.
        """
        pairs, power = self._pairs, 1 if sender is None else 2
        if sender is not None:
            pairs = pairs[self.users[pairs["sender"]] == sender]
        counted = pairs["counted"].sum() * self._length
        variance = max(counted * self.burst, (pairs["swing"][pairs["counted"] > 0] ** 2).sum())
        messages = float((pairs["extra"] + pairs["expected"]).sum())
        return power * math.sqrt(variance) / max(messages, 1)

    @cached_property
    def prompt(self) -> Observed:
        """The observation as `bayes` times it, without the mail that waited for offline clients."""
        return self.observed.promptly()

    @cached_property
    def noticed(self) -> float:
        """The chance that a real packet is seen at both ends, and comes when the law expects it."""
        system = self.prompt.system
        return system.seen_sends * system.seen_deliveries * system.arrival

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
        pairs, length, start = self._pairs, self._length, self.observed.start
        due = self._due["pair"][self._due["sent"] <= start + seconds]
        # Past its end, a timetable is taken to go on at its mean rate.
        known = pairs["ends"].clip(upper=max(seconds, length))
        planned = (pairs["extra"] + np.bincount(due, minlength=len(pairs))) / known
        # A script that posts in blocks is both counted and planned, and must not count twice.
        counted = pairs["counted"] * self._habit
        planned = (planned - counted).clip(lower=0).fillna(0)
        so_far = (pairs["expected"] * pairs["scale"] + pairs["extra"]) / length
        so_far += counted - pairs["counted"]
        to_come = self._configured(start, start + seconds) * pairs["scale"] + planned
        # The replies that were counted correct those expected, as under an exponential prior.
        luck = (pairs["replies"] + 1) / (self._replies(so_far) * length + 1)
        foreseen = to_come + self._replies(to_come + counted) * luck
        count = pairs["own"] + pairs["replies"]
        messages = count.sum() * min(self.sampled / length, 1)
        pieces = max(self.packets["real"].sum() / max(messages, 1), 1) if self.run.gateways else 1

        def everything(end: str) -> Floats:
            cover = self._cover(self.packets[end][~self.packets["real"] & (self.packets[end] >= 0)])
            own = _evened(self._sum(end, pairs["counted"]), self.burst / length)
            real = self._sum(end, foreseen) + np.maximum(own, self._sum(end, counted))
            return (pieces * real + cover).clip(_IDLE)

        table = pairs[ENDS].assign(rate=(pieces * (foreseen + counted)).clip(_IDLE), count=count)
        table["begins"] = pairs["begins"].mask(count > 0, 0).where(foreseen + counted == planned)
        entering = table["rate"].sum() + self.packets["fills"].sum() / self.sampled
        return Rates(table, everything("sender"), everything("receiver"), entering)

    def stretch(self, entering: float, then: float) -> float:
        """Say how much longer delays get as the packets `entering` a second change to `then`.

        Only a mix that waits for a threshold takes longer in thin traffic.
        """
        waits = any(mix.get("threshold") for mix in self.run.mixes.values())
        return entering / then if waits else 1.0

    def _configured(self, start: float, end: float) -> Floats:
        """Give each pair's mean rate between two times."""
        steps = self._steps
        seconds = self.run.outlook.activity(steps["start"].to_numpy().clip(start), end)
        messages = np.bincount(steps["pair"], steps["rate"] * seconds, len(self._pairs))
        rates: Floats = messages.clip(0) / (end - start)
        return rates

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
    if not counts.any():
        return counts.astype(float)
    luck = min(grain * counts.mean() / counts.var(), 1) if counts.var() else 0
    evened: Floats = counts + luck * (counts.mean() - counts)
    return evened


def _counts(run: Run) -> pd.DataFrame:
    """Count by pair the `replies`, the sender's `own` messages and those `got`, once watched.

    `swing` is the own messages in the first half of that time, less those in the second.
    """
    parts, start = [], run.observed.start
    for piece in run.truth.messages(False, [*ENDS, "kind", "sent", "delivered", "reply_to"]):
        real = _numbered(piece[piece["kind"] == "real"])
        own, halves = real["reply_to"].isna(), np.where(2 * real["sent"] < start + run.until, 1, -1)
        counts = pd.DataFrame(
            {"own": own, "replies": ~own, "got": real["delivered"].notna(), "swing": own * halves},
            dtype=float,
        ).mul(real["sent"] >= start, axis=0)
        parts.append(counts.groupby([real[end] for end in ENDS]).sum())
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
