"""Least squares on runs of the engine, against the traffic that the runs were given."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import expon

import netsim
from netsim import Dummies, Network, Observer
from netsim.solvers.rounds import count_rounds

USERS = [f"user{number}" for number in range(1, 9)]


class Uniform(netsim.DelayMix):
    def departures(self, arrivals, random):
        return arrivals + 2 * random()


class Half(netsim.PoolMix):
    def release(self, pool):
        return (pool.size + 1) // 2


class NewestFirst(netsim.PoolMix):
    def release(self, pool):
        return range(pool.size // 2, pool.size)


MIXES = {
    "timed": netsim.TimedMix(period=1),
    "binomial": netsim.BinomialPoolMix(period=1, alpha=0.5),
    "general": netsim.GeneralPoolMix(period=1, law=[0.2, 0.5, 0.3]),
    "continuous": netsim.ContinuousMix(mean_delay=1),
    "threshold": netsim.ThresholdMix(threshold=10),
    "either": netsim.ThresholdOrTimedMix(threshold=8, period=1),
    "pool": netsim.ThresholdPoolMix(threshold=15, keep=5),
    "dynamic": netsim.DynamicPoolMix(period=1, keep=4),
    "own delay": Uniform(),
    "own count": Half(threshold=12),
    "own choice": NewestFirst(period=1),
}
LAYERS = netsim.Stratified(layers=3, width=2, latency=expon(scale=0.05), loss=0.02)
GRAPH = netsim.GraphNetwork(graph=[("a", "b"), ("a", "c"), ("b", "c")], latency=0.1)
SETTINGS = {
    "latency": ({"network": Network(latency=0.3)}, "binomial", "pool"),
    "random latency": ({"network": Network(latency=expon(scale=0.3))}, "timed", "threshold"),
    "loss": ({"network": Network(loss=0.15)}, "continuous", "pool", "dynamic"),
    "queues": ({"network": Network(bandwidth=9)}, "binomial", "threshold"),
    "outage": ({"network": Network(outages=[{"mix": "mix", "start": 900, "end": 2e3}])}, "timed"),
    "cascade": ({"network": netsim.Cascade(length=2)}, "pool", "own choice"),
    "parallel": ({"network": netsim.ParallelCascades(length=2)}, "threshold"),
    "layers": ({"network": LAYERS}, "binomial", "continuous"),
    "free route": ({"network": netsim.FreeRoute(size=3, hops=2, latency=0.05)}, "binomial"),
    "graph": ({"network": GRAPH}, "continuous"),
    "dummies": ({"dummies": Dummies(senders=0.5, receivers=0.3)}, "binomial", "threshold"),
    "lost dummies": ({"dummies": Dummies(receivers=2), "network": Network(loss=0.2)}, "timed"),
    "schedule": ({"dummies": [Dummies(senders=1, receivers=1, start=3000)]}, "binomial"),
    "loops and drops": ({"dummies": Dummies(loops=0.3, drops=0.5)}, "continuous", "dynamic"),
    "hidden": ({"dummies": Dummies(senders=1), "observer": Observer(knows_dummies=False)}, "timed"),
    "some users": ({"observer": Observer(users=USERS[:6])}, "binomial", "threshold", "dynamic"),
    "misses": ({"observer": Observer(miss=0.25)}, "binomial", "pool"),
    "jitter": ({"observer": Observer(jitter=0.3)}, "timed", "threshold"),
    "resolution": ({"observer": Observer(resolution=2)}, "timed", "threshold"),
    "window": ({"observer": Observer(start=1000.4, end=7000.3)}, "binomial", "pool"),
}


def simulate(mix, *behaviours, until=8_000, seed=1, **settings):
    simulation = netsim.Simulation(MIXES[mix], seed=seed, **settings)
    simulation.add_traffic(netsim.Population(users=len(USERS), rate=0.75, contacts=2))
    for user in USERS:
        simulation.add_user(user, *behaviours)
    return simulation.run(until=until)


def truth(run, like):
    rates = run.rates.pivot(index="sender", columns="receiver", values="rate")
    return rates.div(rates.sum(axis=1), axis=0).reindex_like(like).fillna(0).to_numpy()


def assert_unbiased(run):
    """A wrong delay law shrinks or shifts every profile, by many standard errors."""
    estimate = netsim.attack(run.observed, "least-squares")
    misses = estimate.profiles.to_numpy() - truth(run, estimate.profiles)
    errors = estimate.errors.to_numpy()
    assert errors.mean() < 0.04
    assert np.sqrt(np.mean((misses / errors) ** 2)) < 1.35


@pytest.mark.parametrize("mix", MIXES)
def test_every_mix(mix):
    assert_unbiased(simulate(mix))


@pytest.mark.parametrize(
    ("setting", "mix"), [(name, mix) for name, (_, *mixes) in SETTINGS.items() for mix in mixes]
)
def test_networks_cover_and_flawed_observers(setting, mix):
    assert_unbiased(simulate(mix, **SETTINGS[setting][0]))


def test_constant_rate_senders():
    assert_unbiased(simulate("binomial", netsim.ConstantRate(rate=1.5)))


@pytest.mark.parametrize("miss", [0, 0.3])
def test_a_slot_is_real_as_often_as_predicted(miss):
    simulation = netsim.Simulation(
        netsim.TimedMix(period=1e-4),
        seed=1,
        dummies=Dummies(loops={"ann": 0.3}),
        observer=Observer(miss=miss),
    )
    simulation.add_user("ann", netsim.Poisson({"bob": 0.6}), netsim.ConstantRate(rate=1))
    run = simulation.run(until=30_000)
    predicted = count_rounds(run.observed).real.sum(axis=1)
    rounds, sent = count_rounds(run.observed).rounds, run.messages.query("kind == 'real'")["sent"]
    slots = pd.DataFrame({"predicted": predicted, "real": np.isin(rounds, sent // 1e-4)})
    slots = slots[predicted > 0]
    means = slots.groupby(pd.qcut(slots["predicted"], 4)).mean()
    assert np.ptp(means["predicted"]) > 0.2
    np.testing.assert_allclose(means["real"], means["predicted"], atol=0.025)


def test_senders_who_keep_perfect_time_give_nothing_away():
    run = simulate("timed", netsim.ConstantRate(rate=1, regular=True), until=500)
    estimate = netsim.attack(run.observed, "least-squares")
    assert estimate.unsure.tolist() == USERS


def test_the_error_falls_as_one_over_time_through_three_layers():
    simulation = netsim.Simulation(MIXES["continuous"], LAYERS, seed=2)
    simulation.add_traffic(netsim.Population(users=30, rate=0.5, contacts=3))
    run, times = simulation.run(until=32_000), [2_000, 8_000, 32_000]
    errors = [
        netsim.attack(run.observed.between(0, time), "least-squares").score(run).mse
        for time in times
    ]
    assert np.polyfit(np.log(times), np.log(errors), 1)[0] == pytest.approx(-1, abs=0.07)


def test_the_public_law_does_not_depend_on_who_writes_to_whom():
    def system(receivers, seed):
        def script(user):
            yield user.send_many(np.arange(1, 2_000) ** 0.9, receivers)

        simulation = netsim.Simulation(MIXES["pool"], LAYERS, seed=seed)
        simulation.add_user("ann", script)
        return simulation.run(until=1_000).observed.system

    assert system("bob", 1) == system("cy", 2)


@pytest.mark.parametrize("budget", [0, 250])
def test_the_papers_set_up_meets_equation_6(budget):
    senders, receivers = np.tril_indices(100)
    names, rate, rounds = np.array([f"{n:03}" for n in range(100)]), 500 / len(senders), 4_000
    sending, receiving = rate * np.bincount(senders), rate * np.bincount(receivers)
    dummies = Dummies(
        senders=dict(zip(names, sending * budget / 500, strict=True)),
        receivers=dict(zip(names, receiving * budget / 500, strict=True)),
    )
    simulation = netsim.Simulation(MIXES["binomial"], seed=1, dummies=dummies)
    rates = {"sender": names[senders], "receiver": names[receivers], "rate": rate}
    simulation.add_traffic(netsim.RateTable(pd.DataFrame(rates)))
    run = simulation.run(until=rounds)
    estimate = netsim.attack(run.observed, "least-squares", max_error=np.inf)

    shares, more = truth(run, estimate.profiles), 1 + budget / 500
    by_sender = more / sending * (1 - sending / 500)
    by_receiver = more * receiving - 5 / 9 * (sending / more) @ shares**2
    theory = 3 * np.outer(by_sender, by_receiver) / rounds
    assert theory.mean() * rounds == pytest.approx({0: 7.7428, 250: 17.5288}[budget], rel=1e-4)
    misses = estimate.profiles.to_numpy() - shares
    # Inverting a sample's Gram matrix costs a little more, in proportion to senders / rounds.
    assert np.mean(misses**2 / theory) == pytest.approx(1.04, abs=0.05)
    assert np.mean(np.abs(misses) < 1.96 * estimate.errors) == pytest.approx(0.95, abs=0.01)


def test_the_recursive_form_follows_a_switch():
    simulation = netsim.Simulation(MIXES["binomial"], seed=1)
    change = netsim.Change(at=5_000, to={"di": 1})
    simulation.add_user("ann", netsim.Poisson({"cy": 1}, change=[change]))
    simulation.add_user("bob", netsim.Poisson({"cy": 1, "di": 1}))
    observed = simulation.run(until=10_000).observed
    recent = netsim.attack(observed, "recursive-least-squares").profiles
    whole = netsim.attack(observed, "least-squares").profiles
    assert recent.loc["ann", "di"] > 0.85
    assert whole.loc["ann", "di"] == pytest.approx(0.5, abs=0.1)
