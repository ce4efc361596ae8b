"""Delay laws learnt from logs, against the true delays of the runs that the logs were cut from."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import netsim
from netsim.solvers.rounds import model_of

POOL = netsim.BinomialPoolMix(period=60, alpha=0.5)
CONTINUOUS = netsim.ContinuousMix(mean_delay=60)


def simulate(mix, network=None, seed=1, **habits):
    sim = netsim.Simulation(mix, network, seed=seed)
    sim.add_traffic(netsim.Population(users=30, rate=0.005, contacts=3, **habits))
    return sim.run(until="1 day")


def logs(run):
    return [log.query("time > 5000") for log in (run.observed.sends, run.observed.deliveries)]


def distance(observed, run, offset=0):
    """Give the largest gap between the model's distribution of delays and the true one."""
    levels = np.linspace(0.15, 0.95, 17)
    delays = (run.messages["delivered"] - run.messages["sent"]).quantile(levels) + offset
    return np.abs(model_of(observed).delay.cdf(delays) - levels).max()


@pytest.mark.parametrize(
    ("mix", "network", "habits"),
    [
        (CONTINUOUS, netsim.Stratified(latency=3), {"bursts": netsim.Bursts(size=3, gap=40)}),
        (netsim.TimedMix(period=60), netsim.Network(latency=20), {"recipients": 2}),
        (netsim.ThresholdPoolMix(threshold=16, keep=8), None, {"rhythm": netsim.Rhythm(depth=0.5)}),
        (netsim.DynamicPoolMix(period=30, keep=8), None, {}),
    ],
)
def test_with_no_system_the_delays_are_learnt(mix, network, habits):
    run = simulate(mix, network, **habits)
    observed = netsim.observe(*logs(run))
    assert distance(observed, run) < 0.1
    exposure = netsim.measure_exposure(netsim.attack(observed, "least-squares"), run)
    assert exposure.named >= 25


def test_a_constant_batch_gives_the_law_its_steps():
    run = simulate(netsim.ThresholdMix(threshold=12))
    observed = netsim.observe(*logs(run))
    assert distance(observed, run) < 0.04


def test_a_law_that_only_the_totals_show_is_not_trusted():
    """A pool that lets one out for each that comes in has the totals of a link with no mix."""
    rng = np.random.default_rng(0)
    sent = rng.uniform(0, 100_000, 10_000)
    sends, deliveries = (
        pd.DataFrame({"time": time, "user": rng.integers(30, size=len(sent)).astype(str)})
        for time in (sent, sent + rng.exponential(5, len(sent)))
    )
    assert netsim.observe(sends, deliveries).system.untested


@pytest.mark.parametrize(
    ("mix", "said", "offset"),
    [
        (POOL, netsim.BinomialPoolMix(period=60, alpha=0.8), 0),
        (POOL, netsim.BinomialPoolMix(period=30, alpha=0.5), 0),
        (POOL, POOL, 600),
        (CONTINUOUS, CONTINUOUS, -50),
        (CONTINUOUS, netsim.ContinuousMix(mean_delay=600), 0),
    ],
)
def test_wrong_delays_and_clocks_are_corrected(mix, said, offset, caplog):
    sends, deliveries = logs(run := simulate(mix))
    observed = netsim.observe(sends, deliveries.assign(time=deliveries["time"] + offset), said)
    assert "corrected from the logs" in caplog.text
    assert distance(observed, run, offset) < 0.1
    assert netsim.measure_exposure(netsim.attack(observed, "least-squares"), run).named >= 25


def test_logs_that_may_be_swapped_are_refused():
    with pytest.raises(netsim.InputError, match="come before the sends"):
        netsim.observe(*reversed(logs(simulate(CONTINUOUS))))


def test_a_pool_of_the_wrong_size_is_corrected():
    tables = logs(run := simulate(mix := netsim.ThresholdPoolMix(threshold=20, keep=12)))
    assert "as stated" in netsim.observe(*tables, mix).system.description["delays"]
    assert distance(netsim.observe(*tables, netsim.ThresholdMix(threshold=8)), run) < 0.1


@pytest.mark.parametrize("mix", [POOL, CONTINUOUS])
def test_unrelated_logs_are_refused_though_they_share_a_rhythm(mix):
    one, other = (logs(simulate(mix, seed=seed, rhythm=netsim.Rhythm())) for seed in (1, 2))
    with pytest.raises(netsim.InputError, match="do not follow the sends"):
        netsim.observe(one[0], other[1], mix)
    with pytest.raises(netsim.InputError, match="do not belong together"):
        netsim.observe(one[0], other[1])


def keeping_hours(seed, mean_delay):
    """Log 30 users for 8 days. Each writes to one who is awake in the same third of the day."""
    rng = np.random.default_rng(seed)
    user = rng.integers(30, size=4000)
    time = rng.integers(8, size=4000) * 86_400 + rng.normal(user % 3 * 28_800, 7000)
    rows = (time, user), (time + rng.exponential(mean_delay, 4000), (user + 3) % 30)
    tables = (pd.DataFrame({"time": t, "user": u.astype(str)}) for t, u in rows)
    return [table.query("20_000 < time < 660_000") for table in tables]


def test_users_who_keep_the_same_hours_are_not_taken_for_a_delay():
    (sends, deliveries), (_, unrelated) = keeping_hours(1, 120), keeping_hours(2, 120)
    assert model_of(netsim.observe(sends, deliveries)).delay.mean == pytest.approx(120, 0.2)
    with pytest.raises(netsim.InputError, match="do not belong together"):
        netsim.observe(sends, unrelated)


@pytest.mark.parametrize(
    ("period", "cycles", "shape"), [(86_400, 1.6, 30), (25_200, 17, 30), (3600, 12, 1)]
)
def test_nor_are_they_in_a_short_log_or_at_another_period(period, cycles, shape):
    def busy(seed):
        rng = np.random.default_rng(seed)
        user, late = rng.integers(30, size=5000), rng.gamma(shape, 0.04 / shape**0.5, 5000)
        time = period * (rng.integers(-1, cycles + 1, size=5000) + user % 3 / 3 + late)
        rows = (time, user), (time + rng.exponential(period / 500, 5000), (user + 3) % 30)
        tables = (pd.DataFrame({"time": t, "user": u.astype(str)}) for t, u in rows)
        return [table[table["time"].between(0, period * cycles)] for table in tables]

    (sends, deliveries), (_, unrelated) = busy(1), busy(2)
    assert model_of(netsim.observe(sends, deliveries)).delay.mean == pytest.approx(
        period / 500, 0.2
    )
    with pytest.raises(netsim.InputError, match="belong together"):
        netsim.observe(sends, unrelated)


def test_delays_that_are_too_long_to_learn_still_refute_short_ones():
    rng = np.random.default_rng(0)
    sent = np.r_[rng.uniform(0, 7e5, 2400), rng.integers(194, size=1600) * 3600 + rng.random(1600)]
    sends, deliveries = (
        pd.DataFrame({"time": time, "user": rng.integers(30, size=4000).astype(str)})
        for time in (sent, sent + rng.exponential(7200, 4000))
    )
    tables = [table.query("20_000 < time < 690_000") for table in (sends, deliveries)]
    netsim.observe(*tables, netsim.ContinuousMix(mean_delay=7200))
    with pytest.raises(netsim.InputError, match="do not follow the sends"):
        netsim.observe(*tables, netsim.ContinuousMix(mean_delay=720))


def test_logs_that_are_too_weak_to_test_never_read_as_safe(cli, tmp_path):
    one, other = (logs(simulate(CONTINUOUS, seed=seed)) for seed in (1, 2))
    observed = netsim.observe(one[0], other[1], netsim.ContinuousMix(mean_delay=3000))
    observed.save(tmp_path / "seen")
    said = " ".join(cli("attack", tmp_path / "seen").out.split())
    assert " 0 linked pairs" in said
    assert "does not show that the system is safe" in said
    assert "too weak" in netsim.report(tmp_path / "seen").headline
    assert not netsim.observe(*one, CONTINUOUS).system.untested


def error_on_a_short_capture(seed):
    rng = np.random.default_rng(seed)
    flow, sent = rng.integers(200, size=20_000).astype(str), rng.uniform(0, 2, 20_000)
    law = stats.erlang(3, loc=0.008, scale=0.05)
    there, back = sent + np.cumsum(law.rvs((2, len(sent)), random_state=rng), axis=0)
    sends = pd.DataFrame({"time": sent, "user": "server" + flow, "size": 2413})
    data = pd.DataFrame({"time": there, "user": "client" + flow, "size": 1675})
    acks = sends.assign(time=back, size=53)
    observed = netsim.observe(sends, pd.concat([data, acks]).query("time < 2"))
    assert observed.delivered.count == (there < 2).sum()
    return stats.kstest(law.rvs(10_000, rng), model_of(observed).delay.cdf).statistic


def test_a_short_capture_is_neither_rounded_nor_misled_by_acknowledgements():
    assert max(error_on_a_short_capture(seed) for seed in range(4)) < 0.1


def test_small_data_packets_are_not_taken_for_acknowledgements():
    sends, deliveries = logs(simulate(POOL))
    sends["size"] = np.resize([250, 2050], len(sends))
    deliveries["size"] = np.resize([200, 2000], len(deliveries))
    assert netsim.observe(sends, deliveries, POOL).system.description["acknowledgements"] == 0


def test_the_logs_of_a_preset_with_loops_and_acknowledgements():
    traffic = {"kind": "poisson", "users": 12, "rate": 8, "contacts": 1}
    run = netsim.Scenario({"preset": "nym", "seed": 1, "duration": 20, "traffic": traffic}).run()
    system = netsim.load_preset("nym")
    observed = netsim.observe(run.observed.sends, run.observed.deliveries, **system)
    assert observed.delivered.count == run.observed.without_acks().delivered.count
    assert "as stated" in observed.system.description["delays"]
    assert observed.system.hidden_cover
    assert model_of(observed).delay.mean == pytest.approx(model_of(run.observed).delay.mean, 0.03)


def test_the_delays_of_a_real_nym_network(shared):
    tables = (pd.read_parquet(shared(f"nym/{side}.parquet")) for side in ("sends", "deliveries"))
    law = model_of(netsim.observe(*(table.query("time < 3") for table in tables))).delay
    # The mean is measured with the true pairs; three hops of 50 ms have this deviation.
    assert (law.mean, law.std) == pytest.approx((0.1584, 0.05 * 3**0.5), rel=0.05)
