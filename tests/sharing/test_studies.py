import pandas as pd

from analysis import late_alarms, leak_tracing, leakage_pomdp


def test_the_papers_study_writes_every_table_and_figure(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["study", "--out", str(tmp_path)])
    leakage_pomdp.main()
    rows = [len(pd.read_csv(tmp_path / f"table-{number}.csv")) for number in range(1, 6)]
    assert rows == [5, 7, 7, 10, 13]  # as in the paper
    assert (tmp_path / "leakage-figures.png").read_bytes().startswith(b"\x89PNG")


def test_late_alarms_let_more_leak():
    instant, late = (
        sum(late_alarms.episode("hasty", delay, seed)["leaks"] for seed in range(10))
        for delay in (0.001, 8)
    )
    assert late > 1.5 * instant


def test_either_kind_of_evidence_names_a_careless_leaker(monkeypatch):
    monkeypatch.setattr(leak_tracing, "SCALES", [0.5, 0.05])
    monkeypatch.setattr(leak_tracing, "DELAYS", [0.3])
    marked, scrubbed = leak_tracing.investigation(seed=1)
    assert [marked[method] for method in leak_tracing.METHODS] == [1, 1, 1]
    assert scrubbed["watermark"] < 0.1
    assert scrubbed["both"] == 1
