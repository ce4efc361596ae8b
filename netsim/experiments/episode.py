"""A sharing episode, read back from a run's logs: outcomes, beliefs and the next decision."""

import json
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import bdtr

from netsim.agents.sharing import outcome
from netsim.base.clock import ticks
from netsim.errors import InputError, require_known
from netsim.solvers.sharing import Advice, SharingModel, advise
from netsim.solvers.sharing.partner import Share
from netsim.trace.run import Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes

UNLIKELY = 0.01  # the chance of flagging anyone, when the monitor works as modelled
MAX_DRAWN = 10  # recipients; those with the most packets are drawn


class Episode:
    """What one sharing sender did and learnt in a run, saved or not.

    `model` is the sender's, `period` an epoch's length, and `expected` its policy's value when
    alarms are instant. `epochs` counts those that began before the run ended.

    >>> import netsim
    >>> model = SharingModel(epochs=10, reward=2, leak_reward=-4, detection=1, false_alarm=0,
    ...                      recipients=[{"names": ["ann", "bo"], "levels": 2}])
    >>> cast = {"ann": netsim.Recipient(leak_rate=1), "bo": netsim.Recipient(leak_rate=0)}
    >>> sim = netsim.Simulation(netsim.TimedMix(period=1), seed=1)
    >>> sim.add_traffic(netsim.Sharing(model, period=60, recipients=cast))
    >>> episode = Episode(sim.run(until=600))
    >>> episode, episode.advice(epoch=1).next
    (<Episode: 10 shared, 1 leaked, 1 alarmed, reward 14>, ['bo'])
    """

    def __init__(self, run: Run, sender: str | None = None) -> None:
        if "sharing" not in run.logs:
            raise InputError("this run has no sharing sender; add one with netsim.Sharing")
        senders = run.logs["sharing"].set_index("user")
        if sender is None and len(senders) > 1:
            raise InputError(f"say which sharing sender: {', '.join(senders.index)}")
        self.sender = str(senders.index[0]) if sender is None else sender
        require_known("sharing sender", [self.sender], senders.index)
        facts = senders.to_dict("index")[self.sender]
        self.model = SharingModel(**json.loads(facts["model"]))
        self.patience, self.period = int(facts["patience"]), float(self.model.period or 0)
        self.expected = np.nan if facts["value"] is None else float(facts["value"])
        self._monitor = facts.get("monitor", "monitor")
        begun = int(ticks(np.nextafter([run.until], 0), self.period)[0]) + 1
        self.epochs, self._run = min(begun, self.model.epochs), run

    def __repr__(self) -> str:
        packets = self.packets
        return (
            f"<Episode: {len(packets):,} shared, {packets['leaked'].sum():,} leaked, "
            f"{packets['alarm'].count():,} alarmed, reward {self.reward:g}>"
        )

    def _log(self, table: str, owner: str = "user") -> pd.DataFrame:
        """Give this sender's rows of a log, the first for each packet."""
        log = self._run.logs.get(table)
        if log is None:
            log = pd.DataFrame(
                {owner: "", "recipient": "", "epoch": 0, "time": 0.0, "message": 0}, []
            )
        key = ["epoch", "recipient"]
        return log[log[owner] == self.sender].drop_duplicates(key).set_index(key)

    @cached_property
    def packets(self) -> pd.DataFrame:
        """A row for each packet: `epoch`, `recipient`, `time` and when its `alarm` came, if ever.

        `leaked`, `received` and `reward` are the truth, which the sender does not see. A packet
        that was lost, or was still on its way when the run ended, earns nothing.
        """
        shares, pieces = self._log("shares"), self._run.truth.messages()
        missing = pd.concat(piece["id"][piece["status"] != "delivered"] for piece in pieces)
        packets = shares[["time"]].assign(
            alarm=self._log("alarms")["time"].reindex(shares.index),
            leaked=shares.index.isin(self._log("leaks", "sender").index),
            received=~shares["message"].isin(missing),
        )
        packets = packets.reset_index()
        partners = {partner.name: partner for partner in self.model.partners()}
        rows = zip(packets["recipient"], packets["leaked"], packets["received"], strict=True)
        earned = [
            partners[name].leak_reward if leaked else partners[name].reward * received
            for name, leaked, received in rows
        ]
        return packets.assign(reward=np.array(earned, dtype=float))

    @property
    def reward(self) -> float:
        """What the sender really earned."""
        return float(self.packets["reward"].sum())

    @cached_property
    def missed(self) -> pd.DataFrame:
        """A row for each recipient who leaked: its `leaks`, and how many were `caught`.

        `expected` is how many the model's lowest detection rate would catch, and `p_value` the
        binomial chance of so few. A recipient is `flagged` if that is under 1% divided among the
        leakers. A leak counts only if it reached the monitor in time for an alarm to come back.
        """
        leaks = self.packets[self.packets["leaked"]]
        table = leaks.groupby("recipient")["alarm"].agg(leaks="size", caught="count")
        seen = self._seen_by_monitor().reindex(table.index, fill_value=0)
        table["leaks"] = seen.clip(table["caught"], table["leaks"])
        lowest = pd.DataFrame(self.model.detection_extremes(), self.model.names)[0][table.index]
        table["expected"] = table["leaks"] * lowest
        table["p_value"] = bdtr(table["caught"].to_numpy(), table["leaks"].to_numpy(), lowest)
        table["flagged"] = table["p_value"] * len(table) < UNLIKELY
        return table.reset_index()

    def _seen_by_monitor(self) -> "pd.Series[int]":
        """Count each user's messages to the monitor, less those whose alarm did not get back."""
        messages = pd.concat(
            piece[(piece["sender"] == self._monitor) | (piece["receiver"] == self._monitor)]
            for piece in self._run.truth.messages()
        )
        arrived = messages["status"] == "delivered"
        stuck = messages["sent"][(messages["receiver"] == self.sender) & ~arrived]
        seen = messages[arrived & ~messages["delivered"].isin(stuck)]  # an alarm is sent at once
        return pd.Series(seen["sender"], dtype=str).value_counts()

    def _known(self, epoch: int) -> list[Share]:
        now = epoch * self.period
        return [
            Share(sent, name, outcome(alarm < now, epoch - sent, self.patience))
            for sent, name, alarm in self._rows
            if sent < epoch
        ]

    @cached_property
    def _rows(self) -> list[tuple[int, str, float]]:
        return list(self.packets[["epoch", "recipient", "alarm"]].itertuples(False, None))

    def history(self, epoch: int | None = None) -> pd.DataFrame:
        """Give what the sender knew as `epoch` began: time, epoch, recipient and outcome.

        A packet is "untraced" if the monitor saw it leak with its mark defeated.
        The default is the first epoch that the run did not reach.
        """
        epoch = self.epochs if epoch is None else epoch
        if not 0 <= epoch <= self.epochs:
            raise InputError(f"the run tells of epochs 0 to {self.epochs}, not {epoch}")
        known = pd.DataFrame(self._known(epoch), columns=list(Share._fields))
        if (log := self._run.logs.get("untraced")) is not None:
            seen = log["epoch"][
                (log["sender"] == self.sender) & (log["time"] < epoch * self.period)
            ]
            is_untraced = known["epoch"].isin(seen) & (known["outcome"] != "alarm")
            known.loc[is_untraced, "outcome"] = "untraced"
        known.insert(0, "time", known["epoch"] * self.period)
        return known

    def advice(self, epoch: int | None = None, horizon: int | None = None) -> Advice:
        """Give beliefs and the decision as `epoch` began, with `horizon` epochs to come.

        The horizon defaults to what is left of the model's or, once that is over, to as many again.
        """
        epoch = self.epochs if epoch is None else epoch
        if horizon is None:
            horizon = self.model.epochs - epoch or self.model.epochs
        history = self.history(epoch)
        return advise(self.model.replace(epochs=horizon), history, epoch=epoch)

    @cached_property
    def beliefs(self) -> pd.DataFrame:
        """The expected leak rate by the alarms as each epoch began, a column a recipient."""
        partners, rows = self.model.partners(), []
        for epoch in range(self.epochs + 1):
            own: dict[str, list[Share]] = {partner.name: [] for partner in partners}
            for share in self._known(epoch):
                own[share.recipient].append(share)
            rows.append(
                [
                    (
                        one.after(own[one.name], epoch) if own[one.name] or one.transitions else one
                    ).leak_rate
                    for one in partners
                ]
            )
        return pd.DataFrame(rows, columns=self.model.names).rename_axis("epoch")

    def _busiest(self) -> list[str]:
        most = set(self.packets["recipient"].value_counts().index[:MAX_DRAWN])
        return [name for name in self.model.names if name in most]

    def plot_beliefs(self, ax: "Axes") -> "Axes":
        """Draw the expected leak rates of the recipients who got the most packets."""
        names = self._busiest()
        lines = [ax.step(self.beliefs.index, self.beliefs[name], where="post")[0] for name in names]
        legend = ax.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
        ax.set(xlabel="Epoch", ylabel="Expected leak rate", ylim=(-0.02, 1.02))
        ax.locator_params("x", integer=True)
        return ax

    def plot_timeline(self, ax: "Axes") -> "Axes":
        """Draw each packet, whether it leaked, and when its alarm reached the sender."""
        names = self._busiest()
        packets = self.packets[self.packets["recipient"].isin(names)]
        row, leaked = packets["recipient"].map(names.index).astype(float), packets["leaked"]
        fates = [(packets["received"] & ~leaked, "tab:blue", "kept"), (leaked, "tab:red", "leaked")]
        if not packets["received"].all():
            fates.append((~packets["received"], "silver", "not received"))
        for which, colour, label in fates:
            ax.scatter(packets["epoch"][which], row[which], 18, colour, label=label)
        alarms = packets["alarm"] / self.period
        ax.plot([packets["epoch"], alarms], [row, row - 0.3], color="tab:gray", linewidth=0.6)
        ax.scatter(alarms, row - 0.3, 24, "black", marker="v", label="alarm arrives")
        ax.set_yticks(range(len(names)), names, parse_math=False)
        ax.set(xlabel="Epoch", ylim=(len(names) - 0.5, -0.7))
        ax.locator_params("x", integer=True)
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        return ax
