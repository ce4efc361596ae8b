"""What an attack gives away: about each sender, and how soon."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from netsim.errors import InputError
from netsim.solvers.estimate import Estimate
from netsim.solvers.methods import attack, checked_options
from netsim.solvers.score import true_shares
from netsim.trace.run import Run

_SHARES_WATCHED = (1 / 81, 1 / 27, 1 / 9, 1 / 3)  # together, half as much again as the whole


def exposure(estimate: Estimate, run: Run) -> pd.DataFrame:
    """Say how far each sender is given away, most exposed first.

    With p a sender's true profile and q the recovered one, `exposure` is 1 - |q - p|^2 / |p|^2:
    1 for a profile recovered exactly, and 0 or less for nothing. `named` is the receiver whom the
    attack puts first, with its `estimated` and `true` share of the sender's messages. `is_right`
    says that nobody gets more. `blind_exposure` and `blind_is_right` are a blind guess's.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.TimedMix(period=1), seed=1)
    >>> sim.add_user("ann", netsim.Poisson({"cy": 2}))
    >>> sim.add_user("bob", netsim.Poisson({"cy": 0.2, "di": 0.8}))
    >>> run = sim.run(until=1000)
    >>> exposure(netsim.attack(run.observed, "least-squares"), run)["named"].sort_index().to_dict()
    {'ann': 'cy', 'bob': 'di'}
    """
    errors = estimate.score(run).by_sender
    senders, shares = errors.index, true_shares(run).set_index(["sender", "receiver"])["share"]
    most = shares.groupby("sender").max().reindex(senders)
    busiest = str(estimate.blind.idxmax())
    named = estimate.profiles.idxmax(axis=1).reindex(senders, fill_value=busiest)

    def true_share(receivers: "pd.Series[Any]") -> "pd.Series[float]":
        pairs = pd.MultiIndex.from_arrays([senders, receivers])
        return shares.reindex(pairs, fill_value=0).set_axis(senders)

    size = (shares**2).groupby("sender").sum().reindex(senders)
    table = pd.DataFrame(
        {
            "messages": errors["messages"],
            "exposure": 1 - errors["error"] / size,
            "blind_exposure": 1 - errors["blind_error"] / size,
            "named": named,
            "estimated": estimate.profiles.max(axis=1).reindex(
                senders, fill_value=estimate.blind.max()
            ),
            "true": true_share(named),
            "is_right": np.isclose(true_share(named), most),
            "blind_is_right": np.isclose(true_share(pd.Series(busiest, senders)), most),
        }
    )
    # Of senders exposed alike, the busier has more to lose.
    return table.iloc[np.lexsort((-table["messages"], -table["exposure"].round(2)))]


def learning_curve(
    run: Run,
    estimate: Estimate,
    *,
    progress: Callable[[float], None] = lambda _: None,
    **options: Any,
) -> pd.DataFrame:
    """Repeat the method that made `estimate` on the first 1/81, 1/27, 1/9 and 1/3 of a run.

    Each row has the seconds `watched` and the figures of a `Score`. The last is `estimate`'s own.
    `options` go to the method, and spans that it cannot attack are left out.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.TimedMix(period=1), seed=1)
    >>> sim.add_traffic(netsim.Population(users=10, rate=1, contacts=3))
    >>> run = sim.run(until=8100)
    >>> curve = learning_curve(run, netsim.attack(run.observed, "least-squares"))
    >>> curve["watched"].round().tolist(), curve["mse"].is_monotonic_decreasing
    ([100.0, 300.0, 900.0, 2700.0, 8100.0], True)
    """
    checked_options(estimate.method, options)
    observed, scores = run.observed, {}
    span = observed.end - observed.start
    for share in _SHARES_WATCHED:
        part = observed.between(observed.start, observed.start + share * span)
        with suppress(InputError):
            scores[share * span] = attack(part, estimate.method, **options).score(run)
        progress(share / _SHARES_WATCHED[-1])
    scores[span] = estimate.score(run)
    return pd.DataFrame([{"watched": time, **each.as_dict()} for time, each in scores.items()])
