"""How well an observer can tell which of two users sent a packet."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from netsim.base.settings import seconds
from netsim.errors import InputError, require_known
from netsim.metrics.chain import check_model, label_chances
from netsim.trace.run import Run

MOST_STAYS = 10_000_000


@dataclass(frozen=True, repr=False, eq=False)
class LikelihoodDifference:
    """The mean `epsilon` where it is finite, and the share `delta` of packets where it is not.

    `by_packet` has both senders' chances, `p0` and `p1`, and `epsilon`, by id.
    """

    epsilon: float
    delta: float
    by_packet: pd.DataFrame

    def __repr__(self) -> str:
        return f"LikelihoodDifference(epsilon={self.epsilon:.3f}, delta={self.delta:.3f})"


def likelihood_difference(
    run: Run, one: str, other: str, start: float | str = 0
) -> LikelihoodDifference:
    """Measure |ln(p0 / p1)|, of the chances that a packet is `one`'s mail, or `other`'s.

    This is the measure of Piotrowska, Hayes, Elahi, Meiser and Danezis, *The Loopix Anonymity
    System*, section 4.3. The observer is that of `entropy`, and is also told which of the two
    users' packets are real. The mean is over the deliveries from `start` on that could be either's.
    One that only one of them could have sent, as on a corrupt route, counts in `delta` instead.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.TimedMix(period=10))
    >>> sim.add_user("ann", lambda user: (yield user.send_many([1, 2], "cy")))
    >>> sim.add_user("bob", lambda user: (yield user.send_many([3], "di")))
    >>> likelihood_difference(sim.run(until=20), "ann", "bob")
    LikelihoodDifference(epsilon=0.693, delta=0.000)
    """
    check_model(run.mixes)
    if one == other:
        raise InputError(f"give two different senders, not {one!r} twice")
    if sum(len(piece) for piece in run.truth.hops()) > MOST_STAYS:
        raise InputError(f"the limit is {MOST_STAYS:,} stays in mixes; simulate less traffic")
    packets = run.packets
    real = packets[packets["kind"] == "real"]
    require_known("sender", [one, other], real["sender"].unique())
    labels = [real.loc[real["sender"] == name, "id"].to_numpy() for name in (one, other)]
    stays = run.hops[run.hops["kind"] != "injected"]
    stays = stays.assign(size=stays["id"].map(packets.set_index("id")["size"]).fillna(0))
    chances = label_chances(stays, run.mixes, run.until, labels).set_axis(["p0", "p1"], axis=1)
    delivered = packets.loc[packets["delivered"] >= seconds(start), "id"]
    chances = chances[chances.index.isin(delivered) & (chances.sum(axis=1) > 0)].rename_axis("id")
    if chances.empty:
        raise InputError("no packet that could be either's was delivered; simulate for longer")
    with np.errstate(divide="ignore"):
        epsilon = np.abs(np.log(chances["p0"].to_numpy()) - np.log(chances["p1"].to_numpy()))
    finite = epsilon[np.isfinite(epsilon)]
    mean = float(finite.mean()) if len(finite) else math.inf
    table = chances.assign(epsilon=epsilon).sort_index()
    return LikelihoodDifference(mean, 1 - len(finite) / len(epsilon), table)
