"""Solve a POMDP: exactly where that is within reach, else with a proven upper bound."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, get_args

from netsim.errors import InputError, unknown
from netsim.solvers.pomdp import envelope
from netsim.solvers.pomdp.bounds import Budget, first_bounds
from netsim.solvers.pomdp.model import POMDP
from netsim.solvers.pomdp.policy import Policy
from netsim.solvers.pomdp.search import Search

Method = Literal["auto", "exact", "point-based"]

MAX_HORIZON = 2_000
MAX_EFFORT = 3_600
MAX_UNASKED_EFFORT = 30  # for the first answer, which is given even if it costs more than `effort`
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
    """Maximise E[Σ discount^t reward_t] over t = 0 ... horizon - 1, from the start belief.

    A lower and an upper bound are tightened until they meet or `effort` is spent. Effort is
    roughly seconds, but counted in operations, so a call always gives the same result.

    "point-based" searches the beliefs that the start leads to (Smith and Simmons, 2004). "auto"
    also tries value iteration over all beliefs (Cheng, 1988) if the states are few. "exact" is
    "auto", but raises `InputError` unless the bounds meet.

    >>> hear = [[0.85, 0.15], [0.15, 0.85]]
    >>> stay, anew = [[1, 0], [0, 1]], [[0.5, 0.5], [0.5, 0.5]]
    >>> tiger = POMDP(
    ...     [stay, anew, anew], [hear, anew, anew], [[-1, -1], [-100, 10], [10, -100]],
    ...     actions=["listen", "open-left", "open-right"], observations=["left", "right"],
    ... )
    >>> solution = solve(tiger, horizon=3)
    >>> round(solution.value, 6), solution.exact, solution.action
    (2.72, True, 'listen')
    >>> solution.policy.after([("listen", "left"), ("listen", "left")])
    'open-right'
    """
    _check(model, horizon, method, effort)
    budget = Budget(effort, progress)
    value, upper = -float("inf"), float("inf")
    for policy, bound in _attempts(model, int(horizon), method, budget):
        if (earned := policy.value(model.start)) >= value:
            best, value = policy, earned
        upper = min(upper, bound)
        if upper - value <= EXACT * abs(value):
            return Solution(value, value, True, best.action(model.start), best)
    if method == "exact":
        raise InputError(
            f"no exact solution with effort {effort:g}: the value lies between {value:.10g} and "
            f"{upper:.10g}. Accept that with method 'auto', raise effort, or shorten the horizon"
        )
    return Solution(value, upper, False, best.action(model.start), best)


def _check(model: POMDP, horizon: int, method: str, effort: float) -> None:
    if method not in get_args(Method):
        raise InputError(unknown("method", method, get_args(Method)))
    if not isinstance(horizon, Integral) or not 1 <= horizon <= MAX_HORIZON:
        raise InputError(f"horizon must be a whole number from 1 to {MAX_HORIZON:,}, not {horizon}")
    if not 0 <= effort <= MAX_EFFORT:
        raise InputError(f"effort must be from 0 to {MAX_EFFORT:,}, not {effort}")
    needed = horizon * Budget.of_first_step(model)
    if needed > (allowed := max(effort, MAX_UNASKED_EFFORT)):
        raise InputError(
            f"{horizon:,} steps of this model take an effort of {needed:,.0f} (about seconds) "
            f"before any answer, and the limit is {allowed:g}; raise effort, shrink the model, or "
            f"keep the horizon within {int(horizon * allowed / needed):,}"
        )


def _attempts(
    model: POMDP, horizon: int, method: Method, budget: Budget
) -> Iterator[tuple[Policy, float]]:
    """Give policies and upper bounds, better and better, until the budget is spent."""
    searching = _search(model, horizon, budget)
    if method != "point-based" and 1 < len(model.states) <= envelope.MAX_ENVELOPE_STATES:
        # The search is the quicker on most models, so it goes first, and gets what is left.
        for attempt in searching:
            yield attempt
            if budget.spent > 0.1:
                break
        yield from _iterate(model, horizon, budget)
    yield from searching


def _search(model: POMDP, horizon: int, budget: Budget) -> Iterator[tuple[Policy, float]]:
    steps = first_bounds(model, horizon, budget)
    search, width, mass = Search(model, steps, budget), 2, float(model.start.sum())
    while True:
        before = budget.left
        complete = search.tighten(width)
        cost = before - budget.left
        policy = Policy(model, [step.plans for step in steps])
        upper = mass * float(steps[0].upper(model.start[None] / mass)[0])
        yield policy, policy.value(model.start) if complete else upper
        if budget.left < 1.2 * cost:
            return
        width = round(width * min(2, (budget.left / cost) ** 0.7))


def _iterate(model: POMDP, horizon: int, budget: Budget) -> Iterator[tuple[Policy, float]]:
    scale = float(abs(model.rewards).max())
    for digits in (2, 4, 6, 8, 10, 12):
        before = budget.left
        found = envelope.iterate(model, horizon, scale * 10.0**-digits, budget)
        if found is None:
            return
        policy = Policy(model, found[0])
        yield policy, policy.value(model.start) + found[1] * float(model.start.sum())
        if budget.left < 3 * (before - budget.left):
            return
