"""Heuristic search over the beliefs that the start can lead to, a whole step at a time."""

import math
from collections.abc import Generator, Iterator

import numpy as np

from netsim.base.arrays import Floats
from netsim.solvers.pomdp.backup import ROUNDING, Dynamics, first_best
from netsim.solvers.pomdp.beam import Beam
from netsim.solvers.pomdp.beliefs import Beliefs
from netsim.solvers.pomdp.bounds import LowerBound, UpperBound
from netsim.solvers.pomdp.evaluation import close_loops
from netsim.solvers.pomdp.initial import FirstBounds
from netsim.solvers.pomdp.model import POMDP

MAX_DEPTH = 300  # of a pass with no horizon
MAX_STORED = 100_000_000  # numbers in all plans; a pass holds a tenth as many in beliefs
_NEGLIGIBLE = 0.3  # a pass with no horizon ends where this share of the start's gap is left
_EXPLORE = 0.05  # the weight of actions that neither bound prefers, and that may yet be the best
_FIRST_WIDTH, _GROWTH = 4, 1.6
_POLICY_ITERATIONS = 4
_BACKOFF = 4  # after a step of it that does not pay, backups get this many times its work
_SMALL_MODEL = 1_000  # emission probabilities; up to here, a narrow pass is mostly call overhead
_HEAD_START = 0.1  # seconds


class BoundSearch:
    """Tightens the bounds at the start belief, in passes of growing width.

    A pass walks forward through beliefs where the bounds differ, then backs both bounds up. It is
    heuristic search value iteration (Smith and Simmons, 2004) with a sampled beam in place of a
    single path. With a horizon, each step has its own bounds, and a pass that leaves no belief out
    closes the gap. With none, all steps share one pair.
    """

    def __init__(self, model: POMDP, horizon: int | None) -> None:
        self._model, self._dynamics, self._horizon = model, Dynamics(model), horizon
        self.work, self.first = self._dynamics.work, FirstBounds(self._dynamics)
        self.value, self.upper_bound = -math.inf, math.inf
        self.bounds: list[tuple[LowerBound, UpperBound]] = []
        self._rng, self._stored = np.random.default_rng(0), 0
        self._credit = 0.0

    @property
    def turn(self) -> float:
        """When it is to work next. It goes first, since it is soon exact on most models."""
        return self.work.seconds - _HEAD_START

    def plans(self) -> list[Floats]:
        """Give each step's plans so far, as rows."""
        return [np.hstack(lower.archive).T for lower, _ in self.bounds]

    def run(self) -> Iterator[None]:
        """Work on, pausing often. `value` and `upper_bound` move at the end of each pass."""
        first = self.first.by_step(self._horizon) if self._horizon else [self.first.without_end()]
        self.bounds = [(LowerBound(lower), UpperBound(upper)) for lower, upper in first]
        (lower, upper), mass = self.bounds[0], float(self._model.start.sum())
        is_small = self._model.emissions.size <= _SMALL_MODEL
        width = _FIRST_WIDTH * (3.0 if not self._horizon else 4.0 if is_small else 1.0)
        start = Beliefs(self._model.start[None] / mass, self.work)
        self.upper_bound = mass * float(upper(start)[0])
        while self._stored < MAX_STORED:
            layers, complete = yield from self._forward(start, width)
            for below, above in self.bounds:
                below.prune()
                above.prune()
            if self._horizon:
                yield from self._backward(layers, complete)
            else:
                yield from self._improve(layers, complete)
            self.value = mass * float(lower(start)[0])
            closed = self.value if complete and self._horizon else mass * float(upper(start)[0])
            self.upper_bound = min(self.upper_bound, closed)
            yield
            if not complete and sum(layer.size for layer in layers) < MAX_STORED / 10:
                width *= _GROWTH

    def _at(self, step: int) -> tuple[LowerBound, UpperBound]:
        return self.bounds[step if self._horizon else 0]

    def _forward(
        self, start: Beliefs, width: float
    ) -> Generator[None, None, tuple[list[Floats], bool]]:
        """Give the beliefs to back up at each step, and whether none was left out."""
        floor, ceiling = (bound(start) for bound in self.bounds[0])
        beam = Beam(start.rows, start.keys(), np.ones(1), floor, (ceiling - floor).clip(1e-300))
        layers, complete, left = [start.rows], True, 1.0  # the share of the start's gap
        while len(layers) < (self._horizon or MAX_DEPTH) and (self._horizon or left > _NEGLIGIBLE):
            room = math.ceil(width * (1 if self._horizon else math.sqrt(min(left, 1))))
            following, whole = self._advance(len(layers), beam, room)
            complete &= whole
            if not len(following.rows):
                break
            layers.append(following.rows)
            before, after = (float(each.weights @ each.gaps) for each in (beam, following))
            left *= self._model.discount * after / max(before, 1e-300)
            beam = following._replace(weights=following.weights / following.weights.max())
            yield
        return layers, complete

    def _advance(self, step: int, beam: Beam, width: int) -> tuple[Beam, bool]:
        """Sample the beliefs of `step`, following the actions that either bound prefers."""
        (lower, upper), whole = self._at(step), True
        samples: list[Beam] = []
        for part in self._dynamics.batches(len(beam.rows)):
            found = self._dynamics.outcomes(beam.rows[part])
            low, high = lower(found.beliefs), upper(found.beliefs)
            ceilings = found.action_values(high)
            hopeful = ceilings > _just_above(beam.floors[part])[:, None]
            shares, parents = hopeful * (_EXPLORE / hopeful.shape[1]), np.arange(len(hopeful))
            shares[parents, ceilings.argmax(axis=1)] += (1 - _EXPLORE) / 2
            shares[parents, first_best(found.action_values(low))] += (1 - _EXPLORE) / 2
            branch = found.parent, found.action
            weights = ((shares * beam.weights[part, None])[branch] * found.chance).clip(1e-200)
            gaps = high - _just_above(low)
            children = Beam(found.beliefs.rows, found.beliefs.keys(), weights, low, gaps)
            live = children.take(np.flatnonzero((gaps > 0) & hopeful[branch]))
            if samples:
                live = Beam(*map(np.concatenate, zip(samples.pop(), live, strict=True)))
            sample, all_kept = live.sample(width, self._rng)
            samples.append(sample)
            whole &= all_kept
            self.work.add(calls=70, numbers=150 * len(live.rows) + live.rows.size)
        return samples[0], whole

    def _backward(self, layers: list[Floats], complete: bool) -> Iterator[None]:
        visited, steps = np.vstack(layers), range(len(layers))[::-1]
        for step in steps:
            rows = layers[step]
            yield from self._back_up(step, rows if complete else self._with_corners(rows))
            if self._horizon and not complete and len(rows) > _FIRST_WIDTH:
                # Beliefs met at other steps are likely at this one too, and make its plans general.
                others = visited[self._rng.integers(len(visited), size=3 * len(rows))]
                yield from self._back_up(step, others, upper_too=False)

    def _improve(self, layers: list[Floats], complete: bool) -> Iterator[None]:
        """With no horizon, back up twice, and then iterate the policy."""
        lower, visited = self.bounds[0][0], np.vstack(layers)
        beliefs = Beliefs(visited, self.work)
        progress = [self._progress(beliefs)]
        yield from self._backward(layers, complete)
        for rows in layers[::-1]:
            yield from self._back_up(0, rows, upper_too=False)
        gap = self.upper_bound - self.value
        tolerance = 1e-3 * min(gap / (abs(self.upper_bound) or 1), 1)
        progress.append(self._progress(beliefs))
        gain, cost = progress[1] - progress[0]
        # Policy iteration visits every state, so it goes on only while it beats the backups.
        self._credit += cost
        for _ in range(_POLICY_ITERATIONS * (self._credit > 0)):
            self._keep(lower, close_loops(self._dynamics, lower.plans, visited, tolerance))
            progress.append(self._progress(beliefs))
            yield
            further, spent = progress[-1] - progress[-2]
            if further * cost < gain * spent:
                self._credit -= _BACKOFF * spent
                break

    def _progress(self, beliefs: Beliefs) -> Floats:
        """Give the lower bound's sum over some beliefs, and the work done so far."""
        return np.array([beliefs.best(self.bounds[0][0].plans)[1].sum(), self.work.seconds])

    def _with_corners(self, rows: Floats) -> Floats:
        """Add a few likely states, known for certain, on which the sawtooth bound rests."""
        size = rows.shape[1]
        priority = rows.sum(axis=0) / (1 - self._rng.random(size))
        states = np.argsort(-priority)[: 1 + len(rows) // 4]
        return np.vstack([rows, states[:, None] == np.arange(size)])

    def _back_up(self, step: int, rows: Floats, *, upper_too: bool = True) -> Iterator[None]:
        dynamics = self._dynamics
        (lower, upper), (later_lower, later_upper) = self._at(step), self._at(step + 1)
        for part in dynamics.batches(len(rows)):
            beliefs, found = Beliefs(rows[part], self.work), dynamics.outcomes(rows[part])
            actions, sequels, values = dynamics.choose(found, later_lower.plans)
            better = values > _just_above(beliefs.best(lower.plans)[1])
            choices = np.column_stack([actions, sequels])[better]
            choices = choices[list({row.tobytes(): at for at, row in enumerate(choices)}.values())]
            self._keep(lower, dynamics.compose(choices[:, 0], choices[:, 1:], later_lower.plans))
            if upper_too:
                upper.lower_to(beliefs, found.action_values(later_upper(found.beliefs)).max(axis=1))
            yield

    def _keep(self, lower: LowerBound, plans: Floats) -> None:
        lower.add(plans)
        self._stored += plans.size
        self.work.add(calls=20, numbers=400 * plans.shape[1] + 5 * plans.size)


def _just_above(values: Floats) -> Floats:
    return values + ROUNDING * abs(values)
