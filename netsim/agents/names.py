"""The users' names, and the numbers that stand for them inside a simulation."""

from collections.abc import Sequence

import numpy as np

from netsim.arrays import Ints
from netsim.errors import InputError

MAX_USERS = 1_000_000


class Names(dict[str, int]):
    """Maps each name to its number. A user exists from the first time that it is named."""

    def __init__(self) -> None:
        self.by_number: list[str] = []

    def __missing__(self, name: str) -> int:
        if not isinstance(name, str) or not name:
            raise InputError(f"a user's name should be text, such as 'alice' or '7', not {name!r}")
        if len(self) == MAX_USERS:
            raise InputError(f"a simulation can have at most {MAX_USERS:,} users; use fewer")
        self[name] = number = len(self)
        self.by_number.append(str(name))
        return number

    def numbers(self, names: Sequence[str]) -> Ints:
        return np.fromiter(map(self.__getitem__, names), np.int32, len(names))
