"""Small runs and observations for the tests of the relationship attacks."""

import numpy as np

import netsim
from netsim.trace.sightings import Sightings
from netsim.trace.system import Rounds


def simulate(mix=None, until=400, traffic=None, **system):
    sim = netsim.Simulation(mix or netsim.ThresholdMix(threshold=4), **{"seed": 1} | system)
    sim.add_traffic(traffic or netsim.Population(users=16, rate=0.15, contacts=3))
    return sim.run(until)


def rounds(*sides):
    """Observe a timed mix. A round is written "ab>cd", one letter for each message."""
    sends, deliveries = zip(*(side.split(">") for side in sides), strict=True)

    def seen(users, offset):
        times = np.repeat(np.arange(len(users)) + offset, [len(each) for each in users])
        return Sightings.of(times, list("".join(users)))

    system = netsim.System(delay=Rounds(period=1))
    return netsim.Observed(seen(sends, 0.5), seen(deliveries, 1), system, 0, len(sides) + 0.5)


def truth_of(run, estimate):
    """Give the configured shares, laid out as the estimate's tables are."""
    rates = run.rates.pivot(index="sender", columns="receiver", values="rate")
    shares = rates.div(rates.sum(axis=1), axis=0)
    return shares.reindex_like(estimate.profiles).fillna(0).to_numpy()
