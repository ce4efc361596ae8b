"""A run without dummies, and the figures that the error formula takes from it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from netsim.clock import just_after
from netsim.errors import InputError
from netsim.simulation import Simulation
from netsim.solvers.dummies import Traffic, pool_delay
from netsim.trace.run import Run
from netsim.trace.system import Rounds

SAMPLE = 1_000_000  # messages from which the delay law and the formula's conditions are measured


@dataclass(frozen=True)
class Pilot:
    """Real traffic over `duration` seconds. If its rates are configured, `run` is shorter."""

    run: Run
    duration: float
    is_steady: bool = False

    @classmethod
    def of(
        cls,
        sim: Simulation,
        duration: float | None,
        until: float = math.inf,
        sample: int = SAMPLE,
        progress: Callable[[float], None] | None = None,
    ) -> Self:
        """Simulate no further than `until`, and only `sample` messages if the rates are known."""
        if duration is None:
            run = sim.run(progress=progress)
            last = max(piece["time"].max() for piece in cls(run, run.until).pieces())
            return cls(run, just_after(last))
        duration = min(duration, until)
        if not all(getattr(each, "rates", None) is not None for _, each in sim._engine.behaviours):
            return cls(sim.run(duration, progress=progress), duration)
        total = sim.run(0).rates["rate"].sum()
        run = sim.run(min(duration, sample / total) if total else 0, progress=progress)
        return cls(run, duration, is_steady=True)

    def length(self, start: float, end: float) -> float:
        """Give the seconds of traffic in [start, end)."""
        if not (length := min(end, self.duration) - start) > 1e-9:
            raise InputError(
                f"no time is left to take rates from: it would start at {start:g} s, and end at "
                f"{min(end, self.duration):g} s"
            )
        return length

    def pieces(self, start: float = 0, end: float = math.inf) -> Iterator[pd.DataFrame]:
        """Give the real messages sent in [start, end): `time`, `sender` and `receiver`."""
        for piece in self.run.truth.messages():
            wanted = (piece["kind"] == "real") & piece["sent"].between(start, end, "left")
            if wanted.any():
                rows = piece.loc[wanted, ["sent", "sender", "receiver"]]
                yield rows.rename(columns={"sent": "time"})

    def traffic(self, start: float = 0, end: float = math.inf) -> Traffic:
        """Give each sender's configured rates, or else the mean rates counted in [start, end)."""
        length, configured = self.length(start, end), self.run.rates
        counted = []
        for piece in () if self.is_steady else self.pieces(start, end):
            rates = piece.groupby(["sender", "receiver"], observed=True).size() / length
            counted.append(rates.reset_index(name="rate").astype({"sender": str, "receiver": str}))
        others = (rates[~rates["sender"].isin(configured["sender"])] for rates in counted)
        traffic = Traffic.from_pairs(pd.concat([configured, *others]))
        if not traffic.total:
            raise InputError(
                f"no real message is sent from {start:g} s to {start + length:g} s, "
                "so there is nothing for dummies to hide"
            )
        return traffic

    def delay(self) -> Rounds:
        """Give the delay law by the clock. A mix that fires by count gets the nearest timed one."""
        law, rate = self.run.observed.system.delay, self.run.observed.sent.count / self.run.until
        if isinstance(law, Rounds):
            if law.clock == "seconds":
                return law
            return law.model_copy(update={"period": law.period / rate, "clock": "seconds"})
        stays = self.run.hops.dropna(subset="left")
        if stays.empty:
            raise InputError("the mix never fires on this traffic; run for longer, or keep fewer")
        firings = np.unique(stays["left"])
        sat_out = firings.searchsorted(stays["left"]) - firings.searchsorted(stays["arrived"])
        nearest = pool_delay(self.run.until / len(firings), 1 / (1 + float(sat_out.mean())))
        return nearest.model_copy(update={"timed": False})
