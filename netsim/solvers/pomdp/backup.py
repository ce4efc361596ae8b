"""One step of a POMDP: forward from beliefs, and backward from plans.

A plan is a column that holds its expected reward from each state (an alpha vector).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from netsim.base.arrays import Floats, Ints
from netsim.solvers.pomdp.beliefs import Beliefs
from netsim.solvers.pomdp.model import POMDP
from netsim.solvers.pomdp.work import Work

ROUNDING = 1e-12  # relative differences smaller than this are ties

# Each outcome's parent, action and observation; its chance; and its belief.
_Updates = tuple[tuple[Ints, Ints, Ints], Floats, Floats]


@dataclass
class Outcomes:
    """What can follow some beliefs: a `chance` and a belief for each action and observation."""

    parent: Ints
    action: Ints
    observation: Ints
    chance: Floats
    beliefs: Beliefs
    rewards: Floats  # by parent and action
    discount: float

    def action_values(self, later: Floats) -> Floats:
        """Give Q(parent, action), if each outcome's belief is worth `later`."""
        cell = self.parent * self.rewards.shape[1] + self.action
        future = np.bincount(cell, self.chance * later, self.rewards.size)
        return self.rewards + self.discount * future.reshape(self.rewards.shape)


def first_best(values: Floats) -> Ints:
    """Give each row's best action. Ties go to the first."""
    best = values.max(axis=1, keepdims=True)
    chosen: Ints = (values >= best - ROUNDING * abs(best)).argmax(axis=1)
    return chosen


class Dynamics:
    """A model's arrays, laid out for speed. All work on them is added to `work`."""

    def __init__(self, model: POMDP) -> None:
        self.model, self.work = model, Work()
        size = len(model.states)
        dense = np.prod(model.moves.shape) < 10 * model.moves.nnz + 20_000
        moves: Any = model.transitions if dense else model.moves
        self._moves: Any = (
            moves if dense else [moves[at : at + size] for at in range(0, moves.shape[0], size)]
        )
        self._forward = np.hstack(moves) if dense else sparse.hstack(self._moves, "csr")
        self._is_dense = dense
        self._emissions = sparse.csr_array(model.emissions.reshape(-1, len(model.observations)))
        self._move_cost = (0.06 * moves.size if dense else moves.nnz) / len(model.actions)
        self._likelihoods = np.ascontiguousarray(model.emissions.transpose(0, 2, 1))
        self._signals = []
        for table in model.emissions:
            state, observation = np.nonzero(table)
            firsts = np.searchsorted(state, np.arange(size))
            self._signals.append((state, observation, table[state, observation], firsts))

    def batches(self, count: int) -> Iterator[slice]:
        """Split `count` beliefs so that the outcomes of each part take little memory."""
        most = self.model.emissions.size
        size = max(1, (1 << 18) // most, min(128, (1 << 24) // most))
        return (slice(first, first + size) for first in range(0, count, size))

    def outcomes(self, beliefs: Floats) -> Outcomes:
        """Apply Bayes' rule for every action and every observation that can follow it."""
        where, chance, rows = (self._dense if self._is_dense else self._sparse)(beliefs)
        rewards, children = beliefs @ self.model.rewards.T, Beliefs(rows, self.work)
        return Outcomes(*where, chance, children, rewards, self.model.discount)

    def _sparse(self, beliefs: Floats) -> _Updates:
        """Touch only the states that are possible, which in a large model are few."""
        (_, size, signals), count = self.model.emissions.shape, len(self.model.actions)
        moved: Any = sparse.coo_array(sparse.csr_array(beliefs) @ self._forward)
        seen: Any = self._emissions[moved.col].tocoo()
        action, state = np.divmod(moved.col[seen.row], size)
        cell = (moved.row[seen.row].astype(np.intp) * count + action) * signals + seen.col
        joint = moved.data[seen.row] * seen.data
        chances = np.bincount(cell, joint, len(beliefs) * count * signals).astype(float)
        cells, possible = np.flatnonzero(chances), joint > 0
        rows, cell = np.zeros((len(cells), size)), cell[possible]
        rows[(chances > 0).cumsum()[cell] - 1, state[possible]] = joint[possible] / chances[cell]
        self.work.add(calls=150, numbers=50 * len(joint) + 3 * beliefs.size + rows.size / 4)
        parent, action, observation = np.unravel_index(cells, (len(beliefs), count, signals))
        return (parent, action, observation), chances[cells], rows

    def _dense(self, beliefs: Floats) -> _Updates:
        model = self.model
        moved = np.ascontiguousarray(beliefs @ self._forward).reshape(-1, *model.rewards.shape)
        chances = (moved.transpose(1, 0, 2) @ model.emissions).transpose(1, 0, 2)
        parent, action, observation = where = np.nonzero(chances)
        rows, chance = moved[parent, action], chances[where]
        rows *= self._likelihoods[action, observation]
        rows /= chance[:, None]
        self.work.add(
            calls=25,
            numbers=3 * rows.size + 60 * len(rows) + moved.size * 2,
            products=len(beliefs) * (model.emissions.size + 16 * self._move_cost * moved.shape[1]),
        )
        return (parent, action, observation), chance, rows

    def choose(self, outcomes: Outcomes, later: Floats) -> tuple[Ints, Ints, Floats]:
        """Give each parent's best action, its sequel in `later` for each observation, and value.

        This is the point-based backup of Pineau, Gordon and Thrun (2003).
        """
        best, worth = outcomes.beliefs.best(later)
        values = outcomes.action_values(worth)
        actions = first_best(values)
        taken = outcomes.action == actions[outcomes.parent]
        sequels = np.full((len(actions), len(self.model.observations)), -1)
        sequels[outcomes.parent[taken], outcomes.observation[taken]] = best[taken]
        # A plan serves other beliefs too, from which the observations ruled out here may follow.
        parent, observation = np.nonzero(sequels < 0)
        if len(parent):
            pairs, back = np.unique(
                actions[parent] * sequels.shape[1] + observation, return_inverse=True
            )
            rows = self._likelihoods.reshape(-1, len(later))[pairs]
            sequels[parent, observation] = Beliefs(rows, self.work).best(later)[0][back]
        self.work.add(calls=35, numbers=30 * (len(best) + sequels.size))
        return actions, sequels, values[np.arange(len(actions)), actions]

    def compose(self, actions: Ints, sequels: Ints, later: Floats) -> Floats:
        """Give the plans that take `actions`, and go on with `sequels` among `later`."""
        plans = np.empty((len(later), len(actions)))
        for action in set(actions.tolist()):
            which = np.flatnonzero(actions == action)
            state, observation, chance, firsts = self._signals[action]
            terms = later[state[:, None], sequels[which].T[observation]] * chance[:, None]
            onward = self._moves[action] @ np.add.reduceat(terms, firsts)
            plans[:, which] = self.model.rewards[action, :, None] + self.model.discount * onward
            self.work.add(calls=14, numbers=10 * terms.size + len(which) * self._move_cost)
        return plans

    def back_up(self, beliefs: Floats, later: Floats) -> tuple[Ints, Floats]:
        """Give the best action and plan at each belief, among those that go on with `later`."""
        actions, plans = np.empty(len(beliefs), np.intp), np.empty(beliefs.shape[::-1])
        for part in self.batches(len(beliefs)):
            actions[part], sequels, _ = self.choose(self.outcomes(beliefs[part]), later)
            plans[:, part] = self.compose(actions[part], sequels, later)
        return actions, plans
