import hashlib
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sharing_models import TOML, model_of

import netsim
from netsim.solvers.sharing import solve
from netsim.watermark import Key, tamper

SURE = {"detection": 1, "false_alarm": 0}


class Always:
    """Shares with ann whatever happens, and remembers what it was told."""

    def __init__(self, epochs):
        self.epochs, self.told = epochs, []

    def decide(self, shares, epoch):
        self.told.append(list(shares))
        return ["ann"]


def play(model, policy=None, mix=None, network=None, seed=1, until=None, **options):
    sharing = netsim.Sharing(model, policy, period=10, **options)
    sim = netsim.Simulation(mix or netsim.TimedMix(period=1), network=network, seed=seed)
    sim.add_traffic(sharing)
    return sim.run(until=until or sharing.duration)


@pytest.mark.parametrize(
    ("recipient", "broadcast"), [({}, False), ({}, True), ({"change": 0.2}, False)]
)
def test_with_instant_alarms_the_reward_is_the_solvers_value(recipient, broadcast):
    model = model_of(5, {"count": 2, "levels": 3} | recipient, leak_reward=-2, broadcast=broadcast)
    policy, sim = solve(model), netsim.Simulation(netsim.TimedMix(period=1), seed=0)
    names = [f"s{number}" for number in range(800)]
    for name in names:
        own = model.replace(recipients=[{"count": 2, "name": name, "levels": 3} | recipient])
        users = {"sender": name, "monitor": f"{name}-monitor"}
        sim.add_traffic(netsim.Sharing(own, Renamed(policy, name), period=10, **users))
    logs = sim.run(until=50).logs
    shared, leaked = logs["shares"]["user"].value_counts(), logs["leaks"]["sender"].value_counts()
    rewards = (2 * shared).sub(4 * leaked, fill_value=0).reindex(names, fill_value=0)
    assert policy.value > 6 * rewards.sem()
    assert rewards.mean() == pytest.approx(policy.value, abs=3 * rewards.sem())


class Renamed:
    """Lets one policy serve many senders, each with recipients of its own."""

    def __init__(self, policy, name):
        self.policy, self.name, self.epochs = policy, name, policy.epochs

    def decide(self, shares, epoch):
        shares = [(sent, "recipient" + who[-2:], outcome) for sent, who, outcome in shares]
        return [self.name + who[-2:] for who in self.policy.decide(shares, epoch)]


def test_the_monitor_keeps_to_its_rates():
    model = model_of(15, {"count": 100, "levels": [0.5]}, reward=5, false_alarm=0.3, broadcast=True)
    packets = netsim.Episode(play(model)).packets
    rates = packets["alarm"].notna().groupby(packets["leaked"]).mean()
    assert rates.tolist() == pytest.approx([0.3, 0.7], abs=0.05)


def test_a_late_alarm_overturns_a_quiet_outcome():
    def slow(user):
        netsim.leak(user, (yield user.receive()).payload, after=25)

    policy, model = Always(5), model_of(5, {"name": "ann", "levels": 3}, **SURE)
    play(model, policy, patience=2, recipients={"ann": slow})
    assert [shares[0][2] for shares in policy.told[1:]] == ["pending", "quiet", "alarm", "alarm"]


def test_a_sender_can_wait_for_each_outcome():
    model = model_of(7, {"name": "ann", "levels": [0]}, **SURE)
    assert play(model, patience=3, wait=True).logs["shares"]["epoch"].tolist() == [0, 3, 6]


def test_the_network_delays_reorders_and_loses_alarms():
    model = model_of(100, {"name": "ann", "levels": [1]}, **SURE)
    mix, network = netsim.ContinuousMix(mean_delay=15), netsim.Network(loss=0.1)
    packets = netsim.Episode(play(model, Always(100), mix, network, until=5000)).packets
    assert (packets["alarm"] - packets["time"]).mean() == pytest.approx(45, rel=0.25)
    assert not packets["alarm"].dropna().is_monotonic_increasing
    assert (packets["leaked"] & packets["alarm"].isna()).any()
    assert not packets["received"].all()
    assert packets["reward"].tolist() == np.where(packets["received"], -4, 0).tolist()


def test_a_saved_trace_gives_back_every_decision(tmp_path):
    model = model_of(12, {"names": ["$x^$", "007", "NA"], "levels": 3}, leak_reward=-2)
    play(model, mix=netsim.ContinuousMix(mean_delay=6), seed=4, patience=2).save(tmp_path / "run")
    episode = netsim.Episode(netsim.load_run(tmp_path / "run"))
    packets = episode.packets
    assert (packets["alarm"] - packets["time"] > 20).any()
    for epoch in range(12):
        advice = episode.advice(epoch)
        assert advice.next == packets.loc[packets["epoch"] == epoch, "recipient"].tolist()
        assert advice.partners["leak_rate"].tolist() == pytest.approx(
            episode.beliefs.loc[epoch].tolist()
        )
    figure = Figure()
    top, bottom = figure.subplots(2)
    assert len(episode.plot_beliefs(top).lines) == packets["recipient"].nunique()
    assert (
        len(episode.plot_timeline(bottom).collections[1].get_offsets()) == packets["leaked"].sum()
    )
    figure.savefig(tmp_path / "episode.png")


def test_an_episode_in_which_nothing_is_shared():
    episode = netsim.Episode(play(model_of(2, {"levels": 2})))
    assert (episode.reward, len(episode.history()), episode.advice().next) == (0, 0, [])
    episode.plot_timeline(episode.plot_beliefs(Figure().subplots()))


def test_the_same_seed_gives_the_same_episode():
    model = model_of(12, {"count": 3, "levels": 3})
    first, second = (netsim.Episode(play(model, mean_delay=20)).packets for _ in range(2))
    pd.testing.assert_frame_equal(first, second)


def test_real_watermarks_trace_leaks_and_the_key_stays_out(tmp_path):
    ramp = np.tile(np.arange(128, dtype=np.uint8), (128, 1)) + 60
    cast = {
        "honest": netsim.Recipient(0),
        "careless": netsim.Recipient(1, tamper=lambda copy, rng: tamper(copy, "jpeg", 60)[::-1]),
        "thorough": netsim.Recipient([1, 0], tamper=lambda copy, rng: tamper(copy, "noise", 250)),
    }
    model = model_of(3, {"names": list(cast), "levels": 2}, leak_reward=-1, broadcast=True, **SURE)
    key = Key("open sesame")
    run = play(model, recipients=cast, key=key, contents=[ramp])
    assert run.logs["alarms"]["recipient"].tolist() == ["careless"]
    shares = run.logs["shares"]["recipient"].value_counts().to_dict()
    assert shares == {"honest": 3, "thorough": 3, "careless": 1}
    run.save(tmp_path / "run")
    tables = [pd.read_parquet(path).to_csv() for path in tmp_path.rglob("*.parquet")]
    shown = repr([tables, vars(netsim.Sharing(model, period=1, key=key, contents=[ramp]))])
    everything = shown.encode() + pickle.dumps(run) + (tmp_path / "run" / "run.json").read_bytes()
    digest = hashlib.sha256(b"open sesame")  # as good as the key, to whoever has it
    assert digest.digest() in pickle.dumps(key)
    for secret in (b"sesame", digest.digest(), digest.hexdigest().encode()):
        assert secret not in everything


def test_an_evader_is_stopped_after_one_leak_unless_the_policy_is_given():
    model = model_of(20, {"name": "ann", "levels": 2}, **SURE)
    cast, given = {"ann": netsim.Recipient(1, detection=0)}, Always(20)
    assert netsim.Episode(play(model, recipients=cast)).reward == -4
    assert netsim.Episode(play(model, given, recipients=cast)).reward == -80
    assert {outcome for _, _, outcome in given.told[-1]} == {"quiet"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipients": {"anne": netsim.Recipient()}}, "did you mean 'ann'"),
        ({"monitor": "ann"}, "different names"),
        ({"key": Key("k")}, "key and contents"),
        ({"recipients": {"ann": netsim.Recipient(1, tamper=max)}}, "nothing to tamper with"),
        (
            {
                "recipients": {"ann": netsim.Recipient(detection=0)},
                "key": Key("k"),
                "contents": [0],
            },
            "give tamper instead",
        ),
        ({"patience": 0}, "patience"),
        ({"policy": Always(3)}, "for 3 epochs"),
    ],
)
def test_a_bad_set_up_is_explained(options, message):
    with pytest.raises(netsim.InputError, match=message):
        play(model_of(5, {"name": "ann", "levels": 2}), **options)


def test_a_scenario_file_gives_the_same_episode_as_python(tmp_path):
    (tmp_path / "model.toml").write_text(TOML + '[[recipients]]\nnames = ["a", "b"]\nlevels = 3')
    options = {"period": 10, "patience": 2, "mean_delay": 5}
    table = {"kind": "sharing", "model": "model.toml", "leak_rates": {"a": 1}, **options}
    content = {"seed": 1, "duration": 100, "traffic": table, "mix": {"kind": "timed", "period": 1}}
    written = netsim.Episode(netsim.Scenario(content, tmp_path).run()).packets
    model, cast = model_of(10, {"names": ["a", "b"], "levels": 3}), {"a": netsim.Recipient(1, 5)}
    scripted = netsim.Episode(play(model, patience=2, mean_delay=5, recipients=cast)).packets
    pd.testing.assert_frame_equal(written, scripted)
    assert written.query("recipient == 'a'")["leaked"].mean() == 1


def test_a_packet_still_on_its_way_is_not_counted_as_kept():
    model = model_of(4, {"name": "ann", "levels": [0.1]})
    sim = netsim.Simulation(netsim.TimedMix(period=25), seed=1)
    sim.add_traffic(netsim.Sharing(model, period=10, recipients={"ann": netsim.Recipient(1)}))
    assert netsim.Episode(sim.run(until=40)).packets["reward"].tolist() == [-4, -4, -4, 0]
