"""What a system does to a message: one interface, with a subclass for each kind of delay law."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from netsim.base.arrays import Floats, Ints
from netsim.solvers.rounds.clocks import (
    Clock,
    FlushClock,
    MessageClock,
    TimeClock,
    conserves_messages,
)
from netsim.solvers.rounds.counts import Counts, count_in_pieces, joined
from netsim.solvers.rounds.cover import CoverTable
from netsim.solvers.rounds.delays import DelayLaw, quantiles_of
from netsim.trace.observed import Observed
from netsim.trace.system import Flushes, Rounds

NEGLIGIBLE = 1e-12
LONGEST_LAW = 1 << 20
TICKS_PER_FOLD = 8  # of a pool's clock, which ticks as the chance of still being inside falls by e
_PROBES = 100_000


class Stays(NamedTuple):
    """How long messages stay, for the rows of some `Counts`.

    A send in row r leaves in row s with chance `delay[tick[s] - tick[r]] * leave[s]`, and is still
    inside at the end with chance `inside[r]`. `earlier` messages were inside when the view began,
    of which `from_before[s]` are expected to leave in row s.
    """

    tick: Ints
    delay: Floats
    inside: Floats
    from_before: Floats
    earlier: float


class SystemModel(ABC):
    """What the public parameters imply for one observation. `model_of` gives it.

    `noticed` is the chance that a real send has its delivery in view, and `seen_sends` the chance
    that a delivery has its send in view. Both allow for the share `unmatched` of a real log's rows.

    `whole_round_lag` is how many rounds later all of a round's messages leave together, or None if
    they do not. `leaves_at_once` says that none stays for a later round. Rounds may end on a count
    of messages (`ends_on_count`) instead of a time. `batch` is how many leave in every round, or 0
    if that varies. If the system `is_crowded`, messages hold each other up; see `Rounds.crowding`.
    If it `is_smooth`, no firings show, and a delay does not depend on when the message was sent.
    """

    whole_round_lag: int | None
    ends_on_count: bool
    is_crowded: bool
    is_smooth: bool = False
    crowding: float = 0.0

    def __init__(self, observed: Observed) -> None:
        self._observed = observed
        self.system = system = observed.system
        self.leaves_at_once, self.batch = system.delay.leaves_at_once, system.delay.batch or 0
        self.unmatched = system.strays
        self.noticed = system.arrival * system.seen_deliveries * (1 - self.unmatched)
        self.seen_sends = system.seen_sends * (1 - self.unmatched)
        self.conserves_messages = conserves_messages(system)
        self.has_background = system.partial or system.hidden_cover or system.seen_sends < 1

    @cached_property
    def clock(self) -> Clock:
        """The numbering of the rounds."""
        return self._clock()

    @cached_property
    def cover(self) -> CoverTable:
        """The public rates of dummies."""
        return CoverTable.of(self._observed)

    @cached_property
    def delay(self) -> DelayLaw:
        """The law of a delivery's time less its send's, by the observer's clock."""
        quantiles = self.system.delay_quantiles
        return DelayLaw.of_quantiles(quantiles) if quantiles else self._delay_from_rounds()

    def counts(self) -> Counts:
        """Count the messages by round and user."""
        return joined(list(self.counts_in_pieces()))

    def counts_in_pieces(self) -> Iterator[Counts]:
        """Count consecutive runs of whole rounds, in bounded memory."""
        return count_in_pieces(self._observed, self.clock, self.cover)

    def send_chances(self) -> tuple[Floats, Floats]:
        """Give each send's chances of being real, and of being a loop, in order of time."""
        return self.cover.follower(self.system.seen_sends)(*self._observed.sent.arrays())

    @property
    @abstractmethod
    def taps(self) -> tuple[Floats, float]:
        """A filter and a share: fed to a pool that keeps that share a round, it gives the law."""

    @abstractmethod
    def stays(self, counts: Counts) -> Stays:
        """Give the law of the delays between the rows of `counts`."""

    @abstractmethod
    def as_timed_pool(self) -> Rounds:
        """Give the law in rounds of equal length in seconds: exact if it is `timed`, else near."""

    @abstractmethod
    def _clock(self) -> Clock: ...

    @abstractmethod
    def _delay_from_rounds(self) -> DelayLaw: ...


class _RegularRounds(SystemModel):
    def __init__(self, observed: Observed, law: Rounds) -> None:
        super().__init__(observed)
        self._law = law
        is_whole = law.timed and max(law.shares) > 1 - 1e-9
        self.whole_round_lag = int(np.argmax(law.shares)) if is_whole else None
        self.ends_on_count = law.clock == "messages"
        self.is_crowded, self.crowding = law.crowding is not None, law.crowding or 0.0
        self.is_smooth = not (law.timed or self.ends_on_count)

    @property
    def taps(self) -> tuple[Floats, float]:
        shares = np.array(self._law.shares)
        return shares - self._law.tail * np.r_[0, shares[:-1]], self._law.tail

    def stays(self, counts: Counts) -> Stays:
        clock, delay = self.clock, shares_of(self._law)
        tick, left = counts.rounds - clock.first, clock.stop - counts.rounds
        rounds = max(clock.stop - clock.first, 1)
        later = np.append(np.cumsum(delay[::-1])[::-1][1:], 0)
        from_before = later.take(tick, mode="clip") * counts.delivered.sum() / rounds
        # Little's law: the messages inside, summed over rounds, are the sum of their delays.
        waits = np.cumsum(later).take(left - 1, mode="clip") - left
        earlier = (waits @ counts.sent.sum(axis=1) + left @ counts.delivered.sum(axis=1)) / rounds
        return Stays(tick, delay, later.take(left - 1, mode="clip"), from_before, float(earlier))

    def as_timed_pool(self) -> Rounds:
        law, observed = self._law, self._observed
        gap = (observed.end - observed.start) / max(observed.sent.count, 1)
        in_seconds = {"period": law.period * gap, "clock": "seconds"}
        return law.model_copy(update=in_seconds) if self.ends_on_count else law

    def _clock(self) -> Clock:
        return (MessageClock if self.ends_on_count else TimeClock)(self._observed, self._law)

    def _delay_from_rounds(self) -> DelayLaw:
        law = self.as_timed_pool()
        shares = shares_of(law)
        # A timed mix's message waits out the rest of its round; a bin is centred on its delays.
        edges = (np.arange(len(shares) + 1) - (0 if law.timed else 0.5)).clip(0)
        return DelayLaw.of_bins(law.before + law.after + law.period * edges, shares)


class _VisibleFirings(SystemModel):
    ends_on_count = is_crowded = True

    def __init__(self, observed: Observed, law: Flushes) -> None:
        super().__init__(observed)
        self._law = law
        self.whole_round_lag = 0 if self.leaves_at_once else None

    @property
    def taps(self) -> tuple[Floats, float]:
        return np.ones(1), 0.0

    def stays(self, counts: Counts) -> Stays:
        # Timed by the logarithm of the chance to stay inside, a pool has a geometric law.
        folds = _folds(counts.leave)
        tick = np.rint(TICKS_PER_FOLD * folds[:-1]).astype(np.int64)
        delay = np.exp(-np.arange(0, -np.log(NEGLIGIBLE), 1 / TICKS_PER_FOLD))
        first_out = counts.delivered[:1].sum()
        kept = first_out / counts.leave[:1].clip(NEGLIGIBLE).sum() - counts.real[:1].sum()
        from_before = max(kept, 0) * np.exp(-folds[:-1]) * counts.leave
        inside = np.exp(folds[:-1] - folds[-1])
        return Stays(tick, delay, inside, from_before, float(from_before.sum()))

    def as_timed_pool(self) -> Rounds:
        """Match the mean time between firings, and the share of the pool that leaves."""
        law, counts = self._law, self.counts()
        seconds, left = self._observed.end - self._observed.start, counts.delivered.sum(axis=1)
        if not left.any():
            crowd, sends = law.threshold or 1, max(self._observed.sent.count, 1)
            period = law.period or seconds * (law.batch or crowd) / sends
            alpha = law.batch / crowd if law.batch else law.fraction or 1.0
            return Rounds(period=period, shares=(alpha,), tail=1 - alpha, timed=False)
        alpha = float(left.sum() / (left / counts.leave.clip(NEGLIGIBLE)).sum())
        return Rounds(period=seconds / len(left), shares=(alpha,), tail=1 - alpha, timed=False)

    def _clock(self) -> Clock:
        return FlushClock(self._observed, self._law)

    def _delay_from_rounds(self) -> DelayLaw:
        """Draw a firing for each of a sample of the sends."""
        rng, times = np.random.default_rng(0), self._observed.sent.arrays()[0]
        folds = _folds(np.concatenate([part.leave for part in self.counts_in_pieces()]))
        probes = np.linspace(0, len(times), _PROBES * bool(len(times)), endpoint=False).astype(int)
        entered = self.clock.of_sends(times, 0)[probes]
        ends = folds.searchsorted(folds[entered] + rng.exponential(size=len(probes)))
        left = ends < len(folds)
        delays = self.clock.begins(ends[left]) + self._law.after - times[probes][left]
        return DelayLaw.of_quantiles(quantiles_of(delays if left.any() else np.zeros(1)))


def _folds(leave: Floats) -> Floats:
    """Give minus the logarithm of the chance to stay through the first 0, 1, 2... firings."""
    return np.append(0, np.cumsum(-np.log(np.maximum(1 - leave, NEGLIGIBLE**2))))


def shares_of(law: Rounds) -> Floats:
    """Give F(0), F(1)... for as long as they matter, the geometric tail included."""
    steps = int(min(np.log(NEGLIGIBLE) / np.log(law.tail), LONGEST_LAW)) if 0 < law.tail < 1 else 0
    return np.append(law.shares, law.shares[-1] * law.tail ** np.arange(1.0, steps + 1))


def model_of(observed: Observed) -> SystemModel:
    """Give the model of an observation's system. It is built once, and kept with the observation.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.BinomialPoolMix(period=60, alpha=0.5), seed=1)
    >>> sim.add_user("ann", netsim.Poisson({"bob": 0.1}))
    >>> model = model_of(sim.run(until="1 hour").observed)
    >>> model.delay.cdf([30, 60, 120]).round(3).tolist(), model.leaves_at_once
    ([0.25, 0.5, 0.75], False)
    """
    kept = vars(observed)
    if "_model" not in kept:
        # A copy, or the two would hold each other, and their memory, until the next collection.
        law, copy = observed.system.delay, replace(observed.without_acks())
        kept["_model"] = (
            _VisibleFirings(copy, law) if isinstance(law, Flushes) else _RegularRounds(copy, law)
        )
    model: SystemModel = kept["_model"]
    return model


def count_rounds(observed: Observed) -> Counts:
    """Count the whole observation. Rounds whose deliveries fall outside it are left out.

    >>> from netsim.trace.sightings import Sightings
    >>> from netsim.trace.system import System
    >>> sends = Sightings.of([0.5, 0.6, 1e6], ["ann", "ann", "bob"])
    >>> deliveries = Sightings.of([1, 1, 1e6 + 1], ["cy", "di", "cy"])
    >>> counts = count_rounds(Observed(sends, deliveries, System(delay=Rounds(period=1)), 0, 2e6))
    >>> counts.rounds.tolist(), counts.sent.toarray().tolist()
    ([0, 1000000], [[2.0, 0.0], [0.0, 1.0]])
    """
    return model_of(observed).counts()
