"""Views of an observation that show more of its timing than one short list of shares does."""

from dataclasses import replace

import numpy as np
import pandas as pd

from netsim.base.arrays import Floats
from netsim.solvers.rounds.clocks import conserves_messages
from netsim.solvers.rounds.delays import DelayLaw
from netsim.solvers.rounds.model import shares_of
from netsim.trace.observed import Observed
from netsim.trace.sightings import Sightings
from netsim.trace.system import Rounds

MOST_BINS = 4096  # an attack's time grows with them
_PHASES = (np.arange(8) + 0.5) / 8  # of a send within its round


def sharpened(observed: Observed) -> Observed:
    """Set backlogs aside, and give a law with several scales the bins that its fast part needs."""
    observed = observed.promptly()
    if not (law := _sharper(observed, observed.system.delay_quantiles)):
        return observed
    observed = _spread_over_polls(observed) if observed.system.poll else observed
    return replace(observed, system=observed.system.model_copy(update={"delay": law}))


def _spread_over_polls(observed: Observed) -> Observed:
    """Move all but one of a poll's packets back, or they would count as so many coincidences."""
    times, users = observed.delivered.arrays()
    gaps = pd.Series(times).groupby(users).diff()
    period = gaps.mask(gaps == 0).groupby(users).transform("min").fillna(0)
    back = (gaps == 0) * period.clip(upper=observed.system.poll)
    times = times - back.to_numpy() * np.random.default_rng(0).random(len(times))
    order = np.lexsort((users, times))
    rows, sizes = (times[order], users[order]), observed.delivered.sizes()[order]
    return replace(observed, delivered=Sightings.whole(observed.delivered.names, rows, sizes))


def in_order(observed: Observed) -> Observed:
    """Put the k-th delivery at the time of the k-th send, if that sharpens the law.

    The wait in a congested link swings far more than any mix's delay, but it keeps the order.
    """
    system, quantiles = observed.system, observed.system.in_order_quantiles
    if system.strays or not conserves_messages(system):
        return observed
    if not (law := _sharper(observed, quantiles)):
        return observed
    sends, (times, users) = observed.sent.arrays()[0], observed.delivered.arrays()
    # Deliveries outrun sends by those that were inside when the view began.
    earlier = (np.arange(1, len(times) + 1) - sends.searchsorted(times, "right")).max(initial=0)
    if not (served := len(times) - earlier):
        return observed
    sizes = observed.delivered.sizes()[earlier:]
    moved = Sightings.whole(observed.delivered.names, (sends[:served], users[earlier:]), sizes)
    system = system.model_copy(update={"delay": law, "delay_quantiles": quantiles})
    end = float(np.append(sends, observed.end)[served])  # later sends were still waiting
    return replace(observed, delivered=moved, system=system, end=end)


def _sharper(observed: Observed, quantiles: tuple[float, ...]) -> Rounds | None:
    """Tabulate these quantiles, if that gives over twice the evidence of the system's law.

    A message's evidence goes with the integral of the squared density. The bins are the widest
    that lose under a quarter of it.
    """
    law = observed.system.delay
    if law.timed or law.law != "rounds" or not quantiles or not observed.sent.count:
        return None
    delay = DelayLaw.of_quantiles(quantiles)
    least, most = delay.ppf([0.001, 0.999]).tolist()
    # Bins of one send tell senders apart. Finer ones would show only whose send fired a mix.
    finest = max((observed.end - observed.start) / observed.sent.count, (most - least) / MOST_BINS)
    if law.clock == "messages":
        law = law.model_copy(update={"period": law.period * finest / _company(observed, finest)})
    doublings = np.arange(max(np.log2(law.period / finest), 1)).tolist()
    finer = [_binned(delay, least, most, finest * 2**step) for step in reversed(doublings)]
    best = max(map(_evidence, finer))
    if best <= 2 * _evidence(law):
        return None
    chosen = next(each for each in finer if _evidence(each) >= 0.75 * best)
    return chosen.model_copy(update={"crowding": law.crowding})


def _company(observed: Observed, width: float) -> float:
    """Count the other sends in a send's bin, which in bursts are far more than the mean rate's."""
    _, sizes = np.unique(observed.sent.arrays()[0] // width, return_counts=True)
    return max(float(sizes @ (sizes - 1)) / observed.sent.count, 1)


def _binned(delay: DelayLaw, least: float, most: float, width: float) -> Rounds:
    edges = np.arange((most - least) // width + 3)
    reached: Floats = delay.cdf(least + width * (edges[:, None] - _PHASES)).mean(axis=1)
    shares = np.diff(reached) / np.ptp(reached)
    return Rounds(period=width, shares=tuple(shares), after=least, timed=False)


def _evidence(law: Rounds) -> float:
    return float(np.square(shares_of(law)).sum() / law.period)
