"""The reports of a run and of an observation: what an attack learns."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from netsim import metrics, plots
from netsim.base.wording import counted, duration, label, number, percent
from netsim.errors import InputError
from netsim.metrics.disclosure import curve_of
from netsim.metrics.exposure_time import of_share
from netsim.metrics.timeline import Timeline
from netsim.plots.graph import USERS_SHOWN
from netsim.reports.costs import add_costs
from netsim.reports.network import add_network
from netsim.reports.page import Chart, Report, Section, Table, Tile
from netsim.solvers.estimate import Estimate
from netsim.solvers.exposure import measure_exposure
from netsim.solvers.methods import attack
from netsim.solvers.rounds import tally
from netsim.solvers.score import TRUTHS
from netsim.trace.observed import Observed
from netsim.trace.run import Run

Progress = Callable[[float], None]
ROWS_SHOWN = 8


def run_report(run: Run, method: str, progress: Progress) -> Report:
    """Attack a run, and set the result against the truth and the costs."""
    page = _blank_page("a run", run.observed)
    page.facts["Seed"] = str(run.seed)
    if run.pair_counts.empty:
        page.headline = "Nobody sent a real message, so there is nothing to learn."
        page.lede = f"The run lasted {duration(run.until)}. Add traffic, or simulate for longer."
        return page
    estimate = _try_attack(page, run.observed, method, lambda done: progress(0.7 * done))
    if estimate is not None:
        timeline = Timeline(run, method, estimate)
        _add_findings(page, timeline, lambda done: progress(0.7 + 0.2 * done))
    add_costs(page, run)
    add_network(page, run)
    return page


def observation_report(observed: Observed, method: str, progress: Progress) -> Report:
    """Attack an observation, for which there is no truth to check against."""
    page = _blank_page("an observation", observed)
    estimate = _try_attack(page, observed, method, progress)
    if estimate is None:
        return page
    links, senders, receivers = estimate.links(), len(estimate.senders), len(estimate.receivers)
    found = f"an observer links {counted(len(links), 'pair')} of sender and receiver"
    if caution := estimate.diagnostics.get("caution"):
        page.headline = "These logs are too weak to say who is exposed."
        page.lede = f"After {_watched(observed)}, {found}. But {caution}."
    else:
        page.headline = f"After {_watched(observed)}, {found}."
        page.lede = (
            "These are inferred from timing alone. An observation holds no truth, so none is "
            "confirmed."
            if len(links)
            else "That does not show that the system is safe: a longer watch, or a better attack, "
            "may find more."
        )
    page.lede += (estimate.leak and f" {estimate.leak}.") + _unsure(len(estimate.unsure))
    page.tiles += [
        Tile(f"{len(links):,}", "pairs linked", f"of {senders * receivers:,} possible"),
        Tile(f"{senders:,}", "senders seen", counted(observed.sent.count, "send")),
        Tile(f"{receivers:,}", "receivers seen", f"{observed.delivered.count:,} delivered"),
    ]
    if links.empty:
        return page
    rows = [
        [label(link.sender), label(link.receiver), _share(link), percent(blind)]
        for (_, link), blind in zip(
            links.head(ROWS_SHOWN).iterrows(), estimate.blind[links["receiver"]], strict=False
        )
    ]
    header = ["Sender", "Receiver", "Share of the sender's messages", "Blind guess"]
    table = Table(header, rows, "Ranges, where the method gives them, are 95% intervals.")
    sender = links["sender"].iloc[0]
    charts = [
        _graph(estimate, None),
        _profile("The first sender", estimate, sender, None),
    ]
    page.sections.append(Section("The strongest links", "", charts, table))
    return page


def _blank_page(subject: str, observed: Observed) -> Report:
    described = observed.system.description
    facts = {
        str(key).capitalize(): label(value, 300)
        for key, value in described.items()
        if not str(value).endswith("()")  # all defaults
    }
    return Report(subject, "", "", facts=facts)


def _try_attack(
    page: Report, observed: Observed, method: str, progress: Progress
) -> Estimate | None:
    """Attack. If no method at all applies, make that the page's finding."""
    for side in (observed.sent, observed.delivered):
        tally(side)  # a damaged file is an error, and must not pass for a finding
    try:
        estimate = attack(observed, method, progress=progress)
    except InputError as refusal:
        if method != "auto":
            raise
        page.headline = "No attack could be run, so this says nothing of who is exposed."
        page.lede = f"{str(refusal)[0].upper()}{str(refusal)[1:]}."
        return None
    page.facts["Attack"] = estimate.why or estimate.method
    if estimate.diagnostics.get("converged") is False:
        page.facts["Caution"] = "the attack's chains did not converge, so distrust its intervals"
    return estimate


def _add_findings(page: Report, timeline: Timeline, progress: Progress) -> None:
    run, estimate = timeline.run, timeline.whole
    found = measure_exposure(estimate, run)
    page.headline = found.headline(f"After {_watched(run.observed)}, an observer")
    if not found.senders:
        return
    shares, rate = found.shares(), percent(found.false_link_rate)
    page.lede = (
        f"A blind guess, that everyone writes to the busiest receivers, names "
        f"{found.blind_named:,} of the main contacts; the attack names {found.named:,}. Without "
        f"the truth, it links {counted(found.links, 'pair')}, {found.false_links:,} of them "
        f"falsely.{_unsure(len(estimate.unsure))} A better attack may learn more."
    )
    curve = curve_of(timeline, progress)
    half = of_share(timeline, 0.5)
    page.tiles += [
        Tile(
            percent(shares["exposed"]),
            "of main contacts named",
            f"blind guess: {percent(shares['blind_exposed'])}",
        ),
        Tile(
            percent(shares["revealed"]),
            f"of {counted(found.relationships, 'relationship')} found",
            f"at {rate} false links; blind guess: {percent(shares['blind_revealed'])}",
        ),
        Tile(half.headline, "until half the senders are exposed", half.caveat),
    ]
    end = curve.iloc[-1]
    caption = (
        f"Main contacts named, and relationships found at {rate} false links. The squared error "
        f"ends at {number(end['mse'])}, and a blind guess's at {number(end['blind_mse'])}."
    )
    learning = Chart("Exposure against time", caption, partial(plots.learning_curve, curve))
    page.sections.append(Section("What the observer learns", "", [_graph(estimate, run), learning]))
    page.sections.append(_most_exposed(metrics.exposure(estimate, run), estimate, run))
    page.facts["Truth"] = TRUTHS[end["truth"]]


def _watched(observed: Observed) -> str:
    return duration(observed.end - observed.start)


def _unsure(count: int) -> str:
    return f" The data says too little of {counted(count, 'sender')}." if count else ""


def _most_exposed(senders: pd.DataFrame, estimate: Estimate, run: Run) -> Section:
    charts = [
        Chart(
            "Every sender",
            "A dot for each sender. Its colour says whether the main contact was named.",
            partial(plots.exposure, senders),
        ),
        _profile("A typical sender", estimate, senders.index[len(senders) // 2], run),
    ]
    rows = [
        [
            label(name),
            f"{row.messages:,}",
            percent(max(row.exposure, 0)),
            percent(max(row.blind_exposure, 0)),
            label(row.named) + " (wrong)" * (not row.is_right),
            f"{percent(row.estimated)} ({percent(row.true)})",
        ]
        for name, row in senders.head(ROWS_SHOWN).iterrows()
    ]
    header = ["Sender", "Sent", "Recovered", "Blind guess", "Main contact", "Share (true)"]
    note = f"The {len(rows)} most exposed of {len(senders):,}." * (len(rows) < len(senders))
    text = (
        "Senders are ranked by how much of their profile the attack recovers. At 100% it knows "
        "exactly how the sender's messages are divided, and at 0% nothing."
    )
    return Section("Who is most exposed", text, charts, Table(header, rows, note))


def _graph(estimate: Estimate, run: Run | None) -> Chart:
    caption = "A line joins two users if either is thought to write to the other."
    if len(estimate.senders.union(estimate.receivers)) > USERS_SHOWN:
        caption += f" Shown: at most {USERS_SHOWN} users, near the strongest link."
    return Chart("The social graph", caption, partial(plots.social_graph, estimate, run))


def _profile(role: str, estimate: Estimate, sender: str, run: Run | None) -> Chart:
    caption = "Whiskers are 95% intervals."
    if sender in estimate.unsure:
        caption = "The data says too little, so the attack falls back on the blind guess."
    elif not {"error", "low"} & set(estimate.held):
        caption = "This method gives no intervals."
    if run is not None:
        caption = f"This sender has the median exposure. {caption}"
    return Chart(f"{role}: {label(sender)}", caption, partial(plots.profile, estimate, sender, run))


def _share(link: "pd.Series[float]") -> str:
    share = percent(link["probability"])
    if "low" in link:
        return f"{share} ({percent(link['low'])} to {percent(link['high'])})"
    return f"{share} ± {percent(1.96 * link['error'])}" if "error" in link else share
