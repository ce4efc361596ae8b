"""How often a message meets no honest mix."""

import math

import numpy as np
import pandas as pd

from netsim.trace.run import Run


def compromised_routes(run: Run) -> float:
    """Give the share of delivered real messages that passed through corrupt mixes only.

    The observer follows these from end to end. With a share c of each of L layers corrupt, it is
    about c^L. It is NaN if nothing was delivered.

    >>> import netsim
    >>> network = netsim.Stratified(layers=2, width=2)
    >>> observer = netsim.Observer(corrupt=["mix1-1", "mix2-1"])
    >>> sim = netsim.Simulation(netsim.TimedMix(period=1), network, observer=observer, seed=1)
    >>> sim.add_user("alice", netsim.Poisson({"bob": 100}))
    >>> round(compromised_routes(sim.run(until=1000)), 2)
    0.25
    """
    honest = [name for name, facts in run.mixes.items() if not facts["corrupt"]]
    hops, read_to = run.truth.hops(), -math.inf
    mixed = pd.Series([], dtype=np.int64)  # ids seen in an honest mix, and not yet counted
    delivered = followed = 0
    for piece in run.truth.messages():
        arrived = piece.loc[(piece["kind"] == "real") & (piece["status"] == "delivered")]
        while read_to <= arrived["delivered"].max() and (stays := next(hops, None)) is not None:
            mixed = pd.concat([mixed, stays.loc[stays["mix"].isin(honest), "id"]])
            read_to = stays["arrived"].to_numpy().max(initial=read_to)
        delivered += len(arrived)
        followed += int((~arrived["id"].isin(mixed)).sum())
        mixed = mixed[~mixed.isin(piece["id"])]
    return followed / delivered if delivered else math.nan
