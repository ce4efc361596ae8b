"""The report of a sharing episode: whom to go on sharing with."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from netsim.base.wording import counted, duration, label, number, percent
from netsim.experiments.episode import MAX_DRAWN, Episode
from netsim.plots.style import styled
from netsim.reports.page import Chart, Report, Section, Table, Tile
from netsim.solvers.sharing import Advice

SENDERS_SHOWN, ROWS_SHOWN, NAMES_SHOWN = 5, 20, 3


def episode_report(episodes: Sequence[Episode]) -> Report:
    """Lead with the first sender's decision, and give each of the first few a section."""
    shown = [(episode, episode.advice()) for episode in episodes[:SENDERS_SHOWN]]
    episode, advice = shown[0]
    packets = episode.packets
    leaked, alarmed = packets["leaked"], packets["alarm"].notna()
    yardsticks = "never sharing earns 0"
    if math.isfinite(episode.expected):
        whole = f" in {episode.model.epochs:,} epochs" * (episode.epochs < episode.model.epochs)
        yardsticks = f"the policy expected {number(episode.expected)}{whole}; {yardsticks}"
    tiles = [
        Tile(number(episode.reward), "reward earned", yardsticks),
        Tile(f"{len(packets):,}", "packets shared", f"in {counted(episode.epochs, 'epoch')}"),
        Tile(f"{leaked.sum():,}", "leaked", f"{(leaked & alarmed).sum():,} raised an alarm"),
        Tile(f"{(alarmed & ~leaked).sum():,}", "false alarms"),
    ]
    facts = {"Epoch": duration(episode.period)}
    if len(episodes) > 1:
        facts["Senders"] = f"{len(shown)} of {len(episodes)} shown; the heading is of the first"
    lede = (
        "The advice rests on the alarms that have reached the sender, and on the leaks that the "
        "monitor saw but could not trace. One episode's reward is partly luck: the expected value "
        "is an average over all the recipients that the prior allows, with instant alarms."
    )
    if _flagged(episode):
        lede = f"{_missed(episode)} {lede}"
    if advice.next_by_detection:
        verb = "depends" if advice.depends else "does not depend"
        lede += f" The advice {verb} on where in its range the detection rate lies."
    sections = [_section(*each) for each in shown]
    return Report("a sharing episode", _decision(episode, advice), lede, tiles, sections, facts)


def _decision(episode: Episode, advice: Advice) -> str:
    opening = f"After {counted(episode.epochs, 'epoch')},"
    if flagged := _flagged(episode):
        names = _listed(flagged)
        return f"{opening} sharing with {names} should stop: the monitor misses their leaks."
    if len(costly := _costly(episode, advice)):
        names, leaked = _listed(costly["recipient"].unique().tolist()), costly["leaked"].sum()
        return (
            f"{opening} the sender would share next with {names}, who really leaked "
            f"{leaked:,} of {counted(len(costly), 'packet')}."
        )
    doubt = ", but that depends on the detection rate" * advice.depends
    if not advice.next:
        return f"{opening} nobody should get the next packet{doubt}."
    stops = advice.partners.query("decision == 'stop'")["recipient"].tolist()
    rest = f", and sharing with {_listed(stops)} should stop" if stops else ""
    return f"{opening} the next packet should go to {_listed(advice.next)}{rest}{doubt}."


def _costly(episode: Episode, advice: Advice) -> pd.DataFrame:
    """Give the packets of those who are next, though their leaks have cost more than they earned.

    Their alarms may well fit the model, if it allows a low detection rate or they are few.
    """
    packets = episode.packets[episode.packets["recipient"].isin(advice.next)]
    return packets[packets.groupby("recipient")["reward"].transform("sum") < 0]


def _flagged(episode: Episode) -> list[str]:
    return episode.missed.query("flagged")["recipient"].tolist()


def _missed(episode: Episode) -> str:
    leaks, caught, expected = episode.missed.query("flagged")[["leaks", "caught", "expected"]].sum()
    return (
        f"The monitor caught {number(caught)} of {counted(int(leaks), 'leak')} by "
        f"{_listed(_flagged(episode))}, where the model expects {number(round(expected))}. "
        "A sender who goes by the alarms alone is misled about them. Use a stronger mark, "
        "or give the model a range of detection rates that reaches this low."
    )


def _advice_cell(row: dict[Any, Any]) -> str:
    if row["depends"]:
        return f"{row['decision']}, but it depends on detection"
    if row["least_detection"] > 0:
        return f"keep, if {percent(row['least_detection'])} of leaks are caught"
    return str(row["decision"])


def _belief_cell(row: dict[Any, Any]) -> str:
    mean = row["leak_rate"]
    if max(mean, row["high"]) < 0.01:
        return "under 1%, if leaks are caught"
    # With few levels, the mean may lie outside those that hold 95%.
    low, high = min(row["low"], mean), max(row["high"], mean)
    return f"{percent(mean)} ({percent(low)} to {percent(high)})"


def _listed(names: list[str]) -> str:
    if len(names) > NAMES_SHOWN:
        return counted(len(names), "recipient")
    *others, last = map(label, names)
    return f"{', '.join(others)} and {last}" if others else last


def _section(episode: Episode, advice: Advice) -> Section:
    truth = episode.packets.groupby("recipient")["leaked"].agg(["size", "sum"])
    partners = advice.partners.join(truth, on="recipient").fillna({"size": 0, "sum": 0})
    flagged = _flagged(episode)
    partners["flagged"] = partners["recipient"].isin(flagged)
    partners = partners.sort_values(["flagged", "size"], ascending=False, kind="stable")
    rows = [
        [
            label(row["recipient"]),
            "stop: its leaks are missed" if row["flagged"] else _advice_cell(row),
            number(row["size"]),
            number(row["alarms"]),
            "unknown to the sender" if row["flagged"] else _belief_cell(row),
            number(row["sum"]),
        ]
        for row in partners.head(ROWS_SHOWN).to_dict("records")
    ]
    header = ["Recipient", "Advice", "Packets", "Alarms", "Believed leak rate", "Really leaked"]
    note = "Ranges are 95% credible intervals, if leaks are detected as the model says."
    note += f" The {len(rows)} busiest of {len(partners):,}." * (len(rows) < len(partners))
    some = f" The {MAX_DRAWN} busiest recipients." * (len(truth) > MAX_DRAWN)
    charts = [
        Chart(title, caption + some, partial(_draw, plot))
        for title, caption, plot in [
            ("Packets and alarms", "An alarm may come late, or falsely.", episode.plot_timeline),
            ("What the sender believed", "By the alarms so far.", episode.plot_beliefs),
        ]
    ]
    title = f"Packets from {label(episode.sender)}"
    text = "A recipient is kept if it would be worth a packet with no rival."
    if not set(flagged) & set(advice.next):
        text += f" The next goes to {_listed(advice.next) if advice.next else 'nobody'}."
    if flagged:
        text += f" The monitor misses the leaks of {_listed(flagged)}."
    return Section(title, text, charts if len(truth) else [], Table(header, rows, note))


def _draw(plot: Callable[[Axes], Axes], ax: Axes) -> None:
    plot(styled(ax))
