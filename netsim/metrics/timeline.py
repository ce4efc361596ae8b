"""One attack, repeated on longer and longer beginnings of a run."""

from typing import Any

from netsim.errors import InputError
from netsim.solvers.estimate import Estimate
from netsim.solvers.methods import attack, checked_options
from netsim.trace.run import Run

STEP = 3  # so that all the shorter spans together cost half as much as the whole


class Timeline:
    """Attacks on a run's beginnings, each made once."""

    def __init__(
        self, run: Run, method: Any = "auto", whole: Estimate | None = None, /, **options: Any
    ) -> None:
        checked_options(method, options)
        self.run, self._method, self._options = run, method, options
        self.span = run.observed.end - run.observed.start
        if whole is None:
            observed = run.observed.without_acks()
            if observed.sent.count and observed.delivered.count:
                whole = attack(observed, method, **options)
        self._made: dict[float, Estimate | None] = {self.span: whole}

    @property
    def whole(self) -> Estimate:
        """The attack on all `span` seconds, which is refused if they hold too little."""
        return self.after(self.span) or attack(self.run.observed, self._method, **self._options)

    def after(self, seconds: float) -> Estimate | None:
        """Attack the first `seconds`, or give None if they hold too little for the method."""
        if seconds not in self._made:
            observed = self.run.observed
            try:
                part = observed.between(observed.start, observed.start + seconds)
                self._made[seconds] = attack(part, self._method, **self._options)
            except InputError:
                self._made[seconds] = None
        return self._made[seconds]

    def shortened(self, steps: int) -> float:
        """Give the span after it has been divided `steps` times."""
        return self.span / float(STEP**steps)
