"""The mixture again, for users who answer their mail.

A reply goes back to whoever wrote. So the other sends alone show whom a user chooses, and a pair
that is found in one direction is likely in the other, if its receiver answers mail.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from netsim.base.arrays import Floats, Ints
from netsim.solvers.bayes.posterior import Posterior
from netsim.solvers.chance import FALSE_LINK_RATE, OPEN
from netsim.solvers.classification import mirrored
from netsim.solvers.least_squares.correspondence import Correspondence, cannot_follow_replies
from netsim.solvers.least_squares.equations import equations
from netsim.solvers.least_squares.fit import Fit
from netsim.solvers.rounds import Counts, model_of
from netsim.trace.observed import Observed

PASSES = 2
RETURNING = np.linspace(0, 1, 21)  # the shares of pairs whose answers may go back to the writer
SELDOM = 0.25
_JOINED = {"doubt": "min", "score": "max", "z": "max", "share": "max", "deviation": "median"}


def with_replies(
    observed: Observed, first: Posterior, impossible: Ints, solve: Callable[[Counts], Posterior]
) -> Posterior:
    """Improve the `first` posterior, if timing shows answers that may go back to the writers.

    `solve` gives the mixture's posterior for other counts.
    """
    # Slots keep their times whatever mail comes, so they cannot show an answer.
    if (
        cannot_follow_replies(observed)
        or not len(first.cells)
        or model_of(observed).cover.pace.all()
    ):
        return first
    mail = Correspondence(observed)
    if not (answers := mail.answers):
        return first
    answering = mail.chances(answers)
    echoes = _Echoes(observed, answering, answers.ever, first)
    if echoes.returning < SELDOM:
        return first

    profiles = plain = first.estimate(observed, observed.system).profiles.to_numpy()
    for _ in range(PASSES):
        counts, replies = mail.split(answers, profiles)
        chosen, unprompted = solve(counts), counts.real.sum(axis=0)
        shares = chosen.estimate(observed, observed.system).profiles.to_numpy()
        messages = shares * (unprompted[:, None] + 1e-9)
        messages[:, mail.home[mail.home >= 0]] += replies[:, mail.home >= 0]
        profiles = messages / messages.sum(axis=1, keepdims=True)

    own = _pairs(chosen)
    # With a chance c of answering, a chosen contact gets 1 / (1 + c) of their share of all mail.
    own["share"] /= 1 + answering[chosen.cells // profiles.shape[1]]
    own["doubt"] = _after_two_tries(own["doubt"].to_numpy())
    # Where the split is wrong, as for chats, it leaves a known sender's mail to strangers.
    is_new = ~own["cells"].isin(first.plausible(observed.sent.names, observed.delivered.names))
    own["doubt"] = np.maximum(own["doubt"], is_new * OPEN)
    parts = [*echoes.both_ways(_pairs(first)), *echoes.both_ways(own)]
    pairs = pd.concat(parts).groupby("cells", as_index=False).agg(_JOINED)
    pairs = pairs[~pairs["cells"].isin(impossible)].copy()
    # The split takes it that users have contacts, so it cannot be what shows that they do.
    pairs["doubt"] = pairs["doubt"].clip(min(_after_two_tries(first.doubt).min(), OPEN))
    joint: dict[str, Any] = {name: pairs[name].to_numpy() for name in ("cells", *_JOINED)}
    # The plain shares are noisy, and those of this model are biased if replies are not as it says.
    noise = np.ones(plain.shape)
    noise.flat[first.cells] = first.doubt + (1 - first.doubt) * first.deviation**2
    misses = ((profiles - plain).flat[first.cells] / first.share) ** 2
    bias = np.average(misses, weights=1 - first.doubt + 1e-12)
    trust = echoes.returning * noise / (noise + bias)
    mean = (plain + trust * (profiles - plain)).flat[joint["cells"]]
    diagnostics = {"think": answers.think, "reply_share": float(answers.is_answer.mean())}
    return replace(first, **joint, mean=mean, diagnostics=first.diagnostics | diagnostics)


def _after_two_tries(doubt: Floats) -> Floats:
    """Double the odds of chance, since the same deliveries are looked at twice."""
    return 2 * doubt / (1 + doubt)


def _pairs(posterior: Posterior) -> pd.DataFrame:
    return pd.DataFrame({name: getattr(posterior, name) for name in ("cells", *_JOINED)})


class _Echoes:
    """The replies that some pairs predict, held against the deliveries.

    A user who forwards mail also sends soon after receiving it. So least squares, which gives every
    pair an unbiased share, says for what share of the pairs answers are `returning` to the writer.
    """

    def __init__(
        self, observed: Observed, answering: Floats, ever: Floats, first: Posterior
    ) -> None:
        self._names = observed.sent.names, observed.delivered.names
        self._answering, self._ever = answering, ever
        self._clumping = first.diagnostics["clumping"]
        self._fit = Fit.of(equations(observed, lambda _: None))
        self._sent = model_of(observed).counts().real.sum(axis=0).clip(1)
        back, ratio = self._reversed(self._writers(_pairs(first)))
        gains = (1 - back["doubt"].to_numpy()) * np.expm1(ratio)
        support = [np.log(1 + share * gains + 1e-12).sum() for share in RETURNING]
        self.returning = float(special.softmax(support) @ RETURNING)

    def both_ways(self, pairs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Give the pairs, doubted more if their replies are missing, and then their reverses."""
        back, ratio = self._reversed(pairs)
        # Some writers get no answer, however many others do.
        returning = min(self.returning, 1 - FALSE_LINK_RATE)
        # Replies that do show are no second witness, since shared hours would mimic both.
        support = pd.Series(1 + returning * np.expm1(ratio.clip(max=0)), back.index)
        support, doubt = support.reindex(pairs.index, fill_value=1), pairs["doubt"]
        total = doubt + (1 - doubt) * support
        # The fit gives some chance of answering even to a user who never does.
        prior = min(self.returning, 1 - 1e-6) * self._ever[back["cells"] // len(self._names[1])]
        returns = special.expit(special.logit(prior) + ratio)
        related = (1 - back["doubt"]) * (support / total)[back.index] * returns
        return pairs.assign(doubt=doubt / total), back.assign(doubt=1 - related)

    def _writers(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Keep each couple's busier direction, or those who answer would count twice."""
        cells, shares = pairs["cells"].to_numpy(), (1 - pairs["doubt"]) * pairs["share"]
        mail = pd.Series(shares.to_numpy() * self._sent[cells // len(self._names[1])], cells)
        back = mail.reindex(mirrored(cells, *self._names), fill_value=0)
        return pairs[mail.to_numpy() >= back.to_numpy()]

    def _reversed(self, pairs: pd.DataFrame) -> tuple[pd.DataFrame, Floats]:
        """Give the reverse pairs if answers return, and the log likelihood ratio that they do."""
        cells, receivers = mirrored(pairs["cells"].to_numpy(), *self._names), len(self._names[1])
        pairs, cells = pairs[cells >= 0], cells[cells >= 0]
        writer, answerer = pairs["cells"].to_numpy() // receivers, cells // receivers
        replies = pairs["share"].to_numpy() * self._sent[writer] * self._answering[answerer]
        share, seen = replies / self._sent[answerer], self._fit.shares.flat[cells]
        error = self._fit.errors.flat[cells]
        # A pair that writes far more than its replies says nothing of whether it also has them.
        ratio = share * (seen - share / 2) / error**2 * (seen < 2 * share + 3 * error)
        back = pairs.assign(
            cells=cells,
            doubt=1 + (1 - pairs["doubt"]) * np.expm1(-replies),
            share=share,
            deviation=np.sqrt(pairs["deviation"] ** 2 + self._clumping / (replies + 1)),
        )
        return back, ratio.clip(-50, 50)
