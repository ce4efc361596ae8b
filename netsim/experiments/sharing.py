"""Put a sharing model's sender, recipients and monitor into a simulation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.agents.behaviour import Process, Script
from netsim.agents.sharing import (
    RateMonitor,
    Recipient,
    Rule,
    SharingSender,
    WatermarkMonitor,
    check_rates,
)
from netsim.agents.user import User
from netsim.base.settings import seconds
from netsim.errors import InputError, require_known
from netsim.solvers.sharing import SharingModel, solve
from netsim.solvers.sharing.partner import Partner
from netsim.solvers.sharing.untraced import replanned

if TYPE_CHECKING:
    from netsim.watermark import Key


class Sharing:
    """A sharing episode, for `Simulation.add_traffic`. `Episode` reads the run afterwards.

    The sender follows `policy`, by default the model's best, with an epoch every `period` seconds.
    The default plans again once a leak is seen that names nobody.
    Recipients leak at rates drawn from their priors, unless `recipients` gives them behaviours, and
    their leaks surface after `mean_delay` seconds on average. With a `key`, the packets are
    watermarked copies of `contents`, taken in turn, and the monitor looks for the marks.

    >>> import netsim
    >>> model = SharingModel(epochs=10, reward=2, leak_reward=-4, detection=1, false_alarm=0,
    ...                      recipients=[{"names": ["ann", "bo"], "levels": 2}])
    >>> sim = netsim.Simulation(netsim.TimedMix(period=1), seed=1)
    >>> cast = {"ann": Recipient(leak_rate=1), "bo": Recipient(leak_rate=0)}
    >>> sim.add_traffic(Sharing(model, period=60, recipients=cast))
    >>> sim.run(until=600).logs["shares"]["recipient"].value_counts().to_dict()
    {'bo': 9, 'ann': 1}
    """

    def __init__(
        self,
        model: SharingModel,
        policy: Rule | None = None,
        *,
        period: float | str | None = None,
        patience: int = 1,
        wait: bool = False,
        mean_delay: float | str = 0,
        recipients: Mapping[str, Script] | None = None,
        key: "Key | None" = None,
        contents: Sequence[Any] = (),
        sender: str = "sender",
        monitor: str = "monitor",
    ) -> None:
        if period is not None:
            model = model.replace(period=period)
        if model.period is None:
            raise InputError('give the length of an epoch, such as period="1 hour"')
        if not isinstance(patience, int) or patience < 1:
            raise InputError(f"patience is a number of epochs, 1 or more, not {patience!r}")
        if (key is None) != (len(contents) == 0):
            raise InputError("watermarked packets need both a key and contents")
        names = model.names
        if sender == monitor or sender in names or monitor in names:
            raise InputError("the sender, the monitor and the recipients need different names")
        _check_cast(recipients or {}, names, marked=key is not None)
        self.model, self.policy = model, policy or solve(model)
        if self.policy.epochs != model.epochs:
            raise InputError(f"the policy is for {self.policy.epochs} epochs, not {model.epochs}")
        self.duration = model.epochs * model.period
        self._partners, self._given = model.partners(), dict(recipients or {})
        self._names, self._mean_delay = (sender, monitor), seconds(mean_delay)
        self._monitor: Script | None = None
        marks: dict[str, Any] = {} if policy else {"replan": partial(replanned, model)}
        if key is None:
            for each in self._partners:
                check_rates(each.name, float(np.min(each.detection)), each.false_alarm)
        else:
            from netsim.watermark.detection import detect_blind  # only these need Pillow
            from netsim.watermark.embedding import embed_untied as embed  # it records nothing

            self._monitor = WatermarkMonitor(lambda leak: detect_blind(leak, key, names).found())
            marks["content"] = lambda epoch, name: embed(contents[epoch % len(contents)], key, name)
        self._sender = SharingSender(self.policy, model.period, monitor, patience, wait, **marks)

    def behaviours(self, rng: Callable[..., np.random.Generator]) -> Iterator[tuple[str, Script]]:
        """Give each user's name and behaviour.

        :meta private:
        """
        chances = {
            each.name: (_detection(each, rng(f"{each.name} detection")), each.false_alarm)
            for each in self._partners
        }
        yield from zip(
            self._names, (self._send, self._monitor or RateMonitor(chances)), strict=True
        )
        for partner in self._partners:
            if partner.name in self._given:
                yield partner.name, self._given[partner.name]
            else:
                rates = _leak_rates(partner, self.model.epochs, rng(partner.name))
                yield partner.name, Recipient(rates, self._mean_delay)

    def _send(self, user: User) -> Process:
        promise = {
            key: getattr(self.policy, key, None) for key in ("value", "upper_bound", "exact")
        }
        model = self.model.model_dump_json(exclude_defaults=True)
        user.log(
            "sharing",
            model=model,
            patience=self._sender.patience,
            monitor=self._sender.monitor,
            **promise,
        )
        yield from self._sender(user)


def _check_cast(recipients: Mapping[str, Script], names: list[str], *, marked: bool) -> None:
    require_known("recipient", recipients, names)
    for name, behaviour in recipients.items():
        if marked and getattr(behaviour, "detection", None) is not None:
            raise InputError(f"{name!r}: real marks set their own detection; give tamper instead")
        if not marked and getattr(behaviour, "tamper", None):
            raise InputError(
                f"{name!r} has nothing to tamper with; give a key and contents, or give detection"
            )


def _detection(partner: Partner, rng: np.random.Generator) -> float:
    """Draw a detection rate from its prior, which is independent of the leak rate."""
    rates = np.broadcast_to(partner.detection, len(partner.belief))
    return float(rng.choice(rates, p=partner.belief))


def _leak_rates(partner: Partner, epochs: int, rng: np.random.Generator) -> list[float]:
    path = [rng.choice(len(partner.levels), p=partner.belief)]
    while partner.transitions and len(path) < epochs:
        path.append(rng.choice(len(partner.levels), p=partner.transitions[path[-1]]))
    return [partner.levels[level] for level in path]
