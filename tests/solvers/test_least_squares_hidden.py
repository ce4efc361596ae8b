"""Where mail is partly hidden, least squares loses its bias or says how large it may be."""

import numpy as np
import pytest

import netsim
from netsim.solvers.score import true_shares

CONTINUOUS = {"kind": "continuous", "mean_delay": 20}
RHYTHM = {"rhythm": {"depth": 0.9, "spread": 3600}}
SESSIONS = {"online": {"on": 1500, "off": 5000}}
HIDDEN = {"observer": {"knows_dummies": False}}
USERS = [f"user{number:02}" for number in range(1, 25)]


class Attacked:
    def __init__(self, mix, habits=None, *, start=0, **settings):
        traffic = {"kind": "poisson", "users": len(USERS), "rate": 0.015, "contacts": 3}
        system = {"seed": 1, "duration": "2 days", "traffic": [traffic | (habits or {})]}
        self.run = run = netsim.Scenario(system | {"mix": mix} | settings).run()
        self.estimate = netsim.attack(
            run.observed.between(start, run.observed.end), "least-squares"
        )
        truth = true_shares(run).pivot(index="sender", columns="receiver", values="share")
        self.truth = truth.reindex_like(self.estimate.profiles).fillna(0).to_numpy()
        self.shares, self.related = self.estimate.profiles.to_numpy(), self.truth > 0
        self.errors, self.linked = self.estimate.errors.to_numpy(), self.estimate.linked.to_numpy()
        self.covered = np.abs(self.shares - self.truth) < 1.96 * self.errors

    def slope(self, columns=slice(None)):
        shares, truth = self.shares[:, columns], self.truth[:, columns]
        return (shares * truth).sum() / (truth**2).sum()

    def assert_honest(self):
        assert self.covered.mean() > 0.87
        assert self.covered[self.related].mean() > 0.85
        assert (~self.related[self.linked]).mean() < 0.1

    def assert_unbiased(self, error=0.025):
        self.assert_honest()
        assert self.slope() == pytest.approx(1, abs=0.04)
        assert np.median(self.errors) < error


@pytest.mark.parametrize("period", [86_400, 20_000])
def test_unwatched_users_who_keep_the_same_hours(period):
    habits = {"rhythm": RHYTHM["rhythm"] | {"period": period}}
    Attacked(CONTINUOUS, habits, observer={"users": USERS[:12]}).assert_unbiased()


def test_shared_hours_do_not_hide_how_a_send_pushes_others_out():
    mix, network = {"kind": "threshold", "threshold": 3}, {"kind": "parallel-cascades", "length": 2}
    Attacked(mix, RHYTHM, network=network, observer={"users": USERS[:14]}).assert_unbiased()


@pytest.mark.parametrize(
    ("mix", "habits", "dummies"),
    [
        ({"kind": "threshold-pool", "threshold": 12, "keep": 6}, RHYTHM, {"drops": 0.015}),
        ({"kind": "threshold", "threshold": 8}, SESSIONS, {"senders": 0.015}),
        (
            {"kind": "dynamic-pool", "period": 10, "keep": 2, "fraction": 0.7},
            {},
            {"receivers": 0.03},
        ),
    ],
)
def test_hidden_dummies_in_a_pool(mix, habits, dummies):
    Attacked(mix, habits, dummies=dummies, **HIDDEN).assert_unbiased()


def test_crowding_that_may_be_mail_to_anybody_widens_the_errors():
    mix, dummies = {"kind": "threshold", "threshold": 8}, {"senders": 0.015, "receivers": 0.015}
    found = Attacked(mix, RHYTHM, dummies=dummies, **HIDDEN)
    found.assert_honest()
    assert found.covered[found.related].mean() > 0.93


def test_a_total_that_noise_brings_near_zero_gives_no_absurd_share():
    mix, dummies = {"kind": "threshold", "threshold": 40}, {"senders": 0.006, "receivers": 0.006}
    found = Attacked(mix, {"users": 56, "rate": 0.003, "contacts": 2}, dummies=dummies, **HIDDEN)
    assert found.shares.max() <= 1


@pytest.mark.parametrize("filler", ["drop", "loop"])
def test_constant_rate_cover_over_mail_that_is_not_steady(filler):
    found = Attacked(CONTINUOUS, SESSIONS | RHYTHM, clients={"rate": 0.035, "filler": filler})
    found.assert_unbiased(error=0.06)


@pytest.mark.parametrize("start", [0, 20_000])
def test_queues_that_settle_at_the_start_of_a_view_do_not_scale_the_shares(start):
    mix, habits = {"kind": "timed", "period": 200}, {"users": 120, "rate": 0.0008}
    found = Attacked(mix, habits, start=start, clients={"rate": 0.003})
    assert found.slope() == pytest.approx(1, abs=0.08)


def test_batches_of_drops_that_deliver_nothing_widen_the_errors_and_link_no_strangers():
    mix = {"kind": "threshold-pool", "threshold": 4, "keep": 2}
    Attacked(mix, SESSIONS, clients={"rate": 0.04}).assert_honest()


def test_mail_to_anybody_is_not_taken_for_a_bias():
    mix, habits = {"kind": "threshold", "threshold": 8}, {"contacts": len(USERS) - 1}
    Attacked(mix, habits, dummies={"loops": 0.015}, **HIDDEN).assert_unbiased()


def test_a_partial_view_does_not_show_how_many_sends_are_real():
    observer = {"users": USERS[:16], "knows_dummies": False}
    Attacked(CONTINUOUS, dummies={"senders": 0.015}, observer=observer).assert_honest()


def test_nor_does_it_where_so_few_are_real_that_no_share_stands_out():
    observer = {"users": USERS[:16], "knows_dummies": False}
    found = Attacked(CONTINUOUS, {"rate": 0.001}, dummies={"drops": 0.02}, observer=observer)
    assert found.covered[found.related & np.isfinite(found.errors)].mean() > 0.9


def test_padded_polls_leave_only_the_other_inboxes_known():
    found = Attacked(CONTINUOUS, clients={"poll": 100, "poll_size": 6, "who": USERS[:8]})
    found.assert_honest()
    others = ~found.estimate.receivers.isin(USERS[:8])
    assert found.slope(others) == pytest.approx(1, abs=0.04)
    assert np.median(found.errors[:, others]) < 0.025
    assert not found.linked[:, ~others].any()
    assert "caution" not in found.estimate.diagnostics


def test_with_every_poll_padded_nobody_is_known():
    observed = Attacked(CONTINUOUS, clients={"poll": 100, "poll_size": 6}).run.observed
    for method in "least-squares", "constrained-least-squares":
        assert netsim.attack(observed, method).unsure.tolist() == USERS


def test_noise_in_the_loops_that_fill_slots_links_nobody():
    mix = {"kind": "dynamic-pool", "period": 200, "keep": 2, "fraction": 0.7}
    habits, clients = {"users": 60, "rate": 0.003}, {"rate": 0.036, "filler": "loop"}
    found = Attacked(mix, habits, duration=100_000, clients=clients)
    assert (found.linked & ~found.related).sum() <= 3
