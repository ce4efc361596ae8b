"""Users who answer their mail."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from netsim.agents.behaviour import Process
from netsim.agents.habits import Presence, Sessions
from netsim.agents.user import User
from netsim.base.plugins import behaviour_kind
from netsim.base.settings import Probability, Settings
from netsim.network.links import Delay, delay_quantiles


@behaviour_kind("reply")
class Reply(Settings):
    """Answer each message with a `chance`, after thinking.

    A number for `think` is the mean of an exponential time; a frozen SciPy distribution gives any
    other. With `online`, the user reads and answers only during its sessions.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.TimedMix(period=1), seed=1)
    >>> sim.add_user("alice", netsim.Poisson({"bob": 1}))
    >>> sim.add_user("bob", Reply(chance=0.5, think=30))
    >>> round(float(sim.run(until=20_000).messages["reply_to"].notna().mean()), 1)
    0.3
    """

    names_users: ClassVar[bool] = False
    chance: Probability = 0.5
    think: Delay = 60.0
    online: Sessions | None = None

    def __call__(self, user: User) -> Process:
        presence = self.online and Presence(self.online, user)
        for draw, think in self._draws(user.rng):
            message = yield user.receive()
            if draw < self.chance:
                if presence:
                    now = user.env.now
                    think = presence.next_online(presence.next_online(now) + think) - now
                user.send(message.sender, reply_to=message, after=think)

    def _draws(self, rng: np.random.Generator) -> Iterator[tuple[float, float]]:
        count = 4
        while True:
            draws, shares = rng.random((2, count))
            if isinstance(self.think, float):
                thinks = -self.think * np.log1p(-shares)
            else:
                thinks = delay_quantiles(self.think, shares)
            yield from zip(draws.tolist(), thinks.tolist(), strict=True)
            count = min(2 * count, 512)
