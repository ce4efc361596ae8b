"""A test for the authors of mixes."""

import numpy as np
import pandas as pd

from netsim.agents.behaviour import Process
from netsim.agents.runtime import Program
from netsim.agents.user import User
from netsim.base.clock import ticks
from netsim.errors import SimulationError
from netsim.mixes.rules import Mix, as_mix
from netsim.simulation import Simulation
from netsim.trace.run import Run

_MESSAGES = 3_000
_SIGMAS = 5


def check_mix(mix: Mix | Program) -> None:
    """Send steady, bursty and sparse traffic through a mix, and raise if it breaks a rule.

    A mix must release each message at most once and not before it arrived, release something, give
    the same trace for the same seed whatever the window, follow any delay law that it states, and
    favour neither old nor new messages if it is declared `memoryless`.

    >>> import netsim
    >>> class CountingMix(netsim.DelayMix):
    ...     def departures(self, arrivals, random):
    ...         return arrivals + len(arrivals)
    >>> check_mix(CountingMix())
    Traceback (most recent call last):
    netsim.errors.SimulationError: CountingMix gives another trace when messages come in other ...
    """
    name, mix = getattr(mix, "__name__", type(mix).__name__), as_mix(mix, "what is checked")
    runs = _run(mix), _run(mix), _run(mix, window=7, pauses=20)
    whole, again, pieces = (run.messages for run in runs)
    if not whole.equals(again):
        raise SimulationError(
            f"{name} gives two traces for one seed; draw only from `random()` or `pool.rng`"
        )
    if not whole.equals(pieces):
        raise SimulationError(
            f"{name} gives another trace when messages come in other batches; no departure may "
            "depend on the other arrivals, so write such a rule as a PoolMix"
        )
    delivered = whole.dropna(subset="delivered")
    if delivered.empty:
        raise SimulationError(f"{name} released none of {len(whole):,} messages")
    if mix.memoryless and _age_bias(runs[0].hops) > _SIGMAS:
        raise SimulationError(f"{name} is declared memoryless, but picks messages by their age")
    law = mix.delay_law()
    if law and ((whole["status"] == "lost") | (whole["kind"] != "real")).any():
        raise SimulationError(f"{name} drops or adds packets, so it cannot state a delay law")
    if law and law.period and law.first_share is not None:
        sent, left = (delivered[key].to_numpy() for key in ("sent", "delivered"))
        first = np.mean(np.rint(left / law.period) - 1 == ticks(sent, law.period))
        if abs(first - law.first_share) > 0.05:
            raise SimulationError(
                f"{name} says that {law.first_share:.0%} of messages leave at the first firing, "
                f"but {first:.0%} did"
            )


def _age_bias(stays: pd.DataFrame) -> float:
    """Give the largest z-value of the older of two held messages leaving first, or last.

    Under random picks either order has chance one half, independently for disjoint pairs.
    """
    arrived, left = stays["arrived"].to_numpy(), stays["left"].fillna(np.inf).to_numpy()
    found = []
    for lag in 2 ** np.arange(int(np.log2(len(stays)))):
        older = np.flatnonzero(np.arange(len(stays) - lag) // lag % 2 == 0)
        first, second = left[older], left[older + lag]
        counts = (np.minimum(first, second) > arrived[older + lag]) & (first != second)
        found.append(abs(np.where(first < second, 1, -1) @ counts) / max(counts.sum(), 1) ** 0.5)
    return float(max(found))


def _run(mix: Mix, window: int = 1 << 20, pauses: int = 0) -> Run:
    period = mix.firing_period or 1.0
    count = max(_MESSAGES, 3 * (mix.firing_threshold or 0))
    gaps = np.random.default_rng(0).exponential(period / 20, count)
    gaps[count // 3 : count // 2] *= 100
    times = gaps.cumsum()
    times[count // 2 :] = np.ceil(times[count // 2 :] / period) * period  # ties, on the firings

    def sender(user: User) -> Process:
        for block in np.array_split(times, 100):
            yield user.send_many(block, "receiver")

    sim = Simulation(mix, seed=0, window=window)
    sim.add_user("sender", sender)
    for until in np.linspace(0, times[-1], pauses):  # each pause cuts the batches somewhere new
        sim.run(until)
    return sim.run(until=times[-1] + (1e7 if mix.independent else 100) * period)
