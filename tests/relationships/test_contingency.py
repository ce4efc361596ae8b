"""The paper's attack, against exact shares and independently computed figures."""

import numpy as np
import pytest
from relationship_runs import rounds, simulate

import netsim


def test_the_score_is_the_product_of_the_rounds_zero_shares():
    # Each of the 16 tables turns up, and counts once.
    estimate = netsim.attack(rounds(*["aaabbcc>xyyyyzz"] * 3), "contingency", tables=2000)
    shares = np.array([[10, 1, 7], [11, 4, 8], [11, 4, 8]]) / 16
    np.testing.assert_allclose(estimate.evidence, -3 * np.log(shares), rtol=0.1)
    np.testing.assert_allclose(estimate.totals.sum(axis=1), [9, 6, 6])
    np.testing.assert_allclose(estimate.totals.sum(axis=0), [3, 12, 6])
    assert estimate.diagnostics["tables"] <= 48


def test_the_number_of_tables_follows_the_round():
    def drawn(side):
        options = {"tables": 1000, "distinct": False}
        return netsim.attack(rounds(side), "contingency", **options).diagnostics["tables"]

    assert drawn("aa>xy") == 1
    assert drawn("ab>xy") < drawn("aaabbcc>xyyyyzz") < drawn("aabbccdd>wwxxyyzz") == 1000


def test_only_the_sums_prove_a_pair():
    # One table has no 0 for (a, x), but the sums do not force it, as they do (d, z).
    observed = rounds("a" * 20 + "b" * 20 + ">" + "x" * 20 + "y" * 20, "ddc>zzw")
    estimate = netsim.attack(observed, "contingency", tables=1, related_share=0)
    assert estimate.forced.stack()[lambda forced: forced].index.tolist() == [("d", "z")]
    assert estimate.linked.equals(estimate.forced)
    assert np.isfinite(estimate.evidence).all(axis=None)


def test_trivial_zeros_are_never_linked():
    estimate = netsim.attack(rounds("ab>xy", "cd>zw"), "contingency", related_share=1)
    assert estimate.diagnostics["trivial_zeros"] == 8
    assert estimate.linked.loc["a"].to_dict() == {"w": False, "x": True, "y": True, "z": False}


def test_a_known_share_sets_the_cut():
    estimate = netsim.attack(simulate().observed, "contingency", related_share=0.25)
    assert estimate.linked.to_numpy().sum() == round(0.25 * estimate.linked.size)


def test_known_pairs_override_the_score_but_not_a_proof():
    observed = rounds("ab>xy", "c>z")
    estimate = netsim.attack(
        observed, "contingency", related=[("c", "x")], impossible=[("a", "x")], related_share=1
    )
    assert estimate.linked.loc["c", "x"]
    assert not estimate.linked.loc["a", "x"]
    with pytest.raises(netsim.InputError, match="proves that 'c' wrote to 'z'"):
        netsim.attack(observed, "contingency", impossible=[("c", "z")])


@pytest.mark.parametrize(
    ("system", "reason"),
    [
        ({"mix": netsim.BinomialPoolMix(period=1, alpha=0.5)}, "all leave together"),
        ({"dummies": netsim.Dummies(senders=0.1)}, "do not balance"),
    ],
)
def test_unbalanced_rounds_are_refused_with_the_methods_that_apply(system, reason):
    with pytest.raises(netsim.InputError, match=f"{reason}.*Methods that do:.*bayes"):
        netsim.attack(simulate(until=50, **system).observed, "contingency")


@pytest.mark.parametrize(
    ("log", "computed"),
    [
        ("email-Eu-core-temporal-Dept2.txt", 0.1036),
        ("email-Eu-core-temporal-Dept3.txt", 0.1971),
        ("communication.csv", 0.1736),
    ],
)
def test_errors_on_real_logs_match_an_independent_program(shared, log, computed):
    run = simulate(netsim.ThresholdMix(threshold=20), None, netsim.Replay(shared(f"logs/{log}")))
    estimate = netsim.attack(run.observed, "contingency", distinct=False)
    found = netsim.curves(estimate, run).misclassified_at_true_count
    assert found == pytest.approx(computed, rel=0.1)
