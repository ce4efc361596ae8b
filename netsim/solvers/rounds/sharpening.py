"""Views of an observation that show more of its timing than one short list of shares does."""

from dataclasses import replace
from typing import Any

import numpy as np

from netsim.base.arrays import Floats
from netsim.solvers.rounds.delays import DelayLaw, counted_by, instants, untied
from netsim.solvers.rounds.model import shares_of
from netsim.trace.observed import Observed
from netsim.trace.sightings import Sightings
from netsim.trace.system import Prompt, Rounds

MOST_BINS = 4096  # an attack's time grows with them
_PHASES = (np.arange(8) + 0.5) / 8  # of a send within its round


def sharpened(observed: Observed) -> Observed:
    """Set backlogs aside, and give a law with several scales the bins that its fast part needs."""
    observed = observed.promptly()
    system = observed.system
    if system.delay.timed or system.delay.law != "rounds" or not system.delay_quantiles:
        return observed
    law = tabulated(observed, system.delay_quantiles)
    if _evidence(law) <= 2 * _evidence(_in_seconds(observed, system.delay)):
        return observed
    return with_system(observed, delay=law)


def pair_views(observed: Observed) -> list[Observed]:
    """Give a view for each law that only some pairs have. The mail of the others is background."""
    aligned = replayed(observed).promptly()
    return [
        with_system(aligned, delay=tabulated(aligned, law), delay_quantiles=law, partial=True)
        for law in observed.system.pair_quantiles
    ]


def moved(side: Sightings, times: Floats) -> Sightings:
    """Give the rows new times, which are in order."""
    return Sightings.whole(side.names, (times, side.arrays()[1]), side.sizes())


def with_system(observed: Observed, **fields: Any) -> Observed:
    """Change some of the public parameters."""
    return replace(observed, system=observed.system.model_copy(update=fields))


def replayed(observed: Observed) -> Observed:
    """Move each send to the time at which it is expected to leave, if there is a replay."""
    if not (replay := observed.system.replay):
        return observed
    times, prompt = observed.sent.arrays()[0], observed.system.prompt
    # Rounding can reorder a batch's times.
    left = np.maximum.accumulate(np.interp(untied(times), replay.sent, replay.left))
    by_count = replay.by_count and len(left)
    observed = replace(
        observed, sent=moved(observed.sent, counted_by(left, left) if by_count else left)
    )
    if prompt:
        law = replay.prompt_quantiles
        prompt = Prompt(share=prompt.share, delay=tabulated(observed, law), delay_quantiles=law)
    law = replay.delay_quantiles
    fields = {"delay": tabulated(observed, law), "delay_quantiles": law, "prompt": prompt}
    # Backlogs are told by their own instants, which a clock that counts batches would lose.
    observed = with_system(observed, **fields, replay=None).promptly()
    if not by_count:
        return observed
    # Decoys would fall into the gaps between batches, where no sender can be.
    read = counted_by(left, np.append(observed.delivered.arrays()[0], observed.end))
    return replace(observed, delivered=moved(observed.delivered, read[:-1]), end=read[-1])


def tabulated(observed: Observed, quantiles: tuple[float, ...]) -> Rounds:
    """Give this law in the widest bins that lose under a quarter of its evidence.

    A message's evidence goes with the integral of the squared density.
    """
    delay, usual = DelayLaw.of_quantiles(quantiles), observed.system.delay
    least, most = delay.ppf([0.001, 0.999]).tolist()
    # Bins of one send or batch tell senders apart. Finer ones show only whose send fired a mix.
    times = instants(observed.sent.arrays()[0])
    finest = max((observed.end - observed.start) / max(len(times), 1), (most - least) / MOST_BINS)
    doublings = np.arange(np.log2(max((most - least) / finest, 2))).tolist()
    laws = [_binned(delay, least, most, finest * 2**step) for step in reversed(doublings)]
    best = max(map(_evidence, laws))
    chosen = next(each for each in laws if _evidence(each) >= 0.75 * best)
    return chosen.model_copy(update={"crowding": usual.crowding if usual.law == "rounds" else 0})


def _gap(observed: Observed) -> float:
    return (observed.end - observed.start) / max(observed.sent.count, 1)


def _in_seconds(observed: Observed, law: Rounds) -> Rounds:
    """Give rounds of messages their usual length, which in bursts is far under the mean."""
    if law.clock == "seconds":
        return law
    _, sizes = np.unique(observed.sent.arrays()[0] // _gap(observed), return_counts=True)
    company = max(float(sizes @ (sizes - 1)) / max(observed.sent.count, 1), 1)
    return law.model_copy(update={"period": law.period * _gap(observed) / company})


def _binned(delay: DelayLaw, least: float, most: float, width: float) -> Rounds:
    edges = np.arange((most - least) // width + 3)
    reached: Floats = delay.cdf(least + width * (edges[:, None] - _PHASES)).mean(axis=1)
    shares = np.diff(reached) / np.ptp(reached)
    return Rounds(period=width, shares=tuple(shares), after=least, timed=False)


def _evidence(law: Rounds) -> float:
    return float(np.square(shares_of(law)).sum() / law.period)
