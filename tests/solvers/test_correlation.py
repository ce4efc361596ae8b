"""Flow matching, inbox correlation and the intersection attack."""

import numpy as np
import pandas as pd
import pytest

import netsim
from netsim.solvers.correlation.statistic import partner_chance
from netsim.solvers.rounds.delays import quantiles_of
from netsim.trace.sightings import Sightings
from netsim.trace.system import Cover, Rounds, System

METHODS = ["flow-matching", "inbox-correlation", "intersection"]
ERLANG = System(
    delay=Rounds(period=0.03, timed=False),
    delay_quantiles=quantiles_of(np.random.default_rng(0).gamma(3, 0.05, 50_000)),
)


def observe(sends, deliveries, end, system=ERLANG):
    """Take each side as {user: times}."""
    sides = [
        Sightings.of(
            np.concatenate(list(side.values())),
            np.repeat(list(side), [len(times) for times in side.values()]),
        ).between(0, end)
        for side in (sends, deliveries)
    ]
    return netsim.Observed(*sides, system, 0, end)


def poisson(rng, rate, start, end):
    return rng.uniform(start, end, rng.poisson(rate * (end - start)))


def delayed(rng, times):
    return times + rng.gamma(3, 0.05, len(times))


def links(observed, method):
    return set(map(tuple, netsim.attack(observed, method).links()[["sender", "receiver"]].values))


def looping(users):
    shares = {name: dict.fromkeys(users, 1.0) for name in ("loop_share", "slot_share")}
    cover = Cover(real_share=dict.fromkeys(users, 0.0), pace=dict.fromkeys(users, 50), **shares)
    return ERLANG.model_copy(update={"cover": (cover,)})


def test_streams_are_named_long_before_they_are_linked():
    rng = np.random.default_rng(1)
    sends = {f"s{n:03}": poisson(rng, 50, -1, 10) for n in range(200)}
    observed = observe(sends, {f"c{k[1:]}": delayed(rng, t) for k, t in sends.items()}, 10)
    early = netsim.attack(observed.between(0, 3), "flow-matching")
    named = early.main_contacts()
    is_right = named.index.str[1:] == named.str[1:]
    assert is_right.mean() > 0.9
    assert 0.5 < early.diagnostics["confidence"].mean() <= is_right.mean()
    found = links(observed, "flow-matching")
    assert len({pair for pair in found if pair[0][1:] == pair[1][1:]}) == 200 >= 0.95 * len(found)


def test_streams_that_all_find_a_partner_are_linked_sooner_and_unrelated_ones_never():
    rng = np.random.default_rng(1)
    sends, others = ({f"s{n:03}": poisson(rng, 50, -1, 4) for n in range(200)} for _ in range(2))
    found, accused = (
        links(
            observe(sends, {f"c{k[1:]}": delayed(rng, t) for k, t in side.items()}, 4),
            "flow-matching",
        )
        for side in (sends, others)
    )
    assert sum(sender[1:] == client[1:] for sender, client in found) > max(150, 0.95 * len(found))
    assert not accused


def test_short_downloads_are_found_in_a_long_quiet_log():
    rng = np.random.default_rng(2)
    starts = rng.uniform(0, 80_000, 50)
    sends = {f"s{n}": poisson(rng, 50, start, start + 10) for n, start in enumerate(starts)}
    observed = observe(sends, {f"c{k[1:]}": delayed(rng, t) for k, t in sends.items()}, 86_400)
    assert links(observed, "flow-matching") == {(f"s{n}", f"c{n}") for n in range(50)}


def filled_with_loops(rng, messages, end, users=12):
    """Every user sends 50 packets a second, which come back unless a message takes the slot."""
    sends = {f"u{n}": np.sort(poisson(rng, 50, -1, end)) for n in range(users)}
    inboxes = {name: [] for name in sends}
    for name, slots in sends.items():
        receiver, times = messages.get(name, (name, np.empty(0)))
        is_real = np.isin(np.arange(len(slots)), slots.searchsorted(times))
        inboxes[name].append(delayed(rng, slots[~is_real]))
        inboxes[receiver].append(delayed(rng, slots[is_real]))
    inboxes = {name: np.concatenate(parts) for name, parts in inboxes.items()}
    return observe(sends, inboxes, end, looping(sends))


def test_a_download_shows_through_loops():
    rng = np.random.default_rng(3)
    observed = filled_with_loops(rng, {"u0": ("u1", np.arange(100, 120, 0.001))}, 300)
    assert links(observed, "flow-matching") == {("u0", "u1")}


def test_a_message_displaces_a_loop_and_shows_its_direction():
    rng = np.random.default_rng(4)
    writes = {"u0": ("u1", poisson(rng, 0.3, 0, 2000)), "u3": ("u2", poisson(rng, 0.3, 0, 2000))}
    observed = filled_with_loops(rng, writes, 2000, users=6)
    assert links(observed, "inbox-correlation") == {("u0", "u1"), ("u3", "u2")}


def test_chats_are_linked_and_a_third_users_contacts_are_not():
    rng, inboxes = np.random.default_rng(5), {}
    for n in range(0, 30, 6):
        sessions = rng.uniform(0, 20_000, (30, 1)) + rng.exponential(5, (30, 8)).cumsum(axis=1)
        inboxes[f"u{n}"], inboxes[f"u{n + 1}"] = sessions[:, ::2].ravel(), sessions[:, 1::2].ravel()
        circulars, online = poisson(rng, 0.02, 0, 20_000), rng.uniform(0, 20_000, (30, 1))
        for k in (2, 3):
            inboxes[f"u{n + k}"] = circulars
            inboxes[f"u{n + k + 2}"] = (online + rng.uniform(0, 40, (30, 4))).ravel()
    sends = {name: poisson(rng, 0.01, 0, 20_000) for name in inboxes}
    observed = observe(sends, {k: delayed(rng, t) for k, t in inboxes.items()}, 20_000)
    chats = {(f"u{n + k}", f"u{n + 1 - k}") for n in range(0, 30, 6) for k in (0, 1)}
    assert links(observed, "inbox-correlation") == chats


@pytest.mark.parametrize(("q", "k"), [(0.5, 4), (0.8, 10), (0.3, 2)])
def test_candidates_shrink_as_the_closed_form_says(q, k):
    rng, users, rounds = np.random.default_rng(6), 200, 400
    online = {f"s{n}": np.flatnonzero(rng.random(rounds) < q) for n in range(users)}
    sends = {name: when + 0.5 for name, when in online.items()}
    deliveries = {f"r{s}": rng.choice(when, k, replace=False) + 1.0 for s, when in online.items()}
    observed = observe(sends, deliveries, rounds + 0.5, System(delay=Rounds(period=1)))
    remaining = list(netsim.attack(observed, "intersection").diagnostics["candidates"].values())
    assert min(remaining) >= 1
    assert np.mean(remaining) == pytest.approx(1 + (users - 1) * q**k, rel=0.06)


def _bursts(rng):
    return (poisson(rng, 0.02, 0, 1000)[:, None] + rng.exponential(0.3, (1, 8))).ravel()


def _rhythm(rng):
    times = poisson(rng, 0.6, 0, 1000)
    return times[times % 100 < 30]


def _heartbeat(rng):
    return np.arange(rng.uniform(0, 2), 1000, 2) + rng.normal(0, 0.05)


def _one_burst(rng):
    return rng.uniform(0, 100) + rng.uniform(0, 0.1, 10)


@pytest.mark.parametrize("method", METHODS)
def test_unrelated_traffic_links_nothing(method):
    alarms = 0
    for habit in (_bursts, _rhythm, _heartbeat, _one_burst):
        for seed in range(5):
            rng = np.random.default_rng(seed)
            sides = [{f"u{n}": habit(rng) for n in range(20)} for _ in range(2)]
            alarms += bool(links(observe(*sides, 1000), method))
    assert alarms <= 1


def test_inbox_correlation_needs_users_who_do_both():
    observed = observe({"a": np.ones(1)}, {"b": np.ones(1)}, 2)
    with pytest.raises(netsim.InputError, match="both send and receive"):
        netsim.attack(observed, "inbox-correlation")
    assert not links(observed, "flow-matching") | links(observed, "intersection")


def test_a_server_shares_its_profile_among_its_downloads():
    rng = np.random.default_rng(7)
    streams = {f"c{n}": poisson(rng, 50, 30 * n, 30 * n + 20) for n in range(3)}
    sends = {"server": np.concatenate(list(streams.values()))}
    observed = observe(sends, {k: delayed(rng, t) for k, t in streams.items()}, 100)
    profile = netsim.attack(observed, "flow-matching").profiles.loc["server"]
    assert profile.tolist() == pytest.approx([1 / 3] * 3, abs=0.1)


def test_the_default_attack_names_real_nym_clients_in_three_seconds(shared):
    logs = [pd.read_parquet(shared(f"nym/{side}.parquet")) for side in ("sends", "deliveries")]
    pairs = pd.read_csv(shared("nym/pairs.csv"))[:200]
    logs = [log[(log["time"] < 3) & log["user"].isin(pairs.values.ravel())] for log in logs]
    named = netsim.attack(netsim.observe(*logs)).main_contacts()
    assert (named[pairs["server"]].to_numpy() == pairs["client"]).mean() >= 0.98


def test_a_chat_shows_through_loops_within_minutes():
    rng = np.random.default_rng(8)
    turns = rng.exponential(8, 150).cumsum()
    observed = filled_with_loops(rng, {"u0": ("u1", turns[::2]), "u1": ("u0", turns[1::2])}, 900, 4)
    assert links(observed, "inbox-correlation") == {("u0", "u1"), ("u1", "u0")}


def test_padded_polls_link_nothing_until_the_gateway_is_corrupt():
    def linked(observer):
        sim = netsim.Simulation(**netsim.load_preset("loopix") | {"observer": observer}, seed=1)
        sim.add_traffic(netsim.Population(users=10, rate=0.1, contacts=1))
        return links(sim.run(until=600).observed, "auto")

    assert not linked(netsim.Observer())
    assert len(linked(netsim.Observer(corrupt=[f"gateway{n}" for n in (1, 2, 3, 4)]))) == 10


@pytest.mark.parametrize("method", METHODS)
def test_users_who_keep_the_same_hours_are_not_linked(method):
    rng, day = np.random.default_rng(9), 86_400
    law = quantiles_of(rng.exponential(7200, 50_000))
    system = System(delay=Rounds(period=1800, timed=False), delay_quantiles=law)

    def hours(n):
        return day * (rng.integers(8, size=400) + n % 3 / 3) + rng.normal(0, 7200, 400)

    sends = {f"u{n}": hours(n) for n in range(21)}
    inboxes = {f"u{n}": hours(n) + rng.exponential(7200, 400) for n in range(21)}
    assert not links(observe(sends, inboxes, 8 * day, system), method)


@pytest.mark.parametrize("method", ["flow-matching", "intersection"])
def test_a_group_that_writes_after_the_same_alerts_is_not_linked_for_that(method):
    rng = np.random.default_rng(10)
    alerts = rng.uniform(0, 2000, (4, 80))
    sends, inboxes = (
        {f"u{n}": rng.choice(alerts[n % 4], 60) + rng.exponential(0.05, 60) for n in range(24)}
        for _ in range(2)
    )
    assert not links(observe(sends, {k: delayed(rng, t) for k, t in inboxes.items()}, 2000), method)


def test_long_messages_in_a_ring_are_linked_only_the_way_that_they_go():
    rng = np.random.default_rng(11)
    ring = {(f"u{n}", f"u{(n + 1) % 8}") for n in range(8)}
    packets = np.arange(8) / 25
    writes = {
        one: (to, np.ravel(rng.uniform(0, 499, (100, 1)) + packets)) for one, to in sorted(ring)
    }
    assert links(filled_with_loops(rng, writes, 500, users=8), "inbox-correlation") == ring


@pytest.mark.parametrize("mean", [0, 1.5, 3])
def test_the_best_score_is_the_partner_as_often_as_is_claimed(mean):
    z = np.random.default_rng(0).normal(size=(2000, 40))
    z[:, 0] += mean
    best = z.argmax(axis=1)
    assert partner_chance(z, best).mean() == pytest.approx(np.mean(best == 0) - 1 / 40, abs=0.05)


def test_the_best_of_ten_noisy_scores_counts_for_under_half_a_guess():
    tables = np.random.default_rng(0).normal(size=(200, 10, 10))
    assert np.mean([partner_chance(z, z.argmax(axis=1)) for z in tables]) < 1 / 10 / 2
