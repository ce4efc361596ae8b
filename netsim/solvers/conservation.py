"""A test of whether the deliveries can have come from the sends at all.

Users who share their timing, through news, scheduled jobs or a time zone, look related even in
logs that do not belong together, and no shifted surrogate keeps such timing. But a system delivers
what it took in, so its totals agree more closely than shared timing could make them.
"""

import numpy as np
from scipy.special import chdtri

from netsim.base.arrays import Floats, Ints
from netsim.solvers.chance import beats
from netsim.solvers.rounds import Counts, SystemModel

UNRELATED = (
    "the numbers of deliveries do not follow the numbers of sends as they would in this system, "
    "so no pair is linked, and that does not show that it is safe. Check that the logs are of the "
    "same system and time, and describe any dummies or losses"
)
REACH = 0.99  # the share of the delay law that the shortest window holds
FEWEST_WINDOWS, MOST_WINDOWS = 12, 2048
TOLERANCE = 0.1  # of the variance between unrelated logs, which a roughly right system may show
OUTLIER = 9  # the most that one window counts, so that a gap in a log decides nothing
SIGNIFICANCE = 1e-4
LASTING = 0.2  # the share of that variance which must remain in the widest windows
STRETCHES = 64  # of time, each long enough to hold a whole burst


def breaks_conservation(model: SystemModel, counts: Counts) -> bool:
    """Say whether the totals differ far more than the system allows, and as unrelated ones would.

    They are compared in windows of doubling width. A wrong delay law only moves messages between
    neighbours, which matters little in the widest, so it alone does not fail the test.
    """
    if not model.system.shows_all_mail or model.system.hidden_cover:
        return False
    tick, reached, width = _shortest_window(model, counts)
    is_significant, is_lasting = False, False
    while np.ptp(tick) // width > FEWEST_WINDOWS:
        expected, found, variance = _totals(model, counts, tick, reached, width)
        # Differences between neighbours cancel a steady error in the rates.
        errors = np.diff(found - expected) ** 2
        allowed, poisson = (each[1:] + each[:-1] for each in (variance, expected + found))
        ratios = (errors / (allowed + TOLERANCE * poisson + 1)).clip(max=OUTLIER)[poisson > 1]
        # Neighbouring differences share a window, which leaves two thirds of their freedom.
        freedom = max(len(ratios), 1) * 2 / 3
        is_significant |= ratios.sum() * 2 / 3 > chdtri(freedom, SIGNIFICANCE)
        unrelated = min(poisson.sum(), (np.diff(expected) ** 2 + np.diff(found) ** 2).sum())
        is_lasting = errors.sum() >= LASTING * unrelated
        width *= 2
    return bool(is_significant and is_lasting)


def lacks_prompt_mail(model: SystemModel, counts: Counts) -> bool:
    """Say whether the mail that is due soon after the sends falls clearly short, by over half.

    This is the test for a view of prompt mail. Its totals do not balance, since nothing shows who
    is online and some backlogs remain, but they still rise where many messages are due.
    """
    if model.system.hidden_cover or model.system.congestion != "none":  # a queue sets its own pace
        return False
    tick, reached, width = _shortest_window(model, counts)
    expected, found, _ = _totals(model, counts, tick, reached, width)
    if not (expected.any() and found.any()):
        return False
    share, steady = (1 - TOLERANCE) * min(expected.sum() / found.sum(), 1), width / np.ptp(tick)
    due = share * expected / expected.sum()
    # Each window's log likelihood ratio, up to a constant, and its mean under either hypothesis.
    score = np.log1p(due / (1 - share) / steady)
    related, unrelated = score @ (due + (1 - share) * steady), score.sum() * steady
    stretch = np.arange(len(due)) * STRETCHES // len(due)
    short = np.bincount(stretch, found * (related - score)).astype(float)
    # Steady traffic says nothing either way.
    least = max(found.sum() * (related - unrelated) / 2, -np.log(SIGNIFICANCE))
    return bool(short.sum() > least) and beats(short, -short)


def _shortest_window(model: SystemModel, counts: Counts) -> tuple[Ints, Floats, int]:
    """Give the rows' ticks, the share of the delay law reached by each lag, and a width."""
    stays = model.stays(counts)
    reached = np.cumsum(stays.delay) / stays.delay.sum()
    width = max(reached.searchsorted(REACH) + 1, np.ptp(stays.tick) // MOST_WINDOWS)
    return stays.tick, reached, int(width)


def _totals(
    model: SystemModel, counts: Counts, tick: Ints, reached: Floats, width: int
) -> tuple[Floats, Floats, Floats]:
    """Give each window's expected deliveries, those found, and the variance of the difference."""
    # A window lasts until the next one's first row, since a pool's clock jumps from row to row.
    opens = np.diff((tick - tick[0]) // width, prepend=-1) > 0
    window = opens.cumsum() - 1
    ends = np.append(tick[opens][1:], tick[-1] + 1)

    def total(values: Floats, lag: int = 0) -> Floats:
        # The first window gets sends from before the view, and the last is not whole.
        return np.bincount(window + lag, values)[1 : window[-1]].astype(float)

    sent, kept = counts.sent.sum(axis=1), (counts.real + counts.loops).sum(axis=1)
    at_once = reached.take(ends[window] - 1 - tick, mode="clip")
    seen = model.noticed * kept / sent.clip(1)
    now, later = seen * at_once, seen * (1 - at_once)
    expected = (total(sent * now) + total(sent * later, 1)) / model.seen_sends
    variance = total(sent * now * (1 - now)) + total(sent * later * (1 - later), 1)
    variance = (variance + (1 - model.seen_sends) * expected) / model.seen_sends**2
    # Dummies that vanish and packets that are lost may do so all together.
    arriving = model.system.arrival * total(kept)
    variance += arriving * (total(sent) - arriving).clip(0)
    if model.is_crowded or model.system.poll or model.system.prompt or model.system.pair_quantiles:
        # Messages that wait together leave together.
        variance += total(sent * later) ** 2 + total(sent * later, 1) ** 2
    begins = model.clock.begins(counts.rounds)
    rate = model.cover.mix.sum(axis=1)[model.cover.stretch(begins)] * model.system.seen_deliveries
    dummies = total(rate * np.diff(begins, append=begins[-1]))
    # Padding and acknowledgements count among these, and follow the mail instead of their rate.
    variance += dummies + dummies**2
    return expected + dummies, total(counts.delivered.sum(axis=1)), variance
