"""True logs are not refused, and a learnt law is near the true one unless it is `untested`."""

import numpy as np
import pandas as pd
import pytest

import netsim
from analysis import own_logs
from analysis.random_systems import draw
from netsim.observation.correlogram import BINS, Correlogram, FittedLaw
from netsim.observation.dependence import slope_of_totals
from netsim.observation.learning import Learnt
from netsim.solvers.rounds import DelayLaw, model_of
from netsim.solvers.rounds.delays import quantiles_of

LATENCY = {"distribution": "expon", "scale": 1}


def simulate(mix, users, rate, *more, seed=1, network=None, dummies=None, **habits):
    traffic = [{"kind": "poisson", "users": users, "rate": rate, "contacts": 3, **habits}, *more]
    system = {"seed": seed, "duration": "2 days", "mix": mix, "traffic": traffic}
    system |= {"network": network or {"kind": "single"}} | ({"dummies": dummies} if dummies else {})
    scenario = netsim.Scenario(system)
    return scenario, scenario.run()


def observe(run, *system, late=0, **settings):
    """Give the observation, and the largest gap between its cdf of delays and the true one."""
    seen = run.observed
    sends, deliveries = (log.query("time > 9000") for log in (seen.sends, seen.deliveries))
    deliveries = deliveries.assign(time=deliveries["time"] + late)
    observed = netsim.observe(sends, deliveries, *system, **settings)
    delays = own_logs.true_delays(run, netsim.Observer()) + late
    return observed, own_logs.gap(model_of(observed).delay, delays)


def replies(think):
    return {"kind": "reply", "chance": 0.48, "think": think}


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_replies_in_step_with_the_firings_are_not_taken_for_delays(seed):
    mix = {"kind": "dynamic-pool", "period": 400, "keep": 5, "fraction": 0.7}
    loops = {"loops": 0.001}
    scenario, run = simulate(mix, 40, 0.0004, replies(30), seed=seed, dummies=loops, contacts=20)
    observed, gap = observe(run, scenario.mix, dummies=netsim.Dummies(**loops))
    assert "as stated" in observed.system.description["delays"]
    assert gap < 0.15


def test_replies_do_not_hide_the_rises_and_falls_that_the_system_predicts():
    mix, network = {"kind": "continuous", "mean_delay": 100}, {"kind": "cascade", "length": 3}
    _, run = simulate(mix, 30, 0.002, replies(60), network=network)
    slope, error = slope_of_totals(model_of(run.observed))
    assert slope > 0.75
    assert error < 0.1


def test_the_totals_of_a_pool_give_no_trusted_correction():
    """They show how soon a send pushes another out."""
    mix = {"kind": "threshold-pool", "threshold": 6, "keep": 3}
    network = {"kind": "stratified", "layers": 3, "width": 2, "latency": LATENCY}
    scenario, run = simulate(mix, 400, 0.0002, network=network, contacts=300)
    observed, _ = observe(run, scenario.mix, scenario.network, late=2000)
    assert "corrected" in observed.system.description["delays"]
    assert observed.system.untested


@pytest.mark.parametrize(("said", "is_trusted"), [(20, True), (100, False)])
def test_other_totals_are_trusted_if_only_the_clock_was_wrong(said, is_trusted):
    _, run = simulate({"kind": "continuous", "mean_delay": 20}, 400, 0.0001, contacts=100)
    observed, gap = observe(run, netsim.ContinuousMix(mean_delay=said), late=300)
    assert gap < 0.1
    assert observed.system.untested != is_trusted


def test_a_late_clock_is_not_corrected_in_sends():
    network, mix = {"kind": "single", "latency": LATENCY}, {"kind": "threshold", "threshold": 4}
    scenario, run = simulate(mix, 30, 0.002, rhythm={"depth": 0.3}, network=network)
    said, observer = netsim.ThresholdMix(threshold=20), netsim.Observer(knows_dummies=False)
    observed, gap = observe(run, said, scenario.network, late=120, observer=observer)
    assert "corrected" in observed.system.description["delays"]
    assert observed.system.delay.clock == "seconds"
    assert gap < own_logs.NEAR


def test_the_gap_between_laws_allows_for_ties_and_no_more():
    waits = np.random.default_rng(0).exponential(size=20_000)
    true, same, more = (waits * (np.arange(20_000) % 10 >= tied) for tied in (4, 4, 6))
    laws = (DelayLaw.of_quantiles(quantiles_of(each + 1e-6)) for each in (same, more))
    assert [own_logs.gap(law, pd.Series(true)) for law in laws] == pytest.approx([0, 0.2], abs=0.03)


def test_mail_to_several_at_once_does_not_shorten_a_law_in_sends():
    _, run = simulate({"kind": "threshold", "threshold": 6}, 50, 0.001, recipients=2.8)
    observed, gap = observe(run)
    assert not observed.system.untested
    assert gap < 0.1


@pytest.mark.parametrize(("depth", "is_trusted"), [(0, True), (1, False)])
def test_a_threshold_mix_under_hidden_cover_must_be_right_in_seconds_too(depth, is_trusted):
    mix, observer = {"kind": "threshold", "threshold": 4}, netsim.Observer(knows_dummies=False)
    scenario, run = simulate(mix, 60, 0.002, dummies={"senders": 0.003}, rhythm={"depth": depth})
    observed, gap = observe(run, scenario.mix, observer=observer)
    assert (gap < 0.15) == is_trusted
    assert observed.system.untested != is_trusted


def test_a_law_in_seconds_is_not_trusted_if_a_sharper_one_in_sends_has_a_long_tail():
    observed, gap = observe(netsim.Scenario(draw(15137, most_packets=60_000)).run())
    assert gap > 0.15
    assert observed.system.untested


def exact_counts(law, strength):
    edges = np.linspace(-8, 40, BINS + 1)
    design = strength * (np.eye(BINS) - 1 / BINS)
    return Correlogram(edges, design @ np.diff(law.cdf(edges)), design, 0 * design)


def weibull(power):
    levels = np.linspace(0, 0.9999, 2000)
    return DelayLaw(3 * (-np.log1p(-levels)) ** power, levels / levels[-1])


def test_a_long_tail_is_fitted():
    law = weibull(1.8)
    fitted, edges = exact_counts(law, 300).best_law(-np.inf, None), np.arange(1, 40)
    assert np.abs(fitted.cdf(edges) - law.cdf(edges)).max() < 0.03


@pytest.mark.parametrize(("strength", "is_rough"), [(35, True), (100, False)])
def test_a_law_is_rough_if_a_longer_tail_could_hide_in_the_background(strength, is_rough):
    fit = FittedLaw(weibull(1), exact_counts(weibull(1), strength))
    assert Learnt(fit, "pairs", come_in_batches=False, by_count=False).is_rough == is_rough
