"""Asking users' own mix rules what the event loop cannot work out, and checking their answers."""

from collections.abc import Callable
from itertools import count
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from netsim.base.arrays import Bools, Floats
from netsim.base.streams import Streams
from netsim.errors import NetsimError, SimulationError
from netsim.mixes.rules import Pool

T = TypeVar("T")


class RuleCalls:
    """One mix's rule. `has_picked` says whether it has ever chosen which packets leave."""

    def __init__(
        self, name: str, rule: Any, streams: Streams, arrived: Callable[[], Floats]
    ) -> None:
        self.has_picked = False
        self._label = f"mix {name!r} ({type(rule).__name__})"
        self._rule, self._streams = rule, streams
        self._pool = Pool(streams.generator("mix", name), arrived)

    def departures(self, arrivals: Floats, keys: NDArray[np.uint64]) -> Floats:
        """Say when each of these packets leaves a `DelayMix`."""
        calls = count()

        def random() -> Floats:
            return self._streams.uniform(keys, f"mix {next(calls)}")

        times = self._ask(lambda: np.array(self._rule.departures(arrivals.copy(), random), float))
        if times.shape != arrivals.shape:
            raise self._fault(
                f"gave {times.size} departures for {len(keys)} arrivals; each leaves exactly once"
            )
        valid = times > arrivals if self._rule.firing_period else times >= arrivals
        valid &= times < np.inf
        if not valid.all():
            row = valid.argmin()
            fault = "before it arrived" if np.isfinite(times[row]) else "at no finite time"
            raise self._fault(
                f"released a message {fault}: in at {arrivals[row]:g} s, out at {times[row]:g} s"
            )
        return times

    def release(self, size: int, now: float) -> int | Bools:
        """Say how many packets leave a `PoolMix`, or give a mask of them."""
        self._pool.size, self._pool.now = size, now
        answer = self._ask(self._rule.release, self._pool)
        if type(answer) is int and 0 <= answer <= size:
            return answer
        return self._checked(answer, size, f"at {now:g} s, from a pool of {size}")

    def _ask(self, rule: Callable[..., T], *arguments: Any) -> T:
        try:
            return rule(*arguments)
        except NetsimError:
            raise
        except Exception as error:
            raise self._fault(f"raised {type(error).__name__}: {error}") from error

    def _checked(self, answer: Any, size: int, when: str) -> int | Bools:
        chosen = np.asarray(answer)
        if chosen.ndim == 0 and chosen.dtype.kind in "iu":
            if not 0 <= chosen <= size:
                raise self._fault(f"released {answer} messages {when}")
            return int(chosen)
        self.has_picked = True
        if chosen.dtype == bool and chosen.shape == (size,):
            return chosen
        if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
            raise self._fault(
                f"answered {answer!r} {when}; give a whole number, positions, or a full mask"
            )
        if chosen.size and not (chosen.min() >= 0 and chosen.max() < size):
            raise self._fault(f"released a message that had not arrived {when}")
        leaves = np.zeros(size, bool)
        leaves[chosen.astype(np.intp)] = True
        if np.count_nonzero(leaves) < len(chosen):
            raise self._fault(f"released a message twice {when}")
        return leaves

    def _fault(self, problem: str) -> SimulationError:
        return SimulationError(f"{self._label} {problem}")
