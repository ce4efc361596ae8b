"""What the observer saw, and nothing else."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from netsim.trace.sightings import Sightings
from netsim.trace.system import System


@dataclass(frozen=True)
class Observed:
    """Who sent and who received, and when, during [start, end), with the public parameters."""

    sent: Sightings
    delivered: Sightings
    system: System
    start: float
    end: float

    @cached_property
    def sends(self) -> pd.DataFrame:
        """One row for each message seen entering the system: `time`, `user`."""
        return self.sent.frame()

    @cached_property
    def deliveries(self) -> pd.DataFrame:
        """One row for each message seen leaving the system: `time`, `user`."""
        return self.delivered.frame()
