"""Choosing the strongest attack that suits an observation."""

from dataclasses import replace
from typing import Any

from netsim.errors import InputError
from netsim.solvers.estimate import Estimate
from netsim.solvers.methods import Progress, attack, attack_method, checked_options, objection
from netsim.trace.observed import Observed

_SOLVERS = {
    "matching": "it matches single sends with deliveries",
    "normal": "here it treats the rounds' counts as normal, and reads them in one pass",
}


@attack_method("auto")
def auto(observed: Observed, *, progress: Progress, **options: Any) -> Estimate:
    """Run the strongest method in reach. `method` and `why` of the result say which, and why.

    That is `bayes`, or least squares for an observation too large for it. `options` go to it.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.TimedMix(period=1), seed=1)
    >>> sim.add_traffic(netsim.Population(users=20, rate=5, contacts=3))
    >>> netsim.attack(sim.run(until=500).observed).method
    'bayes'
    """
    pairs = len(observed.sent.names) * len(observed.delivered.names)
    size = f"{observed.sent.count:,} messages and {pairs:,} pairs"
    if reason := objection(observed, "bayes"):
        why = f"least squares was chosen, since {size} are too many for bayes: {reason}"
        options.pop("seed", None)  # it draws nothing
        try:
            checked_options("least-squares", options)
        except InputError as error:
            raise InputError(f"{why}; {error}") from None
        return replace(attack(observed, "least-squares", progress=progress, **options), why=why)
    estimate = attack(_strays_as_misses(observed), "bayes", progress=progress, **options)
    if observed.system.strays and estimate.diagnostics["solver"] == "normal":
        # This solver does not mind strays, and errs less if it knows that profiles sum to 1.
        estimate = attack(observed, "bayes", progress=progress, **options | {"solver": "normal"})
    why = f"bayes was chosen, since it makes the fewest errors and can take {size}"
    why += f"; {_SOLVERS[estimate.diagnostics['solver']]}"
    if not estimate.diagnostics["converged"]:
        why += "; it has not converged, so its probabilities are rough"
    return replace(estimate, why=why)


def _strays_as_misses(observed: Observed) -> Observed:
    """Let rows go unmatched. Made to match them all, `bayes` would invent pairs for the strays."""
    system = observed.system
    seen = {
        side: getattr(system, side) * (1 - system.strays)
        for side in ("seen_sends", "seen_deliveries")
    }
    return replace(observed, system=system.model_copy(update=seen | {"strays": 0.0}))
