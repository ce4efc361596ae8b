"""How quick replies and daily rhythm betray users.

Replies: everyone writes to everyone alike, so there are no profiles to learn, and only timing can
tell whom a reply is for. Rhythm: a few users keep other hours than the crowd does.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import netsim
from analysis.scaffold import arguments, band, panels, save

HOUR, DAY = 3600, 86_400
USERS, WATCHED, PERIOD = 200, 10, 300
OTHERS = {"the others take 2 h": 2 * HOUR, "the others are as quick": None}
THINK = [10, 60, 300, 1800, 2 * HOUR, 8 * HOUR]

CROWD, RATE, DEPTH = 108, 1 / 1200, 0.9
SHIFTS = range(-10, 14, 2)  # hours from the crowd's peak; together these users have no rhythm
MIXES = {"timed": netsim.TimedMix(period=200), "threshold": netsim.ThresholdMix(threshold=20)}


def by_round(seen: pd.DataFrame, users: pd.Index, rounds: int) -> np.ndarray:
    """Count each user's rows in each period."""
    counts = np.zeros((rounds, len(users)))
    np.add.at(counts, ((seen["time"] // PERIOD).astype(int), users.get_indexer(seen["user"])), 1)
    return counts


def suspects(sent: np.ndarray, received: np.ndarray, think: float) -> Iterator[np.ndarray]:
    """For each round, weigh whom each watched user may be answering, from what the observer saw.

    They must receive in this batch, and have sent in one that reached the user. Earlier batches
    count for less, as a reply to them is less likely to come now.
    """
    owed = np.zeros((WATCHED, USERS))
    for entering, leaving in zip(sent, received, strict=True):
        yield owed * leaving
        owed *= np.exp(-PERIOD / think)
        owed += np.outer(leaving[:WATCHED], entering / max(1, entering.sum()))
        np.fill_diagonal(owed, 0)


def share_right(weights: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Give the chance that each row's heaviest entry is the true one, with ties drawn by lot."""
    best = weights == weights.max(axis=1, keepdims=True)
    return best[np.arange(len(truth)), truth] / best.sum(axis=1)


def traced_replies(others: float | None, think: float, seed: int) -> dict[str, float]:
    """Give the share of the watched users' replies whose receiver the observer names.

    `think` is their mean time to reply, and `others` everyone else's, if that differs.
    """
    sim = netsim.Simulation(netsim.TimedMix(period=PERIOD), seed=seed)
    sim.add_traffic(
        netsim.Population(users=USERS, rate=0.5 / HOUR, contacts=USERS - 1, weights="uniform")
    )
    thinks = np.where(np.arange(USERS) < WATCHED, think, others or think)
    for user, own in zip(sim.users, thinks.tolist(), strict=True):
        sim.add_user(user, netsim.Reply(chance=0.5, think=own))
    run = sim.run(until=4 * DAY)
    sent, delivered = (
        by_round(seen, run.users, 4 * DAY // PERIOD)
        for seen in (run.observed.sends, run.observed.deliveries)
    )
    # The first day lets slow replies reach their steady rate.
    replies = run.messages.dropna(subset=["reply_to", "delivered"])
    replies = replies[(replies["sent"] >= DAY) & replies["sender"].isin(run.users[:WATCHED])]
    rounds = (replies["sent"] // PERIOD).to_numpy()
    senders, receivers = (run.users.get_indexer(replies[side]) for side in ("sender", "receiver"))
    traced, blind = [], []
    for now, weights in enumerate(suspects(sent[:-1], delivered[1:], think)):
        if len(these := np.flatnonzero(rounds == now)):
            batch = np.tile(delivered[now + 1], (len(these), 1))
            traced += [*share_right(weights[senders[these]], receivers[these])]
            blind += [*share_right(batch, receivers[these])]
    return {"traced": 100 * np.mean(traced), "blind": 100 * np.mean(blind)}


def week(mix: netsim.Mix, depth: float, seed: int) -> pd.DataFrame:
    """Give each user's `error` and mean `delay`. The crowd peaks at noon."""
    sim = netsim.Simulation(mix, seed=seed)
    rhythm = netsim.Rhythm(peak=12 * HOUR, depth=depth)
    sim.add_traffic(netsim.Population(users=CROWD, rate=RATE, contacts=5, rhythm=rhythm))
    crowd, rng = sim.users, np.random.default_rng(seed)
    for shift in SHIFTS:
        contacts = dict.fromkeys(rng.choice(crowd, 5, replace=False).tolist(), RATE / 5)
        own = netsim.Rhythm(peak=(12 + shift) * HOUR, depth=depth)
        sim.add_user(str(shift), netsim.Poisson(contacts, rhythm=own))
    run = sim.run(until=7 * DAY)
    errors = netsim.attack(run.observed, "least-squares").score(run).by_sender["error"]
    delays = run.messages["delivered"] - run.messages["sent"]
    return errors.to_frame().assign(delay=delays.groupby(run.messages["sender"].astype(str)).mean())


def odd_hours(mix: netsim.Mix, seed: int) -> Iterator[dict[str, float]]:
    """Compare each odd user with the average user in a week in which nobody has a rhythm."""
    relative = week(mix, DEPTH, seed) / week(mix, 0, seed).mean()
    for shift in SHIFTS:
        yield {"shift": abs(shift), **relative.loc[str(shift)]}


def draw_replies(ax: Axes, summary: pd.DataFrame) -> None:
    for others, rows in summary.groupby("others", sort=False):
        band(ax, rows, "think", "traced", label=others)
    ax.plot(summary.groupby("think")["blind"].mean(), "k:", label="a guess from the batch")
    ax.set(xscale="log", ylim=(0, 100), title="Quick replies")
    ax.set(xlabel="Mean time to reply", ylabel="Replies traced to their receiver, %")
    ax.set_xticks(THINK, ["10 s", "1 min", "5 min", "30 min", "2 h", "8 h"])
    ax.minorticks_off()
    ax.legend()


def draw_rhythm(axes: list[Axes], summary: pd.DataFrame) -> None:
    titles = {"error": "Odd hours: the attacker's error", "delay": "Odd hours: the user's delay"}
    for ax, (measure, title) in zip(axes, titles.items(), strict=True):
        for color, (mix, rows) in zip(["C2", "C3"], summary.groupby("mix"), strict=True):
            band(ax, rows.sort_values("shift"), "shift", measure, label=f"{mix} mix", color=color)
        ax.set(title=title, xlabel="Hours from the crowd's peak", ylim=0)
        ax.set_ylabel("Times that with no rhythm")
    shifts, crowd_depth = np.linspace(0, 12), DEPTH * CROWD / (CROWD + len(SHIFTS))
    company = 1 + DEPTH * crowd_depth / 2 * np.cos(shifts * np.pi / 12)
    axes[0].plot(shifts, company, "k--", lw=1, label="mean traffic as the user sends")
    for ax in axes:
        ax.legend(loc="lower left")


def main() -> None:
    options = arguments(__doc__, repeats=10).parse_args()
    vary = {"others": OTHERS, "think": THINK}
    replies = netsim.sweep(traced_replies, vary, repeats=options.repeats, jobs=options.jobs)
    # Each run has only two users at each shift, so this half needs more of them.
    rhythm = netsim.sweep(
        odd_hours, {"mix": MIXES}, repeats=4 * options.repeats, by=["shift"], jobs=options.jobs
    )
    figure, (first, *others) = panels(3)
    draw_replies(first, replies.summary())
    draw_rhythm(others, rhythm.summary())
    save(options.out, "replies", replies.summary())
    save(options.out, "rhythm", rhythm.summary().sort_values(["mix", "shift"]))
    save(options.out, "replies-and-rhythm", figure)


if __name__ == "__main__":
    main()
