"""The best plan for a budget, and the smallest budget for a target."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
import scipy  # which loads `optimize`, a fifth of a second, on first use

from netsim.errors import InputError, require_known
from netsim.solvers.dummies.filling import Basin, best_share
from netsim.solvers.dummies.plan import GOALS, Plan
from netsim.solvers.dummies.prediction import predict
from netsim.solvers.dummies.relationships import lift
from netsim.solvers.dummies.traffic import Traffic
from netsim.solvers.dummies.weights import read_weights
from netsim.trace.system import Rounds
from netsim.trace.tables import Source

MAX_OVERHEAD = 1e12  # dummies for each real message


def plan_dummies(
    traffic: Traffic,
    budget: float,
    goal: str = "proportional",
    *,
    sender_share: float | None = None,
    weights: Source | None = None,
) -> Plan:
    """Share out `budget` dummies per second between the senders and the mix.

    By equation 10 a pair's error is proportional to (λ + δ) / λ² for its sender, times λ' + δ' for
    its receiver, with λ the real rates and δ the dummy rates. The `goal` is one of:

    - "proportional": raise every pair's error by the same factor, as large as can be (section 5.1)
    - "maximin": make the least error of any pair as large as can be (section 5.2)
    - "uniform": the same for every sender and for every receiver, half the budget each

    `sender_share` fixes the senders' part of the budget. `weights` is a table of `sender`,
    `receiver` and `weight`: those pairs get that many times the gain, or the least error, of the
    rest. A blank name stands for everyone.

    >>> traffic = Traffic({"ann": 3, "bo": 1}, {"cy": 1, "di": 3})
    >>> plan_dummies(traffic, 4).senders.to_dict()
    {'ann': 1.5, 'bo': 0.5}
    >>> plan_dummies(traffic, 1, "maximin").receivers.to_dict()
    {'cy': 1.0}
    """
    if not 0 <= budget < math.inf:
        raise InputError(f"budget must be 0 or more dummies per second, not {budget}")
    return _planner(traffic, goal, sender_share, weights)(budget)


def smallest_budget(
    traffic: Traffic,
    error: float,
    delay: Rounds,
    duration: float,
    goal: str = "maximin",
    *,
    sender_share: float | None = None,
    weights: Source | None = None,
) -> Plan:
    """Find the cheapest plan that leaves every pair this `error` after `duration` seconds.

    The error is the mean squared error of equation 10. The other settings are `plan_dummies`'s.

    >>> traffic = Traffic({"ann": 1, "bo": 1}, {"cy": 1, "di": 1})
    >>> round(smallest_budget(traffic, 0.04, Rounds(period=1), duration=100).budget, 6)
    4.0
    """
    if not 0 < error <= 1:
        raise InputError(f"the target error must be above 0 and at most 1, not {error}")
    plan = _planner(traffic, goal, sender_share, weights)

    def surplus(budget: float) -> float:
        return math.log(predict(traffic, delay, duration, plan(budget), equation=10).least / error)

    if surplus(0) >= 0:
        return plan(0)
    low, high = 0.0, traffic.total
    while surplus(high) < 0:
        low, high = high, 16 * high
        if high > MAX_OVERHEAD * traffic.total:
            raise InputError(
                f"no budget reaches an error of {error:g}; lower it, or delay for longer"
            )
    return plan(scipy.optimize.brentq(surplus, low, high, xtol=1e-12 * traffic.total, rtol=1e-9))


def _planner(
    traffic: Traffic, goal: str, sender_share: float | None, source: Source | None
) -> Callable[[float], Plan]:
    require_known("goal", [goal], GOALS)
    if sender_share is not None and not 0 <= sender_share <= 1:
        raise InputError(f"sender_share must be from 0 to 1, not {sender_share}")
    traffic.require_messages()
    weights = read_weights(source, traffic)
    sent, received = np.asarray(traffic.senders), np.asarray(traffic.receivers)
    if goal == "uniform":
        if len(weights.pairs):
            raise InputError("a uniform plan cannot favour relationships; choose another goal")
        plain = Basin(0 * sent, weights.senders), Basin(0 * received, weights.receivers)
        sender_share = 0.5 if sender_share is None else sender_share
    else:
        prices = (sent**2, 1.0) if goal == "maximin" else (sent, received)
        plain = (
            Basin(sent, prices[0] * weights.senders),
            Basin(received, prices[1] * weights.receivers),
        )

    def plan(budget: float) -> Plan:
        if budget > MAX_OVERHEAD * traffic.total:
            raise InputError(f"budget is over {MAX_OVERHEAD:g} times the real traffic; lower it")
        basins = (
            lift(plain, weights, budget, sender_share) if len(weights.pairs) and budget else plain
        )
        share = best_share(*basins, budget) if sender_share is None else sender_share
        return Plan(
            pd.Series(basins[0].fill(share * budget), traffic.senders.index),
            pd.Series(basins[1].fill((1 - share) * budget), traffic.receivers.index),
        )

    return plan
