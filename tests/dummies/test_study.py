import pandas as pd
import pytest

from analysis import dummy_traffic


def test_a_short_study_draws_the_figures_and_finds_the_papers_gain(tmp_path, monkeypatch):
    settings = ["--rounds", "500", "--repeats", "2", "--jobs", "1", "--out", str(tmp_path)]
    monkeypatch.setattr("sys.argv", ["dummy_traffic", *settings])
    # The other shares only add dots to a curve.
    drawn_by_user = [("maximin", budget, share) for budget in (100, 500) for share in (0, 1)]
    halves = [(goal, 500, 0.5) for goal in ("uniform", "proportional")]
    monkeypatch.setattr(dummy_traffic, "POINTS", [dummy_traffic.NONE, *halves, *drawn_by_user])
    dummy_traffic.main()
    table = pd.read_csv(tmp_path / "dummy-traffic.csv")
    gain = table.query("view == 'gain' and budget == 500 and share == 0.5")["simulated"]
    assert gain.item() == pytest.approx(2.261, rel=0.06)
    assert len(list(tmp_path.glob("*.png"))) == 3
