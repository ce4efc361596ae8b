"""Solve a POMDP: exactly where that is within reach, else with a proven upper bound."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, get_args

from netsim.errors import InputError, unknown
from netsim.solvers.pomdp.bounds import Budget, first_bounds
from netsim.solvers.pomdp.model import POMDP
from netsim.solvers.pomdp.policy import Policy
from netsim.solvers.pomdp.search import Search

Method = Literal["auto", "exact", "point-based"]

MAX_HORIZON = 2_000
EXACT = 1e-9  # the relative gap that is put down to rounding


@dataclass(frozen=True)
class Solution:
    """A policy that earns at least `value`, when none can earn more than `upper_bound`.

    It is `exact` when the two meet. `action` names the policy's first action.
    """

    value: float
    upper_bound: float
    exact: bool
    action: str
    policy: Policy


def solve(
    model: POMDP,
    horizon: int,
    method: Method = "auto",
    *,
    effort: float = 5,
    progress: Callable[[float], None] | None = None,
) -> Solution:
    """Maximise the expected sum of discount^t * reward over `horizon` decisions."""
    if method not in get_args(Method):
        raise InputError(unknown("method", method, get_args(Method)))
    if not isinstance(horizon, Integral) or not 1 <= horizon <= MAX_HORIZON:
        raise InputError(f"horizon must be a whole number from 1 to {MAX_HORIZON:,}, not {horizon}")
    budget = Budget(effort)
    steps = first_bounds(model, horizon, budget)
    search, policy = Search(model, steps, budget), None
    width = 4
    while True:
        before = budget.left
        complete = search.tighten(width)
        policy = Policy(model, [step.plans for step in steps])
        value = policy.value(model.start)
        mass = float(model.start.sum())
        upper = mass * float(steps[0].upper(model.start[None] / mass)[0])
        exact = complete or upper - value <= EXACT * abs(value)
        if exact or budget.left < 2 * (before - budget.left):
            break
        width *= 2
    if method == "exact" and not exact:
        raise InputError("no exact solution within this effort; raise it, or shorten the horizon")
    return Solution(value, value if exact else upper, exact, policy.action(model.start), policy)
