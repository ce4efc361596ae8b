"""Solving the model: always as a mixture, and by matching single messages where that adds."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from netsim.base.arrays import Floats
from netsim.errors import InputError
from netsim.solvers.bayes.messages import CLUMPED, TRIES, Messages, messages_of
from netsim.solvers.bayes.posterior import Posterior
from netsim.solvers.bayes.state import unmatchable
from netsim.solvers.chance import FALSE_LINK_RATE, OPEN, discoveries
from netsim.solvers.classification import decided
from netsim.solvers.conservation import UNRELATED
from netsim.solvers.estimate import Estimate
from netsim.solvers.known import Pairs, cells_of, credible, known_pairs, ruled_out, with_dissent
from netsim.solvers.methods import Progress, attack_method
from netsim.solvers.rounds import model_of
from netsim.trace.observed import Observed

Cost = Annotated[float, Field(gt=0, allow_inf_nan=False)]

MAX_MATCHED, MAX_MATCHED_PAIRS = 1_200_000, 9_000_000  # messages on either side, and pairs
MOVES = 350_000_000  # for each chain by default: about 15 s
UPKEEP = 8  # what a delivery costs in each sweep beside its moves, in moves
FEWEST_SWEEPS, ENOUGH_SWEEPS, MOST_SWEEPS = 40, 100, 400
SETTLED = 1.02  # the R-hat under which more sweeps would change next to nothing
MIXED = 1.1  # over this R-hat pairs are stuck, and the chains get twice the sweeps and moves
FEW_MESSAGES = 100
SOME = 0.03
LEFT_OPEN = 0.1  # pairs for each link
MISFIT = 0.01  # with more deliveries that no send can have become, the logs may be unrelated
# Matching gains, and its chains mix, where a delivery hides among fewer sends than half the
# senders. That bound is kept between these.
CROWDS = 12, 50


@attack_method("bayes")
def bayes(
    observed: Observed,
    *,
    progress: Progress,
    related: Pairs = None,
    impossible: Pairs = None,
    directed: bool = True,
    false_link: Cost | None = None,
    missed_link: Cost | None = None,
    solver: Literal["auto", "mixture", "matching"] = "auto",
    sweeps: Annotated[int, Field(ge=10)] | None = None,
    chains: Annotated[int, Field(ge=1, le=64)] = 2,
    seed: Annotated[int, Field(ge=0)] = 0,
) -> Estimate:
    """Give each pair's posterior chance of being related, and a 95% interval for its share.

    The `mixture` solver explains each receiver's deliveries by a few senders' expected departures,
    and checks its odds against decoy senders. Where that finds relationships but leaves others
    in doubt, the `matching` solver goes on to sample which send became which delivery, in
    proportion to the product of P(delay) P(receiver | sender, all other messages). Elsewhere, if
    users answer their mail, the mixture is solved again with the replies told apart.

    `related` and `impossible` are (sender, receiver) pairs known beforehand, or tables of them.
    Unless `directed`, the question is whether either user writes to the other. Links aim at 5%
    false, or at the least average cost if that of a `false_link` or a `missed_link` is given.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.ThresholdMix(threshold=5), seed=1)
    >>> sim.add_traffic(netsim.Population(users=10, rate=1, contacts=2))
    >>> run = sim.run(until=100)
    >>> netsim.attack(run.observed, "bayes").score(run).misclassified
    0.0
    """
    if solver == "matching" and (obstacle := _cannot_match(observed)):
        raise InputError(f"the matching solver {obstacle}; use solver='mixture'")
    known = known_pairs(observed, related, impossible)
    solve = partial(_solved, observed, solver=solver, sweeps=sweeps, chains=chains, seed=seed)
    if len(excluded := cells_of(known < 0)):
        # The mail of a pair that is wrongly denied came from somebody, and strangers would get it.
        free = solve(csr_array(known.maximum(0)), lambda done: progress(done / 2))
        estimate = solve(credible(known, free), lambda done: progress((1 + done) / 2))
        estimate = ruled_out(with_dissent(estimate, free, excluded), excluded)
    else:
        estimate = solve(known, progress)
    return decided(estimate, directed, false_link, missed_link)


def _solved(
    observed: Observed,
    known: csr_array,
    progress: Progress,
    solver: str,
    sweeps: int | None,
    chains: int,
    seed: int,
) -> Estimate:
    # These load Numba, which takes a while.
    from netsim.solvers.bayes.matching import matching_posterior
    from netsim.solvers.bayes.replies import with_replies
    from netsim.solvers.bayes.views import UNKNOWN_QUEUE, Mixtures

    mixtures = Mixtures(observed, known, seed)
    insists = solver == "matching" or (solver == "auto" and sweeps is not None)

    def may_match(view: Observed) -> bool:
        return not _cannot_match(view) and (insists or (solver == "auto" and _suits_matching(view)))

    def advance(done: float) -> None:
        progress(part * done)

    part = 0.1 if may_match(observed) else 1
    solved = (
        mixtures.solved(observed, None, advance) if solver == "matching" else mixtures.best(advance)
    )
    view, counts, posterior, sent = solved
    model, certain, excluded = model_of(view), cells_of(known > 0), cells_of(known < 0)
    diagnostics: dict[str, Any] = {"solver": "mixture", "converged": True}
    if not len(counts.rounds):
        return replace(posterior, diagnostics=diagnostics).estimate(observed, view.system)
    if mixtures.is_misfit(solved):
        # The ranking stays, or a system that is only ill described would be measured as safe.
        posterior.diagnostics["leaking"] = 0
        posterior = replace(posterior, doubt=posterior.doubt.clip(OPEN))
        diagnostics |= {"misfit": True, "caution": UNRELATED}

    # Rounds so few that only their sums can tell anything.
    few = sent.sum() < FEW_MESSAGES and model.conserves_messages and model.leaves_at_once
    if may_match(view) and (insists or few or _is_unfinished(posterior, sent, known.shape[1])):
        messages = messages_of(view, counts)
        is_sharp = messages.crowd < np.clip(len(sent) / 2, *CROWDS)
        # Chains that may choose which sends were real give part of a burst to a stranger's dummies.
        is_slack = messages.vanishing > SOME and posterior.diagnostics["clumping"] > CLUMPED
        if insists or (
            is_sharp and not is_slack and unmatchable(messages) < MISFIT + 2 * model.unmatched
        ):
            stops = {sweeps: SETTLED} if sweeps else _stops(messages)
            chained, off_law = matching_posterior(
                *(messages, known.toarray(), stops, chains, seed),
                lambda done: progress(part + (1 - part) * done),
            )
            # A measured law hides that a pool never empties, and chains may then match too soon.
            if view.system.delay.timed or off_law < FALSE_LINK_RATE:
                posterior = posterior.refined(chained, view.sent.names, view.delivered.names)
            diagnostics["solver"] = "matching" if "sweeps" in posterior.diagnostics else "mixture"
    if diagnostics["solver"] == "mixture" and solver == "auto" and "misfit" not in diagnostics:
        posterior = with_replies(
            view, posterior, excluded, lambda counts: mixtures.solved(view, counts).posterior
        )
    if "misfit" not in diagnostics:
        posterior = mixtures.with_pair_laws(posterior)
    if view.system.congestion == "unknown" and not solved.exposes_most:
        diagnostics["caution"] = UNKNOWN_QUEUE
    posterior = replace(posterior, diagnostics=diagnostics | posterior.diagnostics)
    return posterior.estimate(observed, view.system, certain)


def _cannot_match(observed: Observed) -> str | None:
    if observed.system.partial or observed.system.hidden_cover:
        return "needs a view of every user, and public dummy rates"
    pairs = len(observed.sent.names) * len(observed.delivered.names)
    if (
        max(observed.sent.count, observed.delivered.count) > MAX_MATCHED
        or pairs > MAX_MATCHED_PAIRS
    ):
        return f"takes up to {MAX_MATCHED:,} messages and {MAX_MATCHED_PAIRS:,} pairs"
    return None


def _suits_matching(observed: Observed) -> bool:
    """Matching explains every delivery, so those that its law does not fit become new pairs.

    A learnt law, for one, lacks the rare long delays, and no one law fits unequal polls.
    """
    model, system = model_of(observed), observed.system
    is_noisy = model.has_background or system.hidden_mail or model.cover.mix.any()
    polls = [system.polls.get(name, 0.0) for name in observed.delivered.names]
    is_uneven = system.pair_quantiles or (system.polls and np.ptp(polls) > model.delay.std)
    is_rough = is_uneven or system.congestion == "unknown"
    return not (is_noisy or is_rough or system.learnt or system.untested)


def _is_unfinished(posterior: Posterior, sent: Floats, receivers: int) -> bool:
    """Say whether links explain some of the messages, and some verdicts are still in doubt.

    Matching explains every delivery, even by an unrelated log, so there must be links already.
    It has no control for shared timing, so the mixture's must have left few pairs open.
    """
    linked, doubt = discoveries(posterior.doubt), posterior.doubt
    explained = ((1 - doubt) * posterior.share * sent[posterior.cells // receivers])[linked].sum()
    wrong = np.minimum(doubt, 1 - doubt).sum()
    is_clean = np.count_nonzero(doubt == OPEN) <= LEFT_OPEN * linked.sum()
    return bool(is_clean and explained > SOME * sent.sum() and wrong > SOME * linked.sum())


def _stops(messages: Messages) -> dict[int, float]:
    """Give the numbers of sweeps after which the chains may stop, each with the R-hat it takes."""
    moves = np.minimum(messages.candidates.last - messages.candidates.near, TRIES) + UPKEEP
    wanted = min(ENOUGH_SWEEPS + 12 * messages.crowd, MOST_SWEEPS)
    most = int(max(min(wanted, MOVES // int(moves.sum() + 1)), FEWEST_SWEEPS))
    early = {most // part: SETTLED for part in (4, 2) if most // part >= ENOUGH_SWEEPS}
    return early | {most: MIXED, 2 * most: MIXED}
