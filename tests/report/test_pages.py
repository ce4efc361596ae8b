import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import netsim

NAMES = ["<b>", "=1+1", "$x$", "NA", "Zoë", "_under", "李雷", "$\\frac{", "a\x01b"]
QUICK = "constrained-least-squares"


class Page(HTMLParser):
    """What a browser would find in a report: its tags, its text, and the text of each plot."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.plots = set(), [], {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        assert "href" not in attributes
        if "src" in attributes:
            kind, data = attributes["src"].split(",")
            assert kind == "data:image/svg+xml;base64"
            picture = ElementTree.fromstring(base64.b64decode(data))
            self.plots[attributes["alt"]] = {text.text for text in picture.findall(".//{*}text")}

    def handle_data(self, data):
        self.text.append(data)


def ring(names, until=3000, mix=None, **options):
    sim = netsim.Simulation(mix or netsim.TimedMix(period=5), seed=1, **options)
    for name, friend in zip(names, np.roll(names, 1).tolist(), strict=True):
        sim.add_user(name, netsim.Poisson({friend: 0.1}))
    return sim.run(until=until)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report") / "run"
    ring(NAMES).save(folder)
    return folder


def test_a_run_leads_with_the_finding_and_keeps_names_as_text(cli, saved):
    result = cli("report", saved, "--method", QUICK, "--json").json()
    assert result["headline"] == (
        "After 50 min, an observer can name the main contact of 9 of 9 senders."
    )
    assert "names 2 of the main contacts" in result["lede"]
    html = (saved / "report.html").read_text(encoding="utf-8")
    page = Page(html)
    assert not page.tags & {"script", "link", "iframe"}
    assert "<td><b>" not in html
    assert len(page.plots) == 6
    shown = {*NAMES[:-1], "a b"}
    assert shown <= page.plots["Plot: The social graph"]
    assert len(shown & set(page.text)) >= 8


def test_an_observation_is_reported_without_the_truth(saved, tmp_path):
    found = netsim.report(saved / "observed", tmp_path / "page.html", method=QUICK)
    assert re.fullmatch(r"After 50 min, an observer links (9|10) pairs .*", found.headline)
    assert "true" not in set().union(*Page(found.html).plots.values())


def test_the_default_attack_and_the_same_page_twice():
    run = ring(["a", "b", "c"], until=300)
    first = netsim.report(run)
    assert first.path is None
    assert "bayes" in first.facts["Attack"]
    assert first.html == netsim.report(run).html
    assert "&lt;h1&gt;" in first._repr_html_()


def test_an_attack_that_learns_nothing_is_not_called_a_success():
    run = ring([f"u{number}" for number in range(30)], until=30)
    assert "a blind guess names" in netsim.report(run, method=QUICK).headline


def test_unwatched_users_do_not_dilute_the_headline():
    watched = [f"cell{number}" for number in range(1, 9)]
    sim = netsim.Simulation(
        netsim.TimedMix(period=60), observer=netsim.Observer(users=watched), seed=1
    )
    sim.add_traffic(netsim.Population(users=200, rate=0.002, contacts=3))
    for name, friend in zip(watched, np.roll(watched, 1).tolist(), strict=True):
        sim.add_user(name, netsim.Poisson({friend: 0.005}))
    found = netsim.report(sim.run(until="12 hours"), method=QUICK)
    assert found.headline.endswith("can name the main contact of 8 of 8 senders.")
    assert len(found.sections[1].table.rows) == 8


def test_a_lone_sender_is_not_called_safe():
    sim = netsim.Simulation(netsim.TimedMix(period=5), seed=1)
    sim.add_user("alice", netsim.Poisson({"bob": 1}))
    found = netsim.report(sim.run(until=100), method=QUICK)
    assert found.headline.endswith("main contact of 1 of 1 sender; a blind guess names 1.")
    assert found.sections[1].table.rows[0][:1] == ["alice"]
    assert found.sections[1].table.rows[0][2:4] == ["100%", "100%"]


def test_corrupt_mixes_and_a_refused_entropy_are_told():
    network, observer = netsim.Stratified(layers=1, width=5), netsim.Observer(corrupt=["mix1-1"])
    mix = netsim.GeneralPoolMix(period=1, law=[0.5, 0.5])
    found = netsim.report(ring(NAMES, mix=mix, network=network, observer=observer), method=QUICK)
    assert int(found.tiles[-1].value.rstrip("%")) == pytest.approx(20, abs=2)
    assert "Entropy is not given" in found.html


@pytest.mark.parametrize(
    ("names", "until", "finding"),
    [([], 0, "Nobody sent"), ([], 10, "Nobody sent"), (NAMES, 4, "No attack could be run")],
)
def test_runs_with_nothing_to_attack_say_so(names, until, finding):
    run = ring(names, until)
    assert finding in netsim.report(run).html
    assert "No attack could be run" in netsim.report(run.observed).html


def test_an_episode_leads_with_the_decision(tmp_path):
    model = netsim.SharingModel(
        epochs=6,
        reward=2,
        leak_reward=-4,
        detection=1,
        false_alarm=0,
        recipients=[{"names": ["<b>", "$x$"], "levels": 2}],
    )
    cast = {"<b>": netsim.Recipient(leak_rate=1), "$x$": netsim.Recipient(leak_rate=0)}
    sim = netsim.Simulation(netsim.TimedMix(period=1), seed=1)
    sim.add_traffic(netsim.Sharing(model, period=60, recipients=cast))
    sim.run(until=360).save(tmp_path / "run")
    found = netsim.report(tmp_path / "run")
    assert found.headline.endswith("should go to $x$, and sharing with <b> should stop.")
    assert found.tiles[0].value == str(-4 + 5 * 2)
    assert all({"<b>", "$x$"} <= texts for texts in Page(found.html).plots.values())


def test_a_scenario_sweep_names_the_safest_setting(tmp_path):
    (tmp_path / "pool.toml").write_text(
        'duration = 400\n[[traffic]]\nkind = "poisson"\nusers = 60\nrate = 1\ncontacts = 2\n'
        '[mix]\nkind = "binomial-pool"\nperiod = 1\nalpha = 1\n'
    )
    vary, out = {"mix.alpha": [0.1, 1]}, tmp_path / "sweep"
    netsim.sweep(
        tmp_path / "pool.toml", vary, repeats=4, methods=[QUICK], observe=[100], out=out, jobs=1
    )
    found = netsim.report(out)
    assert found.headline.startswith("Senders are best protected at mix.alpha = 0.1, where")
    titles = [
        "Exposure against mix.alpha",
        "Exposure against observation time",
        "Exposure against latency",
    ]
    assert list(Page(found.html).plots) == [f"Plot: {title}" for title in titles]


@pytest.mark.parametrize(
    ("shares", "headline"),
    [
        ([0.9, 0.02, 0.5], "best protected at e = 0.02, where the main contact of 10% is named."),
        ([0.01, 0.05], "No setting clearly protects best: the main contact of 10% of senders"),
        ([1, 1.0 - 1e-12], "the main contact of 100%"),
    ],
)
def test_a_sweep_is_ranked_by_exposure_which_is_never_under_a_blind_guess(shares, headline):
    def scores(e):
        shares = {"exposed": e, "blind_exposed": 0.1, "revealed": e, "blind_revealed": 0}
        return {"mse": e, "blind_mse": 0.001, **shares}

    assert headline in netsim.report(netsim.sweep(scores, {"e": shares}, jobs=1)).headline


def noisy(effect, name, seed):
    if effect < 0:
        raise ValueError("<b>no</b>")
    return {"$y$": effect + np.random.default_rng(seed).normal()}


@pytest.mark.filterwarnings("ignore:.*rows failed")
@pytest.mark.parametrize(
    ("effects", "repeats", "finding"),
    [
        ([0, 50], 5, "$y$ is highest at effect = 50."),
        ([0, 0.01], 5, "No setting clearly changes $y$."),
        ([0, 50], 1, "a difference may be chance"),
        ([50], 5, "The mean $y$ is"),
        ([-1, 1, 50], 2, "2 of 6 rows failed"),
    ],
)
def test_a_sweep_claims_only_what_its_intervals_bear_out(effects, repeats, finding):
    result = netsim.sweep(noisy, {"effect": effects, "name": ["NA"]}, repeats=repeats, jobs=1)
    page = Page(netsim.report(result).html)
    assert finding in " ".join(page.text)


def test_mistakes_exit_with_a_message_and_harm_no_file(cli, saved, tmp_path):
    (mine := tmp_path / "mine.html").write_text("my own page")
    for arguments, reason in [
        ([tmp_path / "nowhere"], "no such folder"),
        ([tmp_path], "not the folder of a run"),
        ([saved, "--method", "bays"], "did you mean 'bayes'"),
        ([saved, "--out", mine], "is not a report"),
        ([saved, "--out", saved / "run.json"], "is not a report"),
        ([saved, "--out", tmp_path], "is a folder"),
    ]:
        result = cli("report", *arguments)
        assert (result.code, reason in result.err) == (2, True), result.err
    assert mine.read_text() == "my own page"


def test_a_damaged_observation_is_an_error_and_not_a_finding(cli, tmp_path):
    ring(NAMES).observed.save(tmp_path / "seen")
    data = bytearray((file := tmp_path / "seen" / "sends.parquet").read_bytes())
    data[200:300] = bytes(100)
    file.write_bytes(data)
    assert "damaged" in cli("report", tmp_path / "seen").err
    assert not (tmp_path / "seen" / "report.html").exists()


def test_the_demo_recovers_contacts_and_can_run_again(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Recovered contacts" in cli("demo").out
    result = cli("demo", "--json").json()
    assert result["score"]["mse"] < result["score"]["blind_mse"] / 10
    albizzi = result["contacts"]["Albizzi"]
    assert albizzi["recovered"] == pytest.approx(albizzi["true"], abs=0.1)
    assert result["headline"] in (tmp_path / result["report"]).read_text(encoding="utf-8")


def test_the_demo_never_replaces_a_run_of_your_own(cli, saved):
    assert "not the demo's" in cli("demo", "--out", saved).err
    assert set(netsim.load_run(saved).users) == set(NAMES)
