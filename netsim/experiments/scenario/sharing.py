"""A scenario's [[traffic]] table of kind "sharing": a sender, its recipients and a monitor."""

from collections.abc import Callable
from functools import cache, partial
from typing import Annotated, Any

from pydantic import Field

from netsim.agents.sharing import Recipient
from netsim.base.settings import PositiveSeconds, Probability, Seconds, Settings
from netsim.errors import about
from netsim.experiments.scenario.tables import Files, Table
from netsim.experiments.sharing import Sharing
from netsim.solvers.sharing import load_model


class _Shared(Settings):
    model: Any
    period: PositiveSeconds | None = None
    patience: Annotated[int, Field(ge=1)] = 1
    wait: bool = False
    mean_delay: Seconds = 0
    leak_rates: dict[str, Probability] = Field(default_factory=dict)
    sender: str = "sender"
    monitor: str = "monitor"


def read_sharing(table: Table, key: str, files: Files) -> Callable[[], Sharing]:
    """Check the table and its model. The function that is returned solves the model, once."""
    options = dict(_Shared(**table))
    path = files.find(key, "model", options.pop("model"))
    with about("model"):
        model = load_model(path)
    rates = options.pop("leak_rates")
    cast = {name: Recipient(rate, options["mean_delay"]) for name, rate in rates.items()}
    return cache(partial(Sharing, model, recipients=cast, **options))
