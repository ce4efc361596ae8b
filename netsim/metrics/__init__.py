"""Measures of a finished run. Each reads the run in pieces, so memory stays flat."""

from netsim.metrics.anonymity import Entropy, entropy
from netsim.metrics.delivery import Latency, latency, summary
from netsim.metrics.disclosure import exposure, learning_curve
from netsim.metrics.pools import occupancy, occupancy_over_time
from netsim.metrics.routes import compromised_routes

__all__ = [
    "Entropy",
    "Latency",
    "compromised_routes",
    "entropy",
    "exposure",
    "latency",
    "learning_curve",
    "occupancy",
    "occupancy_over_time",
    "summary",
]
