"""The error that is left to a least-squares attacker: equations 6 to 10."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from netsim.errors import InputError
from netsim.solvers.dummies.delays import overlaps
from netsim.solvers.dummies.plan import Plan
from netsim.solvers.dummies.traffic import Traffic
from netsim.trace.system import Rounds

MAX_CELLS = 25_000_000  # in a table of every pair


@dataclass(frozen=True, eq=False)
class Prediction:
    """Each pair's mean squared error is `scale` · sender's term · receiver's term (equation 7).

    The terms are equations 8 and 9 with rates per second, so `scale` is 1 / (rounds · alpha_q).
    """

    traffic: Traffic
    duration: float
    scale: float
    sender_terms: "pd.Series[float]"
    receiver_terms: "pd.Series[float]"

    @property
    def by_sender(self) -> "pd.Series[float]":
        """Each sender's error, averaged over the receivers."""
        return self.sender_terms * self.receiver_terms.mean() * self.scale

    @property
    def by_receiver(self) -> "pd.Series[float]":
        """Each receiver's error, averaged over the senders."""
        return self.receiver_terms * self.sender_terms.mean() * self.scale

    @property
    def mean(self) -> float:
        """The error averaged over all pairs."""
        return float(self.by_sender.mean())

    @property
    def least(self) -> float:
        """The error of the worst protected pair."""
        return float(self.sender_terms.min() * self.receiver_terms.min() * self.scale)

    def by_pair(self) -> pd.DataFrame:
        """Give every pair's error, senders by receivers."""
        senders, receivers = self.sender_terms, self.receiver_terms
        if len(senders) * len(receivers) > MAX_CELLS:
            raise InputError(f"over {MAX_CELLS:,} pairs; use by_sender, by_receiver or exposure()")
        errors = np.outer(senders * self.scale, receivers)
        return pd.DataFrame(errors, senders.index, receivers.index)

    def exposure(self, sigmas: float = 3) -> pd.DataFrame:
        """List the related pairs, soonest exposed first, with their `share`, `error` and `seconds`.

        A pair is exposed once its share p of the sender's messages stands `sigmas` standard errors
        above 0. The error falls as 1 / time, so that takes duration · error · (sigmas / p)².
        """
        if not 0 < sigmas < math.inf:
            raise InputError(f"sigmas must be above 0, not {sigmas}")
        if (pairs := self.traffic.pairs) is None:
            raise InputError("time to exposure needs to know who writes to whom, not only totals")
        sender, receiver, share = self.traffic.links
        error = self.sender_terms.to_numpy()[sender] * self.receiver_terms.to_numpy()[receiver]
        error *= self.scale
        seconds = self.duration * error * (sigmas / share) ** 2
        exposed = pairs[["sender", "receiver"]].assign(share=share, error=error, seconds=seconds)
        return exposed.sort_values("seconds", kind="stable", ignore_index=True)


def predict(
    traffic: Traffic,
    delay: Rounds,
    duration: float,
    plan: Plan | None = None,
    *,
    equation: Literal[6, 10] = 6,
) -> Prediction:
    """Predict the attacker's error after `duration` seconds, with the dummies of a `plan`.

    With λ, δ a sender's real and dummy rates, and λ', δ' a receiver's, equation 10 is

        (λ + δ) / λ² · (λ' + δ') / (rounds · alpha_q).

    Equation 6 multiplies the first factor by the others' share of all sends, and takes
    alpha_q / alpha_r · Σ λ p² λ / (λ + δ) off the second, summed over the senders who write to this
    receiver with probability p. That sum is left out if the traffic has no `pairs`.

    >>> traffic = Traffic({"ann": 1, "bo": 1}, {"cy": 1, "di": 1})
    >>> plan = Plan({"ann": 1}, {})
    >>> predict(traffic, Rounds(period=1), 100, plan, equation=10).by_sender.to_dict()
    {'ann': 0.02, 'bo': 0.01}
    """
    if not 0 < duration < math.inf:
        raise InputError(f"the time observed must be above 0 seconds, not {duration}")
    if equation not in (6, 10):
        raise InputError(f"equation must be 6 or 10, not {equation}")
    traffic.require_messages()
    sent, received = with_dummies(traffic, plan)
    alpha_q, focus = overlaps(delay)
    sender_terms = sent / traffic.senders**2
    if equation == 6:
        everyone = traffic.total + (plan.senders.sum() if plan else 0)
        sender_terms *= (1 - sent / everyone).clip(lower=0)
        if traffic.pairs is not None:
            sender, receiver, share = traffic.links
            steady = np.bincount(
                receiver, share**2 * (traffic.senders**2 / sent).to_numpy()[sender]
            )
            received = (received - focus * steady).clip(lower=0)
    scale = delay.period / (duration * alpha_q)
    return Prediction(traffic, duration, scale, sender_terms, received)


def with_dummies(
    traffic: Traffic, plan: Plan | None
) -> tuple["pd.Series[float]", "pd.Series[float]"]:
    """Give the rates that an observer sees from each real sender, and to each real receiver."""
    if plan is None:
        return traffic.senders, traffic.receivers
    return (
        traffic.senders + plan.senders.reindex(traffic.senders.index, fill_value=0),
        traffic.receivers + plan.receivers.reindex(traffic.receivers.index, fill_value=0),
    )
