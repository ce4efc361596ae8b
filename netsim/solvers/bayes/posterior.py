"""What either way of solving the model gives back."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from netsim.base.arrays import Floats, Ints
from netsim.solvers.chance import FALSE_LINK_RATE, OPEN, discoveries, verdicts
from netsim.solvers.classification import mirrored
from netsim.solvers.estimate import Estimate
from netsim.solvers.rounds import tally
from netsim.trace.observed import Observed
from netsim.trace.system import System

TAIL = 0.025
NEVER_DRAWN = 1e-3
MOST_OWN_MAIL = 0.1  # people send a smaller share to themselves


@dataclass(frozen=True)
class Posterior:
    """The plausible pairs, as places in a flattened table, with their chances of being unrelated.

    `score` orders pairs of equal `doubt`, and `z` is the root of twice their log likelihood ratio.
    If a pair is related, its `share` has a logarithm with that standard `deviation`. A sender's
    other pairs, if related, have shares under its `ceiling`. `twins` are the senders who send
    almost only together with another. `mean` is each pair's expected share, if that is not just
    its `share` times its chance.
    """

    cells: Ints
    doubt: Floats
    score: Floats
    z: Floats
    share: Floats
    deviation: Floats
    ceiling: Floats
    diagnostics: dict[str, Any] = field(default_factory=dict)
    twins: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    mean: Floats | None = None

    @classmethod
    def blank(cls, senders: int, diagnostics: dict[str, Any]) -> "Posterior":
        """Know nothing of any pair."""
        none = np.empty(0)
        return cls(
            np.empty(0, np.int64), none, none, none, none, none, np.ones(senders), diagnostics
        )

    def plausible(self, senders: pd.Index, receivers: pd.Index) -> Ints:
        """Give the cells of the pairs that are not ruled out, and of their reverses."""
        cells = self.cells[self.doubt < 1 - FALSE_LINK_RATE]
        return np.append(cells, mirrored(cells, senders, receivers))

    def refined(self, drawn: "Posterior", senders: pd.Index, receivers: pd.Index) -> "Posterior":
        """Believe a sampler's pairs. Those that it never drew stay, at the foot of the ranking.

        It scores a pair by its messages. If it has clearly failed, this posterior comes back.
        """
        cells = np.union1d(self.cells, drawn.cells)
        row, column = np.divmod(cells, len(receivers))
        here, there = cells.searchsorted(self.cells), cells.searchsorted(drawn.cells)
        doubt, score, z, share, deviation = np.zeros((5, len(cells)))
        doubt[here], z[here] = 1 - NEVER_DRAWN * (1 - self.doubt), self.z
        share[here], deviation[here] = self.share, self.deviation
        doubt[there], score[there], share[there] = drawn.doubt, drawn.score, drawn.share
        deviation[there] = drawn.deviation * np.sqrt(self.diagnostics["clumping"])
        mean = (1 - doubt) * share
        # Mail to oneself may be loops, or answers that seem to come before their cause.
        is_own = senders.get_indexer(receivers)[column] == row
        messages = (1 - doubt) * score
        if messages[is_own].sum() > MOST_OWN_MAIL * messages.sum():
            return self
        doubt = np.maximum(doubt, is_own * OPEN)
        if not drawn.diagnostics["converged"]:
            # Messages and their replies hold each other in wrong pairs, which only the chains see.
            plausible = self.plausible(senders, receivers)
            doubt = np.maximum(doubt, np.isin(cells, plausible, invert=True) * OPEN)
        # A chain cannot move all of a pair's messages at once, so it tells twins apart by luck.
        is_twin = np.isin(row, self.twins)
        doubt = np.maximum(doubt, is_twin * OPEN)
        doubt[here] = np.where(is_twin[here] & (self.doubt <= OPEN), self.doubt, doubt[here])
        diagnostics = self.diagnostics | drawn.diagnostics
        columns = cells, doubt, score, z, share, deviation
        return Posterior(*columns, self.ceiling, diagnostics, mean=mean)

    def estimate(
        self, observed: Observed, system: System, certain: Ints | tuple[()] = ()
    ) -> Estimate:
        """Give each pair's mean share, with an interval that holds whether or not it is related.

        `system` is that of the view solved, which may have set some of the deliveries aside.
        The `certain` cells were known beforehand to be related.
        """
        senders = len(self.ceiling)
        row, column = np.divmod(self.cells, len(observed.delivered.names))
        is_known = np.isin(self.cells, certain)
        doubt = np.where(is_known, 0, self.doubt)
        values = verdicts(doubt, self.score) | {"z": self.z}
        # Known pairs are no discoveries, and must not make room for more false ones.
        values["linked"] = is_known | discoveries(np.where(is_known, 1, doubt))
        mean = values["related"] * self.share if self.mean is None else self.mean
        total = np.bincount(row, mean, senders).astype(float)
        scale, least_scale = _scales(total, np.unique(row[values["linked"] > 0]), system)
        # What the pairs held leave over goes to others, or in a partial view to users not watched.
        rest = (1 - total / scale) * (not observed.system.partial)
        blind = tally(observed.delivered) / observed.delivered.count
        values["probability"] = mean = mean / scale[row] + rest[row] * blind[column]
        margin = np.exp(special.ndtri(1 - TAIL) * self.deviation)
        low, high = self.share / margin / scale[row], self.share * margin / least_scale[row]
        values["low"] = np.where(doubt < TAIL, np.minimum(low, mean), 0)
        values["high"] = np.maximum(high.clip(max=1), mean)
        elsewhere = {
            "probability": rest,
            "evidence": np.full(senders, values["evidence"].min(initial=0) - 1),
            "high": (self.ceiling / least_scale).clip(max=1),
        }
        options: dict[str, Any] = {"unsure": total == 0, "diagnostics": self.diagnostics}
        return Estimate.of_pairs(observed, self.cells, values, elsewhere=elsewhere, **options)


def _scales(total: Floats, linked: Ints, system: System) -> tuple[Floats, Floats]:
    """Give what each sender's shares would add up to if all were found, and the least it may be.

    That is 1, unless the real rate is hidden, or a rough delay law lost some messages of each pair.
    """
    scale = total.clip(1)
    least = np.full(len(total), 1 if system.partial else np.clip(np.median(total), 0.25, 1))
    # A system that was learnt may have cover, and a part of it has no totals to show how much.
    if system.hidden_mail or (system.learnt and system.partial):
        least = np.full(len(total), 1e-9)
    if not system.hidden_cover:
        return scale, least
    # Only a sender's links, in a full view, say how few of their sends are real.
    is_known = np.isin(np.arange(len(total)), linked) & (not system.partial)
    if is_known.any():
        scale = np.where(is_known, total, total.clip(np.median(total[linked])))
    return scale, np.where(is_known, np.minimum(scale, least), 1e-9)
