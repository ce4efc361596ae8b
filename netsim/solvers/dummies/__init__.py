"""Dummy-traffic design, after Oya, Troncoso and Pérez-González, "Do Dummies Pay Off?" (2014).

Equation numbers are that paper's. Its rates are per round; these are per second.
"""

from netsim.solvers.dummies.conditions import Condition, check_conditions
from netsim.solvers.dummies.delays import LatencyLimit, pool_delay
from netsim.solvers.dummies.design import GOALS, plan_dummies, smallest_budget
from netsim.solvers.dummies.plan import Plan, read_plan
from netsim.solvers.dummies.prediction import Prediction, predict
from netsim.solvers.dummies.traffic import Traffic

__all__ = [
    "GOALS",
    "Condition",
    "LatencyLimit",
    "Plan",
    "Prediction",
    "Traffic",
    "check_conditions",
    "plan_dummies",
    "pool_delay",
    "predict",
    "read_plan",
    "smallest_budget",
]
