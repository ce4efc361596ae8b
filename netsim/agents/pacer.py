"""Constant-rate sending, in which a real message takes the place of the next dummy."""

import numpy as np

from netsim.agents.names import MAX_USERS
from netsim.arrays import Bools, Ints
from netsim.network.batch import EMPTY, Batch, join
from netsim.network.stations import OrderedStation, Services
from netsim.trace.codes import DROP, REAL


class Pacer(OrderedStation):
    """The queues of all constant-rate senders. Each of their drop messages marks a slot."""

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self.is_paced = np.zeros(MAX_USERS, bool)
        self._queued = EMPTY

    def takes(self, batch: Batch) -> Bools:
        """Say which messages are slots, or must wait for one."""
        kind = batch["kind"]
        paced: Bools = self.is_paced.take(batch["sender"]) & ((kind == REAL) | (kind == DROP))
        return paced

    def held(self) -> list[Batch]:
        return [self._queued, *super().held()]

    def handle(self, batch: Batch) -> None:
        batch = join([self._queued, batch])
        batch = batch.take(batch["sender"].argsort(kind="stable"))
        is_real = batch["kind"] == REAL
        is_first = np.diff(batch["sender"], prepend=-1) != 0
        user = is_first.cumsum() - 1

        def running_total(counts: Ints | Bools) -> Ints:
            total = counts.cumsum()
            return total - (total - counts)[is_first][user]  # type: ignore[no-any-return]

        # A slot finds the queue empty when it takes the user's balance to a new low. The offset
        # keeps one user's lows from reaching the next.
        offset = user * 2 * len(batch)
        low = np.minimum.accumulate(np.minimum(running_total(2 * is_real - 1), 0) - offset) + offset
        is_dummy = low < np.where(is_first, 0, np.roll(low, 1))
        is_used = ~is_real & ~is_dummy
        used = np.bincount(user, is_used)[user]
        is_sent = is_real & (running_total(is_real) <= used)

        self._queued = batch.compress(is_real & ~is_sent)
        sent, slots = batch.compress(is_sent), batch.compress(is_used)
        sent["waited"] = slots["time"] - sent["time"]
        sent["time"] = sent["sent"] = slots["time"]
        sent["step"] = slots["step"]
        leaving = join([sent, batch.compress(is_dummy)])
        leaving["step"] += 1
        self.pass_on(leaving)
