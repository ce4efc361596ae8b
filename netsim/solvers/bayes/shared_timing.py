"""A control for senders who keep the same times, through news, scheduled jobs or their hours.

A decoy loses that timing, so it does not show how often one of a group is taken for another. The
log of sends does. Made into an inbox, a sender's messages come from nobody else, so with that
sender left out, whoever is blamed for them is a false link.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special
from scipy.sparse import csr_array, eye_array

from netsim.base.arrays import Floats, Ints
from netsim.solvers.bayes.belief_propagation import CLEAR, LIKELY, SharePrior
from netsim.solvers.bayes.fitter import Fits, Fitter, joined
from netsim.solvers.bayes.sources import Sources, convolved, real_sends, rows_of
from netsim.solvers.chance import CONTROL_MESSAGES, TAIL, as_good, beats, departed, rescaled

FOLDS = 4  # so that the background of each control is made of most of the senders


def blamed_for_timing(
    fit: Fitter, prior: SharePrior, sent: csr_array, fits: Fits, decoys: Fits
) -> Floats:
    """Count, for each of `fits`, the pairs that shared timing alone would give such odds.

    `sent` has a row for each of the sources' `tick`, and a column for each sender.
    """
    sources, (senders, receivers) = fit.sources, fit.known.shape
    links = fits.where(fits.odds > 0)
    if senders < 2 or not len(links.odds):
        return np.zeros(len(fits.odds))
    chosen = _some(sent.sum(axis=0))
    usual = prior._replace(odds=np.full(senders, np.median(prior.odds)))
    tried = joined(
        Fitter(control, csr_array(-eye_array(senders)))(fold, usual)
        for fold, control in _controls(sources, sent, chosen)
    )
    blamed, by_chance = tried.where(tried.source % senders != tried.receiver).split(senders)
    if not sources.is_partial:
        # Partners write at the same times, and to each other.
        blamed = blamed.where(~np.isin(blamed.cells(senders), _partners(sources, fits, senders)))
        # With every sender in view, no inbox lacks its own, so only clearly shared timing counts.
        if not beats(blamed.odds, by_chance.odds):
            return np.zeros(len(fits.odds))
    scale = receivers / len(chosen)
    if not sources.is_balanced:
        # Senders score more often than their decoys by some factor here, and so in real inboxes.
        more, fewer = (np.count_nonzero(each.odds > 0) + TAIL for each in (blamed, by_chance))
        like_decoys = more / fewer * as_good(fits.odds, decoys.odds)
        return np.maximum(like_decoys, scale * as_good(fits.odds, blamed.odds))
    # Where the totals must balance, a stranger is blamed only for mail that no link explains.
    explained = np.exp(links.log_share) @ sources.mass[links.source] / sources.deliveries
    # An inbox may be more or less bursty than a sender, which the two sets of decoys show.
    odds = rescaled(blamed.odds, by_chance.odds, decoys.odds, scale)
    return max(1 - float(explained), 0) * scale * as_good(fits.odds, odds)


def lead_over_decoys(fit: Fitter, prior: SharePrior) -> float:
    """Give the factor by which strangers outscore decoys, as inboxes under shuffled names show.

    A send helps to set off a batch, and a decoy's does not. In a partial view no watched sender
    explains most of that batch, so the one who set it off is credited.
    """
    sources, (senders, receivers) = fit.sources, fit.known.shape
    if not (sources.is_partial and sources.is_crowded):
        return 1
    starts, rows, counts = sources.by_receiver
    rng, times = np.random.default_rng(0), counts.astype(int)
    names = rng.permutation(np.arange(receivers).repeat(np.diff(starts)).repeat(times))
    shape = receivers, len(sources.tick)
    inboxes = csr_array((np.ones(len(names)), (names, rows.repeat(times))), shape)
    control = Fitter(sources._replace(by_receiver=rows_of(inboxes)), csr_array(fit.known.shape))
    tried = control(_some(fit.received), prior).split(senders)
    more, fewer = (np.count_nonzero(each.odds > LIKELY) + TAIL for each in tried)
    return max(float(more / fewer), 1)


def overdrawn(sources: Sources, fits: Fits, clumping: float) -> Floats:
    """Give each pair the share of its sender's credited mail that is clearly more than they sent.

    The busiest of a group is the best measure of its timing, and is credited with the others' mail.
    """
    share = special.expit(fits.odds) * np.exp(fits.log_share) / sources.most_yield
    total = np.bincount(fits.source, share)
    error = np.sqrt(clumping * np.bincount(fits.source, share**2 * fits.variance))
    return np.asarray(1 - 1 / (total - error).clip(1))[fits.source]


def _partners(sources: Sources, fits: Fits, senders: int) -> Ints:
    """Give, both ways, each user with the clear senders of their inbox, or its likeliest.

    Hidden cover leaves no totals to bear that out, so two users must be each other's likeliest.
    """
    enough, joined_by = (np.inf, np.intersect1d) if sources.hides_cover else (CLEAR, np.union1d)
    best = np.full(len(sources.as_sender), -np.inf)
    np.maximum.at(best, fits.receiver, fits.odds)
    user = sources.as_sender[fits.receiver]
    is_partner = (fits.odds >= best.clip(max=enough)[fits.receiver]) & (user >= 0)
    one, other = fits.source[is_partner].astype(np.int64), user[is_partner]
    return joined_by(one * senders + other, other * senders + one)


def _some(messages: Floats) -> Ints:
    """Draw users until they have `CONTROL_MESSAGES` between them."""
    order = np.random.default_rng(0).permutation(len(messages))
    return order[: messages[order].cumsum().searchsorted(CONTROL_MESSAGES) + 1]


def _controls(sources: Sources, sent: csr_array, chosen: Ints) -> Iterator[tuple[Ints, Sources]]:
    """Yield some senders at a time, with sources in which inbox k gets what sender k sent."""
    rng, senders, real = np.random.default_rng(0), sent.shape[1], real_sends(sources)
    for fold in np.array_split(chosen, min(-(-FOLDS * len(chosen) // senders), len(chosen))):
        left = departed(sent[:, fold], sources.tick, sources.delay, rng)
        inboxes = csr_array(eye_array(senders, format="csc")[:, fold] @ left.T)
        steady, crowd, _ = sources.background
        if crowd.any():  # it must not give away the sends that are left out
            others = np.isin(np.arange(senders), fold, invert=True)
            crowd = convolved(sources.ticks, others @ real, sources.tick, sources.delay)
            crowd *= sources.leave / (others @ sources.mass[:senders] + 1e-300)
        control = sources._replace(
            by_receiver=rows_of(inboxes),
            background=np.array([steady, crowd, inboxes.sum(axis=0)]),
            deliveries=float(inboxes.sum()),
            as_sender=np.full(senders, -1),
            law_of=np.zeros(senders, np.int64),
            padded=np.zeros(senders, bool),
        )
        yield fold, control
