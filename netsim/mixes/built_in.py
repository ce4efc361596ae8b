"""The built-in mixes.

The pools are those of Serjantov, Dingledine and Syverson, *From a Trickle to a Flood*. F(k) is the
chance that a message sits out k firings, as in section 2 of Oya, Troncoso and Pérez-González,
*Do Dummies Pay Off?*
"""

import math
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from netsim.base.arrays import Floats, Ints
from netsim.base.plugins import mix_kind
from netsim.base.settings import PositiveSeconds, Probability
from netsim.errors import InputError
from netsim.mixes.laws import Holding, Quota, batch_size, exponential, geometric
from netsim.mixes.rules import DelayMix, Pool, PoolMix, Random, RoundMix, Size
from netsim.trace.system import Flushes, Rounds


@mix_kind("timed")
class TimedMix(RoundMix):
    """Sends everything at each multiple of `period`: F(0) = 1.

    >>> TimedMix(period="1 min")
    TimedMix(period=60.0)
    """

    memoryless = True

    def rounds_kept(self, random: Random) -> int:
        return 0

    def closed_form(self) -> Holding:
        return Holding()

    def delay_law(self) -> Rounds:
        return Rounds(period=self.period)


@mix_kind("binomial-pool")
class BinomialPoolMix(RoundMix):
    """Each `period`, sends each message with chance `alpha`: F(k) = alpha (1 - alpha)^k.

    >>> BinomialPoolMix(period=60, alpha=0.25).delay_law().tail
    0.75
    """

    memoryless = True
    alpha: Annotated[float, Field(ge=1e-9, le=1)]

    def rounds_kept(self, random: Random) -> Ints:
        rounds: Ints = geometric(random(), self._scale).astype(np.int64)
        return rounds

    @property
    def _scale(self) -> float:
        return -1 / math.log1p(-self.alpha) if self.alpha < 1 else 0.0

    def closed_form(self) -> Holding:
        return Holding(self._scale)

    def delay_law(self) -> Rounds:
        return Rounds(period=self.period, shares=(self.alpha,), tail=1 - self.alpha)


@mix_kind("general-pool")
class GeneralPoolMix(RoundMix):
    """A timed pool with any delay law: F(k) = `law[k]`.

    >>> GeneralPoolMix(period=60, law=[0.5, 0.25, 0.25]).delay_law().shares
    (0.5, 0.25, 0.25)
    """

    law: tuple[Probability, ...]

    @model_validator(mode="after")
    def _sums_to_one(self) -> Self:
        if not math.isclose(sum(self.law), 1, abs_tol=1e-6):
            raise InputError(f"law: should add up to 1, not {sum(self.law):g}")
        return self

    def rounds_kept(self, random: Random) -> Ints:
        return np.cumsum(self.law[:-1]).searchsorted(random())

    def closed_form(self) -> Holding:
        return Holding(shares=self.law)

    def delay_law(self) -> Rounds:
        return Rounds(period=self.period, shares=self.law)


@mix_kind("continuous")
class ContinuousMix(DelayMix):
    """Holds each message for an exponential time, as stop-and-go mixes and Loopix do.

    >>> ContinuousMix(mean_delay="100 ms")
    ContinuousMix(mean_delay=0.1)
    """

    memoryless = True
    mean_delay: PositiveSeconds

    def departures(self, arrivals: Floats, random: Random) -> Floats:
        delays: Floats = exponential(random(), self.mean_delay)
        return arrivals + delays

    def closed_form(self) -> Holding:
        return Holding(self.mean_delay)

    def delay_law(self) -> Rounds:
        # Bins of a quarter of the mean, for a message sent at any point within its own bin.
        width = 0.25
        leave = -math.expm1(-width)
        shares = (1 - leave / width, leave**2 / width)
        return Rounds(period=width * self.mean_delay, shares=shares, tail=1 - leave, timed=False)


@mix_kind("threshold")
class ThresholdMix(PoolMix):
    """Sends everything on holding `threshold` messages.

    >>> ThresholdMix(threshold=10).delay_law().keeps
    0
    """

    threshold: Size
    period: None = Field(default=None, repr=False)

    def release(self, pool: Pool) -> int:
        return pool.size

    def closed_form(self) -> Quota:
        return Quota()

    def delay_law(self) -> Flushes:
        return Flushes(threshold=self.threshold, period=self.period, keeps=0)


@mix_kind("threshold-or-timed")
class ThresholdOrTimedMix(ThresholdMix):
    """Sends everything on holding `threshold` messages, and at each multiple of `period`."""

    period: PositiveSeconds  # type: ignore[assignment]


@mix_kind("threshold-pool")
class ThresholdPoolMix(ThresholdMix):
    """On holding `threshold` messages, sends all but `keep` of them, picked at random.

    >>> ThresholdPoolMix(threshold=100, keep=50).delay_law().keeps
    50
    """

    keep: Annotated[int, Field(ge=0)]

    @model_validator(mode="after")
    def _sends_something(self) -> Self:
        if self.keep >= self.threshold:
            raise InputError("keep: should be less than threshold, which counts the whole pool")
        return self

    def release(self, pool: Pool) -> int:
        return pool.size - self.keep

    def closed_form(self) -> Quota:
        return Quota(self.keep)

    def delay_law(self) -> Flushes:
        return Flushes(threshold=self.threshold, period=self.period, keeps=self.keep)


@mix_kind("dynamic-pool")
class DynamicPoolMix(PoolMix):
    """Mixmaster's timed dynamic pool: each `period`, min(n - keep, floor(fraction n)) of n leave.

    >>> DynamicPoolMix(period="15 min", keep=45, fraction=0.65).smallest_pool()
    46
    """

    period: PositiveSeconds
    threshold: None = Field(default=None, repr=False)
    keep: Annotated[int, Field(ge=0)] = 45
    fraction: Annotated[float, Field(gt=0, le=1)] = 0.65

    def release(self, pool: Pool) -> int:
        return int(batch_size(pool.size, self.keep, self.fraction))

    def closed_form(self) -> Quota:
        return Quota(self.keep, self.fraction)

    def smallest_pool(self) -> int:
        return max(self.keep + 1, math.ceil((1 - 1e-9) / self.fraction))

    def delay_law(self) -> Flushes:
        return Flushes(
            threshold=self.threshold, period=self.period, keeps=self.keep, fraction=self.fraction
        )
