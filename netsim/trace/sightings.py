"""One side of an observation: who sent, or who received, and when."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from netsim.arrays import Floats, Ints

Piece = tuple[Floats, Ints]


@dataclass(frozen=True)
class Sightings:
    """Rows of (time, user), ordered by time and then by name, to be read in pieces.

    `names` is sorted, and holds exactly the users who appear. Each piece is an array of times and
    an array of positions in `names`.
    """

    names: pd.Index
    count: int
    pieces: Callable[[], Iterator[Piece]]

    @classmethod
    def of(cls, times: Any, users: Iterable[Any]) -> Self:
        """Take times and user names, in any order."""
        codes, names = pd.factorize(pd.Index(users).astype(str), sort=True)
        time = np.asarray(times, dtype=np.float64)
        order = np.lexsort((codes, time))
        piece = time[order], codes[order].astype(np.int32)
        return cls(pd.Index(names), len(time), lambda: iter([piece]))

    def arrays(self) -> Piece:
        """Read every row at once."""
        pieces = [(np.empty(0), np.empty(0, np.int32)), *self.pieces()]
        return np.concatenate([t for t, _ in pieces]), np.concatenate([u for _, u in pieces])

    def frame(self) -> pd.DataFrame:
        """Read every row, as the columns `time` and `user`."""
        time, user = self.arrays()
        users = pd.Categorical.from_codes(user, self.names)
        return pd.DataFrame({"time": time, "user": users}, copy=False)

    def between(self, start: float, end: float) -> "Sightings":
        """Keep the rows in [start, end)."""
        raise NotImplementedError
