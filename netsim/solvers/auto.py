"""Choosing the strongest attack that suits an observation."""

from dataclasses import replace
from typing import Any

from netsim.solvers.estimate import Estimate
from netsim.solvers.methods import Progress, attack, attack_method, objection
from netsim.trace.observed import Observed

MAX_BAYES_MESSAGES = 20_000_000  # past this a prior has little to add to the data
MAX_CONSTRAINED_PAIRS = 1_000_000

_SOLVERS = {
    "matching": "it matches single sends with deliveries",
    "normal": "counts this large are solved in one pass, as normal",
}


@attack_method("auto")
def auto(observed: Observed, *, progress: Progress, **options: Any) -> Estimate:
    """Run the strongest method in reach. `method` and `why` of the result say which, and why.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.TimedMix(period=1), seed=1)
    >>> _ = sim.add_traffic(netsim.Population(users=20, rate=5, contacts=3))
    >>> netsim.attack(sim.run(until=500).observed).method
    'bayes'
    """
    method, why = choose(observed)
    if method != "bayes":
        options.pop("seed", None)  # least squares draws nothing
    estimate = attack(observed, method, progress=progress, **options)
    if solver := estimate.diagnostics.get("solver"):
        why += f"; {_SOLVERS[solver]}"
    return replace(estimate, why=why)


def choose(observed: Observed) -> tuple[str, str]:
    """Give the method that `auto` would run, and the reason."""
    messages = observed.sent.count
    pairs = len(observed.sent.names) * len(observed.delivered.names)
    size = f"{messages:,} messages and {pairs:,} pairs"
    if messages <= MAX_BAYES_MESSAGES and not objection(observed, "bayes"):
        return "bayes", f"bayes makes the fewest errors, and {size} are within its reach"
    if pairs <= MAX_CONSTRAINED_PAIRS:
        return "constrained-least-squares", f"{size} call for one streaming pass of least squares"
    return "least-squares", f"{size} call for one streaming pass, with no iterations after it"
