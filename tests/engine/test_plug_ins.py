"""A user's own mixes and behaviours get what the built-in ones get, and nothing that is untrue."""

import numpy as np
import pytest

import netsim
from netsim.metrics import entropy

TIMED = netsim.TimedMix(period=1)


def simulate(mix, *behaviours, until=100, **options):
    sim = netsim.Simulation(mix, seed=1, **options)
    sim.add_user("ann", *behaviours or [netsim.Poisson({"bob": 20})])
    return sim.run(until)


class Fixed:
    def departures(self, arrivals, random):
        return arrivals + 7


class Oldest:
    def release(self, pool):
        return np.arange(pool.size // 2)


@pytest.mark.parametrize(
    ("rule", "built_in", "settings"),
    [
        (Fixed, netsim.ContinuousMix, {"mean_delay": 1}),
        (Oldest, netsim.ThresholdMix, {"threshold": 10}),
    ],
)
def test_a_rule_from_a_mix_in_replaces_the_built_in_and_all_it_declared(rule, built_in, settings):
    run = simulate(type("Mine", (rule, built_in), {})(**settings))
    assert run.messages["delivered"].dropna().is_monotonic_increasing
    assert run.observed.system.delay != built_in(**settings).delay_law()
    with pytest.raises(netsim.InputError, match="pick at random"):
        entropy(run)


class PoolWithTimer(netsim.ThresholdPoolMix):
    period: float = 0.1


class DynamicWithThreshold(netsim.DynamicPoolMix):
    threshold: int = 8


@pytest.mark.parametrize(
    "mix", [PoolWithTimer(threshold=8, keep=5), DynamicWithThreshold(period=0.1, keep=5)]
)
def test_a_subclass_may_fire_both_ways(mix):
    run = simulate(mix)
    law = run.observed.system.delay
    assert (law.threshold, law.period) == (8, 0.1)
    assert 5 <= run.messages["delivered"].isna().sum() < 8


def batches(node):
    while True:
        held = []
        while len(held) < 8:
            held.append((yield node.receive()))
        for packet in held:
            node.forward(packet)


class Everything(netsim.PoolMix):
    def release(self, pool):
        return np.ones(pool.size, bool)


@pytest.mark.parametrize("mix", [batches, Everything(threshold=8)])
def test_any_mix_that_sends_all_it_holds_has_an_entropy(mix):
    netsim.check_mix(mix)
    assert entropy(simulate(mix, until=20)).bits == pytest.approx(3)


class Thirds(netsim.RoundMix):
    def rounds_kept(self, random):
        return (3 * random()).astype(int)


def test_a_timed_pool_that_states_no_law_is_still_known_to_be_timed():
    law = simulate(Thirds(period=2), network=netsim.Network(latency=0.7)).observed.system.delay
    assert (law.timed, law.period, law.before, law.after, law.tail) == (True, 2, 0.7, 0.7, 0)
    assert law.shares == pytest.approx([1 / 3] * 3, abs=0.01)


class Uniform(netsim.DelayMix):
    memoryless = True

    def departures(self, arrivals, random):
        return arrivals + random()


class Lossy(netsim.ProcessMix):
    def delay_law(self):
        return netsim.ContinuousMix(mean_delay=1).delay_law()

    def process(self, node):
        while True:
            node.drop((yield node.receive()))
            node.forward((yield node.receive()), after=node.rng.exponential())


@pytest.mark.parametrize(("mix", "complaint"), [(Uniform(), "by their age"), (Lossy(), "drops")])
def test_a_false_declaration_fails_the_check(mix, complaint):
    with pytest.raises(netsim.SimulationError, match=complaint):
        netsim.check_mix(mix)


class Late(netsim.Poisson):
    def __call__(self, user):
        yield user.send_many(np.linspace(0, 75, 100), "cy")
        yield from super().__call__(user)


def test_a_subclass_that_sends_otherwise_is_counted():
    run = simulate(TIMED, Late({"bob": 20}), observer=netsim.Observer(users=["ann", "cy"]))
    rates = netsim.design_dummies(run, 1, mix=TIMED).traffic.receivers
    assert rates.to_dict() == pytest.approx({"bob": 5, "cy": 1}, rel=0.15)


def behaviour(script, **declared):
    return type("Mine", (netsim.Behaviour,), {"__call__": staticmethod(script), **declared})()


def writing(user):
    yield user.send_many(np.arange(100), "bob")


def test_rates_may_be_a_list_and_contacts_may_be_left_out():
    stated = behaviour(writing, contacts=["bob"], rates=[1])
    assert simulate(TIMED, stated).rates.to_numpy().tolist() == [["ann", "bob", 1]]
    assert stated.total_rate == 1
    watched = simulate(TIMED, behaviour(writing), observer=netsim.Observer(users=["bob"]))
    assert len(watched.observed.deliveries) == 99


def slots(user):
    yield user.send_slots(np.arange(0.25, 100, 0.5))


def test_a_paced_plug_in_is_to_an_observer_what_the_built_in_is():
    paces = behaviour(slots, paced=True, total_rate=2), netsim.ConstantRate(2, regular=True)
    own, built_in = (simulate(TIMED, netsim.Poisson({"bob": 0.5}), pace) for pace in paces)
    assert own.observed.sends["time"].tolist() == np.arange(0.25, 100, 0.5).tolist()
    assert own.observed.system.cover == built_in.observed.system.cover
    assert abs(len(own.observed.deliveries) - len(built_in.observed.deliveries)) <= 2


@pytest.mark.parametrize(
    ("script", "declared", "complaint"),
    [
        (writing, {"contacts": ["bob", "cy"], "rates": [1]}, "one number for each"),
        (slots, {"paced": True}, "total_rate"),
        (slots, {}, "paced = True"),
        (writing, {"paced": True, "total_rate": 1}, "give them to another"),
    ],
)
def test_declarations_that_do_not_fit_are_refused(script, declared, complaint):
    with pytest.raises(netsim.NetsimError, match=complaint):
        simulate(TIMED, behaviour(script, **declared))
