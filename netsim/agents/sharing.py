"""A sender who shares packets by a policy, recipients who may leak them, and a monitor.

Packets, leaks and alarms are ordinary messages, so the network may delay, reorder or lose them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from netsim.agents.behaviour import Process
from netsim.agents.user import User
from netsim.errors import InputError


class Rule(Protocol):
    """What a sharing sender is handed: a solver's policy, or anything with these two members."""

    epochs: int

    def decide(self, shares: Iterable[tuple[int, str, str]], epoch: int) -> list[str]:
        """Name who gets this epoch's packet, after `shares` of (epoch, recipient, outcome)."""


@dataclass(frozen=True)
class SharedCopy:
    """One recipient's copy of an epoch's `content`. `detection` is what tampering has left."""

    sender: str
    monitor: str
    epoch: int
    recipient: str
    content: Any = field(default=None, repr=False)
    detection: float | None = None


class Notice(NamedTuple):
    """The sender tells its monitor of a packet to watch for."""

    epoch: int
    recipient: str


class Alarm(NamedTuple):
    """The monitor tells the sender that a packet seems to have leaked."""

    epoch: int
    recipient: str


class Untraced(NamedTuple):
    """The monitor tells the sender that an epoch's packet has leaked, and names nobody."""

    epoch: int


def outcome(alarmed: bool, age: int, patience: int) -> str:
    """Say what a sender makes of a packet `age` epochs old. A late alarm overturns "quiet"."""
    return "alarm" if alarmed else "quiet" if age >= patience else "pending"


@dataclass(frozen=True)
class SharingSender:
    """Every `period` seconds from time 0, share a packet with whomever the policy names.

    A packet with no alarm counts as quiet after `patience` epochs. With `wait`, a recipient gets
    nothing while its last packet is pending. `content(epoch, recipient)` makes each copy.
    Once a leak is untraced, `replan` decides in the policy's place, and is told of that outcome.
    It writes the logs "shares", "alarms" and "untraced".
    """

    policy: Rule
    period: float
    monitor: str = "monitor"
    patience: int = 1
    wait: bool = False
    content: Callable[[int, str], Any] = field(default=lambda epoch, recipient: None, repr=False)
    replan: Callable[[list[tuple[int, str, str]], int], list[str]] | None = None

    def __call__(self, user: User) -> Process:
        alarmed: dict[tuple[int, str], bool] = {}
        untraced: set[int] = set()
        for epoch in range(self.policy.epochs):
            due = user.wait_until(epoch * self.period)
            while not due.processed:
                arrival = user.receive()
                if arrival in (yield arrival | due):
                    self._note(user, arrival.value, alarmed, untraced)
            shares = [
                (sent, name, outcome(alarm, epoch - sent, self.patience))
                for (sent, name), alarm in alarmed.items()
            ]
            held = {name for _, name, result in shares if self.wait and result == "pending"}
            decide: Callable[..., list[str]] = self.policy.decide
            if self.replan and untraced:
                decide = self.replan
                for at, (sent, name, result) in enumerate(shares):
                    if sent in untraced and result != "alarm":
                        shares[at] = sent, name, "untraced"
            for name in decide(shares, epoch):
                if name not in held:
                    packet = SharedCopy(
                        user.name, self.monitor, epoch, name, self.content(epoch, name)
                    )
                    message = user.send(name, payload=packet)
                    user.send(self.monitor, payload=Notice(epoch, name))
                    user.log("shares", epoch=epoch, recipient=name, message=message)
                    alarmed[epoch, name] = False
        while True:
            self._note(user, (yield user.receive()), alarmed, untraced)

    @staticmethod
    def _note(user: User, message: Any, alarmed: dict[Any, bool], untraced: set[int]) -> None:
        alarm = message.payload
        if isinstance(alarm, Untraced):
            untraced.add(alarm.epoch)
            user.log("untraced", sender=user.name, epoch=alarm.epoch)
        elif isinstance(alarm, Alarm) and alarmed.get(alarm) is False:
            alarmed[alarm] = True
            user.log("alarms", epoch=alarm.epoch, recipient=alarm.recipient)


def leak(
    user: User,
    packet: SharedCopy,
    *,
    content: Any = None,
    detection: float | None = None,
    after: float = 0,
) -> None:
    """Pass a packet on to where its monitor is watching, and record that in the log "leaks".

    A recipient who tampers gives the altered `content` or, for a monitor on given rates, the
    chance of `detection` that is left. The leak surfaces `after` some seconds.
    """
    copy = replace(
        packet, content=packet.content if content is None else content, detection=detection
    )
    user.send(packet.monitor, payload=copy, after=after)
    user.log("leaks", sender=packet.sender, epoch=packet.epoch, recipient=packet.recipient)


@dataclass(frozen=True)
class Recipient:
    """Leak each packet with chance `leak_rate`: 0 is honest, and a list has a rate for each epoch.

    A leak surfaces after an exponential time of `mean_delay` seconds. `tamper(content, rng)` alters
    it first; `detection` stands for tampering when the monitor runs on given rates.
    """

    leak_rate: float | Sequence[float] = 0
    mean_delay: float = 0
    tamper: Callable[[Any, np.random.Generator], Any] | None = None
    detection: float | None = None

    def __post_init__(self) -> None:
        chances = np.append(self.leak_rate, self.detection or 0)
        if len(chances) < 2 or not (
            ((chances >= 0) & (chances <= 1)).all() and self.mean_delay >= 0
        ):
            raise InputError("leak_rate and detection go from 0 to 1, and mean_delay from 0 up")

    def __call__(self, user: User) -> Process:
        rates = np.atleast_1d(self.leak_rate)
        while True:
            packet = (yield user.receive()).payload
            if isinstance(packet, SharedCopy):
                draw, delay = user.rng.random(), user.rng.exponential(self.mean_delay)
                if draw < rates[min(packet.epoch, len(rates) - 1)]:
                    content = self.tamper(packet.content, user.rng) if self.tamper else None
                    leak(user, packet, content=content, detection=self.detection, after=delay)


def check_rates(name: str, detection: float, false_alarm: float) -> None:
    """Refuse rates that a `RateMonitor` cannot have."""
    if not 0 <= false_alarm <= detection <= 1:
        raise InputError(f"for {name!r}, detection must be at least false_alarm")


@dataclass(frozen=True)
class RateMonitor:
    """Raise alarms at given rates: `rates[recipient]` is (detection, false_alarm).

    It cannot know that a packet was kept, so every packet risks a false alarm, and a leak adds the
    chance (detection - false_alarm) / (1 - false_alarm). A leak that it would have caught but
    for tampering is reported as untraced.
    """

    rates: Mapping[str, tuple[float, float]]

    def __post_init__(self) -> None:
        for name, rates in self.rates.items():
            check_rates(name, *rates)

    def __call__(self, user: User) -> Process:
        while True:
            message = yield user.receive()
            seen = message.payload
            if not isinstance(seen, Notice | SharedCopy):
                continue
            detection, false_alarm = self.rates[seen.recipient]
            if isinstance(seen, Notice):
                sender, alarm = message.sender, user.rng.random() < false_alarm
            else:
                left = detection if seen.detection is None else seen.detection
                draw = user.rng.uniform(false_alarm, 1)
                sender, alarm = seen.sender, draw < left
                if left <= draw < detection:
                    user.send(sender, payload=Untraced(seen.epoch))
            if alarm:
                user.send(sender, payload=Alarm(seen.epoch, seen.recipient))


@dataclass(frozen=True)
class WatermarkMonitor:
    """Raise an alarm for each name that `trace(content)` finds in a leak.

    It recognises which epoch's packet leaked, but learns whose copy it was only from the content.
    A leak that names nobody is reported as untraced.
    """

    trace: Callable[[Any], Iterable[str]] = field(repr=False)

    def __call__(self, user: User) -> Process:
        while True:
            seen = (yield user.receive()).payload
            if isinstance(seen, SharedCopy):
                names = list(self.trace(seen.content))
                for name in names:
                    user.send(seen.sender, payload=Alarm(seen.epoch, name))
                if not names:
                    user.send(seen.sender, payload=Untraced(seen.epoch))
