"""Where a message may have gone, as a Markov chain over the firings of the mixes.

A firing is an instant at which messages leave a pool. It has three states: having been `HELD` from
before, arriving `FRESH` at that very instant, and being among those `LEAVING`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, safely_cast_index_arrays
from scipy.sparse.linalg import spsolve_triangular

from netsim.base.arrays import Floats, Ints
from netsim.base.ordering import depths
from netsim.errors import InputError

Mixes = Mapping[str, Mapping[str, Any]]
HELD, FRESH, LEAVING = range(STATES := 3)


def check_model(mixes: Mixes) -> None:
    """Refuse mixes for which the chain would give wrong chances, whatever they held."""
    for facts in mixes.values():
        if _fires_when_full_and_keeps_some(facts) and (facts["route_length"] or 1) > 1:
            raise InputError(
                "entropy does not cover threshold pools on routes of a fixed length; use a timed "
                "pool, or a layered network"
            )


def _fires_when_full_and_keeps_some(facts: Mapping[str, Any]) -> bool:
    return bool(not facts["corrupt"] and facts["threshold"] and facts["keeps"] != 0)


def entropies(stays: pd.DataFrame, mixes: Mixes, end: float) -> "pd.Series[float]":
    """Give by id the entropy of each stay that `is_target`, or NaN if it is not settled by `end`.

    `stays` are rows of a run's hops, with their `size`. Those that `may_go_on` are not
    known to have left the network, even if no later stay of theirs is listed. Some end
    `undelivered`.
    """
    from netsim.metrics.kernel import spread  # Numba is slow to import

    firings, chain, state, entry, this = _chain(stays, mixes, end)
    stays, count = firings.stays, len(firings.time)
    is_output = (stays["left"] < end).to_numpy() & ~stays["may_go_on"].to_numpy()
    is_output[this] = False
    outputs, deliveries = (
        np.bincount(firings.left_at[rows], minlength=count)
        for rows in (is_output, is_output & ~stays["undelivered"].to_numpy())
    )
    exits, delivers, crowds = np.zeros((3, STATES * count))
    exits[state + LEAVING] = outputs / firings.sent
    delivers[state + LEAVING] = deliveries / firings.sent
    crowds[state + LEAVING] = deliveries + firings.dummies

    is_target = stays["is_target"].to_numpy()
    starts, start_of = np.unique(entry[is_target], return_inverse=True)
    bounds, onward = chain.indptr.astype(np.int64), chain.indices.astype(np.int64)
    bits = spread(starts, bounds, onward, chain.data, exits, delivers, crowds)
    return pd.Series(bits[start_of], stays["id"][is_target])


def label_chances(
    stays: pd.DataFrame, mixes: Mixes, end: float, labels: list[Ints]
) -> pd.DataFrame:
    """Give by id, for each packet as it left its last mix, the chance of being each set of ids."""
    firings, chain, state, entry, this = _chain(stays, mixes, end)
    ids, is_last = firings.stays["id"].to_numpy(), firings.stays["left"].notna().to_numpy(copy=True)
    is_first = ~pd.Index(ids).duplicated()
    is_last[this] = False
    entering = [
        np.bincount(entry[is_first & np.isin(ids, label)], minlength=chain.shape[0])
        for label in labels
    ]
    steps = csr_array(-chain.T)
    steps.indices, steps.indptr = safely_cast_index_arrays(steps)  # as older SciPy's solver needs
    mass = spsolve_triangular(steps, np.array(entering, float).T, unit_diagonal=True)
    left_at = firings.left_at[is_last]
    crowd = (firings.sent + firings.dummies)[left_at, None]
    return pd.DataFrame(mass[state[left_at] + LEAVING] / crowd, ids[is_last])


def _chain(
    stays: pd.DataFrame, mixes: Mixes, end: float
) -> tuple["_Firings", csr_array, Ints, Ints, Ints]:
    """Give the firings, the moves, firings' and stays' first states, and the stays that go on."""
    firings = _Firings(stays, mixes, end)
    stays, count = firings.stays, len(firings.time)
    this, following = _successive(stays)
    state = STATES * _order(firings.time, firings.left_at[this], firings.met[following])
    entry = state[firings.met] + np.where(firings.is_fresh, FRESH, HELD)

    # Whoever is still inside at the end waits for a firing at infinity, which leads nowhere.
    past = np.flatnonzero(firings.time < np.inf)
    moves = []
    for origin, chance in zip((HELD, FRESH), firings.chances_to_leave(), strict=True):
        leave, stay = past[chance[past] > 0], past[(chance[past] < 1) & firings.keeps_some[past]]
        moves.append((state[leave] + origin, state[leave] + LEAVING, chance[leave]))
        moves.append((state[stay] + origin, state[stay + 1] + HELD, 1 - chance[stay]))
    sent_by = firings.left_at[this]
    moves.append((state[sent_by] + LEAVING, entry[following], 1 / firings.sent[sent_by]))
    sources, targets, chances = map(np.concatenate, zip(*moves, strict=True))
    chain = csr_array((chances, (sources, targets)), shape=(STATES * count,) * 2)
    return firings, chain, state, entry, this


class _Firings:
    """The firings of each pool, by pool and then by time, and the part that each stay has in them.

    A stay first `met` one firing, perhaps the instant it came (`is_fresh`), and `left_at` that or a
    later one. Each firing `sent` some messages, along with `dummies` of the mix's own.
    """

    def __init__(self, stays: pd.DataFrame, mixes: Mixes, end: float) -> None:
        self._mixes, is_dummy = mixes, (stays["kind"] == "mix-dummy").to_numpy()
        self.stays = stays[~is_dummy]
        arrived, left = (stays[key].to_numpy() for key in ("arrived", "left"))
        times, ranks = _ranked(np.append(arrived, np.where(left < end, left, np.inf)))
        # One integer stands for a pool and a time, so that one sort orders every pool's firings.
        came, went = _pools(stays, mixes) * len(times) + ranks.reshape(2, -1)
        keys, self.left_at = np.unique(went[~is_dummy], return_inverse=True)
        self.time = times[keys % len(times)]
        self.met = keys.searchsorted(came[~is_dummy])
        self.is_fresh = keys[self.met] == came[~is_dummy]
        self.sent = self._count(self.left_at)
        made = np.sort(went[is_dummy])
        self.dummies = made.searchsorted(keys, "right") - made.searchsorted(keys)
        self._kept = (self._count(self.met) - self.sent).cumsum()
        self.keeps_some = self._kept > 0

    def _count(self, firings: Ints) -> Ints:
        return np.bincount(firings, minlength=len(self.time))

    def chances_to_leave(self) -> tuple[Floats, Floats]:
        """Give the chance that a firing takes a message that was held, and one that is fresh."""
        fresh = self._count(self.met[self.is_fresh])
        held = self._kept + self.sent - fresh
        # Where a timer fires or everything leaves, the rule itself says how many fresh ones go.
        fresh_sent = self._count(self.met[self.is_fresh & (self.left_at == self.met)])
        held_sent = (self.sent - fresh_sent).astype(float)
        mix = np.empty(len(self.time), np.int64)
        mix[self.left_at] = self.stays["mix"].cat.codes
        for number, (name, facts) in enumerate(self._mixes.items()):
            # If every firing empties the pool, there is no pick, and so any rule will do.
            if not facts["memoryless"] and (held_sent < held)[mix == number].any():
                raise InputError(
                    "entropy needs mixes that pick at random from all that they hold, and "
                    f"{name!r} ({facts['rule']}) is not known to; measure it with an attack. If "
                    "your own mix does, put `memoryless = True` in its class, and test that with "
                    "netsim.check_mix. A generator function gets a class as the method "
                    "`process(self, node)` of a subclass of netsim.ProcessMix"
                )
            if _fires_when_full_and_keeps_some(facts):
                full = (mix == number) & (fresh > 0) & (held + fresh >= facts["threshold"])
                chance = _chance_when_full(name, facts, held[full], fresh[full], self.sent[full])
                held_sent[full] = held[full] * chance
        return held_sent / held.clip(1), (self.sent - held_sent) / fresh.clip(1)


def _ranked(times: Floats) -> tuple[Floats, Ints]:
    """Do as `np.unique` does with its inverse, but faster for times that are nearly in order."""
    order, ranks = times.argsort(kind="stable"), np.empty(len(times), np.int64)
    is_new = np.append(True, times[order[1:]] != times[order[:-1]])[: len(times)]
    ranks[order] = is_new.cumsum() - 1
    return times[order[is_new]], ranks


def _pools(stays: pd.DataFrame, mixes: Mixes) -> Ints:
    """Number the groups of stays that the observer cannot tell apart within."""
    mix = stays["mix"].cat.codes.to_numpy(np.int64)
    pool = mix
    if length := next(iter(mixes.values()))["route_length"]:
        pool = mix * length + np.where(stays["kind"] == "mix-dummy", length, stays["hop"]) - 1
    if len(sizes := np.unique(stays["size"])) > 1:
        pool = pool * len(sizes) + sizes.searchsorted(stays["size"])
        pool = np.unique(pool, return_inverse=True)[1]
    is_corrupt = np.array([facts["corrupt"] for facts in mixes.values()])[mix]
    return np.where(is_corrupt, pool.max(initial=0) + 1 + np.arange(len(mix)), pool)


def _chance_when_full(
    name: str, facts: Mapping[str, Any], held: Ints, fresh: Ints, sent: Ints
) -> Floats:
    """Give a held message's chance to leave when fresh ones fill a pool, perhaps several times."""
    threshold, keeps = facts["threshold"], facts["keeps"]
    if keeps is not None:
        chance: Floats = 1 - (keeps / threshold) ** (sent / (threshold - keeps))
        return chance
    if (held + fresh > np.maximum(threshold, held + 1)).any():
        raise InputError(
            f"messages reached {name!r} at the instant it fired, and entropy cannot tell which "
            "of them took part; give the links a random latency"
        )
    return sent / (held + fresh)


def _successive(stays: pd.DataFrame) -> tuple[Ints, Ints]:
    """Pair each stay with the same message's next."""
    ids = stays["id"].to_numpy()
    if (stays["hop"].to_numpy() == 1).all():
        return ids[:0], ids[:0]
    order = ids.argsort(kind="stable")
    goes_on = np.diff(ids[order]) == 0
    return order[:-1][goes_on], order[1:][goes_on]


def _order(times: Floats, sources: Ints, targets: Ints) -> Ints:
    """Give each firing a place after all that feed it, even within one instant."""
    at_once = times[sources] == times[targets]
    if (depth := depths(sources[at_once], targets[at_once], len(times))) is None:
        raise InputError(
            "messages go round a cycle of mixes within one instant, so entropy cannot order "
            "them; give the links a latency"
        )
    place = np.empty(len(times), np.int64)
    place[np.lexsort((depth, times))] = np.arange(len(times))
    return place
