"""The posterior by Markov chains over which send became which delivery."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from netsim.arrays import Floats, Ints
from netsim.solvers.bayes.kernels import sweep
from netsim.solvers.bayes.messages import Messages, Odds
from netsim.solvers.bayes.posterior import Posterior
from netsim.solvers.bayes.prior import (
    FIRST_STRENGTHS,
    HABITS,
    Network,
    learn,
    network_of,
    weights_of,
)
from netsim.solvers.bayes.state import first_state
from netsim.solvers.methods import Progress

WARM_UP = 0.4  # of the sweeps
FIXED_SWEEPS = 4  # the first guess is near random, and would teach the prior nothing
SAMPLES = 8_000  # messages from which the prior is learnt at each sweep
MAX_DRAWS = 200  # kept from each chain
CONVERGED = 1.2


class Chain:
    """A guess at the matching and at the prior, each improved in turn given the other."""

    def __init__(
        self, messages: Messages, known: Ints, learns_cover: bool, rng: np.random.Generator
    ) -> None:
        self._messages, self._learns_cover, self._rng = messages, learns_cover, rng
        self._odds = messages.odds(messages.real, messages.noise)
        self._state = first_state(messages, known, self._odds.noisy or learns_cover)
        self._samples = np.full((min(len(messages.noise) + 1, SAMPLES), 8), -1, np.int32)
        self._sweeps = 0
        self.network = network_of(messages.candidates, self._state)
        self.strengths = np.array(FIRST_STRENGTHS)

    def advance(self) -> Network:
        """Visit every delivery once, then refit the prior."""
        messages = self._messages
        odds = self._cover_odds() if self._learns_cover else self._odds
        weights = weights_of(self.strengths, self.network)
        seed = self._rng.integers(2**64, dtype=np.uint64)
        sweep(messages.candidates, odds, weights, self._state, seed, self._samples)
        self.network = network_of(messages.candidates, self._state)
        self._sweeps += 1
        if self._sweeps > FIXED_SWEEPS:
            self.strengths = learn(self.strengths, self.network, self._samples)
        return self.network

    def _cover_odds(self) -> Odds:
        """Draw each sender's share of real messages and each receiver's rate of noise."""
        messages, (senders, receivers) = self._messages, self._messages.shape
        sender, receiver = messages.candidates.sender, messages.candidates.receiver
        sent, matched = np.bincount(sender, messages.in_time, senders), self.network.sent
        unexplained = np.bincount(receiver, self._state.source < 0, receivers)
        if self._sweeps <= FIXED_SWEEPS:
            matched, unexplained = 0.7 * sent, 0.3 * np.bincount(receiver, minlength=receivers)
        real = self._rng.beta(matched + 1, (sent - matched).clip(0) + 1)[sender]
        noise = self._rng.gamma(unexplained + 1)[receiver] * messages.exposure
        return messages.odds((real - messages.loop).clip(0), noise)


def matching_posterior(
    messages: Messages,
    known: Ints,
    learns_cover: bool,
    sweeps: int,
    chains: int,
    seed: int,
    progress: Progress,
) -> Posterior:
    """Run the chains side by side. Each has its own stream, so cores do not change the result."""
    streams = np.random.default_rng(seed).spawn(chains)
    running = [Chain(messages, known, learns_cover, rng) for rng in streams]
    kept = np.unique(np.linspace(WARM_UP * sweeps, sweeps - 1, MAX_DRAWS).astype(int))
    draws = []
    with ThreadPoolExecutor(chains) as pool:
        for done in range(sweeps):
            networks = list(pool.map(Chain.advance, running))
            if done in kept:
                draws.append([(each.pair, each.count) for each in networks])
            progress((done + 1) / sweeps)
    strengths = np.mean([chain.strengths for chain in running], axis=0)
    diagnostics = {
        "sweeps": sweeps,
        "mutuality": float(np.mean([chain.network.mutual_share for chain in running])),
        "habits": dict(zip(HABITS, strengths.tolist(), strict=True)),
    }
    del running  # their tables are the largest thing held
    halves = slice(len(draws) // 2), slice(-(len(draws) // 2), None)
    groups = [[row[chain] for row in draws[half]] for chain in range(chains) for half in halves]
    return _summarise(groups, messages, known, diagnostics)


def _summarise(
    groups: list[list[tuple[Ints, Ints]]],
    messages: Messages,
    known: Ints,
    diagnostics: dict[str, object],
) -> Posterior:
    """Average the draws, and compare the groups by the R-hat of all pairs' root counts together."""
    senders, receivers = shape = messages.shape
    given, size = messages.candidates, len(groups) * len(groups[0])
    loopers = np.unique(given.sender[messages.loop > 0])
    loopers = loopers[given.as_receiver[loopers] >= 0]
    counted = (known >= 0).ravel()
    counted[loopers * receivers + given.as_receiver[loopers]] = False
    related, mean, squares, roots = (np.zeros(senders * receivers) for _ in range(4))
    present, total, within_groups = np.zeros((senders, 1)), 0.0, 0.0
    for group in groups:
        group_roots = np.zeros(senders * receivers)
        for pair, count in group:
            pair, count = pair[counted[pair]], count[counted[pair]]
            sent = np.bincount(pair // receivers, count, senders)
            own = sent[pair // receivers]
            # Even a known count leaves the sender's true share open.
            smooth = (count + 0.5) / (own + 1)
            related[pair] += 1
            mean[pair] += count / own
            squares[pair] += (count / own) ** 2 + smooth * (1 - smooth) / (own + 1)
            group_roots[pair] += np.sqrt(count)
            present[:, 0] += sent > 0
            total += count.sum()
        within_groups += (group_roots**2).sum() / len(group)
        roots += group_roots
    within = max(total - within_groups, 0) / (size - len(groups))
    overall = max(total - (roots**2).sum() / size, 0) / (size - 1)
    r_hat = float(np.sqrt((overall + 1e-3) / (within + 1e-3)))

    shares: Floats = mean.reshape(shape) / present.clip(1)
    variance = (squares.reshape(shape) / present.clip(1) - shares**2).clip(0)
    chance = np.where(known > 0, 1, related.reshape(shape) / size)
    diagnostics = {
        "converged": r_hat < CONVERGED,
        "r_hat": r_hat,
        "density": float(chance.mean()),
        **diagnostics,
    }
    evidence = chance + shares / (2 * size)  # the share breaks ties
    return Posterior(shares, variance, chance, evidence, present[:, 0] < size / 2, diagnostics)
