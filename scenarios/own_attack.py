"""An attack of your own: netsim attack DIR --plugin scenarios/own_attack.py --method follows"""

import numpy as np

import netsim


@netsim.attack_method("follows")
def follows(observed, within: float = 60.0):
    """Count who receives more than usual in the `within` seconds after each sender writes."""
    sent, sender = observed.sent.arrays()
    delivered, receiver = observed.delivered.arrays()
    excess = np.zeros((len(observed.sent.names), len(observed.delivered.names)))
    for user in range(excess.shape[1]):
        inbox = delivered[receiver == user]
        soon = inbox.searchsorted(sent + within, "right") - inbox.searchsorted(sent, "right")
        excess[:, user] = np.bincount(sender, soon - soon.mean()).clip(0)
    totals = excess.sum(axis=1, keepdims=True)
    return netsim.Estimate.of(observed, excess / totals.clip(1), unsure=totals[:, 0] < 10)
