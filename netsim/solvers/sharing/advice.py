"""From a history of alarms to what to do about each partner."""

from collections import Counter
from dataclasses import dataclass, field, replace
from html import escape

import numpy as np
import pandas as pd

from netsim.base.wording import counted, percent
from netsim.errors import InputError
from netsim.solvers.sharing.history import read_history
from netsim.solvers.sharing.model import MAX_LEVELS, SharingModel
from netsim.solvers.sharing.partner import OUTCOMES, UNTRACED, Clue, Partner, Share, count
from netsim.solvers.sharing.policy import Policy, Progress
from netsim.solvers.sharing.sensitivity import Sensitivity, alarms_to_stop
from netsim.solvers.sharing.solver import plan
from netsim.trace.tables import Source


@dataclass(frozen=True, repr=False)
class Advice:
    """Who gets the `next` packet, a row for each of the `partners`, and the `policy` from here.

    The columns are recipient, alarms, quiet, pending, leak_rate (the posterior mean), low, high
    (its credible interval), decision ("keep" or "stop") and alarms_to_stop: how many alarms in a
    row would end the sharing, or infinity if the epochs would run out first.

    Quiet outcomes vouch for a recipient only if its leaks would be seen. So `least_detection` is
    the lowest detection rate, in steps of 0.1, at which one who has had outcomes would still be
    kept. Where the rate is uncertain, `depends` says that some rate in its range would reverse
    the decision, and `next_by_detection` names who would be next at its "lowest" and "highest".
    `untraced` counts the recipient's packets that leaked with no holder's mark found.
    """

    next: list[str]
    partners: pd.DataFrame
    policy: Policy
    next_by_detection: dict[str, list[str]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"{self._summary()}\n{self.partners.to_string(index=False, max_rows=60)}"

    @property
    def caveat(self) -> str:
        """What a "keep" takes on trust, in words; empty if none rests on the lack of alarms."""
        kept, doubts = self.partners[self.partners["decision"] == "keep"], []
        if suspects := int(kept["untraced"].gt(0).sum()):
            doubts.append(
                f"Packets have leaked untraced, and this keeps {counted(suspects, 'recipient')} "
                "who held them. Giving each packet to fewer would show whose leaks they are."
            )
        if (needed := kept["least_detection"].max()) > 0:
            doubts.append(
                "Alarms cannot tell an honest recipient from one who leaks unseen, or who removes "
                "the mark if such leaks are not recorded as untraced. Some decision to keep needs "
                f"about {percent(needed)} of that recipient's leaks to be caught."
            )
        return " ".join(doubts)

    @property
    def depends(self) -> bool:
        """Whether any decision would differ for some detection rate that the model allows."""
        others = self.next_by_detection.values()
        return bool(self.partners["depends"].any()) or any(each != self.next for each in others)

    def _summary(self) -> str:
        doubt = ", but the advice depends on the detection rate" * self.depends
        return f"Share next with {', '.join(self.next) or 'nobody'}{doubt}. {self.caveat}".strip()

    def _repr_html_(self) -> str:
        words = escape(self._summary())
        table = self.partners.to_html(index=False, float_format="{:.3g}".format)
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{words}</p>{table}</div>'


def advise(
    model: SharingModel,
    history: Source,
    method: str = "auto",
    *,
    epoch: int | None = None,
    dayfirst: bool | None = None,
    coverage: float = 0.95,
    effort: float = 1,
    progress: Progress = None,
) -> Advice:
    """Plan the `model.epochs` epochs still to come, after a history of packets.

    `history` is a file or DataFrame of time, recipient and outcome. A partner is kept if it would
    be worth a packet with no rival. `epoch` says where the present stands among the history's
    epochs, for recipients who change; it defaults to just after the last row. `dayfirst` says
    whether 01/02/2024 is in February.

    The outcome "untraced" says that a packet leaked, and that no mark was found on it. It counts
    against those who held it: the rows of the same `document`, or else of the same epoch or time.

    >>> model = SharingModel(epochs=20, reward=2, leak_reward=-4, detection=0.7, false_alarm=0.1,
    ...                      recipients=[{"count": 2, "levels": 11}])
    >>> history = pd.DataFrame({"recipient": ["ann"] * 8 + ["bo"] * 2,
    ...                         "outcome": ["quiet"] * 8 + ["alarm"] * 2})
    >>> advice = advise(model, history)
    >>> advice.next
    ['ann']
    >>> advice.partners[["recipient", "low", "high", "decision", "alarms_to_stop"]]
      recipient  low  high decision  alarms_to_stop
    0       ann  0.0   0.5     keep             4.0
    1        bo  0.2   1.0     stop             0.0
    """
    if not 0 < coverage < 1:
        raise InputError(f"coverage must be between 0 and 1, not {coverage}")
    names, shares, leaks = read_history(history, model, dayfirst)
    after_last = max((share.epoch + 1 for own in shares for share in own), default=0)
    now = after_last if epoch is None else epoch
    if now < after_last:
        raise InputError(f"the history reaches epoch {after_last - 1}, so epoch must be later")

    clues: list[list[Clue]] = [[] for _ in names]
    if leaks:
        from netsim.solvers.sharing import untraced  # SciPy is slow to import

        clues = untraced.clues(model.partners(max(map(len, shares))), shares, leaks, now)

    def posteriors(earlier: int) -> list[Partner]:
        rows = zip(model.partners(earlier), names, shares, clues, strict=True)
        return [_posterior(replace(one, name=n), own, now, more) for one, n, own, more in rows]

    partners = posteriors(max(map(len, shares)))
    policy = plan(partners, model, method, effort, progress)
    chosen = policy.decide()
    needed = alarms_to_stop(partners, model, effort)
    # Where an approximate policy and this count disagree, the table follows the policy.
    next_ = np.isin(names, chosen)
    needed[next_] = needed[next_].clip(1)
    if model.broadcast or not chosen:
        needed[~next_] = 0

    outcomes = [Counter(share.outcome for share in own) for own in shares]
    counts = [[own[outcome] for outcome in OUTCOMES] for own in outcomes]
    table = pd.DataFrame(counts, columns=["alarms", "quiet", "pending"])
    table.insert(0, "recipient", names)
    fine = posteriors(2 * MAX_LEVELS)
    table[["leak_rate", "low", "high"]] = [(one.leak_rate, *one.interval(coverage)) for one in fine]
    table["decision"], table["alarms_to_stop"] = np.where(needed > 0, "keep", "stop"), needed

    what_if, kept = Sensitivity(model, names, shares, clues, now), needed > 0
    table["depends"] = what_if.differs(kept)
    judged = (table["alarms"] + table["quiet"] > 0).to_numpy()
    table["least_detection"] = what_if.least_detection(kept & judged)
    table["untraced"] = [own[UNTRACED] for own in outcomes]
    next_by_detection = {}
    if (what_if.lowest < what_if.highest).any():
        for end, rates in ("lowest", what_if.lowest), ("highest", what_if.highest):
            known = [what_if.partner(at, rate) for at, rate in enumerate(rates)]
            next_by_detection[end] = plan(known, model, method, effort, None).decide()
    return Advice(chosen, table, policy, next_by_detection)


def _posterior(partner: Partner, shares: list[Share], epoch: int, clues: list[Clue]) -> Partner:
    alarms, quiets = count(shares)
    explains = (partner.likelihoods > 0) | (np.array([[quiets], [alarms]]) == 0)
    if partner.transitions is None and not (explains.all(axis=0) @ partner.belief):
        raise InputError(
            f"by the model, {partner.name!r} cannot have {alarms} alarms and {quiets} quiet "
            "outcomes; give it more levels, or a false_alarm above 0 and a detection below 1"
        )
    return partner.after(shares, epoch, clues)
