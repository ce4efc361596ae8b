"""The streamed, sparse attack against equations 4 and 31 written out as dense matrices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain_traffic import (
    address,
    binomial_pool,
    name,
    observe,
    poisson,
    pool_law,
    threshold_pool,
    through_pool,
    through_threshold,
    zipf_profiles,
)

import netsim
from netsim.solvers.least_squares import departures
from netsim.solvers.rounds import count_rounds
from netsim.trace.system import Cover, Flushes, Rounds

USERS = 5


def counts(rounds, users, size, weights=1, width=USERS):
    table = np.zeros((size, width))
    np.add.at(table, (rounds, users), weights)
    return table


def delay_matrix(law, size):
    chances = np.r_[law.shares, law.shares[-1] * law.tail ** np.arange(1, size)]
    lag = np.subtract.outer(np.arange(size), np.arange(size))
    return np.where(lag >= 0, chances[np.abs(lag)], 0)


def shares(observed, method="least-squares", **options):
    return netsim.attack(observed, method, max_error=np.inf, **options).profiles.to_numpy()


def scattered(rng, size, messages):
    """Unrelated sends and deliveries, in clumps with silence between; every user has both."""
    busy = rng.choice(size - 12, max(size // 4, 30))
    sent = rng.choice(busy, messages) + rng.random(messages)
    delivered = rng.choice(busy, messages) + rng.integers(1, 9, messages)
    users = np.arange(messages) % USERS
    return sent, users, delivered.astype(float), rng.permutation(users)


@st.composite
def laws(draw):
    head = np.array(draw(st.lists(st.sampled_from([0, 0.3, 1]), max_size=5)) + [1.0])  # noqa: RUF005
    tail = draw(st.sampled_from([0, 0.1, 0.5, 0.97]))
    head /= head.sum() + tail / (1 - tail)
    return Rounds(period=1, shares=tuple(head), tail=tail)


@given(
    law=laws(),
    seed=st.integers(0, 99),
    piece=st.sampled_from([None, 17, 50]),
    forgetting=st.sampled_from([1, 1, 0.99, 0.97]),
    cover=st.booleans(),
    unseen=st.booleans(),
)
def test_matches_the_dense_equations(law, seed, piece, forgetting, cover, unseen):
    rng, size = np.random.default_rng(seed), 200
    sent, senders, delivered, receivers = scattered(rng, size, 100)
    starts = np.array([0, 61.25, 140])
    real, loop, mix = rng.uniform(0.1, 0.5, (3, len(starts), USERS)) * cover
    real += not cover
    named = lambda row: {name(user): value for user, value in enumerate(row)}  # noqa: E731
    public = {
        "cover": [
            Cover(start=at, real_share=named(r), loop_share=named(o), mix_dummies=named(m))
            for at, r, o, m in zip(starts, real, loop, mix, strict=True)
        ],
        "arrival": 0.9,
        "seen_deliveries": 0.8,
        "partial": unseen,
    }
    observed = observe(sent, senders, delivered, receivers, size + 0.5, law, piece, **public)

    stretch, delays = np.searchsorted(starts, sent, "right") - 1, delay_matrix(law, size)
    u, loops = (
        0.72 * delays @ counts(sent.astype(int), senders, size, share[stretch, senders])
        for share in (real, loop)
    )
    quarters = np.searchsorted(starts, np.arange(4 * size) / 4, "right") - 1
    dummies = 0.8 * mix[quarters].reshape(size, 4, USERS).mean(axis=1)
    y = counts(delivered.astype(int) - 1, receivers, size) - loops - dummies
    design = np.c_[u, np.ones(size)] if unseen else u
    root = np.sqrt(forgetting ** np.arange(size)[::-1, None])
    expected = np.linalg.lstsq(root * design, root * y)[0][:USERS]

    found = shares(observed, "recursive-least-squares", forgetting=forgetting)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("alpha", [1, 0.5, 0.02])
@pytest.mark.parametrize("users", [5, 150])
def test_blocks_and_sparse_products_change_nothing(monkeypatch, alpha, users):
    from scipy.signal import lfilter

    monkeypatch.setattr(departures, "CELLS_AT_ONCE", 1)
    rng, size = np.random.default_rng(1), 6_000
    sent = np.sort(rng.uniform(0, size, 9_000))
    # Users come and go, so that a block sees only a few of them.
    senders = (sent / size * users + rng.integers(3, size=len(sent))).astype(int) % users
    delivered, receivers = binomial_pool(rng, sent, alpha), (senders + sent.astype(int) % 2) % users
    observed = observe(sent, senders, delivered, receivers, size + 0.5, pool_law(alpha))
    u = lfilter([alpha], [1, alpha - 1], counts(sent.astype(int), senders, size, 1, users), axis=0)
    seen = delivered <= size
    y = counts(delivered[seen].astype(int) - 1, receivers[seen], size, 1, users)
    np.testing.assert_allclose(shares(observed), np.linalg.lstsq(u, y)[0], atol=1e-6)


@pytest.mark.parametrize("keeps", [0, 7, None])
@pytest.mark.parametrize("piece", [None, 23])
def test_a_threshold_pool_matches_the_dense_equations(keeps, piece):
    rng, batch, kept = np.random.default_rng(2), 4, 7 if keeps is None else keeps
    sent, senders = poisson(rng, np.ones(USERS), 60)
    receivers = address(rng, zipf_profiles(rng, USERS, 4), senders)
    delivered = (threshold_pool(rng, sent, batch, kept) + 0.1) + 0.7
    law = Flushes(threshold=batch + kept, keeps=keeps, before=0.1, after=0.7)
    observed = observe(sent, senders, delivered, receivers, 70, law, piece)

    gone = np.isfinite(delivered)
    firings, firing = np.unique(delivered[gone], return_inverse=True)
    entered = ((np.arange(len(sent)) - kept) // batch).clip(0)
    x = counts(entered, senders, len(firings) + 1)[:-1]
    u = delay_matrix(pool_law(batch / (batch + kept)), len(firings)) @ x
    expected = np.linalg.lstsq(u, counts(firing, receivers[gone], len(firings)))[0]
    np.testing.assert_allclose(shares(observed), expected, atol=1e-7)


def test_a_trillion_empty_rounds_change_nothing():
    rng = np.random.default_rng(3)
    sent, senders, delivered, receivers = scattered(rng, 200, 100)

    def twice(gap):
        columns = np.r_[sent, sent + gap], np.tile(senders, 2), np.r_[delivered, delivered + gap]
        return shares(observe(*columns, np.tile(receivers, 2), 2 * gap, pool_law(0.5)))

    np.testing.assert_allclose(twice(1e12), twice(400), atol=1e-9)


@pytest.mark.parametrize("batch", [None, 100])
def test_crowded_rounds_in_single_precision_match_too(batch):
    rng, users = np.random.default_rng(4), 80
    profiles = zipf_profiles(rng, users, 20)
    if batch:
        observed = through_threshold(4, profiles, 600, batch)
    else:
        observed = through_pool(4, np.full(users, 1.2), profiles, 600, alpha=1)
    rounds = count_rounds(observed)
    expected = np.linalg.lstsq(rounds.sent.toarray(), rounds.delivered.toarray())[0]
    np.testing.assert_allclose(shares(observed), expected, atol=1e-6)
