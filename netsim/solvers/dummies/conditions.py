"""The conditions under which equations 6 and 10 hold, measured on the traffic at hand."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from netsim.base.arrays import Floats, Ints
from netsim.base.clock import ticks
from netsim.solvers.dummies.delays import overlaps
from netsim.solvers.dummies.plan import Plan
from netsim.solvers.dummies.prediction import with_dummies
from netsim.solvers.dummies.traffic import Traffic
from netsim.trace.system import Rounds

MUCH = 10  # "much less than" is taken as a factor of ten
FEW = 0.05  # a condition still holds if no more than this share breaks it
_SLICES = 48  # of the time observed, between which rates are compared
_SCATTER = 0.25 / 4  # so that a run seldom strays by a quarter
_MOST_SENDERS = 200  # whose counts are compared with each other
_RIDGE = 1e-4  # so that senders who cannot be told apart have a large variance, and not none


@dataclass(frozen=True)
class Condition:
    """One assumption of the formula, whether the traffic meets it, and what was found."""

    name: str
    holds: bool
    finding: str


def check_conditions(
    traffic: Traffic,
    delay: Rounds,
    duration: float,
    plan: Plan | None = None,
    sends: pd.DataFrame | None = None,
) -> list[Condition]:
    """Measure conditions (i) to (iii) of section 4.1, and that of section 5.

    With `sends`, the `time` and `user` of real messages, also test that they are independent
    and Poisson; with their `receiver` too, that each message picks one afresh.

    >>> traffic = Traffic({"ann": 90, "bo": 10}, {"cy": 100})
    >>> [c.name for c in check_conditions(traffic, Rounds(period=1), 1000) if not c.holds]
    ['no dominant sender', 'many pairs']
    """
    period = delay.period
    sent, received = (rates * period for rates in with_dummies(traffic, plan))
    stand_in = f"the system is treated as a timed pool with a period of {period:.3g} s"
    found = [Condition("one timed mix", delay.timed, "it is one" if delay.timed else stand_in)]

    def add(name: str, share: float, finding: str, limit: float = FEW) -> None:
        found.append(Condition(name, bool(share <= limit), finding.format(f"{share:.0%}")))

    if traffic.pairs is not None:
        _, receiver, shares = traffic.links
        thin = shares * MUCH > received.to_numpy()[receiver]
        add("busy receivers (i)", thin.mean(), "{} of related pairs have too quiet a receiver")
    # A pool makes its rounds alike, so only the share alpha_r of them count as independent.
    # With 10 for each sender, least squares still errs some 15% more than predicted; so take 20.
    independent = duration / period * np.divide(*overlaps(delay))
    seen = np.minimum(traffic.senders * duration, independent / len(sent) / 2)
    add("long observation (ii)", (seen < MUCH).mean(), "{} of senders are seen too little")
    quiet = sent * MUCH > sent.sum() ** 2
    add("busy rounds (iii)", quiet.mean(), "{} of senders have too few other messages per round")
    top = sent.max() / sent.sum()
    add("no dominant sender", top, "the busiest sender sends {} of all messages", 1 / MUCH)
    # The formula gives an expectation. In one run, each pair's error is that times a chi-square.
    terms = sent / traffic.senders**2, received
    scatter = np.sqrt(2 * np.prod([(each**2).sum() / each.sum() ** 2 for each in terms]))
    add("many pairs", scatter, "the mean error varies by {} from run to run", _SCATTER)
    if sends is not None and len(sends) > 1:
        times = sends["time"].to_numpy()
        # Least squares compares counts over the time for which the mix remembers a message.
        counts = _Counts(sends, period * round(1 / overlaps(delay)[0]))
        rises = _Counts(sends, period).dispersion() - 1, counts.dispersion() - 1
        more = "more" if (spread := max(rises, key=abs)) > 0 else "less"
        add("Poisson senders", abs(spread), f"counts vary {{}} {more} than Poisson's", 1 / MUCH)
        if found[-1].holds:  # or else the rest would only say so again
            alike = "senders who are regular, or send together, add {} to the error"
            add("independent senders", max(counts.inflation() - 1, 0), alike)
            if "receiver" in sends:
                habits = "habits in choosing receivers change the error by {}"
                add("independent choices", abs(counts.choice_noise() - 1), habits)
        totals = np.histogram(times, _SLICES)[0]
        swing = np.sqrt(max(0, totals.var() - 2 * totals.mean())) / totals.mean()
        add("steady rates", swing, "the total rate swings by {} over time", 1 / MUCH)
    return found


class _Counts:
    """Messages by sender and by span of `width` seconds. Each measure is 1 for Poisson traffic."""

    def __init__(self, sends: pd.DataFrame, width: float) -> None:
        spans = ticks(sends["time"].to_numpy(), width)
        if (is_whole := (spans > spans.min()) & (spans < spans.max())).any():
            sends, spans = sends[is_whole], spans[is_whole]
        self._sends, self._spans = sends, int(np.ptp(spans)) + 1
        self._rows, self._users = pd.factorize(spans)[0], pd.factorize(sends["user"], sort=True)[0]
        self._sent = _table(self._rows, self._users)
        self._totals = self._sent.sum(axis=0)

    def dispersion(self) -> float:
        """Give variance over mean, silent spans included."""
        squares = self._sent.data @ self._sent.data - self._totals @ self._totals / self._spans
        return float(squares / self._totals.sum() * self._spans / max(self._spans - 1, 1))

    def inflation(self) -> float:
        """Give the mean variance of a regression on some senders' counts, over Poisson's."""
        totals = self._totals[: len(self._gram)]
        scatter = self._gram - np.outer(totals, totals) / self._spans + _RIDGE * np.diag(totals)
        # The mean of an inverse Wishart matrix is that of the covariance, over n - p - 2.
        unbiased = max(1 - (len(totals) + 2) / self._spans, 0)
        return float(np.linalg.inv(scatter).trace() * unbiased / (1 / totals).sum())

    def choice_noise(self) -> float:
        """Give the squared residuals of those senders' receivers, over a multinomial's."""
        is_used = self._users < len(self._gram)
        receivers = pd.factorize(self._sends["receiver"])[0][is_used]
        pairs, got = (_table(rows[is_used], receivers) for rows in (self._users, self._rows))
        totals = self._totals[: len(self._gram)]
        profiles, sent = pairs / totals[:, None], self._sent[: got.shape[0], : len(totals)]
        explained = ((sent.T @ got) * profiles).sum()
        overlap = (profiles @ profiles.T).toarray()
        residual = got.data @ got.data - 2 * explained + (self._gram * overlap).sum()
        expected = totals @ (1 - overlap.diagonal())
        return float(residual / expected) if expected >= MUCH else 1.0

    @cached_property
    def _gram(self) -> Floats:
        some = self._sent[:, : np.clip(self._spans // MUCH, 1, _MOST_SENDERS)]
        return np.asarray((some.T @ some).toarray())


def _table(rows: Ints, columns: Ints) -> csr_array:
    return csr_array((np.ones(len(rows)), (rows, columns)))
