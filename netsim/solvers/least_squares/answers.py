"""Which sends answer which deliveries, judged by their timing alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy  # which loads `optimize`, a fifth of a second, on first use

from netsim.base.arrays import Floats, Ints
from netsim.solvers.least_squares.departures import carry_forward

FITTING_STEPS = 15
# A user's chance of answering leans on everyone's as if on this many deliveries.
PRIOR_DELIVERIES = 10
SPELL = 4  # how long a user stays busy, in usual gaps between sends


@dataclass(frozen=True)
class Inboxes:
    """Deliveries in order of user and time, and each send's place among them.

    `latest` is the sender's last delivery at or before each send, and `waited` the time since;
    `gaps` is the time since the same user's previous delivery. Both are infinite if there is none.
    """

    owner: Ints
    gaps: Floats
    sender: Ints
    latest: Ints
    waited: Floats

    @classmethod
    def of(cls, sent: Floats, sender: Ints, delivered: Floats, owner: Ints) -> Self:
        """Take the sends, and deliveries in order of user and time."""
        gaps = np.where(np.diff(owner, prepend=-1) == 0, np.diff(delivered, prepend=0), np.inf)
        # Complex numbers sort by their real part first.
        latest = np.searchsorted(owner + 1j * delivered, sender + 1j * sent, "right") - 1
        has_mail = (latest >= 0) & (owner[latest] == sender)
        return cls(
            owner, gaps, sender, latest, np.where(has_mail, sent - delivered[latest], np.inf)
        )

    def urge(self, think: float) -> Floats:
        """Give at each send the rate of answers, were its sender to answer every delivery."""
        pending = carry_forward(np.ones((len(self.owner), 1)), np.exp(-self.gaps / think))
        rates: Floats = pending[self.latest, 0] * np.exp(-self.waited / think) / think
        return rates


@dataclass(frozen=True)
class Answers:
    """Users answer some deliveries after an exponential `think` time, and also send unprompted.

    They do that at a steady rate, and more after recent sends of their own and of the crowd, as in
    Hawkes's process. Otherwise, keeping the same hours as others would pass for answering them.
    `is_answer` is the probability that each send is an answer, and `ever` that each user answers
    at all, by Schwarz's criterion.
    """

    think: float
    is_answer: Floats
    ever: Floats

    @classmethod
    def fit(
        cls, inboxes: Inboxes, sent: Floats, duration: float, think: float | None
    ) -> Self | None:
        """Fit each user's rates by EM, and `think` unless it is given. None if nobody answers."""
        sender, sends = inboxes.sender, np.bincount(inboxes.sender)
        received = np.bincount(inboxes.owner, minlength=len(sends))[: len(sends)]
        order, usual_gap = np.argsort(sender, kind="stable"), duration * len(sends) / len(sent)
        earlier = Inboxes.of(np.nextafter(sent, -np.inf), sender, sent[order], sender[order])
        everyone = np.zeros_like(sender)
        crowd = Inboxes.of(np.nextafter(sent, -np.inf), everyone, sent, everyone).urge(usual_gap)
        busy = [
            (earlier.urge(SPELL * usual_gap), sends),
            (crowd * sends[sender] / len(sent), sends),
        ]

        def fitted(think: float) -> _Rates:
            return _hawkes(sender, duration, [*busy, (inboxes.urge(think), received)])

        if think is None:

            def loss(log_think: float) -> float:
                return -float(fitted(np.exp(log_think)).fit.sum())

            near = min(np.log(usual_gap) + np.arange(-9.0, 2.0, 2), key=loss)
            best = scipy.optimize.minimize_scalar(
                loss, bounds=(near - 2, near + 2), options={"xatol": 0.1}
            )
            think = float(np.exp(best.x))
        fit, caused, is_answer = fitted(think)
        # Each user's chance of answering is a free parameter, and gains about 1/2 by luck.
        gain = fit - _hawkes(sender, duration, busy, caused[:-1]).fit
        ever = scipy.special.expit(gain - np.log1p(caused[-1]) / 2)
        return cls(think, is_answer, ever) if gain.sum() > len(sends) + 10 else None


class _Rates(NamedTuple):
    """Each user's log-likelihood and sends by cause, and each send's chance of having the last."""

    fit: Floats
    caused: Floats
    is_last: Floats


def _hawkes(
    sender: Ints,
    duration: float,
    causes: Sequence[tuple[Floats, Ints]],
    start: Floats | None = None,
) -> _Rates:
    """Fit by EM. A cause is its urge at each send, and each user's number of its events."""
    sends, (urges, events) = np.bincount(sender), map(np.array, zip(*causes, strict=True))
    caused = np.minimum(sends, events) / (len(causes) + 1) if start is None else start
    for _ in range(FITTING_STEPS):
        usual = caused.sum(axis=1, keepdims=True) / events.sum(axis=1, keepdims=True).clip(1)
        chances = (caused + PRIOR_DELIVERIES * usual) / (events + PRIOR_DELIVERIES)
        steady = (sends - caused.sum(axis=0)).clip(1e-9)
        parts = chances.take(sender, axis=1) * urges
        rate = (steady / duration)[sender] + parts.sum(axis=0)
        caused = np.array([np.bincount(sender, part / rate) for part in parts])
    fit = np.bincount(sender, np.log(rate)) - steady - (chances * events).sum(axis=0)
    return _Rates(fit, caused, parts[-1] / rate)
