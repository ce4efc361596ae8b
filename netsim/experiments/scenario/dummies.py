"""A scenario's [dummies] table."""

from typing import TYPE_CHECKING, Any

from netsim.agents.cover import Dummies
from netsim.experiments.scenario.tables import Files, as_table, as_tables

if TYPE_CHECKING:
    from netsim.experiments.scenario.scenario import Scenario


class DummySchedule:
    """The checked table, or tables. Data files are noted in `files`, and read only by `resolve`."""

    def __init__(self, given: Any, files: Files) -> None:
        self._dummies = [Dummies(**as_table(table)) for table in as_tables(given)]

    def resolve(self, scenario: "Scenario", seed: int) -> list[Dummies]:
        """Give the rates for a run with this seed."""
        return self._dummies
