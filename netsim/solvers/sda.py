"""The classic statistical disclosure attack, kept as a yardstick."""

import numpy as np

from netsim.solvers.estimate import Estimate
from netsim.solvers.least_squares.equations import equations
from netsim.solvers.least_squares.fit import Fit
from netsim.solvers.methods import Progress, attack_method, too_many_pairs
from netsim.solvers.rounds import model_of
from netsim.trace.observed import Observed

FEWEST_MESSAGES = 10


def _objection(observed: Observed) -> str | None:
    if not model_of(observed).leaves_at_once:
        return "it needs every message to leave in the round in which it came"
    return too_many_pairs(observed)


@attack_method("sda", refuses=_objection)
def sda(observed: Observed, *, progress: Progress) -> Estimate:
    """Estimate each share as (u.y - (u.b) q) / (u.u), one sender at a time (Danezis, 2003).

    u is the sender's real messages per round, b all other deliveries, y one receiver's, and q that
    receiver's share of the deliveries in rounds without the sender. A sender is unsure if either
    kind of round holds fewer than `FEWEST_MESSAGES` to learn from. The paper has no test of a
    link, so a share that stands out is linked only if least squares links it too.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.ThresholdMix(threshold=5), seed=1)
    >>> _ = sim.add_user("ann", netsim.Poisson({"cy": 1}))
    >>> _ = sim.add_user("bob", netsim.Poisson({"cy": 2, "di": 2}))
    >>> estimate = netsim.attack(sim.run(until=5_000).observed, "sda")
    >>> float(estimate.profiles.loc["ann", "cy"].round(1))
    1.0
    """
    senders, receivers = observed.sent.names, observed.delivered.names
    model = model_of(observed)
    together, while_present = np.zeros((2, len(senders), len(receivers)))
    sent, squares, looped = np.zeros((3, len(senders)))
    received = np.zeros(len(receivers))
    for counts in model.counts_in_pieces():
        real = (model.noticed * counts.real).T.tocsr()
        real.sum_duplicates()
        together += real @ counts.delivered
        while_present += (real > 0) @ counts.delivered
        sent += real.sum(axis=1)
        squares += real.power(2).sum(axis=1)
        looped += model.noticed * real.multiply(counts.loops.T).sum(axis=1)
        received += counts.delivered.sum(axis=0)
        progress(received.sum() / observed.delivered.count / 2)

    home = receivers.get_indexer(senders)
    together[home >= 0, home[home >= 0]] -= looped[home >= 0]
    without = received - while_present
    unsure = np.minimum(sent, without.sum(axis=1)) < FEWEST_MESSAGES
    background = without / without.sum(axis=1, keepdims=True).clip(1)
    others = together.sum(axis=1) - squares
    shares = (together - others[:, None] * background) / squares.clip(1e-100)[:, None]
    estimate = Estimate.of(observed, shares, unsure=unsure)
    confirmed = Fit.of(
        equations(observed, lambda done: progress((1 + done) / 2), controlled=True)
    ).linked()
    return estimate.with_values(linked=estimate.values["linked"] & confirmed.ravel())
