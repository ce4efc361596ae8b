"""Anonymity as entropy: how many deliveries a message may have become."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from netsim.base.arrays import Bools, Ints
from netsim.errors import InputError
from netsim.metrics.chain import check_model, entropies
from netsim.trace.codes import DROP, IN_FLIGHT, LOST, MIX_LOOP, REAL
from netsim.trace.run import Run

WINDOW = 30_000  # stays in mixes that are looked at together, unless a trail needs more
MAX_WINDOW = 3_000_000


@dataclass(frozen=True, repr=False, eq=False)
class Entropy:
    """The mean entropy in `bits`, and the standard `error` that comes of sampling the targets.

    `by_message` has each target's own entropy, by id. `unsettled` counts the targets that were
    left out, because they may still have been inside the network when the run ended, or were
    surely lost.
    """

    bits: float
    error: float
    by_message: "pd.Series[float]"
    unsettled: int

    def __repr__(self) -> str:
        return f"Entropy({self.bits:.3f} ± {self.error:.3f} bits, {len(self.by_message):,} targets)"


def entropy(run: Run, targets: int = 1_000) -> Entropy:
    """Measure -sum(p log2 p), where p is the chance that a given real message became each delivery.

    This is the measure of Serjantov and Danezis, *Towards an Information Theoretic Metric for
    Anonymity*, averaged over a fixed random sample of `targets` messages. The observer sees every
    link, sees through corrupt mixes, and knows nothing of who writes to whom. It is told how many
    messages each mix holds and, on routes of a fixed length, how far along each one is. What it
    can rule out does not count: packets that are never delivered, those of another size, and those
    that were injected.

    It needs honest mixes that pick at random from all that they hold, or send it all at once. Any
    other raises `InputError`, and so does a run too short for any target to have left.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.ThresholdPoolMix(threshold=100, keep=50), seed=1)
    >>> sim.add_user("alice", netsim.Poisson({"bob": 100}))
    >>> round(entropy(sim.run(until=100)).bits, 3)
    7.644
    """
    if not isinstance(targets, int) or targets < 1:
        raise InputError(f"targets: should be a whole number, 1 or more, not {targets!r}")
    check_model(run.mixes)
    survey = _Survey.of(run)
    real = survey.real
    chosen = np.sort(np.random.default_rng(0).choice(real, min(real, targets), replace=False))
    sample = pd.concat(_follow(run, chosen, survey)).rename("bits")
    settled = sample.dropna()
    if settled.empty:
        raise InputError("no real message has surely left the network yet; simulate for longer")
    variance = settled.to_numpy().var(ddof=1) if len(settled) > 1 else math.nan
    error = math.sqrt(variance * (1 - len(chosen) / real) / len(settled))
    return Entropy(float(settled.mean()), error, settled.sort_index(), len(sample) - len(settled))


class _Survey(NamedTuple):
    """The number of `real` packets, the ids of some, and the longest journey.

    `sizes` has, by id, how much each packet's size differs from the first one's, if it does.
    """

    real: int
    in_flight: Ints
    lost: Ints
    sizes: "pd.Series[float]"
    slowest: float

    @classmethod
    def of(cls, run: Run) -> Self:
        real, slowest, usual = 0, 0.0, 0.0
        in_flight, lost, sizes = [], [], []
        for piece in run.truth.packets(ordered=False):
            ids, size = piece["id"].to_numpy(), piece["size"].to_numpy()
            kind, status = (piece[key].cat.codes.to_numpy() for key in ("kind", "status"))
            real += int(np.count_nonzero(kind == REAL))
            in_flight.append(ids[status == IN_FLIGHT])
            lost.append(ids[status == LOST])
            usual = usual or size[:1].sum()
            sizes.append(pd.Series(size[size != usual] - usual, ids[size != usual]))
            slowest = np.fmax.reduce(
                (piece["delivered"] - piece["sent"]).to_numpy(), initial=slowest
            )
        return cls(real, np.concatenate(in_flight), np.concatenate(lost), pd.concat(sizes), slowest)


def _marked(run: Run, chosen: Ints) -> Iterator[pd.DataFrame]:
    """Read the hops, marking as targets the `chosen` among real messages, in order of entry."""
    seen = 0
    for piece in run.truth.hops():
        piece = piece[piece["kind"] != "injected"]
        entering = np.flatnonzero((piece["hop"] == 1) & (piece["kind"] == "real"))
        first, stop = chosen.searchsorted([seen, seen + len(entering)])
        is_target = np.zeros(len(piece), bool)
        is_target[entering[chosen[first:stop] - seen]] = True
        seen += len(entering)
        yield piece.assign(is_target=is_target)


def _follow(run: Run, chosen: Ints, survey: _Survey) -> Iterator["pd.Series[float]"]:
    """Give the targets' entropies, holding only the stays that still matter."""

    def measure(stays: pd.DataFrame, end: float, margin: float) -> "pd.Series[float]":
        ids, kinds = stays["id"].to_numpy(), stays["kind"].cat.codes.to_numpy()
        stays = stays.assign(
            may_go_on=_among(ids, survey.in_flight) | (stays["left"].to_numpy() + margin >= end),
            undelivered=(kinds == DROP) | (kinds == MIX_LOOP) | _among(ids, survey.lost),
            size=survey.sizes.reindex(ids, fill_value=0).to_numpy() if len(survey.sizes) else 0.0,
        )
        return entropies(stays, run.mixes, end)

    stays, room = None, WINDOW
    for piece in _marked(run, chosen):
        stays = piece[:0] if stays is None else stays
        while len(piece):
            wanted = room - len(stays)
            if not stays["is_target"].any():  # nothing is measured before the next target
                wanted = max(wanted, int(np.append(piece["is_target"], True).argmax()))
            stays, piece = pd.concat([stays, piece[:wanted]], ignore_index=True), piece[wanted:]
            if len(stays) < room:
                break
            end = stays["arrived"].iloc[-1]
            if stays["is_target"].any():
                # A message that has lately left a mix may be on its way to one that is yet unread.
                has_inner_links = len(run.mixes) > 1 or stays["hop"].max() > 1
                yield (settled := measure(stays, end, survey.slowest * has_inner_links).dropna())
                stays["is_target"] &= ~stays["id"].isin(settled.index)
            since = (
                stays["arrived"].to_numpy().min(where=stays["is_target"].to_numpy(), initial=end)
            )
            stays = stays[~(stays["left"].to_numpy() < since)]
            room = _room_for(len(stays))
    assert stays is not None
    yield measure(stays, run.until, margin=0)


def _among(ids: Ints, listed: Ints) -> Bools:
    return pd.Index(ids).isin(listed) if len(listed) else np.zeros(len(ids), bool)


def _room_for(held: int) -> int:
    if held >= MAX_WINDOW:
        raise InputError(
            f"one message's trail runs through more than {MAX_WINDOW:,} stays in mixes, which is "
            "the limit for entropy; simulate less traffic, or shorter delays"
        )
    return min(max(WINDOW, 3 * held), MAX_WINDOW)
