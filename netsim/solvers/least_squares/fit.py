"""Solving the normal equations, and saying how far the solution can be trusted."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field
from scipy import special

from netsim.base.arrays import Bools, Floats
from netsim.solvers.chance import Null, discoveries, doubt_of_z
from netsim.solvers.conservation import UNRELATED
from netsim.solvers.estimate import Estimate
from netsim.solvers.least_squares.equations import Equations
from netsim.solvers.least_squares.regression import RIDGE, regular_inverse
from netsim.solvers.least_squares.unseen import Unseen
from netsim.trace.observed import Observed
from netsim.trace.system import System

MaxError = Annotated[float, Field(gt=0)] | None

# Past this standard error, not even a share of 1 would stand three errors above zero.
MAX_ERROR = 1 / 3
ROWS_AT_ONCE = 64
LOOPING = 3  # the z-score from which mail to oneself is taken for hidden loops


@dataclass(frozen=True)
class Fit:
    """The unconstrained solution, its standard errors, and z-scores against a share of zero.

    `precision` is 1 / diag(gram^-1). `nulls` are the z-scores of the controls. `slack` is as for
    `Unseen`.
    """

    shares: Floats
    errors: Floats
    evidence: Floats
    precision: Floats
    diagnostics: dict[str, Any]
    nulls: list[Null]
    slack: Floats
    unseen: Unseen

    @classmethod
    def of(cls, equations: Equations) -> Self:
        """Solve. A pair's variance is its sender's entry of gram^-1 times the receiver's noise.

        That noise is the receiver's mean count in the rounds where the sender's messages leave,
        as for Poisson counts, scaled to the residuals seen. Taking it from those rounds alone
        keeps it right when traffic comes in bursts, or by day. No share is negative, so the
        estimates below 0 show what noise that still leaves out.
        """
        present = (equations.energy > 1e-100) & (equations.mass > 0)
        energy = np.where(present, equations.energy, 1)
        mass = np.where(present, equations.mass, 1)
        inverse = regular_inverse(equations.gram, energy, RIDGE)
        shares = inverse @ equations.cross

        controls = equations.controls
        real = slice(shares.shape[1] - (controls.count if controls else 0))
        if controls:
            controls.leave_out(shares, inverse)
        residual = (equations.squares - np.einsum("ij,ij->j", shares, equations.cross)).clip(0)
        # Mail that nobody sent is spread over all senders, which is no evidence against any.
        shares[:, real.stop :] -= mass @ shares[:, real.stop :] / mass.sum()
        freedom = max(1 - present.sum() / max(equations.busy_rounds, 1), 0)
        dispersion = (residual + 1) / (equations.received * freedom + 1)
        # Weights below 1 make the noise average out faster than their sum suggests.
        weighing = (1 + equations.forgetting**equations.rounds) / (1 + equations.forgetting)
        # How far one delivery moves a share, and how many were seen in the sender's rounds.
        step = weighing * inverse.diagonal() * energy / mass
        coincident = equations.overlap.clip(0) / (energy * step)[:, None]
        popularity = equations.received / max(equations.received[real].sum(), 1e-100)
        errors, evidence = np.empty((2, *shares.shape))
        blocks = [slice(at, at + ROWS_AT_ONCE) for at in range(0, len(shares), ROWS_AT_ONCE)]
        for rows in blocks:
            counts, unit = coincident[rows], step[rows, None]
            one_more = 1 / (unit * mass[rows, None])  # so that zero counts have a variance
            noise = equations.noise[rows] * (mass / energy**2)[rows, None] / unit
            errors[rows] = unit * np.sqrt(noise * dispersion + one_more)
            clumping = (noise + one_more) / (counts + one_more) if equations.stray_bursts else 1
            evidence[rows] = 1 / np.sqrt(np.maximum(dispersion * clumping, dispersion.clip(1)))
        unseen = equations.unseen
        slack, left = unseen.lift(shares[:, real], errors[:, real])
        usual = np.pad(unseen.usual, (0, shares.shape[1] - real.stop))
        for rows in blocks:
            counts, unit = coincident[rows], step[rows, None]
            others = (counts[:, real].sum(axis=1, keepdims=True) - 1 / unit).clip(0)
            excess = shares[rows] - np.outer(slack[rows], usual)
            excess[:, real] *= left[rows, None]  # back to the counts whose noise is known
            by_chance = np.maximum(counts - excess.clip(0, 1) / unit, others * popularity)
            evidence[rows] *= _poisson_z(excess / unit, by_chance)
        errors *= _understatement(shares[:, real], errors[:, real], ~unseen.padded)
        shares[equations.loops] *= evidence[equations.loops] < LOOPING
        evidence[equations.selves] = 0  # users also receive when they send by getting answers
        diagnostics: dict[str, Any] = {"rounds": equations.rounds}
        diagnostics["dispersion"] = float(np.median(dispersion[real]))
        if controls and controls.misfit:
            diagnostics |= {"misfit": True, "caution": UNRELATED}
        nulls = controls.nulls(evidence) if controls else []
        evidence[:, np.flatnonzero(unseen.padded)] = 0
        tables = shares[:, real], errors[:, real], evidence[:, real]
        return cls(*tables, 1 / inverse.diagonal(), diagnostics, nulls, slack, unseen)

    def linked(self) -> Bools:
        """Pick the pairs whose evidence chance does not explain."""
        doubt = doubt_of_z(self.evidence.ravel(), self.evidence.size, self.nulls)
        return discoveries(doubt).reshape(self.evidence.shape) & ("misfit" not in self.diagnostics)

    def _scaled(self, system: System) -> Self:
        """Make each profile sum to 1 where the number of real messages behind it is unknown."""
        if not scale_is_unknown(system):
            return self
        total = self.shares.sum(axis=1, keepdims=True)
        spread = np.linalg.norm(self.errors, axis=1, keepdims=True)
        # Noise may bring a total near 0, but it is at least any one of its shares.
        least = self.shares.max(axis=1, keepdims=True)
        total, free = np.maximum(total, least.clip(1e-6 * spread)), np.ones_like(spread)
        if not system.hidden_cover:
            # A send that is seen stands for itself, and at most for its share of those missed.
            total = total.clip(1, 1 / system.seen_sends)
            free = np.minimum((1 / system.seen_sends - 1) / 1.5 / spread, 1)
        shares = self.shares / total
        # The delta method for a ratio whose denominator includes its numerator.
        variance = self.errors**2 * (1 - 2 * shares * free) + (shares * spread * free) ** 2
        errors, slack = np.sqrt(variance) / total, self.slack / total[:, 0]
        return replace(self, shares=shares, errors=errors, slack=slack)

    def final(self, system: System, *, with_slack: bool = True) -> Self:
        """Give the shares of real mail, with errors that allow for what is `unseen`."""
        fit = self._scaled(system)
        shares = self.unseen.filled(fit.shares)
        errors = self.unseen.widened(shares, fit.errors, fit.slack if with_slack else None)
        return replace(fit, shares=shares, errors=errors)

    def unsure(self, system: System, max_error: float | None) -> Bools:
        """Mark the senders with a standard error above `max_error`, or by default `MAX_ERROR`.

        The default spares those with a share that stands out, even if the controls deny it a link.
        Nor does it count the slack, which leaves a profile better than the blind guess.
        """
        errors = self.final(system, with_slack=max_error is not None).errors
        marked: Bools = errors.max(axis=1) > (max_error or MAX_ERROR)
        if max_error is None and marked.any():
            marked &= ~replace(self, nulls=[], diagnostics={}).linked().any(axis=1)
        return marked

    def estimate(self, observed: Observed, max_error: float | None) -> Estimate:
        """Name the results, and mark the senders who are `unsure`."""
        fit = self.final(observed.system)
        return Estimate.of(
            observed,
            fit.shares,
            errors=fit.errors,
            evidence=self.evidence,
            linked=self.linked(),
            unsure=self.unsure(observed.system, max_error),
            diagnostics=self.diagnostics,
        )


def _understatement(shares: Floats, errors: Floats, shown: Bools) -> float:
    """Give the factor on the errors that leaves 2.5% of intervals below 0, give or take chance."""
    step = -(-shares.size // 1_000_000)
    if not len(columns := np.flatnonzero(shown)[::step]):
        return 1.0
    z = (shares[:, columns] / errors[:, columns]).ravel()
    rank = min(int(0.025 * z.size + np.sqrt(0.025 * z.size) + 1), z.size - 1)
    return max(float(np.partition(z, rank)[rank] / special.ndtri(0.025)), 1)


def _poisson_z(excess: Floats, expected: Floats) -> Floats:
    """Give the signed root deviance of a count. Unlike excess / sd, it suits small counts too."""
    expected = expected + 0.01
    deviance = 2 * special.kl_div((expected + excess).clip(0), expected)
    scores: Floats = np.copysign(np.sqrt(deviance.clip(0)), excess)
    return scores


def scale_is_unknown(system: System) -> bool:
    """Say whether profiles must be rescaled to sum to 1. Where mail goes unseen they need not."""
    return (system.hidden_cover or system.seen_sends < 1) and system.shows_all_mail
