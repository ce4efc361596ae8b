"""What is asked of a plan, in Python, on the command line or in a scenario."""

from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from netsim.base.settings import PositiveSeconds, Probability, Rate, Settings
from netsim.errors import InputError, require_known
from netsim.solvers import dummies
from netsim.trace.system import Rounds


class PlanRequest(Settings):
    """A `budget` to spend, or an `error` to leave every pair after `observe` seconds."""

    budget: Rate | None = None
    error: Annotated[float, Field(gt=0, le=1)] | None = None
    goal: str | None = None
    observe: PositiveSeconds | None = None
    sender_share: Probability | None = None
    weights: Any = None

    @model_validator(mode="after")
    def _asks_one_question(self) -> Self:
        if (self.budget is None) == (self.error is None):
            raise InputError("give either a budget, in dummies per second, or an error to reach")
        require_known("goal", [self.aim], dummies.GOALS, "goal")
        return self

    @property
    def aim(self) -> str:
        """The goal, which for a target error is by default the one that reaches it cheapest."""
        return self.goal or ("proportional" if self.error is None else "maximin")

    def plan(
        self, traffic: "dummies.Traffic", delay: Callable[[], Rounds], watched: float
    ) -> "dummies.Plan":
        """Answer it. Only a target error needs the `delay`, and the seconds `watched`."""
        settings = {"goal": self.aim, "sender_share": self.sender_share, "weights": self.weights}
        if self.error is None:
            return dummies.plan_dummies(traffic, self.budget or 0, **settings)
        return dummies.smallest_budget(
            traffic, self.error, delay(), self.observe or watched, **settings
        )
