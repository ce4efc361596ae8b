from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import exp1

import netsim
from netsim import metrics
from netsim.metrics import slopes
from netsim.metrics.clustering import _overlaps, clustering
from netsim.metrics.forecast import Forecast
from netsim.metrics.growth import _despite_loops, true_pairs

DAY = 86_400


def crowd(mix=None, *behaviours, users=100, rate=0.002, seed=1, **habits):
    sim = netsim.Simulation(mix or netsim.TimedMix(period=60), seed=seed)
    sim.add_traffic(netsim.Population(users=users, rate=rate, contacts=3, **habits))
    for name in sim.users:
        sim.add_user(name, *behaviours)
    return sim


def daily_call(user):
    number = int(user.name)
    start = np.random.default_rng(number // 2).uniform(0, DAY)
    times = start + DAY * np.arange(7).repeat(10) + user.rng.uniform(0, 600, 70)
    yield user.send_many(times, str(number ^ 1))


def callers():
    sim = netsim.Simulation(netsim.TimedMix(period=10), seed=1)
    for number in range(60):
        sim.add_user(str(number), daily_call)
    return sim


@given(st.lists(st.tuples(st.floats(0, 6), st.integers(0, 2)), min_size=1, max_size=20))
def test_overlaps_match_brute_force(packets):
    times, groups = map(np.array, zip(*sorted(packets), strict=True))
    every = (1 - abs(times[:, None] - times)).clip(0) * (groups[:, None] == groups)
    assert _overlaps(times, groups) == pytest.approx(every.sum(axis=1))


@pytest.mark.parametrize(
    ("mix", "habits", "expected"),
    [
        (netsim.ContinuousMix(mean_delay=50), {}, 100**-0.5),
        (netsim.ThresholdMix(threshold=200), {}, 1000**-0.5),  # which has not fired yet
        # A message has 1 + E[m (m - 1)] / E[m] in its company, for m = 1 + Poisson(2).
        (netsim.TimedMix(period=60), {"recipients": 3}, (11 / 3 / 60) ** 0.5),
    ],
)
def test_the_clustering_gives_the_closed_forms(mix, habits, expected):
    sim = netsim.Simulation(mix, seed=1)
    sim.add_traffic(
        netsim.Population(users=200, rate=0.001, contacts=50, weights="uniform", **habits)
    )
    found = clustering(Forecast(sim.run(900 if mix.firing_threshold else 5000)))
    assert found.slope.value == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(
    ("make", "short", "long"),
    [
        (lambda: crowd(rhythm=netsim.Rhythm(spread=3600)), 600, DAY / 2),
        (lambda: crowd(None, netsim.Reply(chance=0.5, think=1)), 1500, DAY / 8),
        (callers, 3600, 7 * DAY),
    ],
)
def test_a_short_run_forecasts_the_traffic_of_a_long_one(make, short, long, tmp_path):
    sim = make()
    sim.run(short).save(tmp_path / "run")
    forecast = Forecast(netsim.load_run(tmp_path / "run"))
    pairs = true_pairs(forecast, forecast.rates(long))
    both = pairs.drop(columns="count").merge(
        sim.run(long).pair_counts.astype({"sender": str, "receiver": str}), "outer"
    )
    expected, counted = both["rate"].fillna(0) * long, both["count"].fillna(0)
    assert abs(expected - counted).sum() < 0.4 * counted.sum()
    assert expected.sum() == pytest.approx(counted.sum(), rel=0.15)


def test_senders_who_have_yet_to_write_are_not_left_out():
    # A call exposes its two ends, and half the pairs have had one by noon.
    found = metrics.time_to_exposure(callers().run(3 * 3600))
    assert found.basis == "extrapolated"
    assert DAY / 4 < found.seconds < DAY


def test_a_run_with_no_deliveries_still_foretells():
    def run(until):
        return crowd(netsim.ThresholdMix(threshold=100), rate=0.001).run(until)

    found = metrics.time_to_exposure(run(800))
    assert not len(run(800).observed.deliveries)
    assert 0.5 < found.seconds / metrics.time_to_exposure(run(100_000)).seconds < 2


def test_an_attack_that_ranks_nobody_shows_no_growth():
    run = crowd().run(600)
    forecast = Forecast(run)
    shape = len(run.observed.sent.names), len(run.observed.delivered.names)
    blank = netsim.Estimate.of(run.observed, np.zeros(shape))
    assert slopes.of_attack(blank, true_pairs(forecast, forecast.so_far)).plus(-1) < 0


def test_corrupt_mixes_expose_senders_as_soon_as_a_message_passes_only_them():
    observer = netsim.Observer(corrupt=0.5)
    network = netsim.Stratified(layers=2, width=2)
    cover = netsim.Dummies(senders=0.1, receivers=0.1)
    sim = netsim.Simulation(
        netsim.ContinuousMix(mean_delay=5), network, seed=2, observer=observer, dummies=cover
    )
    sim.add_traffic(netsim.Population(users=200, rate=0.002, contacts=1))
    run = sim.run(250)
    corrupt = [name for name, mix in run.mixes.items() if mix["corrupt"]]
    assert sorted(run.hops["hop"][run.hops["mix"].isin(corrupt)].unique()) == [1, 2]
    found = metrics.time_to_exposure(run)
    assert found.seconds == pytest.approx(np.log(2) / (0.002 / 4), rel=0.3)


def test_loops_that_an_attack_can_place_hide_less():
    # A shot noise with one pulse to a window is exponential, so the mean has a closed form.
    [found] = _despite_loops(np.array([3.0]), np.array([2.0]), 0.5)
    assert 1 / found == pytest.approx(np.exp(0.5) * exp1(0.5) / 2)


def neighbour(user):
    return f"user{int(user.name.removeprefix('user')) % 30 + 1:02}"


def writer(user, sleep=0):
    yield user.env.timeout(sleep)
    while True:
        yield user.env.timeout(user.rng.exponential(200))
        user.send(neighbour(user))


def next_year(user):
    yield user.send_many([365 * DAY], neighbour(user))


def busy_at_first(user):
    yield user.send_many([*user.rng.uniform(0, DAY, 432), 365 * DAY], neighbour(user))


def scripted(*scripts, **options):
    sim = netsim.Simulation(netsim.TimedMix(period=60), seed=1, **options)
    for number in range(1, 31):
        sim.add_user(f"user{number:02}", *scripts)
    return sim


def joining():
    sim = scripted()
    sim.run(2500)
    sim.add_traffic(netsim.Population(users=30, rate=0.005, contacts=1))
    return sim


def changing():
    sim = scripted()
    sim.add_traffic(netsim.Population(users=30, rate=0.005, contacts=1, change={"at": 5000}))
    return sim


def growing_log():
    rng, sim = np.random.default_rng(1), scripted()
    times = np.append(rng.uniform(0, 3000, 100), rng.uniform(3000, DAY, 12_000))
    senders = rng.integers(30, size=len(times))
    log = pd.DataFrame({"sender": senders, "receiver": (senders + 1) % 30, "time": times})
    sim.add_traffic(netsim.Replay(log))
    return sim


@pytest.mark.parametrize(
    "make",
    [
        lambda: scripted(writer, next_year),
        lambda: scripted(busy_at_first),
        lambda: scripted(partial(writer, sleep=1500), observer=netsim.Observer(start=1500)),
        joining,
        changing,
        growing_log,
    ],
)
def test_traffic_that_changes_is_forecast_for_the_time_asked(make, tmp_path):
    sim = make()
    sim.run(3000).save(tmp_path / "run")
    forecast = Forecast(netsim.load_run(tmp_path / "run"))
    pairs = true_pairs(forecast, forecast.rates(20_000))
    later = sim.run(20_000 + forecast.observed.start)
    both = pairs.drop(columns="count").merge(later.pair_counts, "outer").fillna(0)
    assert abs(both["rate"] * 20_000 - both["count"]).sum() < 0.35 * both["count"].sum()


def test_a_quiet_year_does_not_thin_out_a_busy_day():
    sim = scripted(busy_at_first, dummies=netsim.Dummies(senders=0.03, receivers=0.03))
    found, measured = (
        metrics.time_to_exposure(sim.run(until), method="least-squares") for until in (900, DAY / 2)
    )
    assert (found.basis, measured.basis) == ("extrapolated", "measured")
    assert found.low < measured.seconds < found.high < DAY


@pytest.mark.parametrize(("later", "basis"), [(0.1, "at least"), (0.3, "extrapolated")])
def test_nothing_is_foretold_past_a_cut_in_the_dummies(later, basis):
    cover = [
        netsim.Dummies(senders=0.2, receivers=0.2),
        netsim.Dummies(senders=later, receivers=0.2, start=2000),
    ]
    found = metrics.time_to_exposure(
        scripted(writer, dummies=cover).run(900), method="least-squares"
    )
    assert found.basis == basis
    assert (found.seconds == 2000) == (basis == "at least")


def test_counted_traffic_that_is_rising_foretells_nothing():
    sim = scripted(partial(writer, sleep=5000), dummies=netsim.Dummies(senders=0.1, receivers=0.1))
    found = metrics.time_to_exposure(sim.run(6000), method="least-squares")
    assert (found.basis, found.seconds) == ("at least", 6000)


def test_corrupt_mixes_that_trace_no_whole_route_give_a_lower_bound():
    options = {"network": netsim.Cascade(length=2), "observer": netsim.Observer(corrupt=["mix2"])}
    sim = scripted(writer, dummies=netsim.Dummies(senders=0.1, receivers=0.1), **options)
    assert metrics.time_to_exposure(sim.run(900), method="least-squares").basis == "at least"


@pytest.mark.parametrize("until", [0, 100])
def test_a_run_with_no_users_is_refused(until):
    with pytest.raises(netsim.InputError, match="the observer"):
        metrics.time_to_exposure(netsim.Simulation(netsim.TimedMix(period=1)).run(until))
