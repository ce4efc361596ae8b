"""A behaviour and a mix for plugin.toml. From Python, use them like the built-in ones."""

import netsim


@netsim.behaviour_kind("forwarder")
def forwarder(user, to: str, chance: float = 1.0):
    """Pass some of one's mail on to a friend, a little later."""
    while True:
        yield user.receive()
        if user.rng.random() < chance:
            user.send(to, after=user.rng.exponential(30))


@netsim.mix_kind("oldest-first")
class OldestFirstMix(netsim.PoolMix):
    """Send at most `batch` messages at each firing, those that have waited longest."""

    batch: int = 10

    def release(self, pool):
        return range(min(self.batch, pool.size))
