"""The posterior of each receiver's deliveries as a mixture of its senders' departures.

It holds only the pairs that a screen finds plausible, so its cost follows the messages.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count

import numpy as np
from scipy import special
from scipy.sparse import csr_array

from netsim.solvers.bayes.belief_propagation import CLEAR, HOPELESS, SharePrior
from netsim.solvers.bayes.fitter import Fits, Fitter, joined
from netsim.solvers.bayes.posterior import Posterior
from netsim.solvers.bayes.shared_timing import blamed_for_timing, lead_over_decoys, overdrawn
from netsim.solvers.bayes.sources import Sources
from netsim.solvers.bayes.twins import with_twins
from netsim.solvers.chance import (
    FALSE_ALARM_RATE,
    OPEN,
    as_good,
    doubt_of_odds,
    doubt_of_z,
    surplus,
)
from netsim.solvers.methods import Progress

# The law of a related pair's share before the data speak, and how many pairs that counts for.
USUAL_SHARE, USUAL_WIDTH, USUAL_PAIRS = 0.15, 0.9, 10
PILOT_DELIVERIES, PILOT_RECEIVERS, PILOT_STEPS = 10_000, 4, 3
DELIVERIES_AT_ONCE, RECEIVERS_AT_ONCE = 20_000, 500


def mixture_posterior(
    sources: Sources, sent: csr_array, known: csr_array, noticed: float, progress: Progress
) -> Posterior:
    """Learn the prior from a sample of the receivers, fit them all, and check by the controls."""
    (senders, receivers), fit = known.shape, Fitter(sources, known)
    prior = _learnt_prior(fit, senders)
    load = fit.received.cumsum() / DELIVERIES_AT_ONCE + np.arange(receivers) / RECEIVERS_AT_ONCE
    batches = np.split(np.arange(receivers), np.flatnonzero(np.diff(load // 1)) + 1)
    parts: list[Fits] = []
    bounds = np.zeros((3, senders))
    with ThreadPoolExecutor(cpu_count()) as pool:
        for part in pool.map(lambda batch: fit(batch, prior), batches):
            empty = part.odds < 0
            terms = np.ones(len(empty)), part.log_share, np.sqrt(part.variance)
            for total, term in zip(bounds, terms, strict=True):
                np.add.at(total, part.source[empty] % senders, term[empty])
            parts.append(part.where(part.odds > HOPELESS))
            progress(len(parts) / len(batches))
    fits, decoys = joined(parts).split(senders)

    # Messages in bursts tell less of a share than their number suggests.
    clear = fits.where(fits.odds > CLEAR)
    poisson = (1 - np.exp(clear.log_share) / noticed).clip(0.1)
    clumping = max((clear.scatter.sum() + 1) / (poisson.sum() + 1), 1)
    # Pairs that are not held are no better known than those that were tried, and came to nothing.
    log_share, deviation = bounds[1:] / bounds[0].clip(1)
    ceiling = np.exp(log_share + 2 * deviation * math.sqrt(clumping)) / noticed

    fits, is_twin, is_tied = with_twins(fit, prior, fits, clumping)
    by_chance = as_good(fits.odds, decoys.odds) * lead_over_decoys(fit, prior)
    by_timing = blamed_for_timing(fit, prior, sent, fits, decoys)
    # What shared timing may explain is left open and not ruled out, or it would measure as safe.
    open_to = doubt_of_odds(fits.odds, np.maximum(by_chance, by_timing))
    # The prior takes it that senders have contacts, which some pair must first show without it.
    z = np.sqrt(2 * fits.ratio.clip(0))
    least = doubt_of_z(z, senders * receivers).min(initial=1)
    open_to = np.maximum(open_to.clip(least), overdrawn(sources, fits, clumping)).clip(max=OPEN)
    # Decoys alone measure chance only where neither of those explains more.
    leaking = surplus(fits.odds, decoys.odds) * (least < FALSE_ALARM_RATE and not by_timing.any())
    doubt = np.max([doubt_of_odds(fits.odds, by_chance), open_to, is_tied / 2], axis=0)
    share = np.exp(fits.log_share) / noticed
    return Posterior(
        fits.cells(receivers),
        doubt=doubt,
        score=fits.odds,
        z=z,
        share=share,
        deviation=np.sqrt(fits.variance * clumping),
        ceiling=ceiling,
        diagnostics={"clumping": float(clumping), "leaking": int(leaking)},
        twins=np.flatnonzero(is_twin),
        # A sender writes to someone, so pairs that are no better than decoys still beat the rest.
        mean=share * (1 - doubt + special.expit(fits.odds)) / 2,
    )


def _learnt_prior(fit: Fitter, senders: int) -> SharePrior:
    """Take a few steps of EM on the law of the shares."""
    order = np.random.default_rng(0).permutation(len(fit.received))
    enough = fit.received[order].cumsum().searchsorted(PILOT_DELIVERIES)
    centre, width = math.log(USUAL_SHARE), USUAL_WIDTH
    for _ in range(PILOT_STEPS):
        fits = fit(order[: max(int(enough), PILOT_RECEIVERS)], fit.prior(centre, width))
        weights = special.expit(fits.odds) * (fits.source < senders)
        total = weights.sum() + USUAL_PAIRS
        centre = float(weights @ fits.log_share + USUAL_PAIRS * math.log(USUAL_SHARE)) / total
        spread = weights @ ((fits.log_share - centre) ** 2 + fits.variance)
        width = math.sqrt((spread + USUAL_PAIRS * USUAL_WIDTH**2) / total)
    return fit.prior(centre, width)
