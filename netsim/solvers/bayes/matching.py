"""The posterior by Markov chains over which send became which delivery."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np

from netsim.base.arrays import Floats, Ints
from netsim.solvers.bayes.bursts import KINDS
from netsim.solvers.bayes.draws import Draw, posterior_of, r_hat
from netsim.solvers.bayes.kernels import sweep
from netsim.solvers.bayes.messages import Messages
from netsim.solvers.bayes.network import RelationGraph, network_of
from netsim.solvers.bayes.posterior import Posterior
from netsim.solvers.bayes.prior import (
    FIRST_STRENGTHS,
    HABITS,
    OLD,
    REPEAT,
    REPLY,
    learn,
    weights_of,
)
from netsim.solvers.bayes.state import COUNT, FIELDS, first_state
from netsim.solvers.methods import Progress

FIXED_SWEEPS = 4  # the first guess is near random, and would teach the prior nothing
FAINT = 0.01  # the factor on the habits of the moment, as the warm-up begins
STEP = 0.3  # toward the prior that one sweep's samples suggest; the next has other samples
RECOUNT = 8  # sweeps between two fits of what changes slowly
SAMPLES = 8_000  # messages from which the prior is learnt at each sweep
MAX_DRAWS = 100  # kept from each chain
CONVERGED = 1.2  # the greatest R-hat that passes


class Chain:
    """A guess at the matching and at the prior, each improved in turn given the other.

    The habits of the moment grow to their full strength over the first `warming` sweeps.
    """

    def __init__(
        self, messages: Messages, known: Ints, warming: int, rng: np.random.Generator
    ) -> None:
        self._messages, self._warming, self._rng = messages, warming, rng
        self._odds = messages.odds()
        self._state = first_state(messages, known, rng)
        self._mates = self._count_mates()
        self._samples = np.full((min(len(messages.noise) + 1, SAMPLES), 6 + FIELDS), -1, np.int32)
        self._sweeps = 0
        self.network = network_of(messages, self._state)
        self.strengths, self.again = np.tile(FIRST_STRENGTHS, (len(KINDS), 1)), 1.0

    def advance(self) -> RelationGraph:
        """Visit every delivery once, then refit the prior."""
        messages = self._messages
        strengths = self.strengths.copy()
        # A message and its reply hold each other in place, so chance ones must dissolve first.
        strengths[:, [REPEAT, REPLY]] *= FAINT ** max(1 - self._sweeps / self._warming, 0)
        weights = weights_of(strengths, self.again, self._mates, self.network)
        seed = self._rng.integers(2**64, dtype=np.uint64)
        again = sweep(messages.candidates, self._odds, weights, self._state, seed, self._samples)
        shared = self.network.shared if self._sweeps % RECOUNT else None
        self.network = network_of(messages, self._state, shared)
        if shared is None:
            self._mates = self._count_mates()
            if self._sweeps:
                self._odds = messages.recalibrated(self._state.target).odds()
        self._sweeps += 1
        if self._sweeps > FIXED_SWEEPS:
            learnt = learn(self.strengths, self.network, self._samples)
            self.strengths += STEP * (learnt - self.strengths)
            self.again = again
        return self.network

    @property
    def off_law(self) -> float:
        """How far the delays of the current guess are from their law."""
        return self._messages.off_law(self._state.source)

    def _count_mates(self) -> Floats:
        """Give how many other messages go with each of a sender's to a frequent contact.

        Circulars go mostly to rare contacts, and a few of them would overstate a plain mean.
        """
        given, source, senders = (
            self._messages.candidates,
            self._state.source,
            len(self._state.sent),
        )
        send, receiver = source[source >= 0], given.receiver[source >= 0]
        sender, mates = given.sender[send], np.diff(given.burst[send]).ravel() - 1
        count = self._state.cells[sender, receiver, COUNT].clip(0)
        weight = count / (mates + 1)  # so that each burst counts once
        sums = (np.bincount(sender, each, senders - 1) for each in (weight * mates, weight))
        means: Floats = next(sums) / next(sums).clip(1e-9)
        return means


def matching_posterior(
    messages: Messages,
    known: Ints,
    stops: dict[int, float],
    chains: int,
    seed: int,
    progress: Progress,
) -> tuple[Posterior, float]:
    """Run the chains to the first of the `stops` whose R-hat they are under.

    The first half of the sweeps is warm-up, and each stop is at least twice the one before.
    Each chain has its own stream, so cores do not change the result.
    Also gives how far the chains' delays end up from their law.
    """
    streams = np.random.default_rng(seed).spawn(chains)
    running = [Chain(messages, known, min(stops) // 3, rng) for rng in streams]
    with ThreadPoolExecutor(chains) as pool:
        for done, sweeps in pairwise([0, *stops]):
            kept = np.linspace(sweeps // 2, sweeps - 1, MAX_DRAWS).astype(int)
            rows: list[list[Draw]] = []
            for number in range(done, sweeps):
                networks = list(pool.map(Chain.advance, running))
                if number in kept:
                    rows.append([Draw(each.pair, each.count) for each in networks])
                progress((number + 1) / max(stops))
            by_chain = list(zip(*rows, strict=True))
            if (disagreement := r_hat(by_chain, known.size)) < stops[sweeps]:
                break
    by_kind = np.mean([chain.strengths for chain in running], axis=0)
    strengths = np.average(
        by_kind, 0, 1e-9 + np.bincount(messages.candidates.kind, None, len(KINDS))
    )
    again = float(np.mean([chain.again for chain in running]))
    mutuality = float(np.mean([chain.network.mutual_share for chain in running]))
    off_law = max(chain.off_law for chain in running)
    del running  # their tables are the largest thing held
    draws = [draw for chain in by_chain for draw in chain]
    posterior = posterior_of(draws, messages, known, strengths[OLD])
    diagnostics = {
        "converged": disagreement < CONVERGED,
        "r_hat": disagreement,
        "sweeps": sweeps,
        "density": float((1 - posterior.doubt).sum() / known.size),
        "mutuality": mutuality,
        "habits": dict(zip(HABITS, strengths.tolist(), strict=True), again=again),
    }
    return replace(posterior, diagnostics=diagnostics), off_law
