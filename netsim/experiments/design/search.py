"""Bayesian optimisation under constraints: where to run next, and when an answer holds."""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import ndtri, stdtrit
from scipy.stats import qmc, truncnorm
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, WhiteKernel

from netsim.base.arrays import Floats
from netsim.errors import NetsimError
from netsim.experiments.design.request import Requirement
from netsim.experiments.design.space import Space, Values

Row = dict[str, Any]
RunTrials = Callable[[Sequence[Values]], list[Row]]  # each on a seed that was never used before

CONFIRMING_RUNS = 6
# One-sided, for safety and for latency. Latency varies little, so being sure of it costs little.
CONFIDENCE = np.array([0.9, 0.995])
ATTEMPTS = 4
_SPARE = stdtrit(CONFIRMING_RUNS - 1, CONFIDENCE) / math.sqrt(CONFIRMING_RUNS)
_FREE = 0.01  # dummies for each message: less is as good as none
_FAR = 6.0  # nats from a limit, which stands for a time of 0 or a latency without end


class Answer(NamedTuple):
    """The `values` chosen, the rows of their `runs` on fresh seeds, and whether those agree."""

    values: Values
    runs: pd.DataFrame
    holds: bool


def scaled(runs: pd.DataFrame, require: Requirement) -> Floats:
    """Give each run's log overhead, then its log slack in safety and in latency.

    A time that the run could not reach counts only for the low end of its interval.
    """
    time = runs["time_to_exposure"].where(runs["watched"] >= require.safe_for, runs["time_low"])
    latency = runs["latency_p95"].fillna(math.inf).to_numpy()  # longer than the run could show
    if require.latency_p95:  # a lost message is late
        latency = np.where(runs["loss"] > 0.05, math.inf, latency)
    with np.errstate(divide="ignore"):
        safety = np.log(time.to_numpy() / require.safe_for)
        speed = np.log((require.latency_p95 or require.safe_for) / latency)
    # An attack that lags behind the evidence gets only "at least", so the share named counts too.
    ahead = ndtri(require.exposed) - ndtri(
        runs["exposed"].to_numpy().clip(require.exposed / 2, 0.99)
    )
    safety = (safety + np.where((safety >= 0) == (ahead >= 0), ahead, 0)) / 2
    slack = np.column_stack([safety, speed]).clip(-_FAR, _FAR)
    # Of designs that cost the same, the quicker is better.
    cost = np.log(runs["overhead"].to_numpy() + _FREE) - _FREE * slack[:, 1]
    return np.column_stack([cost, slack])


def holds(runs: pd.DataFrame, require: Requirement) -> bool:
    """Say whether fresh runs show, with `CONFIDENCE`, that the requirement is met on average."""
    if runs["failure"].notna().any():
        return False
    slack = scaled(runs, require)[:, 1:]
    is_clear = (slack.mean(axis=0) >= _SPARE * slack.std(axis=0, ddof=1)).all()
    return bool(is_clear and runs["exposed"].mean() <= require.exposed)


class DesignSearch:
    """Spends runs on the cheapest points that may meet the requirement, then confirms one."""

    def __init__(self, space: Space, require: Requirement, run: RunTrials, seed: int) -> None:
        self._space, self._require, self._run = space, require, run
        self._rng = np.random.default_rng(seed)
        self._points, self.rows = np.empty((0, len(space.axes))), list[Row]()

    def explore(self, runs: int, batch: int) -> None:
        """Spread some runs over the space, and put the rest near the boundary."""
        size = len(self._space.axes)
        first = min(runs // 2, 2 * self._space.features(np.zeros((1, size))).shape[1] + 2)
        self._try(qmc.LatinHypercube(size, optimization="random-cd", rng=self._rng).random(first))
        while len(self.rows) < runs:
            model = self._model()
            # Hope for the best with one run, and fear the worst with the next: they bracket it.
            hopes = np.linspace(1.5, -0.5, batch)
            self._try(np.array([model.cheapest(hope, self._rng) for hope in hopes]))

    def confirm(self) -> Answer:
        """Try the cheapest point that should hold. If it does not, learn from that and go on."""
        answers: list[Answer] = []
        for attempt in range(ATTEMPTS):
            point = self._model().cheapest(-1 - attempt / 2, self._rng, spare=True)
            if any(answer.values == self._space.values(point) for answer in answers):
                break
            runs = pd.DataFrame(self._try(np.tile(point, (CONFIRMING_RUNS, 1))))
            answers.append(Answer(self._space.values(point), runs, holds(runs, self._require)))
            if answers[-1].holds:
                return answers[-1]
        ran = [answer for answer in answers if answer.runs["failure"].isna().all()]
        if not ran:
            raise NetsimError(f"the best points failed to run: {runs['failure'].dropna().iloc[0]}")
        return max(ran, key=lambda each: scaled(each.runs, self._require)[:, 1:].mean(axis=0).min())

    def _try(self, points: Floats) -> list[Row]:
        rows = self._run([self._space.values(point) for point in points])
        self._points = np.vstack([self._points, points])
        self.rows += rows
        return rows

    def _model(self) -> "_Surrogate":
        runs = pd.DataFrame(self.rows)
        if runs["failure"].notna().all():
            raise NetsimError(f"every run failed: {runs['failure'].iloc[0]}")
        return _Surrogate(self._space, self._points, runs, self._require)


class _Surrogate:
    """A Gaussian process for each of the `scaled` figures: a plane, bent where the runs say so."""

    def __init__(
        self, space: Space, points: Floats, runs: pd.DataFrame, require: Requirement
    ) -> None:
        self._space, self._points, self._worked = space, points, runs["failure"].isna().to_numpy()
        features = space.features(points[self._worked])
        runs = runs[self._worked]
        cost, safety, speed = scaled(runs, require).T
        is_bound = (runs["basis"] == "at least").to_numpy() & (safety >= 0)
        if 0 < is_bound.sum() <= len(safety) - features.shape[1] - 2:
            # "At least" is no plateau: take the mean of what the other runs leave above the bound.
            others = _fit(features[~is_bound], safety[~is_bound])
            mean, spread = others.predict(features[is_bound], return_std=True)
            above = truncnorm.mean((safety[is_bound] - mean) / spread, np.inf, mean, spread)
            safety[is_bound] = above
        self._fits = [_fit(features, each) for each in (cost, safety, speed)]

    def cheapest(self, hope: float, rng: np.random.Generator, spare: bool = False) -> Floats:
        """Find the cheapest point whose slack, `hope` standard errors up, is not negative.

        With `spare`, it must also leave what confirming takes. If there is no such point, it is
        the one that misses by least.
        """
        size = self._points.shape[1]
        best: Floats = np.full(size, 0.5)
        for reach in (0.6, 0.15, 0.03):  # the first reaches past the faces, where optima often lie
            offsets = rng.uniform(-reach, reach, (1024 * size, size))
            points = np.vstack([best, best + offsets]).clip(0, 1)
            features = self._space.features(points)
            slack = np.full(len(points), np.inf)
            for fit, noises in zip(self._fits[1:], spare * _SPARE, strict=True):
                mean, spread = fit.predict(features, return_std=True)
                noise = fit.kernel_.k2.noise_level
                error = np.sqrt((spread**2 - noise).clip(0))
                slack = np.minimum(slack, mean + hope * error - noises * math.sqrt(noise))
            slack[~self._worked[self._tried.query(features)[1]]] = -np.inf
            best = points[np.lexsort((self._fits[0].predict(features), -slack.clip(max=0)))[0]]
        return best

    @cached_property
    def _tried(self) -> Any:
        return KDTree(self._space.features(self._points))


def _fit(features: Floats, values: Floats) -> Any:
    plane = ConstantKernel(9, "fixed") * DotProduct(1, "fixed")
    bend = ConstantKernel(0.3, (1e-4, 9)) * RBF(1.5, (0.7, 4))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        kernel = plane + bend + WhiteKernel(0.05, (1e-4, 2))
        return GaussianProcessRegressor(kernel).fit(features, values)
