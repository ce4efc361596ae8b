"""Traffic through mixes in plain NumPy, sharing no code with the engine or the attacks."""

import numpy as np
import pandas as pd

from netsim import Observed, System
from netsim.trace.sightings import Sightings
from netsim.trace.system import Flushes, Rounds


def name(user):
    return f"u{user:04}"


def sightings(times, users, piece=None):
    """Sightings of numbered users, handed out `piece` rows at a time."""
    order = np.lexsort((users, times))
    present = np.flatnonzero(np.bincount(users))
    times, codes = np.asarray(times, float)[order], np.searchsorted(present, users[order])
    size = piece or max(len(times), 1)
    pieces = [
        (times[at : at + size], codes[at : at + size].astype(np.int32))
        for at in range(0, len(times), size)
    ]
    return Sightings(pd.Index(map(name, present), dtype=str), len(times), lambda: iter(pieces))


def observe(sent, senders, delivered, receivers, end, law, piece=None, **public):
    arrived = delivered < end
    return Observed(
        sightings(sent, senders, piece),
        sightings(delivered[arrived], receivers[arrived], piece),
        System(delay=law, **public),
        0,
        end,
    )


def zipf_profiles(rng, users, contacts):
    weights = 1 / np.arange(1, contacts + 1)
    row = np.r_[weights / weights.sum(), np.zeros(users - contacts)]
    return np.array([rng.permutation(row) for _ in range(users)])


def poisson(rng, rates, end, start=0):
    """Times and users of Poisson streams, in order of time."""
    users = rng.permutation(
        np.repeat(np.arange(len(rates)), rng.poisson(np.multiply(rates, end - start)))
    )
    return np.sort(rng.uniform(start, end, len(users))), users


def address(rng, profiles, senders):
    ladder = (np.cumsum(profiles, axis=1) + np.arange(len(profiles))[:, None]).ravel()
    return np.searchsorted(ladder, senders + rng.random(len(senders))) % profiles.shape[1]


def pool_law(alpha, period=1):
    return Rounds(period=period, shares=(alpha,), tail=1 - alpha)


def binomial_pool(rng, sent, alpha, period=1):
    return (sent // period + rng.geometric(alpha, len(sent))) * period


def threshold_pool(rng, sent, batch, keeps=0):
    """Delivery times when `batch` messages picked at random leave a pool of `batch + keeps`."""
    delivered, pool = np.full(len(sent), np.inf), np.arange(keeps)
    for last in range(keeps + batch, len(sent) + 1, batch):
        pool = rng.permutation(np.r_[pool, last - batch : last])
        delivered[pool[:batch]], pool = sent[last - 1], pool[batch:]
    return delivered


def through_pool(seed, rates, profiles, end, alpha=0.5):
    rng = np.random.default_rng(seed)
    sent, senders = poisson(rng, rates, end)
    delivered, receivers = binomial_pool(rng, sent, alpha), address(rng, profiles, senders)
    return observe(sent, senders, delivered, receivers, end, pool_law(alpha))


def through_threshold(seed, profiles, rounds, batch=10):
    rng = np.random.default_rng(seed)
    senders = rng.integers(len(profiles), size=rounds * batch)
    sent = np.arange(len(senders), dtype=float)
    delivered, receivers = sent // batch * batch + batch - 1, address(rng, profiles, senders)
    return observe(
        sent, senders, delivered, receivers, len(sent), Flushes(threshold=batch, keeps=0)
    )


def table(frame, shape):
    """An estimate's table as an array over all numbered users."""
    rows, columns = (list(map(name, range(size))) for size in shape)
    return frame.reindex(index=rows, columns=columns, fill_value=0).to_numpy()


def with_replies(seed, rates, profiles, end, chance, think, alpha=0.5):
    """A binomial pool whose users answer their mail. Also gives the realised profiles."""
    rng = np.random.default_rng(seed)
    sent, senders = poisson(rng, rates, end)
    receivers, generations = address(rng, profiles, senders), []
    while len(sent):
        delivered = binomial_pool(rng, sent, alpha)
        generations.append((sent, senders, delivered, receivers))
        sent = delivered + rng.exponential(think, len(sent))
        answered = (rng.random(len(sent)) < chance) & (sent < end)
        sent, senders, receivers = sent[answered], receivers[answered], senders[answered]
    columns = [np.concatenate(column) for column in zip(*generations, strict=True)]
    realised = np.zeros_like(profiles)
    np.add.at(realised, (columns[1], columns[3]), 1)
    return observe(*columns, end, pool_law(alpha)), realised / realised.sum(axis=1, keepdims=True)
