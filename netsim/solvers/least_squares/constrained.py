"""Least squares over profiles that are probability distributions."""

from dataclasses import replace

import numpy as np

from netsim.base.arrays import Floats
from netsim.solvers.estimate import Estimate
from netsim.solvers.least_squares.equations import Equations, equations
from netsim.solvers.least_squares.fit import (
    Fit,
    MaxError,
    scale_is_unknown,
)
from netsim.solvers.methods import Progress, attack_method, too_many_pairs
from netsim.trace.observed import Observed
from netsim.trace.system import System

MAX_STEPS = 1_000
TOLERANCE = 1e-6


@attack_method("constrained-least-squares", refuses=too_many_pairs)
def constrained_least_squares(
    observed: Observed, *, progress: Progress, max_error: MaxError = None
) -> Estimate:
    """Minimise |y - U p - dummies|^2 over profiles that are not negative and sum to 1.

    This is equation 2 of Oya, Troncoso and Pérez-González (2014). In a partial view a profile
    sums to at most 1. The constraints bias the result, so it has no standard errors.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.ThresholdMix(threshold=10), seed=1)
    >>> _ = sim.add_traffic(netsim.Population(users=20, rate=1, contacts=3))
    >>> profiles = netsim.attack(sim.run(until=200).observed, "constrained-least-squares").profiles
    >>> bool((profiles >= 0).all(axis=None)), set(profiles.sum(axis=1).round(9))
    (True, {1.0})
    """
    problem = equations(observed, lambda done: progress(done / 2), controlled=True)
    fit = Fit.of(problem)
    shares, steps = constrain(problem, fit, observed.system, lambda done: progress(0.5 + done / 2))
    linked = fit.linked() & (shares > 0)
    if scale_is_unknown(observed.system):
        total = shares.sum(axis=1, keepdims=True)
        shares = np.divide(shares, total, out=np.full_like(shares, np.nan), where=total > 0)
    fit = replace(fit, errors=fit.errors * _narrowing(problem, fit)[:, None])
    return Estimate.of(
        observed,
        shares,
        evidence=fit.evidence,
        linked=linked,
        unsure=fit.unsure(observed.system, max_error),
        diagnostics=fit.diagnostics | {"steps": steps, "converged": steps < MAX_STEPS},
    )


def _narrowing(problem: Equations, fit: Fit) -> Floats:
    """Give the factor by which the constraints shrink each sender's standard errors, roughly.

    They hold most shares at 0, so a sender is confused only with the one who is most alike.
    """
    centred = problem.gram - np.outer(problem.mass, problem.mass) / max(problem.rounds, 1)
    own = centred.diagonal().clip(fit.precision)
    np.fill_diagonal(centred, 0)
    apart = own - (centred.clip(0) ** 2 / own).max(axis=1)
    factors: Floats = np.sqrt(fit.precision / apart.clip(fit.precision))
    return factors


def constrain(
    problem: Equations, fit: Fit, system: System, progress: Progress
) -> tuple[Floats, int]:
    """Solve by descent, one sender's profile at a time in random order; also gives the steps taken.

    Profiles are sparse, so a step costs far less than a product of dense matrices. The traffic that
    all senders share would make such steps crawl. So that part of the error, |m'p|^2 / 2, is mostly
    left to the method of multipliers.
    """
    from netsim.solvers.least_squares.descent import descend  # loads Numba, which takes a while

    gram = problem.gram
    common = gram.sum(axis=1) / np.sqrt(max(gram.sum(), 1e-100))
    own = (gram.diagonal() - common**2).clip(0)
    kept = float(np.clip(0.1 * own.sum() / max(common @ common, 1e-100), 1e-6, 1))
    softened = gram - (1 - kept) * np.outer(common, common)
    # A send that is seen stands at most for its share of those missed.
    most = 1 / system.seen_sends if scale_is_unknown(system) else 1.0
    least, most = (0.0, np.inf) if system.hidden_cover else (float(system.shows_all_mail), most)
    # Well-known senders must settle to the tolerance; for the rest it is a share of their error.
    allowed = TOLERANCE * (100 * fit.errors.max(axis=1)).clip(1)
    shares = np.zeros(fit.shares.shape)
    slopes = np.ascontiguousarray(-problem.cross.T[: fit.shares.shape[1]])
    multiplier, first, rng = common @ fit.shares, None, np.random.default_rng(0)
    for steps in range(1, MAX_STEPS + 1):
        order, offset = rng.permutation(len(gram)), (1 - kept) * multiplier
        change = descend(softened, slopes, common, offset, shares, order, least, most)
        if (excess := (change / allowed).max()) <= 1 and steps > 1:
            break
        multiplier += kept * (common @ shares - multiplier)
        first = first or excess + 1
        progress(max(1 - np.log(excess + 1) / np.log(first + 1), 0))
    shares[problem.loops] = 0
    return fit.unseen.filled(shares), steps
