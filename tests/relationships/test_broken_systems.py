"""Systems with no cover, whose delays have several scales. None may pass for safe."""

import numpy as np
import pytest

import netsim
from netsim.solvers.rounds.sharpening import replayed, sharpened

FAST = {"kind": "continuous", "mean_delay": 5}
SESSIONS = {"on": "1 h", "off": "2 h"}
TWO_ROUTES = {"kind": "parallel-cascades", "length": 1, "width": 2}


def simulate(mix=FAST, habits=None, **system):
    traffic = {"kind": "poisson", "users": 30, "rate": 1 / 500, "contacts": 3} | (habits or {})
    basics = {"seed": 3, "duration": "1 day", "mix": mix, "traffic": [traffic]}
    return netsim.Scenario(basics | system).run()


@pytest.mark.parametrize(
    ("system", "fewest"),
    [
        ({"network": TWO_ROUTES | {"mixes": {"mix1-2": FAST | {"mean_delay": 5000}}}}, 75),
        (
            {
                "mix": {"kind": "threshold", "threshold": 2},
                "network": TWO_ROUTES
                | {"mixes": {"mix1-2": {"kind": "threshold", "threshold": 400}}},
            },
            55,
        ),
        ({"clients": {"who": 0.3, "poll": "30 min"}}, 50),
        ({"clients": [{"who": 0.5, "poll": 10}, {"poll": "1 h"}]}, 35),
        ({"network": {"kind": "single", "bandwidth": 0.055}}, 75),
        (
            {
                "mix": {"kind": "threshold", "threshold": 8},
                "habits": {"online": SESSIONS},
                "clients": {"online": SESSIONS},
            },
            40,
        ),
    ],
    ids=["slow route", "slow threshold", "some poll", "two polls", "congested", "offline"],
)
def test_the_default_finds_the_pairs_that_timing_gives_away(system, fewest):
    run = simulate(**system)
    found = netsim.measure_exposure(netsim.attack(run.observed), run)
    assert found.links - found.false_links >= fewest
    assert found.false_links <= 0.2 * found.links


def test_streams_that_match_by_chance_do_not_overrule_links():
    run = simulate(network={"bandwidth": 0.055})
    seen = run.observed.between(0, "8 h")
    auto, bayes = (netsim.measure_exposure(netsim.attack(seen, m), run) for m in ("auto", "bayes"))
    assert auto.links >= bayes.links > 70
    assert auto.named >= bayes.named > 24


def test_users_without_a_client_wait_for_no_poll():
    system = simulate(clients={"who": 0.3, "poll": 1000}).observed.system
    assert np.median(system.delay_quantiles) < 20 < 900 < max(system.delay_quantiles)


def test_a_law_with_one_scale_stays_as_it_is():
    observed = simulate(FAST | {"mean_delay": 500}, network={"bandwidth": 10}).observed
    assert sharpened(replayed(observed)) is observed


def test_what_was_queued_before_the_view_is_set_aside():
    run = simulate(
        habits={"rhythm": {"peak": "6 h", "depth": 0.8, "spread": 0}}, network={"bandwidth": 0.08}
    )
    found = netsim.measure_exposure(netsim.attack(run.observed.between("8 h", "1 day")), run)
    assert found.links - found.false_links >= 60
    assert found.false_links <= 0.1 * found.links
