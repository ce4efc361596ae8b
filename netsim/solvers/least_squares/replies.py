"""Least squares for users who answer their mail."""

import numpy as np
from scipy import special

from netsim.base.settings import PositiveSeconds
from netsim.solvers.chance import FALSE_LINK_RATE
from netsim.solvers.estimate import Estimate
from netsim.solvers.least_squares.constrained import constrain, constrained_least_squares
from netsim.solvers.least_squares.correspondence import Correspondence, cannot_follow_replies
from netsim.solvers.least_squares.equations import equations
from netsim.solvers.least_squares.fit import Fit, MaxError
from netsim.solvers.methods import Progress, attack_method
from netsim.trace.observed import Observed

PASSES = 3


@attack_method("reply-aware-least-squares", refuses=cannot_follow_replies)
def reply_aware_least_squares(
    observed: Observed,
    *,
    progress: Progress,
    think: PositiveSeconds | None = None,
    max_error: MaxError = None,
) -> Estimate:
    """Constrained least squares in which a reply goes back to whoever wrote.

    Timing gives the chance that each send answers each earlier delivery, with a mean `think` time
    that is fitted unless given. The current profiles give the chance that a delivery came from
    each sender. Together they predict the deliveries due to replies; the rest is regressed on the
    sends that are not replies, and the two parts are added (Oya, Troncoso and Pérez-González,
    2014, section 7). If timing shows no replies, the result is constrained least squares.

    >>> import netsim
    >>> def replier(user):
    ...     while True:
    ...         user.send((yield user.receive()).sender)
    >>> sim = netsim.Simulation(netsim.BinomialPoolMix(period=1, alpha=0.5), seed=1)
    >>> _ = sim.add_user("ann", netsim.Poisson({"bob": 0.2}))
    >>> _ = sim.add_user("bob", replier)
    >>> estimate = netsim.attack(sim.run(until=5_000).observed, "reply-aware-least-squares")
    >>> estimate.profiles.round(1).to_numpy().tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    plain = constrained_least_squares(observed, progress=lambda _: None, max_error=np.inf)
    mail = Correspondence(observed, think)
    answers, home = mail.answers, mail.home
    shares, evidence, linked = (
        t.to_numpy() for t in (plain.profiles, plain.evidence, plain.linked)
    )
    plain_evidence, plainly = evidence, linked
    for done in range(PASSES):
        if not answers:
            break
        progress((done + 1) / (PASSES + 1))
        counts, replies = mail.split(answers, shares)
        problem = equations(observed, lambda _: None, counts=counts, controlled=done == PASSES - 1)
        fit = Fit.of(problem)
        messages = constrain(problem, fit, observed.system, lambda _: None)[0]
        messages *= counts.real.sum(axis=0)[:, None] + 1e-9
        messages[:, home[home >= 0]] += replies[:, home >= 0]
        shares = messages / messages.sum(axis=1, keepdims=True).clip(1e-300)
        # Whoever answers a correspondent is as surely linked to them as they are to the answerer,
        # if the plain fit shows mail going that way too.
        back, to = np.nonzero((replies >= 1) & (home >= 0) & (home >= 0)[:, None])
        shows = plain_evidence[back, home[to]] > special.ndtri(1 - FALSE_LINK_RATE)
        back, to, evidence = back[shows], to[shows], fit.evidence
        evidence[back, home[to]] = np.maximum(evidence[back, home[to]], evidence[to, home[back]])
        # Where nearly every send is an answer, as in a chat, the rest are too few to show a pair.
        linked = (fit.linked() | plainly) & (shares > 0)
        evidence = np.where(plainly, np.maximum(evidence, plain_evidence), evidence)
    return Estimate.of(
        observed,
        shares,
        evidence=evidence,
        linked=linked,
        unsure=Fit.of(equations(observed, lambda _: None)).unsure(observed.system, max_error),
        diagnostics={
            "think": answers.think if answers else None,
            "reply_share": float(answers.is_answer.mean()) if answers else 0.0,
        },
    )
